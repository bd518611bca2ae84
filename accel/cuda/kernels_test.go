//go:build cgo && linux && (amd64 || arm64)

package cuda

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"math"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/mx"
)

// poisons are words that are NaN in every float type that has one, large and finite in all of them, and zero.
var poisons = []uint32{math.MaxUint32, 0x76767676, 0}

// poison is the word that all the tests of this package find in scratch.
var poison = poisons[0]

func init() {
	onScratch = func(c *call, m matrix) { c.do(func() error { return c.device.Fill(m.At, m.rows*m.Pitch, poison) }) }
	if os.Getenv("LOWP_INITCHECK") == "1" {
		onScratch = defineUnseen
	}
}

// storedCols is the width of the output of a kernel that may store through TMA, while one is being tried.
var storedCols int

// defineUnseen leaves scratch unwritten for compute-sanitizer's initcheck, but for the bytes that it would report wrongly.
// It does not see what TMA stores, nor that a kernel drops the padding of a row, which a vector load brings along.
// Poison shows that no result depends on what either held before.
func defineUnseen(c *call, m matrix) {
	if padding := m.Pitch - m.width(); m.cols == storedCols {
		c.zero(m)
	} else if padding > 0 {
		zeros := c.scratch(lowp.U8, m.rows, alignment)
		c.zero(zeros)
		c.copyRows(m.columns(m.cols, m.cols).Rows, zeros.Rows, padding, m.rows)
	}
}

// trial makes small calls on a card, and fails the test if a result depends on what scratch held before.
type trial struct {
	*testing.T
	b *backend
}

// check makes a call under each poison, or with -short under the first.
func (t trial) check(what string, run func(ctx context.Context) []byte) {
	t.Helper()
	want := run(t.Context())
	defer func() { poison = poisons[0] }()
	for i := 1; i < len(poisons) && !testing.Short(); i++ {
		if poison = poisons[i]; !bytes.Equal(run(t.Context()), want) {
			t.Errorf("%s: the result changes with scratch full of %#x", what, poison)
		}
	}
}

// TestEveryKernel launches each kernel on ragged operands that are small enough for compute-sanitizer.
func TestEveryKernel(t *testing.T) {
	openHopper(t, Options{})
	parts := map[string]func(trial){"elements": trial.elements, "routes": trial.routes}
	for _, p := range pairs {
		parts[p.label()] = func(t trial) { t.layers(p) }
	}
	launched, ran := map[string]bool{}, 0
	for name, part := range parts {
		t.Run(name, func(t *testing.T) {
			b := openHopper(t, Options{NoCuBLAS: true})
			b.device.Multiprocessors = 4 // so that small products have several waves of tiles
			part(trial{t, b})
			storedCols = 0
			for kernel := range b.kernels {
				launched[kernel] = true
			}
			ran++
		})
	}
	if ran < len(parts) {
		return
	}
	entry := regexp.MustCompile(`\.entry (\w+)\(`)
	for _, file := range must(fs.ReadDir(modules, "kernels")) {
		for _, kernel := range entry.FindAllStringSubmatch(must(module(strings.TrimSuffix(file.Name(), ".ptx.gz")).read()), -1) {
			if !launched[kernel[1]] {
				t.Errorf("no case launches %s", kernel[1])
			}
		}
	}
}

// layers runs each tile of a family with its last waves shared along K, and then groups, and an extreme scale.
func (t trial) layers(p pair) {
	const m, n, k = 139, 267, 651
	a, w := p.a(heavy(m, k, 1, 1)), p.weights(t.Context(), t.b, p.b(heavy(n, k, 0.02, 2)))
	opt := gemm.Options{TransB: true, Accumulate: p.method, Beta: 0.5, C: heavy(m, n, 1, 3), Bias: heavy(n, 1, 1, 4), RowScale: heavy(m, 1, 1, 5)}
	product := func(mul func(context.Context, lowp.Matrix) error) func(context.Context) []byte {
		return func(ctx context.Context) []byte {
			d := must(lowp.NewMatrix(lowp.BF16, m, n))
			return must(d.Bytes(), mul(ctx, d))
		}
	}
	plain := product(func(ctx context.Context, d lowp.Matrix) error { return t.b.Mul(ctx, d, a, w, opt) })
	q := problem{family: families[p.family], rows: m, n: n, steps: stepsOf(p.family, k)}
	if !q.narrow() {
		storedCols = n
	}
	for forced := range q.tilings(t.b.device.Multiprocessors) {
		if t.b.forced = &forced; forced.share {
			t.check(forced.String(), plain)
		}
	}
	t.b.forced = nil
	groups := gemm.Groups{Counts: must(accel.Upload(t.Context(), t.b, lowp.MatrixOf(1, 3, []int32{5, 0, 130})))}
	t.check("groups", product(func(ctx context.Context, d lowp.Matrix) error {
		return t.b.MulGrouped(ctx, d, a, []lowp.Operand{w, w, w}, groups, opt)
	}))
	row := withExtremeScale(p.a(heavy(1, k, 1, 1)))
	t.check("an extreme scale", func(ctx context.Context) []byte {
		d := must(lowp.NewMatrix(lowp.E4M3, 1, n))
		return must(d.Bytes(), t.b.Mul(ctx, d, row, w, gemm.Options{TransB: true, Accumulate: p.method}))
	})
}

