// Package amx is the back end for the matrix units of Intel's Xeons, from
// Sapphire Rapids on. It needs Linux 5.16 or later on amd64, and cgo.
//
// Its memory is the host's, and it is [accel.CPU] in all but the sums of
// [gemm.Fast] and [gemm.Fastest] products. Those run on AMX tiles when BF16 holds
// every scaled element exactly and nothing can become subnormal, which the tiles
// would flush to zero. Any other product runs as on the CPU back end, whose
// integer products use the tiles without this package.
package amx

import (
	"fmt"

	"github.com/lowp/lowp/accel"
)

// Options holds the choices of [Open]. There are none yet.
type Options struct{}

// Open returns the back end, or an error that wraps [accel.ErrUnavailable] and
// says what this build or machine lacks.
//
// It asks Linux to let the process use the tiles. From then on, an alternate
// signal stack needs about 11 KiB. Those of Go's runtime are large enough.
func Open(Options) (accel.Backend, error) {
	b, err := open()
	if err != nil {
		return nil, fmt.Errorf("amx: %w: %w", accel.ErrUnavailable, err)
	}
	return b, nil
}
