package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math/big"
	"os"
	"path/filepath"

	"github.com/consensys/gnark-crypto/ecc"
	"github.com/consensys/gnark-crypto/ecc/bn254/fr"
	"github.com/consensys/gnark-crypto/ecc/bn254/kzg"
	"github.com/consensys/gnark/backend/groth16"
	"github.com/consensys/gnark/backend/plonk"
	"github.com/consensys/gnark/backend/witness"
	"github.com/consensys/gnark/constraint"
	"github.com/consensys/gnark/frontend"
	"github.com/consensys/gnark/frontend/cs/r1cs"
	"github.com/consensys/gnark/frontend/cs/scs"
	"github.com/consensys/gnark/logger"
	"github.com/consensys/gnark/test/unsafekzg"
)

// A system is a proof system with one statement, whose keys and last proof are in a folder.
type system interface {
	setup() error
	// prover reads the proving key, and returns what makes a proof with it.
	prover() (func() (io.WriterTo, error), error)
	save(proof io.WriterTo) error
	verify() error
}

func newSystem(name, curveName string, logSize int, files folder) (system, error) {
	logger.Disable()
	curve, err := ecc.IDFromString(curveName)
	if err != nil {
		return nil, err
	}
	if logSize < 4 || logSize > 28 {
		return nil, fmt.Errorf("2^%d is not a size from 2^4 to 2^28", logSize)
	}
	// The few constraints beside the products must fit into the same domain of 2^logSize.
	circuit := chain{products: 1<<logSize - 4, commit: name == "groth16-commit"}
	switch {
	case name == "groth16" || name == "groth16-commit":
		return groth16System{statement{files, curve, circuit}}, nil
	case name == "plonk":
		return plonkSystem{statement{files, curve, circuit}}, nil
	case name == "kzg" && curve == ecc.BN254:
		return kzgSystem{files, 1 << logSize}, nil
	}
	return nil, fmt.Errorf("there is no system %q on %s", name, curve)
}

// A folder holds the files that the two builds share.
type folder string

func (f folder) write(name string, write func(io.Writer) (int64, error)) error {
	file, err := os.Create(filepath.Join(string(f), name))
	if err != nil {
		return err
	}
	buffer := bufio.NewWriter(file)
	_, err = write(buffer)
	return errors.Join(err, buffer.Flush(), file.Close())
}

func (f folder) read(name string, read func(io.Reader) (int64, error)) error {
	file, err := os.Open(filepath.Join(string(f), name))
	if err != nil {
		return err
	}
	_, err = read(bufio.NewReader(file))
	return errors.Join(err, file.Close())
}

func (f folder) save(proof io.WriterTo) error { return f.write("proof", proof.WriteTo) }

// A chain says that squaring X many times gives Y. Nearly all of its wires are full-sized scalars.
type chain struct {
	X        frontend.Variable
	Y        frontend.Variable `gnark:",public"`
	products int
	commit   bool
}

func (c *chain) Define(api frontend.API) error {
	wires := []frontend.Variable{c.X}
	for i := range c.products {
		wires = append(wires, api.Mul(wires[i], wires[i]))
	}
	api.AssertIsEqual(wires[c.products], c.Y)
	if c.commit {
		commitment, err := api.(frontend.Committer).Commit(wires[:c.products/2]...)
		if err != nil {
			return err
		}
		api.AssertIsDifferent(commitment, 0)
	}
	return nil
}

// A statement is a chain on a curve.
type statement struct {
	folder
	curve   ecc.ID
	circuit chain
}

func (s statement) compile(builder frontend.NewBuilder) (constraint.ConstraintSystem, error) {
	return frontend.Compile(s.curve.ScalarField(), builder, &s.circuit)
}

func (s statement) witness(options ...frontend.WitnessOption) (witness.Witness, error) {
	field, y := s.curve.ScalarField(), big.NewInt(3)
	for range s.circuit.products {
		y.Mul(y, y).Mod(y, field)
	}
	return frontend.NewWitness(&chain{X: 3, Y: y}, field, options...)
}

type groth16System struct{ statement }

