// This program makes one Groth16 proof through go-rapidsnark, from the four files that rapidsnark's
// own prover takes. Built as it is, it has the rapidsnark that go-rapidsnark ships, and is the
// benchmark's peer. Built with `-tags dynamic`, it calls whichever librapidsnark it is linked to.
package main

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/iden3/go-rapidsnark/prover"
)

// mapped gives a file's bytes without copying them, as rapidsnark's own prover does.
func mapped(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return syscall.Mmap(int(file.Fd()), 0, int(info.Size()), syscall.PROT_READ, syscall.MAP_PRIVATE)
}

func prove(paths []string) error {
	if len(paths) != 4 {
		return errors.New("the arguments are a key, a witness, and the files for the proof and its public inputs")
	}
	key, keyErr := mapped(paths[0])
	witness, witnessErr := mapped(paths[1])
	if err := errors.Join(keyErr, witnessErr); err != nil {
		return err
	}
	proof, public, err := prover.Groth16ProverRaw(key, witness)
	if err != nil {
		return err
	}
	return errors.Join(os.WriteFile(paths[2], []byte(proof), 0o644), os.WriteFile(paths[3], []byte(public), 0o644))
}

func main() {
	if err := prove(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