// routes runs the routes that check their values, whatever the size of product that they are meant for.
func (t trial) routes() {
	bf16, f16, fp4, fp8 := plain(lowp.BF16), plain(lowp.F16), quantized(mx.FP4, 1, 32), quantized(mx.FP8, 1, 32)
	for _, c := range []struct {
		route   string
		hopper  bool
		a, b    encoder
		m, n, k int
	}{
		{"skinny", true, bf16, fp8, 19, 67, 96},
		{"skinny", true, bf16, fp4, 19, 67, 96},
		{"skinny-large", true, bf16, fp4, 19, 67, 96},
		{"int8", true, fp4, fp4, 261, 267, 160},
		{"fp8", true, fp4, fp4, 261, 267, 160},
		{"decoding", true, fp8, fp8, 2821, 267, 96}, // so tall that the matrix kernel rewrites rows of B
		{"f16", true, f16, fp4, 261, 267, 160},
		{"bf16", true, fp8, bf16, 261, 267, 160},
		{"f16", false, f16, fp4, 139, 67, 75},
		{"bf16", false, fp8, bf16, 139, 67, 72},
		{"f64", false, plain(lowp.F32), fp8, 67, 67, 75},
	} {
		if t.b.hopper, storedCols = c.hopper, 0; c.hopper && !strings.HasPrefix(c.route, "skinny") {
			storedCols = c.n
		}
		run := routes[slices.IndexFunc(routes, func(r route) bool { return r.name == c.route })].run
		a, w := c.a(level(c.m, c.k)), c.b(level(c.n, c.k))
		t.check(c.route, func(ctx context.Context) []byte {
			d := must(lowp.NewMatrix(lowp.BF16, c.m, c.n))
			must(0, t.b.do(ctx, func(c *call) {
				p := c.product(c.output(d), a, gemm.Options{TransB: true, Bias: level(1, d.Cols())})
				p.b = c.factor(w, false, &p.alpha)
				c.gate.open()
				run(c, &p)
			}))
			if t.b.gate.closed() {
				t.Errorf("%s refused its operands", c.route)
			}
			return d.Bytes()
		})
	}
}

// level returns BF16 values whose blocks all have much the same scale.
func level(rows, cols int) lowp.Matrix {
	x := make([]float32, rows*cols)
	for i := range x {
		x[i] = float32(math.Sin(float64(i)))
	}
	return plain(lowp.BF16)(lowp.MatrixOf(rows, cols, x)).(lowp.Matrix)
}

// elements converts, quantises and dequantises rows that suit the vector kernels, and rows that do not.
func (t trial) elements() {
	for _, typ := range []lowp.Type{lowp.F32, lowp.BF16, lowp.F16} {
		for _, cols := range []int{1056, 75} {
			x := plain(typ)(heavy(5, cols, 1, 1)).(lowp.Matrix)
			for _, to := range []lowp.Type{lowp.E4M3, lowp.E2M1x2} {
				t.check(fmt.Sprintf("%v to %v and back", x, to), func(ctx context.Context) []byte {
					narrow, back := must(lowp.NewMatrix(to, 5, cols)), must(lowp.NewMatrix(typ, 5, cols))
					must(0, t.b.Convert(ctx, narrow, x, lowp.Mode{}, cvt.Options{}))
					return must(back.Bytes(), t.b.Convert(ctx, back, narrow, lowp.Mode{}, cvt.Options{}))
				})
			}
			for _, encode := range []encoder{
				quantized(mx.FP4, 1, 32), quantized(mx.NVFP4, 1, 16), quantized(mx.ScaledE4M3, 128, 128), quantized(mx.ScaledE4M3, mx.Whole, mx.Whole),
			} {
				q := encode(x).(mx.Matrix)
				t.check(fmt.Sprintf("%v to %v and back", x, q), func(ctx context.Context) []byte {
					back := must(lowp.NewMatrix(typ, 5, cols))
					must(0, t.b.Quantize(ctx, &q, x, mx.Options{}))
					must(0, t.b.Dequantize(ctx, back, q, mx.DequantizeOptions{}))
					return slices.Concat(q.Codes().Bytes(), q.Scales().Bytes(), back.Bytes())
				})
			}
		}
	}
}
