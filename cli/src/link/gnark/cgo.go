// This file calls the static library, which becomes a part of the program.

package bucketworks

/*
#cgo LDFLAGS: "@ARCHIVE@" -lpthread -ldl -lm
#include <stdlib.h>
#include "bucketworks.h"
*/
import "C"

import "unsafe"

// Go does not watch the library's file. This changes with that file, so that Go links again.
var libraryStamp = "@STAMP@"

var montgomery = C.CString("montgomery")

// take reads an error of the library, and frees it.
func take(e *C.bucketworks_error) failure {
	if e == nil {
		return failure{}
	}
	defer C.bucketworks_error_free(e)
	code := C.bucketworks_error_code(e)
	invalidTerm := code == C.BUCKETWORKS_INVALID_POINT || code == C.BUCKETWORKS_INVALID_SCALAR
	return newFailure(invalidTerm, C.GoString(C.bucketworks_error_message(e)))
}

func openFromEnv() (unsafe.Pointer, error) {
	var opened *C.bucketworks_provider
	failed := take(C.bucketworks_open_from_env(&opened))
	return unsafe.Pointer(opened), failed.err
}

func msmPoints(group string, points, scalars, sum []byte) failure {
	name := C.CString(group)
	defer C.free(unsafe.Pointer(name))
	return take(C.bucketworks_msm_points((*C.bucketworks_provider)(provider), nil, name,
		montgomery, unsafe.Pointer(&points[0]), C.size_t(len(points)),
		montgomery, unsafe.Pointer(&scalars[0]), C.size_t(len(scalars)),
		montgomery, unsafe.Pointer(&sum[0]), C.size_t(len(sum))))
}

func ntt(group string, root, shift []byte, flags uint32, elements []byte) failure {
	name := C.CString(group)
	defer C.free(unsafe.Pointer(name))
	return take(C.bucketworks_ntt((*C.bucketworks_provider)(provider), name, montgomery,
		unsafe.Pointer(&root[0]), unsafe.Pointer(&shift[0]), C.uint32_t(flags),
		unsafe.Pointer(&elements[0]), C.size_t(len(elements))))
}
