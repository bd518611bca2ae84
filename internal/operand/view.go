// Package operand decodes block-scaled and plain matrices. A [View] is one as it is
// stored, which serves for dequantising, and an [Operand] is one as a product sees it.
package operand

import (
	"math"
	"sync"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
)

// Int8Unit is the value of an MXINT8 element's last bit.
const Int8Unit = 1.0 / 64

// MaxRun is the most elements that a row can be decoded at a time.
const MaxRun = 1024

// View is a checked host matrix, with or without scales.
type View struct {
	Codes, Scales        convert.Grid // Scales has no type if there are none
	BlockRows, BlockCols int
	Unit                 float32 // what an integer element's last bit is worth: [Int8Unit] in MXINT8, and otherwise 1

	// Fold, unless it is nil, changes a row of scales before they are used.
	Fold func(scales []float32)
}

// Scratch is the memory that decoding needs.
type Scratch struct {
	codes, scales [MaxRun]float32
	wideScales    [MaxRun]float64
}

// Plain returns the view of a matrix without scales.
func Plain(m lowp.Matrix) View { return View{Codes: convert.GridOf(m), Unit: 1} }

// New returns the view of codes with one scale for each block.
func New(codes, scales lowp.Matrix, blockRows, blockCols int) View {
	v := View{
		Codes: convert.GridOf(codes), Scales: convert.GridOf(scales), Unit: 1,
		BlockRows: min(blockRows, max(codes.Rows(), 1)), BlockCols: min(blockCols, max(codes.Cols(), 1)),
	}
	if codes.Type() == lowp.I8 && scales.Type() == lowp.E8M0 {
		v.Unit = Int8Unit
	}
	return v
}

// IsScaled reports whether there are scales.
func (v *View) IsScaled() bool { return v.Scales.Type != 0 }

var int8Elements = sync.OnceValue(func() *kernel.Widener {
	w := new(kernel.Widener)
	w.Set(func(code byte) float32 { return float32(int8(code)) * Int8Unit })
	return w
})

// Elements fills dst with the unscaled elements from (row, col) on.
func (v *View) Elements(dst []float32, row, col int) {
	if v.Unit == Int8Unit {
		int8Elements().Bytes(dst, v.Codes.From(row, col))
	} else {
		v.Codes.Float32s(dst, row, col)
	}
}

// ElementRange returns the least and the greatest magnitude that an unscaled
// finite element other than zero can have.
func (v *View) ElementRange() (least, greatest float64) {
	switch f := format.Of(v.Codes.Type); {
	case v.Unit == Int8Unit:
		return Int8Unit, 128 * Int8Unit
	case f.Integer():
		return 1, float64(max(f.Max, f.Sign))
	default:
		return math.Ldexp(1, f.Least()), f.Float64(f.Max)
	}
}

// Integers reports whether every code of v's type is a multiple of the least element
// that fits int8. If so it returns that element, and the largest magnitude in its units.
func (v *View) Integers() (unit float32, largest int, ok bool) {
	f := format.Of(v.Codes.Type)
	if f.Bits > 8 || f.NaN != 0 || f.Inf != 0 {
		return 1, 0, false
	}
	least, greatest := v.ElementRange()
	if f.Float64(f.Max)*float64(v.Unit) > 127*least || least < 0x1p-20 || least > 0x1p20 {
		return 1, 0, false
	}
	return float32(least), int(greatest / least), true
}

// Row fills dst, of at most MaxRun elements, with the values from (row, col) on:
// each element times its scale, which in float64 is exact.
func Row[T kernel.Float](v *View, dst []T, row, col int, s *Scratch) {
	if native.Size[T]() == 4 {
		v.Elements(native.Slice[float32](native.Bytes(dst)), row, col)
	} else if v.Codes.Type == lowp.F64 {
		copy(native.Bytes(dst), v.Codes.From(row, col))
	} else {
		v.Elements(s.codes[:len(dst)], row, col)
		kernel.WidenF32(native.Slice[float64](native.Bytes(dst)), s.codes[:])
	}
	if v.IsScaled() && len(dst) > 0 {
		ApplyScales(v, dst, row, col, s)
	}
}

// RunScales fills dst with the scale of each run of elements from (row, col) on.
// No run may cross a block's edge.
func (v *View) RunScales(dst []float32, row, col, run int, s *Scratch) {
	first := col / v.BlockCols
	if v.BlockCols == run {
		v.Scales.Float32s(dst, row/v.BlockRows, first)
		return
	}
	scales := s.scales[:(col+(len(dst)-1)*run)/v.BlockCols-first+1]
	v.Scales.Float32s(scales, row/v.BlockRows, first)
	left := (first+1)*v.BlockCols - col // in the current block
	for i := range dst {
		if left <= 0 {
			scales, left = scales[1:], v.BlockCols
		}
		dst[i], left = scales[0], left-run
	}
}

// ApplyScales multiplies x, which stands for the elements from (row, col) on, by their scales.
func ApplyScales[T kernel.Float](v *View, x []T, row, col int, s *Scratch) {
	first, last := col/v.BlockCols, (col+len(x)-1)/v.BlockCols
	scales := s.scales[:last-first+1]
	v.Scales.Float32s(scales, row/v.BlockRows, first)
	if v.Fold != nil {
		v.Fold(scales)
	}
	factors := native.Slice[T](native.Bytes(scales))
	if native.Size[T]() == 8 {
		kernel.WidenF32(s.wideScales[:len(scales)], scales)
		factors = native.Slice[T](native.Bytes(s.wideScales[:len(scales)]))
	}
	if into := col - first*v.BlockCols; into > 0 {
		head := min(v.BlockCols-into, len(x))
		kernel.Scale(x[:head], factors[0])
		x, factors = x[head:], factors[1:]
	}
	kernel.ScaleRuns(x, factors, v.BlockCols)
}
