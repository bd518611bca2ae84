package cvt_test

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"testing"

	"github.com/x448/float16"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/bf16"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/fp4"
	"github.com/lowp/lowp/fp6"
	"github.com/lowp/lowp/fp8"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/testing/oracle"
)

var (
	usual      = lowp.Mode{}
	saturating = lowp.Mode{Saturate: true}
	bits       = math.Float32frombits
	inf        = float32(math.Inf(1))
)

// gives checks one conversion as a value, and as a slice at every level. It
// compares what is printed, so that NaN equals NaN and -0 is not 0.
func gives[D, S cvt.Value](t *testing.T, x S, mode lowp.Mode, want D) {
	t.Helper()
	same := func(got D) bool { return fmt.Sprintf("%x", got) == fmt.Sprintf("%x", want) }
	if got := cvt.To[D](x, mode); !same(got) {
		t.Errorf("%x with %+v is %x, want %x", x, mode, got, want)
	}
	kernel.Each(func(level *kernel.CPU) {
		t.Helper()
		got := make([]D, 33)
		if err := cvt.Slice(got, slices.Repeat([]S{x}, 33), mode); err != nil || !same(got[0]) || !same(got[32]) {
			t.Errorf("%v: %x with %+v is %x, want %x (%v)", level, x, mode, got, want, err)
		}
	})
}

func TestKnownPitfalls(t *testing.T) {
	gives(t, -431.99999999999994, usual, fp8.E4M3(0xFD))
	gives(t, 1+0x1p-8+0x1p-40, usual, bf16.BF16(0x3F81))
	gives(t, 16973823, usual, bf16.BF16(0x4B81))
	gives(t, bits(0x7F800001), usual, bf16.BF16(0x7FC0))
	gives(t, float32(464), usual, fp8.E4M3(0x7E))
	gives(t, float32(464), saturating, fp8.E4M3(0x7E))
	gives(t, bits(0x43E80001), usual, fp8.E4M3(0x7F))
	gives(t, bits(0x43E80001), saturating, fp8.E4M3(0x7E))
	for _, x := range []float32{bits(1 << 31), -0x1p-20} {
		gives(t, x, usual, fp8.E4M3FNUZ(0))
		gives(t, x, usual, fp8.E5M2FNUZ(0))
	}
	gives(t, fp8.E4M3FNUZ(0x80), usual, bits(0x7FC00000))
	gives(t, fp8.E5M2FNUZ(0x80), usual, bits(0x7FC00000))
	gives(t, inf, usual, fp8.E4M3FNUZ(0x80))
	gives(t, -inf, usual, fp8.E4M3FNUZ(0x80))
	gives(t, inf, saturating, fp8.E4M3FNUZ(0x7F))
	gives(t, -inf, saturating, fp8.E4M3FNUZ(0xFF))
	for _, code := range []fp8.E5M2{0x7D, 0x7E, 0x7F} {
		gives(t, code, usual, bf16.BF16(0x7FC0))
		gives(t, code|0x80, usual, bf16.BF16(0xFFC0))
	}
	gives(t, fp8.E5M2(0x7C), usual, bf16.BF16(0x7F80))
	gives(t, fp8.E4M3(0x7F), usual, bf16.BF16(0x7FC0))
	gives(t, float32(31.5), usual, fp8.E4M3(0x60))
	gives(t, bits(0x3E800001), usual, fp4.E2M1(1))
	gives(t, float32(0x1p-10), usual, fp8.E4M3(0))
	gives(t, bits(0x3A800001), usual, fp8.E4M3(1))
	gives(t, fp8.E4M3(1), usual, float32(0x1p-9))
	gives(t, fp8.E4M3(5), usual, float32(5*0x1p-9))
	gives(t, fp8.E8M0(0), usual, bits(0x00400000))
	gives(t, fp8.E8M0(255), usual, bits(0x7FC00000))
	gives(t, float32(0x1p-128), usual, fp8.E8M0(0))
	gives(t, float32(256), lowp.Mode{Rounding: lowp.Up}, fp8.E8M0(135))
	gives(t, bits(0x43800001), lowp.Mode{Rounding: lowp.Up}, fp8.E8M0(136))

	pair := make([]fp4.E2M1x2, 1)
	if err := cvt.Slice(pair, []float32{1, -6}, usual); err != nil || pair[0] != 0xF2 {
		t.Errorf("1 and -6 pack to %x (%v), want f2", pair, err)
	}
}

