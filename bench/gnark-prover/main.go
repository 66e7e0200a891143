// This program is an ordinary user of gnark, which knows nothing of Bucketworks. The tests and the
// benchmark of `bucketworks link gnark` build it twice, stock and linked, and compare the builds.
//
//	setup SYSTEM CURVE K DIR    writes keys for about 2^K constraints or coefficients
//	prove SYSTEM CURVE K DIR    for each line of stdin, writes a proof and prints its milliseconds
//	verify SYSTEM CURVE K DIR   checks the last proof
//	sums COUNT                  prints MSMs of that many terms in G1 and G2 of four curves
//	wires DIR                   writes the wire columns of a PLONK proof, as scalars
//	compare FLAGS               times this build beside a linked one
//
// SYSTEM is groth16, groth16-commit, plonk or kzg.
package main

import (
	"bufio"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"time"
)

func proveOnRequest(s system) error {
	prove, err := s.prover()
	if err != nil {
		return err
	}
	for requests := bufio.NewScanner(os.Stdin); requests.Scan(); {
		start := time.Now()
		proof, err := prove()
		elapsed := time.Since(start)
		if err != nil {
			return err
		}
		if err := s.save(proof); err != nil {
			return err
		}
		fmt.Println(elapsed.Seconds() * 1000)
	}
	return nil
}

func run(args []string) error {
	if len(args) > 0 && args[0] == "compare" {
		return compare(args[1:])
	}
	if len(args) == 2 && args[0] == "sums" {
		count, err := strconv.Atoi(args[1])
		if err != nil {
			return err
		}
		return printSums(count)
	}
	if len(args) == 2 && args[0] == "wires" {
		return writeWires(folder(args[1]))
	}
	if len(args) != 5 {
		return errors.New("the commands are listed in main.go")
	}
	logSize, err := strconv.Atoi(args[3])
	if err != nil {
		return err
	}
	s, err := newSystem(args[1], args[2], logSize, folder(args[4]))
	if err != nil {
		return err
	}
	switch args[0] {
	case "setup":
		return s.setup()
	case "prove":
		return proveOnRequest(s)
	case "verify":
		return s.verify()
	}
	return fmt.Errorf("unknown command %q", args[0])
}

func main() {
	log.SetFlags(0)
	if err := run(os.Args[1:]); err != nil {
		log.Fatal("error: ", err)
	}
}
