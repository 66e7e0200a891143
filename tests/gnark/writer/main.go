// This program has gnark write small keys into the current folder, in every way that it can. For each
// list of points in each file, it prints the file, its format, the section, the group and the points.
package main

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"os"
	"reflect"
	"strings"

	"github.com/consensys/gnark-crypto/ecc"
	"github.com/consensys/gnark/backend/groth16"
	"github.com/consensys/gnark/backend/plonk"
	"github.com/consensys/gnark/frontend"
	"github.com/consensys/gnark/frontend/cs/r1cs"
	"github.com/consensys/gnark/frontend/cs/scs"
	"github.com/consensys/gnark/logger"
	"github.com/consensys/gnark/test/unsafekzg"
)

type circuit struct {
	X                     frontend.Variable
	Y                     frontend.Variable `gnark:",public"`
	products, commitments int
}

func (c *circuit) Define(api frontend.API) error {
	value := c.X
	for i := range c.products {
		value = api.Mul(api.Add(value, 3), c.X)
		if i < c.commitments {
			commitment, err := api.(frontend.Committer).Commit(value)
			if err != nil {
				return err
			}
			api.AssertIsDifferent(commitment, 0)
		}
	}
	api.AssertIsEqual(value, c.Y)
	return nil
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// points returns gnark's uncompressed encoding of the list at a path of fields, such as "G1.A". Each
// curve has types of its own, with the same fields.
func points(key any, path string) (encoded []byte) {
	list := reflect.ValueOf(key).Elem()
	for _, field := range strings.Split(path, ".") {
		list = list.FieldByName(field)
	}
	for i := range list.Len() {
		encoded = append(encoded, list.Index(i).Addr().Interface().(interface{ Marshal() []byte }).Marshal()...)
	}
	return encoded
}

// write stores a key by each method that it has. The sections map their names to paths of fields.
func write(name string, curve ecc.ID, format string, key any, sections map[string]string) {
	for _, method := range []string{"WriteTo", "WriteRawTo", "WriteDump"} {
		call := reflect.ValueOf(key).MethodByName(method)
		if !call.IsValid() {
			continue
		}
		var content bytes.Buffer
		results := call.Call([]reflect.Value{reflect.ValueOf(io.Writer(&content))})
		if err := results[len(results)-1]; !err.IsNil() {
			log.Fatal(err)
		}
		file := fmt.Sprintf("%s.%s.%s", curve, name, method)
		if err := os.WriteFile(file, content.Bytes(), 0o644); err != nil {
			log.Fatal(err)
		}
		for section, path := range sections {
			group := strings.ReplaceAll(curve.String(), "_", "-") + "-g1"
			if section == "b2" {
				group = strings.TrimSuffix(group, "1") + "2"
			}
			fmt.Printf("%s,%s,%s,%s,%x\n", file, format, section, group, points(key, path))
		}
	}
}

func main() {
	logger.Disable()
	queries := map[string]string{"a": "G1.A", "b1": "G1.B", "b2": "G2.B", "k": "G1.K", "z": "G1.Z"}
	bases := map[string]string{"monomial": "Kzg.G1", "lagrange": "KzgLagrange.G1"}
	for _, curve := range []ecc.ID{ecc.BN254, ecc.BLS12_381, ecc.BLS12_377, ecc.BW6_761} {
		// A domain of 1 is its own inverse in every field, so it does not say the curve.
		circuits := map[string]circuit{"one": {}, "plain": {products: 4}, "commit": {products: 4, commitments: 2}}
		for name, shape := range circuits {
			system := must(frontend.Compile(curve.ScalarField(), r1cs.NewBuilder, &shape))
			key, _, err := groth16.Setup(system)
			write("groth16-"+name, curve, "gnark-groth16", must(key, err), queries)
			if name == "one" {
				continue
			}

			shape = circuits[name]
			system = must(frontend.Compile(curve.ScalarField(), scs.NewBuilder, &shape))
			powers, lagrange, err := unsafekzg.NewSRS(system)
			plonkKey, _, err := plonk.Setup(system, must(powers, err), lagrange)
			write("plonk-"+name, curve, "gnark-plonk", must(plonkKey, err), bases)
			if name == "plain" {
				write("srs", curve, "gnark-srs", powers, map[string]string{"": "Pk.G1"})
				write("lagrange", curve, "gnark-srs", lagrange, map[string]string{"": "Pk.G1"})
			}
		}
	}
}
