//go:build !cgo

package bucketworks

// A link that is made with cgo on has this file in place of purego.go, so that it adds no module
// to the build. This line does not compile, and the compiler's message quotes it.
const _ int = "run `bucketworks link gnark` with CGO_ENABLED=0 too"
