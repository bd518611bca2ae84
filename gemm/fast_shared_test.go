package gemm_test

import (
	"bytes"
	"context"
	"errors"
	"runtime"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/testing/prop"
	"github.com/lowp/lowp/mx"
)

// Eight workers share slabs of B on these shapes, and one does not. The widest
// has three slabs, so the last takes over the memory of the first.
func TestSharedSlabsChangeNoBit(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(8))
	for i, c := range []struct {
		format  mx.Format
		m, n, k int
	}{{mx.FP8, 770, 2071, 300}, {mx.FP4, 801, 2071, 560}, {mx.FP8, 799, 270, 530}, {mx.NVFP4, 768, 300, 1040}} {
		t.Run(c.format.String(), func(t *testing.T) {
			if c.n > 1024 && kernel.Current().Features == 0 {
				prop.Long(t)
			}
			a, y := quantized(t, normals(1, c.m, c.k), c.format, mx.Options{}), normals(2, c.n, c.k)
			opt, block := gemm.Options{TransB: i < 2}, c.format.Block()
			if !opt.TransB {
				y, block = normals(2, c.k, c.n), mx.Block{Rows: block.Cols, Cols: block.Rows}
			}
			b := quantized(t, y, c.format, mx.Options{Block: block})
			shared, alone := newMatrix(t, lowp.F32, c.m, c.n), newMatrix(t, lowp.F32, c.m, c.n)
			multiply(t, shared, a, b, opt)
			opt.Workers = 1
			if multiply(t, alone, a, b, opt); !bytes.Equal(shared.Bytes(), alone.Bytes()) {
				t.Errorf("%+v: eight workers and one differ", c)
			}
		})
	}
}

func TestCancellationReleasesWorkersThatShareSlabs(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(8))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	d := newMatrix(t, lowp.E4M3, 768, 3000)
	err := gemm.Mul(ctx, d, newMatrix(t, lowp.E4M3, 768, 256), newMatrix(t, lowp.E4M3, 256, 3000), gemm.Options{})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
}