func TestIntegerEdges(t *testing.T) {
	gives(t, 200.0, usual, int8(-56))
	gives(t, -100.0, usual, uint8(156))
	gives(t, 0x1p64+0x1p12, usual, uint64(1<<12))
	gives(t, 0x1p64, saturating, uint64(math.MaxUint64))
	gives(t, -0.4, saturating, uint(0))
	gives(t, -inf, usual, math.MinInt)
	gives(t, int64(1<<53+1<<29+1), usual, float32(1<<53+1<<30))
	gives(t, uint64(math.MaxUint64), saturating, int64(math.MaxInt64))
}

func TestHybrid(t *testing.T) {
	hybrid := lowp.Mode{Rounding: lowp.Hybrid}
	gives(t, float32(16), hybrid, fp8.HiF8(0x41))
	gives(t, float32(32768), hybrid, fp8.HiF8(0x6F))
	gives(t, bits(0x47203FFF), hybrid, fp8.HiF8(0x6E)) // above 40960, yet its threshold is higher still
	gives(t, 16.0, hybrid, fp8.HiF8(0x40))
	gives(t, float32(17), hybrid, fp8.E4M3(0x59))

	// Half's rule, from its definition in terms of the ten fraction bits.
	for code := uint16(1); code < 0x7C00; code++ {
		x := float16.Frombits(code)
		fraction, exp := math.Frexp(float64(x.Float32()))
		m, e, mode := int(fraction*2048)-1024, exp-1, lowp.Mode{Rounding: lowp.NearestAway}
		dropped, kept := 2+m>>9, min(bitsAt(e), 2)
		if e > -23 {
			dropped = m >> (8 - kept) & 3
		}
		if (e > 3 || e < -3) && e >= -23 {
			if mode.Rounding = lowp.TowardZero; dropped >= 2*(m&1)+1 {
				mode.Rounding = lowp.Up
			}
		}
		want := oracle.Round(lowp.HiF8, oracle.Of(float64(x.Float32())), mode)
		if x.Float32() >= 49152 {
			want = 0x6F
		}
		if got := cvt.To[fp8.HiF8](x, hybrid); uint64(got) != want {
			t.Fatalf("half %#x is %x, want %#x", code, got, want)
		}
	}
}

// bitsAt returns HiFloat8's number of fraction bits at an exponent beyond ±3.
func bitsAt(e int) int {
	switch {
	case e < -15:
		return 0
	case e > 7 || e < -7:
		return 1
	}
	return 2
}

func TestProfilesClaimOnlyTheirOwnTypes(t *testing.T) {
	for _, p := range []cvt.Profile{cvt.Ascend, cvt.CUDA, cvt.Torch, cvt.MLDtypes} {
		for _, typ := range append(oracle.Defined()[:9:9], lowp.E3M4, lowp.I4x2) {
			_, errTo := p.Mode(typ, lowp.F32)
			_, errFrom := p.Mode(lowp.F32, typ)
			has := p == cvt.MLDtypes && (typ == lowp.E3M4 || typ == lowp.I4x2)
			if errors.Is(errTo, lowp.ErrUnsupported) == has || errors.Is(errFrom, lowp.ErrUnsupported) == has {
				t.Errorf("%v with %v gives %v and %v", p, typ, errTo, errFrom)
			}
		}
	}
}

