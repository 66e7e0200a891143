// This program is gnark-crypto's MultiExp as a contestant in the benchmark.
//
// Its arguments are a group and a number of terms. It reads that many points in Montgomery form,
// which is how gnark-crypto holds them in memory, and then that many little-endian scalars. For each
// further byte that it reads, it computes the sum and writes it as one such point.
package main

import (
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"strconv"
	"unsafe"

	"github.com/consensys/gnark-crypto/ecc"
	bls12377 "github.com/consensys/gnark-crypto/ecc/bls12-377"
	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bn254"
	bw6761 "github.com/consensys/gnark-crypto/ecc/bw6-761"
	"github.com/consensys/gnark-crypto/ecc/grumpkin"
)

var groups = map[string]func(count int) error{
	"bn254-g1":     serve((*bn254.G1Affine).MultiExp),
	"bn254-g2":     serve((*bn254.G2Affine).MultiExp),
	"bls12-381-g1": serve((*bls12381.G1Affine).MultiExp),
	"bls12-381-g2": serve((*bls12381.G2Affine).MultiExp),
	"bls12-377-g1": serve((*bls12377.G1Affine).MultiExp),
	"bls12-377-g2": serve((*bls12377.G2Affine).MultiExp),
	"bw6-761-g1":   serve((*bw6761.G1Affine).MultiExp),
	"bw6-761-g2":   serve((*bw6761.G2Affine).MultiExp),
	"grumpkin":     serve((*grumpkin.G1Affine).MultiExp),
}

// memory is the bytes of values, which hold no pointer.
func memory[T any](values []T) []byte {
	size := len(values) * int(unsafe.Sizeof(values[0]))
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), size)
}

// scalar is a pointer to a field element, which can be set from big-endian bytes.
type scalar[S any] interface {
	*S
	SetBytes([]byte) *S
}

func serve[P, S any, PS scalar[S]](
	multiExp func(*P, []P, []S, ecc.MultiExpConfig) (*P, error),
) func(int) error {
	return func(count int) error {
		points, scalars, sum := make([]P, count), make([]S, count), make([]P, 1)
		for _, input := range [][]byte{memory(points), memory(scalars)} {
			if _, err := io.ReadFull(os.Stdin, input); err != nil {
				return fmt.Errorf("cannot read the terms: %w", err)
			}
		}
		for i := range scalars {
			bytes := memory(scalars[i : i+1])
			slices.Reverse(bytes)
			PS(&scalars[i]).SetBytes(slices.Clone(bytes))
		}
		for {
			if read, _ := os.Stdin.Read(make([]byte, 1)); read == 0 {
				return nil
			}
			if _, err := multiExp(&sum[0], points, scalars, ecc.MultiExpConfig{}); err != nil {
				return err
			}
			if _, err := os.Stdout.Write(memory(sum)); err != nil {
				return err
			}
		}
	}
}

func main() {
	if len(os.Args) != 3 || groups[os.Args[1]] == nil {
		log.Fatal("the arguments are a group and a number of terms")
	}
	count, err := strconv.Atoi(os.Args[2])
	if err == nil {
		err = groups[os.Args[1]](count)
	}
	if err != nil {
		log.Fatal(err)
	}
}
