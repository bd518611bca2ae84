package cuda_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/accel/acceltest"
	"github.com/lowp/lowp/accel/cuda"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/testing/prop"
	"github.com/lowp/lowp/mx"
)

func must[T any](x T, err error) T {
	if err != nil {
		panic(err)
	}
	return x
}

// open skips the test where there is no card, unless LOWP_CUDA=1 says that there must be one.
func open(t *testing.T, opt cuda.Options) accel.Backend {
	b, err := cuda.Open(opt)
	if err != nil && os.Getenv("LOWP_CUDA") == "1" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip(err)
	}
	t.Cleanup(func() {
		if err := b.Close(); err != nil {
			t.Error(err)
		}
	})
	return b
}

func TestUnavailable(t *testing.T) {
	for _, device := range []int{-1, 1 << 20} {
		if b, err := cuda.Open(cuda.Options{Device: device}); b != nil || !errors.Is(err, accel.ErrUnavailable) {
			t.Errorf("card %d gives %v, %v", device, b, err)
		}
	}
}

func TestConformance(t *testing.T) {
	long := os.Getenv("LOWP_LONG") == "1"
	for name, opt := range map[string]cuda.Options{"Default": {}, "NoCuBLAS": {NoCuBLAS: true}, "Portable": {NoCuBLAS: true, Portable: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			acceltest.Run(t, open(t, opt), acceltest.Options{Thorough: long, Exhaustive: long && name == "Default"})
		})
	}
}

// The suite lets a back end refuse anything, so this pins down what is refused.
func TestSupports(t *testing.T) {
	b := open(t, cuda.Options{})
	quantize := func(f mx.Format, block mx.Block) accel.Request {
		return accel.Request{Op: accel.OpQuantize, Dst: accel.Encoding{Type: f.Element(), Scale: f.Scale(), Block: block}}
	}
	mul := func(a gemm.Accumulation) accel.Request {
		return accel.Request{Op: accel.OpMul, A: accel.Encoding{Type: lowp.F32}, B: accel.Encoding{Type: lowp.BF16}, Accumulate: a}
	}
	toF64 := func(mode lowp.Mode) accel.Request {
		return accel.Request{Op: accel.OpDequantize, Dst: accel.Encoding{Type: lowp.F64}, Mode: mode}
	}
	supported := map[accel.Request]bool{
		toF64(lowp.Mode{Saturate: true}): true, toF64(lowp.Mode{Rounding: lowp.Up}): false, toF64(lowp.Mode{Quirks: lowp.Integral}): false,
		{Op: accel.OpConvert}: true, {Op: accel.OpDequantize}: true, mul(nil): true, {Op: accel.OpMul}: false, {}: false,
		mul(gemm.Fastest):                                                             true,
		mul(gemm.Exact):                                                               false,
		mul(gemm.Int8Rows):                                                            false,
		mul(must(gemm.ParseAccumulation("h100"))):                                     false,
		quantize(mx.FP8, mx.Block{Rows: 128, Cols: 128}):                              true,
		quantize(mx.FP8, mx.Block{Rows: 1, Cols: mx.Whole}):                           true,
		{Op: accel.OpConvert, Dst: accel.Encoding{Type: lowp.E3M4}}:                   false,
		{Op: accel.OpDequantize, A: accel.Encoding{Type: lowp.I4x2, Scale: lowp.F32}}: false,
		{Op: accel.OpConvert, Mode: lowp.Mode{Quirks: lowp.NaNTopBit}}:                false,
		mul(gemm.Int32):                                                               false,
		{Op: accel.OpMul, A: accel.Encoding{Type: lowp.F32}, B: accel.Encoding{Type: lowp.F32}, Epilogue: gemm.ColumnFirst}: false,
		{Op: accel.OpQuantize, Dst: accel.Encoding{Type: lowp.I8, Scale: lowp.F32}}:                                         false,
	}
	for _, f := range mx.Formats() {
		supported[quantize(f, f.Block())] = true
	}
	for r, want := range supported {
		if err := b.Supports(r); (err == nil) != want {
			t.Errorf("%+v gives %v", r, err)
		}
	}
}

// TestQueues runs the suite on calls that do not wait, in the back end's stream and in CUDA's default one.
func TestQueues(t *testing.T) {
	for name, opt := range map[string]cuda.QueueOptions{"Own": {}, "Default": {Stream: new(uintptr)}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			q := must(cuda.NewQueue(open(t, cuda.Options{}), opt))
			t.Cleanup(func() { must(0, q.Close()) })
			acceltest.Run(t, q, acceltest.Options{})
		})
	}
}