func TestProfiles(t *testing.T) {
	of := func(p cvt.Profile, to, from lowp.Type) lowp.Mode {
		mode, err := p.Mode(to, from)
		if err != nil {
			t.Fatal(err)
		}
		return mode
	}
	nan := bits(0xFFC00001)
	gives(t, nan, of(cvt.MLDtypes, lowp.E5M2, lowp.F32), fp8.E5M2(0xFE))
	gives(t, -nan, of(cvt.MLDtypes, lowp.E2M1, lowp.F32), fp4.E2M1(8))
	gives(t, float32(500), of(cvt.MLDtypes, lowp.E4M3, lowp.F32), fp8.E4M3(0x7F))
	gives(t, fp8.E4M3FNUZ(0x80), of(cvt.MLDtypes, lowp.E2M1, lowp.E4M3FNUZ), fp4.E2M1(0))
	gives(t, fp8.E5M2FNUZ(0x80), of(cvt.MLDtypes, lowp.E3M2, lowp.E5M2FNUZ), fp6.E3M2(0))
	gives(t, -2.7, of(cvt.MLDtypes, lowp.I8, lowp.F64), int8(-2))
	gives(t, nan, of(cvt.Torch, lowp.E5M2, lowp.F32), fp8.E5M2(0xFF))
	gives(t, inf, of(cvt.Torch, lowp.E4M3, lowp.F32), fp8.E4M3(0x7E))
	gives(t, inf, of(cvt.Torch, lowp.E5M2, lowp.F32), fp8.E5M2(0x7C))
	gives(t, float32(-3), of(cvt.Torch, lowp.E8M0, lowp.F32), fp8.E8M0(129))
	gives(t, float32(0), of(cvt.Torch, lowp.E8M0, lowp.F32), fp8.E8M0(0))
	gives(t, nan, of(cvt.CUDA, lowp.E5M2, lowp.F32), fp8.E5M2(0x7F))
	gives(t, nan, of(cvt.CUDA, lowp.E2M1, lowp.F32), fp4.E2M1(7))
	gives(t, -inf, of(cvt.CUDA, lowp.E5M2, lowp.F32), fp8.E5M2(0xFB))
	gives(t, nan, of(cvt.CUDA, lowp.I32, lowp.F32), int32(0))
	gives(t, nan, of(cvt.CUDA, lowp.I64, lowp.F32), int64(math.MinInt64))
	gives(t, bf16.NaN, of(cvt.CUDA, lowp.U64, lowp.BF16), uint64(1<<63))
	gives(t, math.NaN(), of(cvt.CUDA, lowp.I8, lowp.F64), int8(math.MinInt8))
	gives(t, math.NaN(), of(cvt.CUDA, lowp.U16, lowp.F64), uint16(1<<15))
	gives(t, math.NaN(), of(cvt.CUDA, lowp.U32, lowp.F64), uint32(1<<31))
	for x, want := range map[float32]fp8.E8M0{0: 0, 0x1p-127: 0, 0x1.1p-127: 1, 1.01: 128, -1.01: 128, 0x1.1p127: 0xFE, -inf: 0xFE, nan: 0xFF} {
		gives(t, x, of(cvt.CUDA, lowp.E8M0, lowp.F32), want)
	}
	truncating, _ := cvt.CUDA.Adjust(lowp.E8M0, lowp.F32, lowp.Mode{Rounding: lowp.TowardZero})
	gives(t, float32(-1.99), truncating, fp8.E8M0(127))
	gives(t, inf, truncating, fp8.E8M0(0xFF))
	gives(t, nan, of(cvt.Ascend, lowp.E4M3, lowp.F32), fp8.E4M3(0))
	gives(t, inf, of(cvt.Ascend, lowp.I16, lowp.F32), int16(-1))
	gives(t, float32(2.5), of(cvt.Ascend, lowp.F32, lowp.F32), float32(2))
	for code, want := range map[bf16.BF16]fp8.E8M0{0: 0, 0xC07F: 128, 0x7F80: 0xFE, 0xFF80: 0xFE, 0x7FC0: 0xFF} {
		gives(t, code, of(cvt.Ascend, lowp.E8M0, lowp.BF16), want)
	}
	for p, pair := range map[cvt.Profile][2]lowp.Type{
		cvt.Ascend: {lowp.E4M3, lowp.F16}, cvt.CUDA: {lowp.E4M3FNUZ, lowp.F32}, cvt.Torch: {lowp.E2M1x2, lowp.F32}, cvt.MLDtypes: {lowp.F32, lowp.HiF8},
	} {
		if _, err := p.Mode(pair[0], pair[1]); !errors.Is(err, lowp.ErrUnsupported) {
			t.Errorf("%v has %v: %v", p, pair, err)
		}
		if parsed, err := cvt.ParseProfile(p.String()); parsed != p {
			t.Errorf("%v parses as %v: %v", p, parsed, err)
		}
	}
}

