//go:build !cgo

// This file calls the shared library, which the program loads when it first needs it.

package bucketworks

import (
	"fmt"
	"unsafe"

	"github.com/ebitengine/purego"
)

// These functions and codes are those of bucketworks.h.
var (
	cErrorCode    func(unsafe.Pointer) int32
	cErrorMessage func(unsafe.Pointer) string
	cErrorFree    func(unsafe.Pointer)
	cOpenFromEnv  func(*unsafe.Pointer) unsafe.Pointer
	cMsmPoints    func(provider, cancel unsafe.Pointer, group string,
		pointEncoding string, points *byte, pointsBytes int,
		scalarEncoding string, scalars *byte, scalarsBytes int,
		sumEncoding string, sum *byte, sumBytes int) unsafe.Pointer
	cNtt func(provider unsafe.Pointer, group, encoding string, root, shift *byte,
		flags uint32, elements *byte, elementsBytes int) unsafe.Pointer
)

const invalidPoint, invalidScalar = 2, 3

// take reads an error of the library, and frees it.
func take(e unsafe.Pointer) failure {
	if e == nil {
		return failure{}
	}
	defer cErrorFree(e)
	code := cErrorCode(e)
	return newFailure(code == invalidPoint || code == invalidScalar, cErrorMessage(e))
}

// load prefers the library that was linked. On another machine, the system's loader looks for one.
func load() (uintptr, error) {
	library, err := purego.Dlopen("@SHARED@", purego.RTLD_NOW)
	if err == nil {
		return library, nil
	}
	if library, err := purego.Dlopen("libbucketworks.so", purego.RTLD_NOW); err == nil {
		return library, nil
	}
	return 0, fmt.Errorf("bucketworks: %w", err)
}

func openFromEnv() (unsafe.Pointer, error) {
	library, err := load()
	if err != nil {
		return nil, err
	}
	purego.RegisterLibFunc(&cErrorCode, library, "bucketworks_error_code")
	purego.RegisterLibFunc(&cErrorMessage, library, "bucketworks_error_message")
	purego.RegisterLibFunc(&cErrorFree, library, "bucketworks_error_free")
	purego.RegisterLibFunc(&cOpenFromEnv, library, "bucketworks_open_from_env")
	purego.RegisterLibFunc(&cMsmPoints, library, "bucketworks_msm_points")
	purego.RegisterLibFunc(&cNtt, library, "bucketworks_ntt")
	var opened unsafe.Pointer
	failed := take(cOpenFromEnv(&opened))
	return opened, failed.err
}

func msmPoints(group string, points, scalars, sum []byte) failure {
	return take(cMsmPoints(provider, nil, group,
		"montgomery", &points[0], len(points),
		"montgomery", &scalars[0], len(scalars),
		"montgomery", &sum[0], len(sum)))
}

func ntt(group string, root, shift []byte, flags uint32, elements []byte) failure {
	return take(cNtt(provider, group, "montgomery", &root[0], &shift[0], flags, &elements[0], len(elements)))
}
