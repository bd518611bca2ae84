//go:build !linux

package fence

import (
	"testing"

	"github.com/lowp/lowp/internal/format/native"
)

func allocate(_ testing.TB, n int, _ bool) []byte {
	return native.Bytes(make([]uint64, n/8+1))[:n:n]
}
