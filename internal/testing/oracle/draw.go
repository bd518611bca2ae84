package oracle

import (
	"math"

	"pgregory.net/rapid"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format/native"
)

// Modes draws a mode that [Round] knows.
func Modes() *rapid.Generator[lowp.Mode] {
	return rapid.Custom(func(t *rapid.T) lowp.Mode {
		return lowp.Mode{Rounding: rapid.SampledFrom(Roundings).Draw(t, "rounding"), Saturate: rapid.Bool().Draw(t, "saturate")}
	})
}

// Types returns the element types that pass a test.
func Types(keep func(lowp.Type) bool) (types []lowp.Type) {
	for _, t := range lowp.Types() {
		if keep(t) {
			types = append(types, t)
		}
	}
	return types
}

// Hard returns a code of type from that is likely to be hard to round to type
// to: on or beside one of its values or ties, or special, or just any.
func Hard(random func() uint64, from, to lowp.Type) uint64 {
	mask := ^uint64(0) >> (64 - from.Bits())
	switch choice := random() % 16; {
	case choice == 0:
		specials := []float64{0, math.Inf(1), math.NaN(), math.MaxFloat64, math.SmallestNonzeroFloat64, 1}
		v := Of(specials[random()%uint64(len(specials))])
		v.Neg = random()%2 == 0
		return Round(from, v, lowp.Mode{Rounding: lowp.ToOdd})
	case choice < 4 || from.Bits() <= 8:
		return random() & mask
	}
	code := random() >> (random() % 2 * (random() % 64))
	if random()%8 == 0 {
		code = Round(to, Value{Inf: true}, lowp.Mode{Saturate: true}) - random()%2
	}
	v := Decode(to, code)
	if next := Decode(to, code+1); random()%2 == 0 {
		v = v.Add(next, false).Mul(Of(0.5))
	}
	v.Neg = random()%2 == 0
	return (Round(from, v, lowp.Mode{}) + random()%3 - 1) & mask
}

// Matrix returns a matrix whose rows lie the given gap apart, with codes from a
// function and filler everywhere else, and all of its memory.
func Matrix(t lowp.Type, rows, cols, gap int, code func(row, col int) uint64) (lowp.Matrix, []byte) {
	const filler, tail = 0xA5, 16
	stride := cols + gap
	if t.IsPacked() {
		stride += stride % 2
	}
	memory := native.Bytes(make([]uint64, (rows*t.RowBytes(stride)+tail)/8+1))
	for i := range memory {
		memory[i] = filler
	}
	for i := range rows * cols {
		native.Store(memory, t.StorageBits(), i/cols*stride+i%cols, code(i/cols, i%cols))
	}
	return lowp.MatrixOfBytes(t, rows, cols, memory).WithStride(stride), memory
}

// Code returns the bits of an element of a valid matrix.
func Code(m lowp.Matrix, row, col int) uint64 {
	return native.Load(m.Bytes(), m.Type().StorageBits(), row*m.Stride()+col)
}

// At returns the value of an element of a valid matrix.
func At(m lowp.Matrix, row, col int) Value { return Decode(m.Type(), Code(m, row, col)) }

// Image returns what the memory of a [Matrix] like m should be once it holds the
// given codes: filler in the gaps, and zero in the spare nibble of a packed row.
func Image(m lowp.Matrix, code func(row, col int) uint64) []byte {
	_, memory := Matrix(m.Type(), m.Rows(), m.Cols(), m.Stride()-m.Cols(), code)
	if m.Type().IsPacked() && m.Cols()%2 == 1 {
		for row := range m.Rows() {
			native.Store(memory, 4, row*m.Stride()+m.Cols(), 0)
		}
	}
	return memory
}
