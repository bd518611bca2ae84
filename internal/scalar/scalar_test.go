package scalar_test

import (
	"cmp"
	"math"
	"math/big"
	"slices"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/bf16"
	"github.com/lowp/lowp/fp4"
	"github.com/lowp/lowp/fp6"
	"github.com/lowp/lowp/fp8"
	"github.com/lowp/lowp/internal/testing/vectors"
)

func TestDecoding(t *testing.T)        { forEachType(t, checks.decoding) }
func TestDecodingVectors(t *testing.T) { forEachType(t, checks.decodingVectors) }
func TestRounding(t *testing.T)        { forEachType(t, checks.rounding) }
func TestSigns(t *testing.T)           { forEachType(t, checks.signs) }
func TestOrder(t *testing.T)           { forEachType(t, checks.order) }

func (s suite[T]) decoding(t *testing.T) {
	for code := range max(len(s.values), 256) { // with every setting of a byte's unused bits
		x, v := T(code), s.values[code%len(s.values)]
		size := math.Abs(v)
		finite := size <= s.max()
		got := [...]bool{x.IsNaN(), x.IsInf(1), x.IsInf(-1), x.IsFinite(), x.IsZero(), x.IsNormal(), x.IsSubnormal()}
		want := [...]bool{math.IsNaN(v), v > s.max(), v < -s.max(), finite, v == 0, finite && size >= s.smallestNormal, 0 < size && size < s.smallestNormal}
		if !same(x.Float64(), v) || !same(float64(x.Float32()), v) || got != want {
			t.Fatalf("%#x is %v with classes %v, want %v with %v", code, x.Float64(), got, v, want)
		}
	}
	one := slices.Index(s.ladder, s.codes[math.Float64bits(1)])
	least := cmp.Or(s.values[s.ladder[0]], s.values[s.ladder[1]])
	for i, want := range []float64{1, s.max(), s.smallestNormal, least, s.values[s.ladder[one+1]] - 1} {
		if !s.is(s.limits[i], want) {
			t.Errorf("limit %d is %v, want %v", i, s.limits[i], want)
		}
	}
}

func (s suite[T]) decodingVectors(t *testing.T) {
	var want []float32
	switch s.typ() {
	case lowp.BF16, lowp.E1M2:
		t.Skip("no table of this type")
	case lowp.HiF8:
		want = vectors.Values[float32](t, "ascend/hif8_decode.f32.bin")
	default:
		for _, row := range vectors.Table(t, "ocp/decode_"+s.typ().String()+".tsv") {
			want = append(want, math.Float32frombits(uint32(row.Hex(t, "f32_bits"))))
		}
	}
	if len(want) != len(s.values) {
		t.Fatalf("the table has %d codes, want %d", len(want), len(s.values))
	}
	for code, v := range want {
		if got := T(code).Float32(); !same(float64(got), float64(v)) {
			t.Errorf("%#x is %v, want %v", code, got, v)
		}
	}
}

func (s suite[T]) rounding(t *testing.T) {
	inputs := []float64{0, math.SmallestNonzeroFloat64, math.MaxFloat64, math.Inf(1)}
	for i, tie := range s.ties {
		v, _ := tie.Float64()
		inputs = append(inputs, s.values[s.ladder[i]], v, math.Nextafter(v, 0), math.Nextafter(v, 2*v))
	}
	for _, size := range inputs {
		for _, v := range []float64{size, -size} {
			if want, _ := s.round(big.NewFloat(v)); !s.is(s.from(v), want) {
				t.Fatalf("%x gives %#x, want %v", v, s.from(v), want)
			}
		}
	}
	if got := s.from(nan); !s.is(got, s.fit(nan)) {
		t.Errorf("NaN gives %#x", got)
	}
}