// TestChain queues layers that feed each other through lent memory, and a fault that only the card can see.
func TestChain(t *testing.T) {
	const m, n, layers = 5, 256, 50
	ctx, b := t.Context(), open(t, cuda.Options{})
	q, opt := must(cuda.NewQueue(b, cuda.QueueOptions{Stream: new(uintptr)})), gemm.Options{TransB: true}
	rotation, x := make([]float32, n*n), make([]float32, m*n)
	for i := range n {
		rotation[i*n+(i+1)%n] = 1
	}
	for i := range x {
		x[i] = float32(i % 251)
	}
	w := must(accel.Prepare(ctx, b, must(mx.Quantize(lowp.MatrixOf(n, n, rotation), mx.FP4, mx.Options{})), opt))
	owned := must(b.Alloc(lowp.BF16, 2*m, n))
	lent := lowp.MatrixOn(cuda.Memory(cuda.Address(owned), 2*2*m*n), lowp.BF16, 2*m, n)
	from, to := lent.Sub(0, 0, m, n), lent.Sub(m, 0, m, n)
	must(0, q.Convert(ctx, from, lowp.MatrixOf(m, n, x), lowp.Mode{}, cvt.Options{}))
	for range layers {
		must(0, q.Mul(ctx, to, from, w, opt))
		from, to = to, from
	}
	must(0, errors.Join(q.Wait(ctx), b.Release(lent)))
	got := must(accel.Download(ctx, b, owned))
	for i := range x {
		if v, want := must(got.At(i/n, i%n)), x[i/n*n+(i+layers)%n]; v != float64(want) {
			t.Fatalf("element %d is %v, want %v", i, v, want)
		}
	}

	bad := gemm.Groups{Ends: must(accel.Upload(ctx, b, lowp.MatrixOf(1, 1, []int32{m + 1})))}
	err := errors.Join(q.(accel.Grouper).MulGrouped(ctx, to, from, []lowp.Operand{w}, bad, opt), q.Wait(ctx))
	if again := q.Wait(ctx); !errors.Is(err, lowp.ErrShape) || again != nil {
		t.Errorf("bad groups give %v, and then %v", err, again)
	}
	must(0, errors.Join(q.Close(), q.Close(), accel.Release(b, w)))
	if closed, freed := q.Wait(ctx), b.Mul(ctx, to, from, w, opt); !errors.Is(closed, accel.ErrUnavailable) || !errors.Is(freed, accel.ErrReleased) {
		t.Errorf("a closed queue gives %v, and released weights %v", closed, freed)
	}
}

// TestQueueStreams makes and closes many queues, as a caller with many streams does.
func TestQueueStreams(t *testing.T) {
	ctx, b := t.Context(), open(t, cuda.Options{})
	if _, err := cuda.NewQueue(b, cuda.QueueOptions{Stream: new(uintptr(2))}); !errors.Is(err, lowp.ErrOption) {
		t.Errorf("cudaStreamPerThread gives %v", err)
	}
	dst := must(accel.Upload(ctx, b, must(mx.Quantize(lowp.MatrixOf(1, 2, []float32{0, 0}), mx.ScaledE4M3, mx.Options{Block: mx.Block{Rows: mx.Whole, Cols: mx.Whole}}))))
	for i, x := range []float64{448, math.NaN(), 896, math.Inf(1), 0} {
		q := must(cuda.NewQueue(b, cuda.QueueOptions{Stream: new(uintptr)}))
		must(0, q.Quantize(ctx, &dst, lowp.MatrixOf(1, 2, []float32{0, float32(x)}), mx.Options{}))
		err := q.Close()
		scale := must(must(accel.Download(ctx, b, dst)).Scales().At(0, 0))
		if bad := i%2 == 1; bad != errors.Is(err, lowp.ErrValue) || !bad && (err != nil || scale != max(x/448, 1)) {
			t.Errorf("%v gives the scale %v and %v", x, scale, err)
		}
	}
}

// TestManyTablesOfExperts goes twice through more lists of weights than the back end remembers, so
// that their tensor maps come to lie where others were.
func TestManyTablesOfExperts(t *testing.T) {
	const tables, n, k = 600, 8, 32
	ctx, b := t.Context(), open(t, cuda.Options{})
	q, values := must(cuda.NewQueue(b, cuda.QueueOptions{})), make([]float32, tables*n*k)
	for i := range values {
		values[i] = float32(i / (n * k))
	}
	w, x, d := must(b.Alloc(lowp.F16, tables*n, k)), must(b.Alloc(lowp.F16, 1, k)), must(b.Alloc(lowp.F32, 2*tables, n))
	must(0, q.Convert(ctx, w, lowp.MatrixOf(tables*n, k, values), lowp.Mode{}, cvt.Options{}))
	must(0, q.Copy(ctx, x, w.Sub(n, 0, 1, k))) // ones
	for i := range 2 * tables {
		own := []lowp.Operand{w.Sub(i%tables*n, 0, n, k)}
		must(0, q.(accel.Grouper).MulGrouped(ctx, d.Sub(i, 0, 1, n), x, own, gemm.Groups{}, gemm.Options{TransB: true}))
	}
	for i, got := range must(lowp.Elements[float32](must(accel.Download(ctx, q, d)))) {
		if want := float32(i / n % tables * k); got != want {
			t.Fatalf("product %d gives %v, want %v", i/n, got, want)
		}
	}
}

