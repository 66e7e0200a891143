// Package bucketworks computes gnark-crypto's MSMs and FFTs with libbucketworks. `bucketworks link
// gnark` added it. It works in bytes, since to import a curve's package would be a cycle.
package bucketworks

import (
	"errors"
	"sync"
	"unsafe"
)

const (
	// Shorter MSMs stay with gnark-crypto, so a program that only verifies seldom opens the library.
	fewestTerms = 24
	// gnark-crypto refuses a configuration with more tasks.
	mostTasks = 1024
	// Shorter FFTs stay with gnark-crypto too.
	fewestElements = 1 << 12
	// BUCKETWORKS_INVERSE.
	inverseFlag = 1
)

// A failure is an error of the library. Its zero value is success.
type failure struct {
	// invalidTerm says that a point is off the curve, or that a field element is not reduced.
	invalidTerm bool
	err         error
}

func newFailure(invalidTerm bool, message string) failure {
	return failure{invalidTerm, errors.New("bucketworks: " + message)}
}

var (
	opening  sync.Mutex
	provider unsafe.Pointer
)

// open makes sure that this process has its provider. If it fails, the next call tries again.
func open() (err error) {
	opening.Lock()
	defer opening.Unlock()
	if provider == nil {
		provider, err = openFromEnv()
	}
	return err
}

// memory is the bytes of values, which hold no pointer.
func memory[T any](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(&values[0])), len(values)*int(unsafe.Sizeof(values[0])))
}

// MultiExp returns the sum as an affine point. It returns nil if the call is left to gnark-crypto,
// which then gives its own answer to input that the library does not take.
//
// It panics if the library fails. gnark-crypto's MultiExp fails only on bad arguments, so parts of
// gnark ignore its error, and would go on with infinity for the sum.
func MultiExp[Point, Scalar any](group string, points []Point, scalars []Scalar, tasks int) *Point {
	if len(points) < fewestTerms || len(points) != len(scalars) || tasks > mostTasks {
		return nil
	}
	if err := open(); err != nil {
		panic(err)
	}
	sum := make([]Point, 1)
	switch failed := msmPoints(group, memory(points), memory(scalars), memory(sum)); {
	case failed.invalidTerm:
		return nil
	case failed.err != nil:
		panic(failed.err)
	}
	return &sum[0]
}

// FFT takes coefficients in bit-reversed order to values on a coset, or back. If it returns false,
// the elements are unchanged and the call is left to gnark-crypto, since an FFT cannot report an error.
func FFT[Element any](group string, elements []Element, root, shift Element, inverse bool) bool {
	if len(elements) < fewestElements || open() != nil {
		return false
	}
	flags := uint32(0)
	if inverse {
		flags = inverseFlag
	}
	return ntt(group, memory([]Element{root}), memory([]Element{shift}), flags, memory(elements)).err == nil
}
