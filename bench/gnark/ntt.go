package main

import (
	"fmt"
	"io"
	"os"

	"github.com/consensys/gnark-crypto/ecc/bn254/fr"
	"github.com/consensys/gnark-crypto/ecc/bn254/fr/fft"
	"github.com/consensys/gnark-crypto/utils"
)

// serveNTT reads the coefficients of a polynomial over the scalar field of BN254. For each further byte it transforms its
// elements in place, and writes the last. A transform is linear, so the elements need no conversion to Montgomery form.
func serveNTT(count int) error {
	elements := make([]fr.Element, count)
	if _, err := io.ReadFull(os.Stdin, memory(elements)); err != nil {
		return fmt.Errorf("cannot read the coefficients: %w", err)
	}
	utils.BitReverse(elements)
	domain := fft.NewDomain(uint64(count))
	return answer(memory(elements[count-1:]), func() error {
		domain.FFT(elements, fft.DIT)
		return nil
	})
}
