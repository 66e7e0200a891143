// This program is gnark-crypto as a contestant in the benchmark.
//
// Its arguments are an operation, a group and a number of points. It reads that many points in
// Montgomery form, which is how gnark-crypto holds them in memory. For each further byte that it
// reads, it runs the operation and writes one such point:
//
//   - msm first reads a little-endian scalar for each point, and writes their sum.
//   - subgroup tests the points as a batch, and writes the last.
//   - decompress reads their compressed encoding with no subgroup test, and writes the last.
//
// The operation ntt takes scalars in place of points; see serveNTT.
package main

import (
	"bytes"
	"errors"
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

var groups = map[string]func(operation string, count int) error{
	"bn254-g1":     serve((*bn254.G1Affine).MultiExp, bn254.IsInSubGroupBatchG1, bn254Codec),
	"bn254-g2":     serve((*bn254.G2Affine).MultiExp, bn254.IsInSubGroupBatchG2, bn254Codec),
	"bls12-381-g1": serve((*bls12381.G1Affine).MultiExp, bls12381.IsInSubGroupBatchG1, bls12381Codec),
	"bls12-381-g2": serve((*bls12381.G2Affine).MultiExp, bls12381.IsInSubGroupBatchG2, bls12381Codec),
	"bls12-377-g1": serve((*bls12377.G1Affine).MultiExp, bls12377.IsInSubGroupBatchG1, bls12377Codec),
	"bls12-377-g2": serve((*bls12377.G2Affine).MultiExp, bls12377.IsInSubGroupBatchG2, bls12377Codec),
	"bw6-761-g1":   serve((*bw6761.G1Affine).MultiExp, bw6761.IsInSubGroupBatchG1, bw6761Codec),
	"bw6-761-g2":   serve((*bw6761.G2Affine).MultiExp, bw6761.IsInSubGroupBatchG2, bw6761Codec),
	"grumpkin":     serve((*grumpkin.G1Affine).MultiExp, grumpkin.IsInSubGroupBatchG1, grumpkinCodec),
}

var (
	bn254Codec    = newCodec(bn254.NewEncoder, bn254.NewDecoder, bn254.NoSubgroupChecks())
	bls12381Codec = newCodec(bls12381.NewEncoder, bls12381.NewDecoder, bls12381.NoSubgroupChecks())
	bls12377Codec = newCodec(bls12377.NewEncoder, bls12377.NewDecoder, bls12377.NoSubgroupChecks())
	bw6761Codec   = newCodec(bw6761.NewEncoder, bw6761.NewDecoder, bw6761.NoSubgroupChecks())
	grumpkinCodec = newCodec(grumpkin.NewEncoder, grumpkin.NewDecoder, grumpkin.NoSubgroupChecks())
)

// A codec writes and reads slices of one curve's points, compressed.
type codec struct {
	encode func(io.Writer, any) error
	decode func(io.Reader, any) error
}

func newCodec[E interface{ Encode(any) error }, D interface{ Decode(any) error }](
	newEncoder func(io.Writer, ...func(E)) E,
	newDecoder func(io.Reader, ...func(D)) D,
	noSubgroupChecks func(D),
) codec {
	return codec{
		encode: func(to io.Writer, points any) error { return newEncoder(to).Encode(points) },
		decode: func(from io.Reader, points any) error {
			return newDecoder(from, noSubgroupChecks).Decode(points)
		},
	}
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

func readScalars[S any, PS scalar[S]](count int) ([]S, error) {
	scalars := make([]S, count)
	_, err := io.ReadFull(os.Stdin, memory(scalars))
	for i := range scalars {
		encoded := memory(scalars[i : i+1])
		slices.Reverse(encoded)
		PS(&scalars[i]).SetBytes(slices.Clone(encoded))
	}
	return scalars, err
}

// answer runs an operation for each byte of the input, and writes what it leaves in result.
func answer(result []byte, run func() error) error {
	for {
		if read, _ := os.Stdin.Read(make([]byte, 1)); read == 0 {
			return nil
		}
		if err := run(); err != nil {
			return err
		}
		if _, err := os.Stdout.Write(result); err != nil {
			return err
		}
	}
}

func serve[P, S any, PS scalar[S]](
	multiExp func(*P, []P, []S, ecc.MultiExpConfig) (*P, error),
	inSubgroup func([]P) bool,
	compressed codec,
) func(string, int) error {
	return func(operation string, count int) error {
		points := make([]P, count)
		if _, err := io.ReadFull(os.Stdin, memory(points)); err != nil {
			return fmt.Errorf("cannot read the points: %w", err)
		}
		switch operation {
		case "msm":
			scalars, err := readScalars[S, PS](count)
			if err != nil {
				return fmt.Errorf("cannot read the scalars: %w", err)
			}
			sum := make([]P, 1)
			return answer(memory(sum), func() error {
				_, err := multiExp(&sum[0], points, scalars, ecc.MultiExpConfig{})
				return err
			})
		case "subgroup":
			return answer(memory(points[count-1:]), func() error {
				if !inSubgroup(points) {
					return errors.New("a point is outside the subgroup")
				}
				return nil
			})
		case "decompress":
			var file bytes.Buffer
			if err := compressed.encode(&file, points); err != nil {
				return err
			}
			// The decoder fills a slice that has the right length, and allocates none.
			results := make([]P, count)
			return answer(memory(results[count-1:]), func() error {
				return compressed.decode(bytes.NewReader(file.Bytes()), &results)
			})
		}
		return fmt.Errorf("there is no operation %q", operation)
	}
}

func main() {
	if len(os.Args) != 4 || groups[os.Args[2]] == nil {
		log.Fatal("the arguments are an operation, a group and a number of points")
	}
	count, err := strconv.Atoi(os.Args[3])
	if err == nil && os.Args[1] == "ntt" {
		err = serveNTT(count)
	} else if err == nil {
		err = groups[os.Args[2]](os.Args[1], count)
	}
	if err != nil {
		log.Fatal(err)
	}
}
