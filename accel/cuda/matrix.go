//go:build cgo && linux && (amd64 || arm64)

package cuda

// #include "params.h"
import "C"

import (
	"math"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel/cuda/internal/driver"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/parallel"
)

// alignment, in bytes, is what vector loads and the tensor copy engine ask of a row.
const alignment = 16

// matrix is a matrix on the card. The zero matrix is an absent one.
type matrix struct {
	driver.Rows
	typ        lowp.Type
	rows, cols int
	sharesByte bool // each packed row ends in a byte whose other half is someone else's
}

func (m matrix) absent() bool { return m.typ == 0 }

func (m matrix) empty() bool { return m.rows == 0 || m.cols == 0 }

func (m matrix) width() int { return m.typ.RowBytes(m.cols) }

func (m matrix) aligned() bool { return m.At%alignment == 0 && m.Pitch%alignment == 0 }

// dense reports whether the elements follow each other with no gap.
func (m matrix) dense() bool { return m.Pitch*8 == m.cols*m.typ.StorageBits() }

// flat returns a dense matrix as a single row.
func (m matrix) flat() matrix {
	m.Pitch, m.rows, m.cols = parallel.RoundUp(m.Pitch*m.rows, alignment), 1, m.rows*m.cols
	return m
}

// columns returns those from lo, which is even, up to hi.
func (m matrix) columns(lo, hi int) matrix {
	m.At, m.cols = m.At+driver.Address(m.typ.RowBytes(lo)), hi-lo
	return m
}

// band returns the rows from lo up to hi.
func (m matrix) band(lo, hi int) matrix {
	if !m.absent() {
		m.At, m.rows = m.At+driver.Address(lo*m.Pitch), hi-lo
	}
	return m
}

// operand is a plain or block-scaled matrix on the card.
type operand struct {
	matrix
	scales               matrix // absent if it is plain
	blockRows, blockCols int
	transposed           bool   // as a factor of a product: its rows run across K
	packed               packed // if it has a packing, the matrices above say only what their types and shapes were
}

// mxBlock is the length of a block of the OCP formats.
const mxBlock = 32

// streams reports whether the vector kernels can read x: aligned rows of whole
// MX blocks, with E8M0 scales or with none.
func (x operand) streams() bool {
	return x.natural() && x.aligned() && x.cols%mxBlock == 0 &&
		(x.scales.absent() || x.scales.typ == lowp.E8M0 && x.blockRows == 1 && x.blockCols == mxBlock)
}

// steady reports whether the part of x's scales that multiplies sums stays the same along K. Scales of one byte have no
// such part: they join the elements.
func (x operand) steady() bool {
	switch {
	case !x.natural():
		return x.packed.steady
	case x.scales.typ.Bits() <= 8:
		return true
	case x.transposed:
		return x.blockRows >= x.rows
	}
	return x.blockCols >= x.cols
}

func (c *call) operandParams(x operand) C.Operand {
	if !x.natural() {
		return x.packed.operand(x.rows, x.cols)
	}
	p := C.Operand{
		codes: c.view(x.matrix), scales: c.view(x.scales),
		rows: C.int32_t(x.rows), cols: C.int32_t(x.cols), block_rows: C.int32_t(x.blockRows), block_cols: C.int32_t(x.blockCols),
	}
	if x.typ == lowp.I8 && !x.scales.absent() && x.scales.typ == lowp.E8M0 {
		p.codes.table = c.table(mxInt8)
	}
	return p
}

func (c *call) view(m matrix) C.View {
	if m.absent() {
		return C.View{}
	}
	return C.View{
		data: C.uint64_t(m.At), table: c.table(m.typ), stride: C.int64_t(m.Pitch),
		storage: storage(m.typ), bits: C.int32_t(m.typ.StorageBits()),
	}
}

func storage(t lowp.Type) C.int32_t {
	switch {
	case t.IsPacked():
		return C.NIBBLE
	case t.StorageBits() == 8:
		return C.BYTE
	case t == lowp.F16:
		return C.F16
	case t == lowp.BF16:
		return C.BF16
	case t == lowp.F32:
		return C.F32
	case t == lowp.F64:
		return C.F64
	case format.Of(t).Signed:
		return C.SIGNED
	}
	return C.UNSIGNED
}

// wide reports whether t is one of the types that the hardware rounds to.
func wide(t lowp.Type) bool { return t == lowp.F32 || t == lowp.BF16 || t == lowp.F16 }

const (
	tableLen = 256
	mxInt8   = lowp.Type(0) // has the table of MXINT8's elements, since it is no type
)

func (c *call) table(t lowp.Type) C.uint64_t { return C.uint64_t(c.tables) + C.uint64_t(t)*tableLen*4 }

// uploadTables gives the card, for each type of at most 8 bits, the float32 value of every byte.
func (c *call) uploadTables() {
	values := make([]float32, int(format.FirstDefined)*tableLen)
	for i := range values {
		if t := lowp.Type(i / tableLen); t == mxInt8 {
			values[i] = float32(int8(i)) / (1 << int8Fraction)
		} else if t.Bits() <= 8 {
			x := format.Of(t).Float64(uint64(i % tableLen))
			values[i] = float32(math.Abs(x))
			if math.Signbit(x) { // by its bits, so that a NaN has it too
				values[i] = math.Float32frombits(math.Float32bits(values[i]) | 1<<31)
			}
		}
	}
	host := lowp.MatrixOf(1, len(values), values)
	c.tables = c.alloc(len(host.Bytes())).at
	c.upload(driver.Rows{At: c.tables, Pitch: len(host.Bytes())}, host)
}