func (s suite[T]) signs(t *testing.T) {
	plus, minus := s.from(1), s.from(-1)
	for code := range max(len(s.values), 256) {
		x, v := T(code), s.values[code%len(s.values)]
		if !s.is(x.Neg(), s.fit(-v)) || !s.is(x.Abs(), math.Abs(v)) || x.CopySign(plus) != x.Abs() {
			t.Fatalf("%#x has Neg %#x and Abs %#x", code, x.Neg(), x.Abs())
		}
		if s.has(-1) && x.CopySign(minus) != x.Abs().Neg() {
			t.Fatalf("%#x with a minus sign is %#x", code, x.CopySign(minus))
		}
		if x.Abs().Signbit() || !math.IsNaN(v) && x.Signbit() != math.Signbit(v) {
			t.Fatalf("%#x has Signbit %v", code, x.Signbit())
		}
	}
}

func (s suite[T]) order(t *testing.T) {
	sorted := slices.DeleteFunc(slices.Clone(s.values), math.IsNaN)
	slices.Sort(sorted)
	sorted = slices.Compact(sorted) // one zero
	for code, v := range s.values {
		x, up, down := T(code), v, v
		if i, found := slices.BinarySearch(sorted, v); found {
			up, down = sorted[min(i+1, len(sorted)-1)], sorted[max(i-1, 0)]
		}
		if up == 0 { // a step onto zero keeps its sign
			up = s.fit(math.Copysign(0, -1))
		}
		if down == 0 {
			down = math.Abs(down)
		}
		if !s.is(x.NextUp(), up) || !s.is(x.NextDown(), down) {
			t.Fatalf("%v lies between %v and %v, want %v and %v", v, x.NextDown(), x.NextUp(), down, up)
		}
	}
	for x, y := range s.pairs() {
		a, b := s.values[x], s.values[y]
		if x.Eq(y) != (a == b) || x.Less(y) != (a < b) || x.Compare(y) != cmp.Compare(a, b) {
			t.Fatalf("%v and %v: Eq %v, Less %v, Compare %d", a, b, x.Eq(y), x.Less(y), x.Compare(y))
		}
	}
}

func TestKnownCodes(t *testing.T) {
	for i, c := range []struct{ got, want uint16 }{
		{uint16(fp8.E4M3FromFloat64(-431.99999999999994)), 0xFD},
		{uint16(fp8.E4M3FromFloat64(464)), 0x7E},
		{uint16(fp8.E4M3FromFloat64(31.5)), 0x60},
		{uint16(fp8.E4M3FNUZFromFloat64(-0x1p-20)), 0x00},
		{uint16(fp8.E8M0FromFloat64(0x1p-128)), 0x00},
		{uint16(fp8.HiF8FromFloat64(1.0625)), 0x09},
		{uint16(fp8.HiF8FromFloat64(40960)), uint16(fp8.HiF8Inf)},
		{uint16(fp8.E5M2Inf.Sub(fp8.E5M2Inf)), 0x7E}, // the same NaN on every machine
		{uint16(fp8.E4M3NaN.Neg().Add(fp8.E4M3One)), 0x7F},
		{uint16(fp8.E4M3NaN.Neg()), 0xFF},
		{uint16(fp6.E2M3FromBits(0xFF)), 0x3F},
		{uint16(fp6.E3M2(0xC1).Bits()), 0x01},
		{uint16(fp4.PackE2M1(0xF2, 0xFF)), 0xF2},
		{bf16.FromFloat64(1 + 0x1p-8 + 0x1p-40).Bits(), 0x3F81},
		{bf16.FromFloat64(math.Float64frombits(0x7FF0000000000001)).Bits(), 0x7FC0},
		{bf16.FromBits(0xFF81).Abs().Bits(), 0x7F81},
	} {
		if c.got != c.want {
			t.Errorf("case %d is %#x, want %#x", i, c.got, c.want)
		}
	}
}

func TestPairs(t *testing.T) {
	for b := range 256 {
		low, high := uint8(b%16), uint8(b/16)
		first, second := fp4.E2M1x2(b).Unpack()
		if uint8(first) != low || uint8(second) != high || fp4.PackE2M1(first, second).Bits() != uint8(b) {
			t.Errorf("E2M1x2 %#x holds %#x and %#x", b, first, second)
		}
		if first, second := fp4.PackE1M2(fp4.E1M2(low), fp4.E1M2(high)).Unpack(); uint8(first) != low || uint8(second) != high {
			t.Errorf("E1M2x2 %#x holds %#x and %#x", b, first, second)
		}
	}
}
