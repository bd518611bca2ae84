// Package fence gives tests memory beside pages that cannot be touched, so that
// a kernel which strays by one byte faults. Only Linux has the pages.
package fence

import (
	"testing"

	"github.com/lowp/lowp/internal/format/native"
)

// Slice returns n zeros that end, or else start, at such a page.
func Slice[T native.Scalar](t testing.TB, n int, atEnd bool) []T {
	return native.Slice[T](allocate(t, n*native.Size[T](), atEnd))
}