func (s groth16System) setup() error {
	constraints, err := s.compile(r1cs.NewBuilder)
	if err != nil {
		return err
	}
	pk, vk, err := groth16.Setup(constraints)
	if err != nil {
		return err
	}
	return errors.Join(s.write("pk", pk.WriteRawTo), s.write("vk", vk.WriteTo))
}

func (s groth16System) prover() (func() (io.WriterTo, error), error) {
	pk := groth16.NewProvingKey(s.curve)
	constraints, compileErr := s.compile(r1cs.NewBuilder)
	full, err := s.witness()
	prove := func() (io.WriterTo, error) { return groth16.Prove(constraints, pk, full) }
	return prove, errors.Join(compileErr, err, s.read("pk", pk.UnsafeReadFrom))
}

func (s groth16System) verify() error {
	vk, proof := groth16.NewVerifyingKey(s.curve), groth16.NewProof(s.curve)
	public, err := s.witness(frontend.PublicOnly())
	if err := errors.Join(err, s.read("vk", vk.ReadFrom), s.read("proof", proof.ReadFrom)); err != nil {
		return err
	}
	return groth16.Verify(proof, vk, public)
}

type plonkSystem struct{ statement }

func (s plonkSystem) setup() error {
	constraints, err := s.compile(scs.NewBuilder)
	if err != nil {
		return err
	}
	monomial, lagrange, err := unsafekzg.NewSRS(constraints)
	if err != nil {
		return err
	}
	pk, vk, err := plonk.Setup(constraints, monomial, lagrange)
	if err != nil {
		return err
	}
	return errors.Join(s.write("pk", pk.WriteRawTo), s.write("vk", vk.WriteTo))
}

func (s plonkSystem) prover() (func() (io.WriterTo, error), error) {
	pk := plonk.NewProvingKey(s.curve)
	constraints, compileErr := s.compile(scs.NewBuilder)
	full, err := s.witness()
	prove := func() (io.WriterTo, error) { return plonk.Prove(constraints, pk, full) }
	return prove, errors.Join(compileErr, err, s.read("pk", pk.UnsafeReadFrom))
}

func (s plonkSystem) verify() error {
	vk, proof := plonk.NewVerifyingKey(s.curve), plonk.NewProof(s.curve)
	public, err := s.witness(frontend.PublicOnly())
	if err := errors.Join(err, s.read("vk", vk.ReadFrom), s.read("proof", proof.ReadFrom)); err != nil {
		return err
	}
	return plonk.Verify(proof, vk, public)
}

// A kzgSystem commits to a polynomial on BN254, and opens it at one point.
type kzgSystem struct {
	folder
	size int
}

var openingPoint = fr.NewElement(5)

func (s kzgSystem) setup() error {
	srs, err := kzg.NewSRS(uint64(s.size), big.NewInt(42))
	if err != nil {
		return err
	}
	return errors.Join(s.write("pk", srs.Pk.WriteRawTo), s.write("vk", srs.Vk.WriteTo))
}

func (s kzgSystem) prover() (func() (io.WriterTo, error), error) {
	var pk kzg.ProvingKey
	polynomial := scalars[fr.Element](s.size)
	prove := func() (io.WriterTo, error) {
		digest, err := kzg.Commit(polynomial, pk)
		if err != nil {
			return nil, err
		}
		proof, err := kzg.Open(polynomial, openingPoint, pk)
		return &proof, errors.Join(err, os.WriteFile(s.digestFile(), digest.Marshal(), 0o644))
	}
	return prove, s.read("pk", pk.UnsafeReadFrom)
}

func (s kzgSystem) digestFile() string { return filepath.Join(string(s.folder), "digest") }

func (s kzgSystem) verify() error {
	var (
		vk     kzg.VerifyingKey
		proof  kzg.OpeningProof
		digest kzg.Digest
	)
	bytes, err := os.ReadFile(s.digestFile())
	err = errors.Join(err, digest.Unmarshal(bytes), s.read("vk", vk.ReadFrom), s.read("proof", proof.ReadFrom))
	if err != nil {
		return err
	}
	return kzg.Verify(&digest, &proof, openingPoint, vk)
}
