//go:build cgo && linux && (amd64 || arm64)

package cuda

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/mx"
)

// side describes an operand of -1, 0 and 1. If it has scales, they are 1 or 2, but in
// the last row, whose first block has the scale 2^low and whose others are zeros.
type side struct {
	typ    lowp.Type
	scaled bool
	low    int
}

func (s side) draw(t *testing.T, r *rand.Rand, rows, k int) lowp.Operand {
	values, scales := make([]int8, rows*k), make([]byte, rows*k/mxBlock)
	for i := range (rows-1)*k + mxBlock {
		values[i] = int8(r.IntN(3) - 1)
	}
	for i := range scales {
		scales[i] = byte(127 + r.IntN(2))
	}
	scales[(rows-1)*k/mxBlock], scales[len(scales)-1] = byte(127+s.low), 128
	codes, err := lowp.NewMatrix(s.typ, rows, k)
	if err != nil || cvt.Matrix(codes, lowp.MatrixOf(rows, k, values), lowp.Mode{}, cvt.Options{}) != nil {
		t.Fatal("cannot make", s)
	}
	if !s.scaled {
		return codes
	}
	return mx.Wrap(codes, lowp.MatrixOfBytes(lowp.E8M0, rows, k/mxBlock, scales), mx.FP8.Block())
}

// TestRoutes checks that each route is taken up to the edge of its range and no
// further, and gives the exact product, over more tiles than the card takes at once.
func TestRoutes(t *testing.T) {
	b, err := Open(Options{NoCuBLAS: true})
	if err != nil {
		t.Skip(err)
	}
	defer func() { _ = b.Close() }()
	if !b.(*backend).hopper {
		t.Skip("the card is not a Hopper")
	}
	fp8, fp4 := func(low int) side { return side{lowp.E4M3, true, low} }, func(low int) side { return side{lowp.E2M1x2, true, low} }
	plain := func(t lowp.Type) side { return side{typ: t} }
	const tall, n, k = 3100, 2900, 352
	r := rand.New(rand.NewPCG(1, 2))
	for _, c := range []struct {
		route  string
		a, b   side
		m      int
		method gemm.Method
	}{
		{"skinny", plain(lowp.BF16), fp8(-120), 16, gemm.Fast},
		{"narrow", plain(lowp.BF16), fp8(-120), 17, gemm.Fast},
		{"narrow", plain(lowp.BF16), fp8(-127), 16, gemm.Fast},
		{"skinny", plain(lowp.BF16), fp4(-126), 32, gemm.Fast},
		{"skinny", plain(lowp.BF16), fp8(7), 16, gemm.Fast},
		{"narrow", plain(lowp.BF16), fp8(8), 16, gemm.Fast},
		{"skinny-large", plain(lowp.BF16), fp4(2), 16, gemm.Fast},
		{"narrow", plain(lowp.BF16), fp4(0), 33, gemm.Fast},
		{"int8", fp4(-2), fp4(-2), tall, gemm.Fast},
		{"narrow", fp4(0), fp4(-3), tall, gemm.Fast},
		{"fp8", fp4(-10), fp4(-10), tall, gemm.Fastest},
		{"narrow", fp4(-11), fp4(0), tall, gemm.Fastest},
		{"direct", plain(lowp.E4M3), plain(lowp.E4M3), tall, gemm.Fastest},
		{"narrow", plain(lowp.E4M3), plain(lowp.E4M3), 100, gemm.Fast},
		{"decoding", fp8(-14), fp8(-14), tall, gemm.Fastest},
		{"decoding", fp8(0), fp4(-14), 2 * tall, gemm.Fast},
		{"narrow", fp8(-127), fp8(0), 100, gemm.Fast},
		{"narrow", fp8(0), fp8(-15), tall, gemm.Fast},
		{"narrow", plain(lowp.F16), fp8(-20), tall, gemm.Fast},
		{"bf16", fp8(0), plain(lowp.BF16), 100, gemm.Fast},
		{"f16", plain(lowp.F16), fp8(-14), tall, gemm.Fast},
		{"narrow", plain(lowp.F16), fp8(0), 100, gemm.Fast},
		{"f64", plain(lowp.F32), fp8(0), 100, gemm.Fast},
	} {
		x, w := c.a.draw(t, r, c.m, k), c.b.draw(t, r, n, k)
		got, want := make([]float32, c.m*n), make([]float32, c.m*n)
		if err := b.Mul(t.Context(), lowp.MatrixOf(c.m, n, got), x, w, gemm.Options{TransB: true, Accumulate: c.method}); err != nil {
			t.Fatal(err)
		}
		if err := gemm.Mul(t.Context(), lowp.MatrixOf(c.m, n, want), x, w, gemm.Options{TransB: true, Accumulate: gemm.Exact}); err != nil {
			t.Fatal(err)
		}
		if route := b.(*backend).route; route != c.route || !slices.Equal(got, want) {
			t.Errorf("%+v: took %s; equal to the exact product: %v", c, route, slices.Equal(got, want))
		}
	}
}
