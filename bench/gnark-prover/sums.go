package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/consensys/gnark-crypto/ecc"
	bls12377 "github.com/consensys/gnark-crypto/ecc/bls12-377"
	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/consensys/gnark-crypto/ecc/bn254"
	bw6761 "github.com/consensys/gnark-crypto/ecc/bw6-761"
)

type scalar[S any] interface {
	*S
	SetUint64(uint64) *S
	Square(*S) *S
	Neg(*S) *S
}

type point[P, S any] interface {
	*P
	Add(*P, *P) *P
	Marshal() []byte
	MultiExp([]P, []S, ecc.MultiExpConfig) (*P, error)
}

// scalars are the same in every run, and all but the first few are full-sized.
func scalars[S any, PS scalar[S]](count int) []S {
	values := make([]S, count)
	PS(&values[0]).SetUint64(7)
	for i := 1; i < count; i++ {
		PS(&values[i]).Square(&values[i-1])
	}
	return values
}

// printGroup prints one line for each case, with a sum or with the error that gnark-crypto promises.
func printGroup[P, S any, PP point[P, S], PS scalar[S]](
	group string, multiExp func(PP, []P, []S, ecc.MultiExpConfig) (*P, error), generator P, count int,
) error {
	points, factors := make([]P, count), scalars[S, PS](count)
	for i := 1; i < count; i++ {
		PP(&points[i]).Add(&points[i-1], &generator)
	}
	var failure error
	show := func(name string, points []P, factors []S) {
		sum := generator
		_, err := multiExp(&sum, points, factors, ecc.MultiExpConfig{})
		failure = errors.Join(failure, err)
		fmt.Printf("%s %s %x\n", group, name, PP(&sum).Marshal())
	}
	show("whole", points, factors)
	show("suffix", points[3:], factors[3:])
	points[count/2] = generator
	show("changed-in-place", points, factors)
	show("zeros", points, make([]S, count))
	show("empty", nil, nil)

	opposite := slices.Clone(factors)
	for i := range opposite {
		PS(&opposite[i]).Neg(&factors[i])
	}
	show("cancelling", slices.Concat(points, points), slices.Concat(factors, opposite))

	_, uneven := multiExp(new(P), points, factors[1:], ecc.MultiExpConfig{})
	_, tasks := multiExp(new(P), points, factors, ecc.MultiExpConfig{NbTasks: 1025})
	fmt.Printf("%s errors %v; %v\n", group, uneven, tasks)
	return failure
}

// printOutsiders prints sums whose points gnark-crypto accepts, though no proof would hold them.
func printOutsiders(count int) error {
	_, _, generator, _ := bls12381.Generators()
	var outsideSubgroup, offCurve bls12381.G1Affine
	outsideSubgroup.Y.SetUint64(2) // (0, 2) has order 3.
	offCurve.X.SetUint64(1)
	var failure error
	for _, outsider := range []bls12381.G1Affine{outsideSubgroup, offCurve} {
		points := make([]bls12381.G1Affine, count)
		points[count-1], points[count-2] = outsider, generator
		sum, err := new(bls12381.G1Affine).MultiExp(points, scalars[fr.Element](count), ecc.MultiExpConfig{})
		if failure = errors.Join(failure, err); err == nil {
			fmt.Printf("outsider %x\n", sum.Marshal())
		}
	}
	return failure
}

func printSums(count int) error {
	if count < 4 {
		return errors.New("the cases need at least 4 terms")
	}
	_, _, bnG1, bnG2 := bn254.Generators()
	_, _, bls381G1, bls381G2 := bls12381.Generators()
	_, _, bls377G1, bls377G2 := bls12377.Generators()
	_, _, bwG1, bwG2 := bw6761.Generators()
	return errors.Join(
		printGroup("bn254-g1", (*bn254.G1Affine).MultiExp, bnG1, count),
		printGroup("bn254-g2", (*bn254.G2Affine).MultiExp, bnG2, count),
		printGroup("bls12-381-g1", (*bls12381.G1Affine).MultiExp, bls381G1, count),
		printGroup("bls12-381-g2", (*bls12381.G2Affine).MultiExp, bls381G2, count),
		printGroup("bls12-377-g1", (*bls12377.G1Affine).MultiExp, bls377G1, count),
		printGroup("bls12-377-g2", (*bls12377.G2Affine).MultiExp, bls377G2, count),
		printGroup("bw6-761-g1", (*bw6761.G1Affine).MultiExp, bwG1, count),
		printGroup("bw6-761-g2", (*bw6761.G2Affine).MultiExp, bwG2, count),
		printOutsiders(count),
	)
}
