package main

import (
	"io"

	"github.com/consensys/gnark-crypto/ecc"
	"github.com/consensys/gnark-crypto/ecc/bn254/fr"
	cs "github.com/consensys/gnark/constraint/bn254"
	"github.com/consensys/gnark/frontend"
	"github.com/consensys/gnark/frontend/cs/scs"
	"github.com/consensys/gnark/logger"
	"github.com/consensys/gnark/std/hash/mimc"
)

// hashes is a chain of gnark's MiMC, of about 2^18 PLONK constraints.
type hashes struct{ Seed frontend.Variable }

func (c *hashes) Define(api frontend.API) error {
	hasher, err := mimc.NewMiMC(api)
	if err != nil {
		return err
	}
	for range 590 {
		hasher.Write(c.Seed)
	}
	api.AssertIsDifferent(hasher.Sum(), 0)
	return nil
}

// writeWires writes the three columns that a PLONK proof of that circuit on BN254 commits to, as
// little-endian scalars in the files left, right and output.
func writeWires(files folder) error {
	logger.Disable()
	system, err := frontend.Compile(ecc.BN254.ScalarField(), scs.NewBuilder, &hashes{})
	if err != nil {
		return err
	}
	witness, err := frontend.NewWitness(&hashes{Seed: 7}, ecc.BN254.ScalarField())
	if err != nil {
		return err
	}
	solved, err := system.Solve(witness)
	if err != nil {
		return err
	}
	wires := solved.(*cs.SparseR1CSSolution)
	for name, column := range map[string]fr.Vector{"left": wires.L, "right": wires.R, "output": wires.O} {
		bytes := make([]byte, fr.Bytes*len(column))
		for i, value := range column {
			fr.LittleEndian.PutElement((*[fr.Bytes]byte)(bytes[fr.Bytes*i:]), value)
		}
		err := files.write(name, func(w io.Writer) (int64, error) {
			count, err := w.Write(bytes)
			return int64(count), err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
