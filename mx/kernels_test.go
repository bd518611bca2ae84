package mx_test

import (
	"bytes"
	"cmp"
	"math"
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/testing/fence"
	"github.com/lowp/lowp/internal/testing/prop"
	"github.com/lowp/lowp/mx"
)

// oneCase fails, and cleans up after, a single case of a property.
type oneCase struct {
	testing.TB
	r *rapid.T
}

func (c oneCase) Cleanup(f func())                  { c.r.Cleanup(f) }
func (c oneCase) Fatalf(format string, args ...any) { c.r.Fatalf(format, args...) }

// fenced returns a matrix that ends at an unreadable page. With a gap between its rows, it has no spare nibble either.
func fenced(t testing.TB, typ lowp.Type, rows, cols, gap int) lowp.Matrix {
	stride, parent := cols+2*gap, cols
	if typ.IsPacked() {
		stride, parent = stride+cols%2, cols+cols%2*gap
	}
	data := fence.Slice[byte](t, typ.RowBytes((rows-1)*stride+cols), true)
	return lowp.MatrixOfBytes(typ, rows, parent, data).WithStride(stride).Sub(0, 0, rows, cols)
}

// sameOnEveryCPU fails unless each row of kernels writes the bytes that plain Go does, which the oracle tests hold.
func sameOnEveryCPU(t testing.TB, src lowp.Matrix, f mx.Format, opt mx.Options, gap int) {
	rows, cols := opt.Block.ScaleShape(src.Rows(), src.Cols())
	dst := mx.Wrap(fenced(t, f.Element(), src.Rows(), src.Cols(), gap), fenced(t, f.Scale(), rows, cols, gap), opt.Block)
	var want []byte
	var wantErr error
	kernel.Each(func(cpu *kernel.CPU) {
		codes, scales := dst.Codes().Bytes(), dst.Scales().Bytes()
		copy(codes, bytes.Repeat([]byte{0x55}, len(codes)))
		clear(scales)
		err := mx.QuantizeInto(&dst, src, opt)
		got := append(bytes.Clone(scales), codes...)
		if want == nil {
			want, wantErr = got, err
		}
		if (err == nil) != (wantErr == nil) || !bytes.Equal(got, want) {
			t.Fatalf("%v: %v to %v with %+v differs from plain Go (%v, %v)", cpu, src, f, opt, err, wantErr)
		}
	})
}

// awkwardValues has runs of 16 of unlike sizes, with ties, their neighbours, zeros of both signs and subnormals.
func awkwardValues(rng *rand.Rand, n int, specials bool) []float64 {
	values := make([]float64, n)
	centre := []int{0, 0, 0, -12, -100, -118, -135, 100, 118}[rng.IntN(9)]
	spread, exp := []int{1, 8, 40}[rng.IntN(3)], 0
	for i := range values {
		if i%16 == 0 {
			exp = min(centre+rng.IntN(spread)-spread/2, 127)
		}
		x := math.Ldexp(float64(rng.IntN(255)-127)/64, -rng.IntN(2)*rng.IntN(20))
		switch rng.IntN(8) {
		case 0:
			x *= 1 + float64(rng.IntN(3)-1)*0x1p-23
		case 1:
			x *= rng.Float64()
		case 2:
			x = math.Ldexp(x, -exp-130-rng.IntN(25))
		}
		if values[i] = math.Ldexp(x, exp); i/64%5 == 4 {
			values[i] *= 0
		} else if specials && rng.IntN(500) == 0 {
			values[i] = []float64{math.NaN(), math.Inf(-1)}[rng.IntN(2)]
		}
	}
	return values
}

func TestQuantizingKernelsEqualPlainGo(t *testing.T) {
	prop.Check(t, func(r *rapid.T) {
		t, rng := oneCase{t, r}, rand.New(rand.NewPCG(rapid.Uint64().Draw(r, "seed"), 0))
		for range 6 {
			f, opt := drawQuantizer(rng)
			if f.Scale() != lowp.F32 && rng.IntN(4) > 0 {
				opt.Block = f.Block()
			}
			if opt.Rounding = []lowp.Rounding{0, 0, lowp.NearestAway}[rng.IntN(3)]; f.Scale() == lowp.E4M3 && opt.Recipe != mx.SingleLevel && rng.IntN(3) == 0 {
				opt.GlobalScale = float32(math.Ldexp(1+rng.Float64(), rng.IntN(2)*(rng.IntN(250)-125)))
			}
			rows, cols, gap := 1+rng.IntN(2), 16*(8+rng.IntN(60))+rng.IntN(2)*rng.IntN(16), rng.IntN(2)
			if rng.IntN(4) == 0 {
				rows, cols = 1+rng.IntN(20), 1+rng.IntN(256)
			}
			specials := rng.IntN(3) == 0 && f.Scale() == lowp.E8M0
			src := fenced(t, []lowp.Type{lowp.F32, lowp.F32, lowp.BF16, lowp.BF16, lowp.F16, lowp.F64}[rng.IntN(6)], rows, cols, gap)
			if err := cvt.Matrix(src, lowp.MatrixOf(rows, cols, awkwardValues(rng, rows*cols, specials)), lowp.Mode{Saturate: !specials}, cvt.Options{}); err != nil {
				r.Fatal(err)
			}
			sameOnEveryCPU(t, src, f, opt, gap)
		}
	})
}