func TestLifetimes(t *testing.T) {
	ctx, b, other := t.Context(), open(t, cuda.Options{}), open(t, cuda.Options{})
	expect := func(what string, got, want error) {
		t.Helper()
		if !errors.Is(got, want) {
			t.Errorf("%s gives %v, want %v", what, got, want)
		}
	}
	_, err := b.Alloc(lowp.F32, 1<<14, 1<<26)
	expect("4 TiB", err, accel.ErrOutOfMemory)

	// These matrices are small, but the float64 sums of their product would take 512 GiB.
	const side = 1 << 18
	x, d := must(b.Alloc(lowp.F32, side, 1)), must(b.Alloc(lowp.E2M1x2, side, side))
	expect("a product with no room for scratch", b.Mul(ctx, d, x, x, gemm.Options{TransB: true}), accel.ErrOutOfMemory)
	expect("Release", b.Release(d), nil)

	y, m := []float32{0}, must(accel.Upload(ctx, b, lowp.MatrixOf(1, 1, []float32{3})))
	square := func(b accel.Backend) error { return b.Mul(ctx, lowp.MatrixOf(1, 1, y), m, m, gemm.Options{}) }
	if err := square(b); err != nil || y[0] != 9 {
		t.Errorf("after running out of memory, 3 × 3 gives %v, %v", y, err)
	}
	expect("another back end's matrix", square(other), accel.ErrReleased)
	expect("Release", b.Release(m), nil)
	expect("a released matrix", square(b), accel.ErrReleased)
	expect("a second Release", b.Release(m), accel.ErrReleased)
	expect("Close", b.Close(), nil)
	expect("a closed back end", square(b), accel.ErrUnavailable)
}

// TestPingPong runs the shapes of the test of Modular's ping-pong matmul for AMD cards.
func TestPingPong(t *testing.T) {
	prop.Long(t)
	backends := []accel.Backend{open(t, cuda.Options{}), open(t, cuda.Options{NoCuBLAS: true})}
	r := rand.New(rand.NewPCG(1, 2))
	uniform := func(t lowp.Type, rows, cols int) lowp.Matrix {
		x, m := make([]float64, rows*cols), must(lowp.NewMatrix(t, rows, cols))
		for i := range x {
			x[i] = r.Float64() - 0.5
		}
		return must(m, cvt.Matrix(m, lowp.MatrixOf(rows, cols, x), lowp.Mode{}, cvt.Options{}))
	}
	for _, family := range []struct {
		typ  lowp.Type
		n, k int
		ms   []int
	}{
		{lowp.BF16, 4096, 4096, []int{16, 100, 128, 192, 300, 1000, 4096}},
		{lowp.E4M3, 4096, 4096, []int{128, 256, 288, 300, 512, 960, 992, 1000, 1001, 1024, 1088, 2048, 4096}},
		{lowp.E4M3, 2304, 16384, []int{256, 2048}},
		{lowp.E4M3, 16384, 2048, []int{256, 2048}},
	} {
		w := uniform(family.typ, family.n, family.k)
		for _, m := range family.ms {
			t.Run(fmt.Sprintf("%v-%dx%dx%d", family.typ, m, family.n, family.k), func(t *testing.T) {
				x := uniform(family.typ, m, family.k)
				for _, b := range backends {
					d, opt := must(lowp.NewMatrix(lowp.F32, m, family.n)), gemm.Options{TransB: true}
					must(0, b.Mul(t.Context(), d, x, w, opt))
					if report := must(gemm.CompareBound(t.Context(), d, x, w, opt, b.Accumulator(gemm.Fast))); report.Outside > 0 {
						t.Errorf("%+v", report)
					}
				}
			})
		}
	}
}

// TestAddress needs no card.
func TestAddress(t *testing.T) {
	m := lowp.MatrixOn(cuda.Memory(1<<20, 4*8*2), lowp.BF16, 4, 8)
	if view, host := cuda.Address(m.Sub(2, 3, 1, 1)), cuda.Address(lowp.MatrixOf(1, 1, []float32{0})); view != 1<<20+2*(2*8+3) || host != 0 {
		t.Errorf("a view is at %#x, and a host matrix at %#x", view, host)
	}
}