func TestStochasticIsUnbiased(t *testing.T) {
	const n = 1 << 16
	for _, c := range []struct {
		to        lowp.Type
		x         float32
		low, high uint64
		share     float64
	}{
		{lowp.E5M2, bits(0x38900000), 4, 5, 0.5},
		{lowp.F16, 0x1p-25, 0, 1, 0.5},
		{lowp.HiF8, -15.125, 0xAF, 0xC0, 0.125},
		{lowp.I8, 2.75, 2, 3, 0.75},
	} {
		inputs := slices.Repeat([]uint64{uint64(math.Float32bits(c.x))}, n)
		count, repeats := map[uint64]float64{}, 0.0
		codes := converted(t, c.to, lowp.F32, inputs, lowp.Mode{Rounding: lowp.Stochastic, Seed: 1}, with(cvt.Options{}))
		for i, code := range converted(t, c.to, lowp.F32, inputs, lowp.Mode{Rounding: lowp.Stochastic, Seed: 2}, with(cvt.Options{})) {
			if count[code]++; code == c.high && codes[i] == c.high {
				repeats++
			}
		}
		const fiveSigma = 0.01
		if count[c.low]+count[c.high] != n || math.Abs(count[c.high]/n-c.share) > fiveSigma || math.Abs(repeats/n-c.share*c.share) > fiveSigma {
			t.Errorf("%v to %v gives %v, and two seeds both round up %v times", c.x, c.to, count, repeats)
		}
	}
}

func TestStochasticDependsOnlyOnIndex(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(3))
	const rows, cols = 700, 801
	x, mode := slices.Repeat([]float32{1.0625}, rows*(cols+1)), lowp.Mode{Rounding: lowp.Stochastic, Seed: 9, Offset: 1<<32 - 1000}
	want, got := make([]fp8.E4M3, rows*cols), make([]fp8.E4M3, rows*cols)
	later := mode
	later.Offset += 77
	if err := errors.Join(cvt.Slice(want[:77], x[:77], mode), cvt.Slice(want[77:], x[77:len(want)], later),
		cvt.Matrix(lowp.MatrixOf(rows, cols, got), lowp.MatrixOf(rows, cols, x).WithStride(cols+1), mode, cvt.Options{})); err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(got, want) || cvt.To[fp8.E4M3](x[0], later) != want[77] {
		t.Error("splitting the work changed the result")
	}
}