// Every BF16 value, and the float32 on each side of it, goes under one scale and is also a block's largest.
func TestQuantizingKernelsOnEveryBF16(t *testing.T) {
	var values []float32
	for bits := uint32(95 << 23); bits < 128<<23; bits += 1 << 16 {
		for _, x := range []uint32{bits - 1, bits | 1<<31, bits + 1} {
			if len(values)%16 == 0 {
				values = append(values, 1.9921875)
			}
			values = append(values, math.Float32frombits(x))
		}
	}
	for bits := uint32(127 << 23); bits < 128<<23; bits += 1 << 15 {
		for _, x := range []uint32{bits - 1, bits, bits + 1} {
			values = append(values, append(make([]float32, 31), math.Float32frombits(x))...)
		}
	}
	src := lowp.MatrixOfBytes(lowp.F32, 1, len(values), native.Bytes(values))
	for _, f := range mx.Formats() {
		for rule := mx.Floor; rule == mx.Floor || rule <= mx.Even && f.Scale() == lowp.E8M0; rule++ {
			sameOnEveryCPU(t, src, f, mx.Options{Rule: rule, Block: f.Block()}, 0)
		}
	}
}

// A matrix this large has its codes written past the caches, where they start on a cache line.
func TestALargeMatrixEqualsItsParts(t *testing.T) {
	const rows, cols, repeats = 4, 4128, 1024
	values := awkwardValues(rand.New(rand.NewPCG(3, 0)), rows*cols, false)
	part, err := lowp.NewMatrix(lowp.BF16, rows, cols)
	if err = cmp.Or(err, cvt.Matrix(part, lowp.MatrixOf(rows, cols, values), lowp.Mode{Saturate: true}, cvt.Options{})); err != nil {
		t.Fatal(err)
	}
	all := lowp.MatrixOfBytes(lowp.BF16, repeats*rows, cols, bytes.Repeat(part.Bytes(), repeats))
	for _, f := range []mx.Format{mx.FP8, mx.FP4, mx.INT8, mx.NVFP4} {
		for _, width := range []int{cols, cols - 16} { // one run, and rows that start anywhere
			want := quantized(t, part.Sub(0, 0, rows, width), f, mx.Options{})
			kernel.Each(func(cpu *kernel.CPU) {
				if !kernel.QuantizesFrom(lowp.BF16) {
					return
				}
				got := quantized(t, all.Sub(0, 0, repeats*rows, width), f, mx.Options{})
				if !bytes.Equal(got.Codes().Bytes(), bytes.Repeat(want.Codes().Bytes(), repeats)) || !bytes.Equal(got.Scales().Bytes(), bytes.Repeat(want.Scales().Bytes(), repeats)) {
					t.Errorf("%v: %v of width %d differs", cpu, f, width)
				}
			})
		}
	}
}

// Just above a tie among float32's subnormals, a float32 product has lost what decides the rounding.
func TestDequantizeRoundsTinyProductsOnce(t *testing.T) {
	const leastE4M3, n = 0x01, 32 // 2^-9
	codes := lowp.MatrixOfBytes(lowp.E4M3, 1, n, bytes.Repeat([]byte{leastE4M3}, n))
	src := mx.Wrap(codes, lowp.MatrixOf(1, 1, []float32{0x1.000002p-125}), mx.Block{Rows: 1, Cols: n})
	kernel.Each(func(cpu *kernel.CPU) {
		got, err := mx.Dequantize(src, lowp.BF16, mx.DequantizeOptions{})
		if x, _ := got.At(0, 0); err != nil || x != 0x1p-133 {
			t.Errorf("%v: got %v, %v", cpu, x, err)
		}
	})
}

func TestQuantizeIntoAllocatesNothing(t *testing.T) {
	for _, src := range []lowp.Matrix{gaussian(1, 64), gaussian(1, 576), gaussian(40, 4096)} {
		for _, f := range mx.Formats() {
			dst := quantized(t, src, f, mx.Options{})
			// The race detector empties pools at random, so one call in many may allocate.
			least := math.Inf(1)
			for try := 0; try < 50 && least > 0; try++ {
				least = min(least, testing.AllocsPerRun(1, func() { _ = mx.QuantizeInto(&dst, src, mx.Options{}) }))
			}
			if least > 0 {
				t.Errorf("%v to %v makes %v allocations", src, f, least)
			}
		}
	}
}
