package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// A contestant is a process that holds a proving key, and proves when it is asked to.
type contestant struct {
	process  *exec.Cmd
	requests io.WriteCloser
	replies  io.Reader
	// milliseconds has the time of each turn. The first turn uploads the bases to a cluster.
	milliseconds []float64
}

func startContestant(program string, args []string, variables ...string) (*contestant, error) {
	process := exec.Command(program, args...)
	process.Env, process.Stderr = append(os.Environ(), variables...), os.Stderr
	requests, inErr := process.StdinPipe()
	replies, outErr := process.StdoutPipe()
	return &contestant{process: process, requests: requests, replies: replies},
		errors.Join(inErr, outErr, process.Start())
}

func (c *contestant) takeTurn(s system) error {
	var milliseconds float64
	fmt.Fprintln(c.requests)
	if _, err := fmt.Fscanln(c.replies, &milliseconds); err != nil {
		return fmt.Errorf("%s made no proof: %w", c.process.Path, err)
	}
	c.milliseconds = append(c.milliseconds, milliseconds)
	return s.verify()
}

func (c *contestant) stop() {
	c.requests.Close()
	c.process.Wait()
}

// summary is the median of values, and their range.
func summary(format string, values []float64) string {
	sorted := slices.Clone(values)
	slices.Sort(sorted)
	last := len(sorted) - 1
	median := (sorted[last/2] + sorted[(last+1)/2]) / 2
	return fmt.Sprintf(format+" ("+format+" to "+format+")", median, sorted[0], sorted[last])
}

// A comparison holds the flags of `compare`.
type comparison struct {
	linked, server, keys string
	logSize, turns       int
}

// keysFor returns the folder of a system's keys, which it makes unless an earlier run has.
func (c comparison) keysFor(name, curve string) (string, system, error) {
	keys := filepath.Join(c.keys, fmt.Sprintf("%s-%s-%d", name, curve, c.logSize))
	s, err := newSystem(name, curve, c.logSize, folder(keys))
	complete := filepath.Join(keys, "complete")
	if _, missing := os.Stat(complete); err != nil || missing == nil {
		return keys, s, err
	}
	log.Printf("Making the keys of %s on %s", name, curve)
	if err := errors.Join(os.MkdirAll(keys, 0o755), s.setup()); err != nil {
		return keys, s, err
	}
	return keys, s, os.WriteFile(complete, nil, 0o644)
}

// printRows times one system. This process, which is a stock build, verifies every proof.
func (c comparison) printRows(name, curve string) error {
	keys, s, err := c.keysFor(name, curve)
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	args := []string{"prove", name, curve, strconv.Itoa(c.logSize), keys}
	var contestants []*contestant
	for _, build := range [][]string{
		{self},
		{c.linked},
		// The last two keep the cluster's row from timing MSMs that stayed in process.
		{c.linked, "BUCKETWORKS_SERVER=" + c.server, "BUCKETWORKS_FALLBACK=0", "BUCKETWORKS_MIN_CLUSTER_TERMS=1"},
	} {
		started, err := startContestant(build[0], args, build[1:]...)
		if err != nil {
			return err
		}
		defer started.stop()
		contestants = append(contestants, started)
	}
	for range 1 + c.turns {
		for _, next := range contestants {
			if err := next.takeTurn(s); err != nil {
				return err
			}
		}
	}
	stock := contestants[0].milliseconds[1:]
	for i, where := range []string{"In process", "Loopback cluster"} {
		first, ours := contestants[1+i].milliseconds[0], contestants[1+i].milliseconds[1:]
		speedUps := make([]float64, c.turns)
		for turn := range speedUps {
			speedUps[turn] = stock[turn] / ours[turn]
		}
		fmt.Printf("| %s | %s | %s | %s | %s | %s | %.0f |\n", name, curve, where,
			summary("%.0f", ours), summary("%.0f", stock), summary("%.2fx", speedUps), first)
	}
	return nil
}

func compare(args []string) error {
	var c comparison
	flags := flag.NewFlagSet("bench-gnark", flag.ExitOnError)
	flags.StringVar(&c.linked, "linked", "", "a linked build of this program")
	flags.StringVar(&c.server, "server", "", "the address of a cluster")
	flags.StringVar(&c.keys, "keys", "", "the folder that keeps the keys between runs")
	flags.IntVar(&c.logSize, "log-size", 18, "the circuit has about 2^K constraints")
	flags.IntVar(&c.turns, "turns", 5, "the timed proofs of each build, after one that warms it up")
	cases := flags.String("cases", "groth16:bn254,plonk:bn254,plonk:bls12_377", "the systems and curves")
	flags.Parse(args)
	if c.turns < 1 || flags.NArg() > 0 {
		return errors.New("there must be at least one turn, and no argument but the flags")
	}
	fmt.Printf("2^%d constraints; the median and the range of %d turns\n\n", c.logSize, c.turns)
	fmt.Println("| System | Curve | Where | Bucketworks, ms | Stock gnark, ms | Speed-up | Our first proof, ms |")
	fmt.Println("|---|---|---|---|---|---|---|")
	for _, pair := range strings.Split(*cases, ",") {
		name, curve, _ := strings.Cut(pair, ":")
		if err := c.printRows(name, curve); err != nil {
			return err
		}
	}
	return nil
}
