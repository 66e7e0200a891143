// `bucketworks link gnark` added this file.

package fft

import (
	"github.com/consensys/gnark-crypto/ecc/bn254/fr"
	"github.com/consensys/gnark-crypto/internal/bucketworks"
	"golang.org/x/sys/cpu"
)

// bucketworksFFT takes the transforms whose values are in their natural order, as nearly all of a
// prover's are. Only with IFMA is the library enough faster than gnark-crypto to shorten a proof.
func (domain *Domain) bucketworksFFT(a []fr.Element, decimation Decimation, opts []Option, inverse bool) bool {
	natural := decimation == DIT && !inverse || decimation == DIF && inverse
	if !cpu.X86.HasAVX512IFMA || !natural || uint64(len(a)) != domain.Cardinality {
		return false
	}
	var config fftConfig
	// Its signature depends on the version.
	switch configure := any(fftOptions).(type) {
	case func(...Option) fftConfig:
		config = configure(opts...)
	case func([]Option) fftConfig:
		config = configure(opts)
	default:
		return false
	}
	shift := fr.One()
	if config.coset {
		shift = domain.FrMultiplicativeGen
	}
	return bucketworks.FFT("bn254-g1", a, domain.Generator, shift, inverse)
}