func TestCounts(t *testing.T) {
	x := []float32{1, 1.01, 464, 465, inf, bits(0x7FC00000), 0x1p-9, 0x1p-11, 0x1.1p-7, 0}
	var got cvt.Counts
	if err := cvt.Matrix(lowp.MatrixOf(2, 5, make([]fp8.E4M3, 10)), lowp.MatrixOf(2, 5, x), saturating, cvt.Options{Counts: &got}); err != nil {
		t.Fatal(err)
	}
	if want := (cvt.Counts{Inexact: 6, Overflow: 2, Underflow: 2, NaN: 1}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestPackedOddLength(t *testing.T) {
	pairs, back := []fp4.E2M1x2{0xFF, 0xFF}, make([]float32, 3)
	if err := errors.Join(cvt.Slice(pairs, []float32{0.5, 1, 1.5}, usual), cvt.Slice(back, pairs, usual)); err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(pairs, []fp4.E2M1x2{0x21, 0x03}) || !slices.Equal(back, []float32{0.5, 1, 1.5}) {
		t.Errorf("got %x and %v", pairs, back)
	}
}

func TestInPlace(t *testing.T) {
	codes := slices.Repeat([]uint8{0x38}, 2000)
	if err := cvt.Matrix(lowp.MatrixOfBytes(lowp.E5M2, 1, 2000, codes), lowp.MatrixOfBytes(lowp.E4M3, 1, 2000, codes), usual, cvt.Options{}); err != nil {
		t.Fatal(err)
	}
	if slices.Min(codes) != 0x3C || slices.Max(codes) != 0x3C {
		t.Errorf("1 became %#x", codes[0])
	}
}

func TestBadArguments(t *testing.T) {
	x, codes := make([]float32, 8), make([]fp8.E4M3, 8)
	m, stochastic := lowp.MatrixOf(2, 4, x), lowp.Mode{Rounding: lowp.Stochastic}
	noisy := func(mode lowp.Mode, n cvt.Noise) error { return cvt.Matrix(m, m, mode, cvt.Options{Noise: &n}) }
	for want, errs := range map[error][]error{
		lowp.ErrShape: {
			cvt.Slice(codes[:7], x, usual), cvt.Slice(codes, x[:7], usual), cvt.Slice(make([]fp4.E2M1x2, 5), x, usual),
			cvt.Matrix(lowp.MatrixOf(4, 2, codes), m, usual, cvt.Options{}), noisy(stochastic, cvt.Noise{}),
		},
		lowp.ErrOverlap: {cvt.Slice(x[1:], x[:7], usual), cvt.Matrix(lowp.MatrixOfBytes(lowp.E4M3, 2, 4, m.Bytes()), m, usual, cvt.Options{})},
		lowp.ErrOption: {
			cvt.Slice(codes, x, lowp.Mode{NaN: 9}), cvt.Matrix(m, m, usual, cvt.Options{Workers: -1}),
			noisy(usual, cvt.Noise{}), noisy(stochastic, cvt.Noise{Width: 33}),
		},
		lowp.ErrValue: {noisy(stochastic, cvt.Noise{Bits: slices.Repeat([]uint32{4}, 8), Width: 2})},
		lowp.ErrType:  {cvt.Matrix(lowp.Matrix{}, m, usual, cvt.Options{})},
	} {
		for i, err := range errs {
			if !errors.Is(err, want) {
				t.Errorf("case %d: got %v, want %v", i, err, want)
			}
		}
	}
}

func TestCountsInPlace(t *testing.T) {
	const copies = 700
	want := cvt.Counts{Inexact: 3 * copies, Overflow: copies, Underflow: 2 * copies, NaN: copies}
	kernel.Each(func(level *kernel.CPU) {
		x := slices.Repeat([]uint16{0x3F80, 0x4780, 0x3300, 0x7FC0, 0xFF80, 0x3381, 0}, copies) // 1, 2^16, 2^-25, NaN, -Inf, just over 2^-24
		src, dst := lowp.MatrixOfBytes(lowp.BF16, 1, len(x), native.Bytes(x)), lowp.MatrixOfBytes(lowp.F16, 1, len(x), native.Bytes(x))
		var got cvt.Counts
		if err := cvt.Matrix(dst, src, usual, cvt.Options{Counts: &got}); err != nil || got != want {
			t.Errorf("%v: got %+v, want %+v (%v)", level, got, want, err)
		}
	})
}

func TestSliceAllocatesNothing(t *testing.T) {
	const n = 3000
	x, wide, codes, tapered := make([]float32, n), make([]float64, n), make([]fp8.E4M3, n), make([]fp8.HiF8, n)
	pairs, brain, whole := make([]fp4.E2M1x2, n/2), make([]bf16.BF16, n), make([]int, n)
	allocations := testing.AllocsPerRun(3, func() {
		if err := errors.Join(cvt.Slice(codes, x, usual), cvt.Slice(x, codes, usual), cvt.Slice(tapered, brain, usual), cvt.Slice(pairs, wide, usual),
			cvt.Slice(brain, x, lowp.Mode{Rounding: lowp.Stochastic}), cvt.Slice(whole, pairs, saturating),
			cvt.Slice(tapered, x, lowp.Mode{Rounding: lowp.Hybrid}), cvt.Slice(pairs, brain, lowp.Mode{Rounding: lowp.Stochastic, Offset: 1<<32 - 100})); err != nil {
			t.Fatal(err)
		}
		codes[0] = cvt.To[fp8.E4M3](whole[0], usual)
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestNoiseIsNotOverwritten(t *testing.T) {
	bits := []uint32{1, 2}
	err := cvt.Matrix(lowp.MatrixOf(1, 2, bits), lowp.MatrixOf(1, 2, []float32{7.5, 8.5}),
		lowp.Mode{Rounding: lowp.Stochastic}, cvt.Options{Noise: &cvt.Noise{Bits: bits}})
	if !errors.Is(err, lowp.ErrOverlap) || bits[0] != 1 {
		t.Errorf("got %v, and the noise is now %v", err, bits)
	}
}
