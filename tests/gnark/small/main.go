// This program checks one MSM of 100 terms. It is quick to build, so most tests of the link use it.
package main

import (
	"log"
	"math/big"

	"github.com/consensys/gnark-crypto/ecc"
	"github.com/consensys/gnark-crypto/ecc/bn254"
	"github.com/consensys/gnark-crypto/ecc/bn254/fr"
)

func main() {
	_, _, generator, _ := bn254.Generators()
	points, scalars := make([]bn254.G1Affine, 100), make([]fr.Element, 100)
	for i := range points {
		points[i], scalars[i] = generator, fr.NewElement(uint64(i))
	}
	var sum, expected bn254.G1Affine
	if _, err := sum.MultiExp(points, scalars, ecc.MultiExpConfig{}); err != nil {
		log.Fatal(err)
	}
	if !sum.Equal(expected.ScalarMultiplication(&generator, big.NewInt(4950))) {
		log.Fatal("the sum is wrong")
	}
}
