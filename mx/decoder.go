package mx

import (
	"math"
	"sync"

	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/matmul/wide"
	"github.com/lowp/lowp/internal/operand"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/internal/round"
)

// decoder writes the values of a scaled matrix, by one of three paths.
type decoder struct {
	src             operand.View
	dst             convert.Grid
	plan            convert.Plan
	rounder         round.Rounder // for quotients
	direct          bool          // whether float32 multiplication is the rounding asked for
	toOdd           bool          // whether float32 products are inexact, and must be rounded to odd
	factor, divisor float64       // a global scale that is not folded
}

// decodeSpace is one goroutine's memory.
type decodeSpace struct {
	operand.Scratch
	singles [3][piece]float32
	doubles [piece]float64
}

var decodeSpaces = sync.Pool{New: func() any { return new(decodeSpace) }}

func (d *decoder) viaFloat32(_ int, r parallel.Rectangle) {
	s := decodeSpaces.Get().(*decodeSpace)
	defer decodeSpaces.Put(s)
	for p := range r.Pieces(piece) {
		values := s.singles[0][:p.Cols]
		if d.direct {
			values = native.Slice[float32](d.dst.From(p.Row, p.Col))[:p.Cols]
		}
		if d.toOdd {
			scales := s.singles[1][:copy(s.singles[1][:p.Cols], ones)]
			operand.ApplyScales(&d.src, scales, p.Row, p.Col, &s.Scratch)
			d.src.Elements(values, p.Row, p.Col)
			kernel.MulToOdd(values, scales)
		} else {
			operand.Row(&d.src, values, p.Row, p.Col, &s.Scratch)
		}
		if kernel.FixNaNs(values); !d.direct {
			d.store(p, native.Bytes(values))
		}
	}
}

func (d *decoder) viaFloat64(_ int, r parallel.Rectangle) {
	s := decodeSpaces.Get().(*decodeSpace)
	defer decodeSpaces.Put(s)
	for p := range r.Pieces(piece) {
		values := s.doubles[:p.Cols]
		operand.Row(&d.src, values, p.Row, p.Col, &s.Scratch)
		for i, x := range values {
			if x *= d.factor; d.divisor != 1 {
				x /= d.divisor
			}
			if values[i] = x; math.IsNaN(x) {
				values[i] = math.NaN()
			}
		}
		d.store(p, native.Bytes(values))
	}
}

// viaQuotients is for a float64 destination in a mode that the machine's
// division may lack.
func (d *decoder) viaQuotients(_ int, r parallel.Rectangle) {
	s := decodeSpaces.Get().(*decodeSpace)
	defer decodeSpaces.Put(s)
	var dividend wide.Number
	for p := range r.Pieces(piece) {
		values := s.doubles[:p.Cols]
		operand.Row(&d.src, values, p.Row, p.Col, &s.Scratch)
		for i, value := range values {
			x := format.FromFloat64(value)
			switch x.Class {
			case format.Nonzero:
				dividend.Set(value)
				x = dividend.Over(d.divisor)
			case format.NaN:
				x.Neg = false
			}
			code, _ := d.rounder.Round(x, uint64(p.Row*d.dst.Cols+p.Col+i))
			d.dst.SetCode(p.Row, p.Col+i, code)
		}
	}
}

func (d *decoder) store(p parallel.Rectangle, values []byte) {
	d.dst.Store(&d.plan, p.Row, p.Col, values, p.Cols, uint64(p.Row*d.dst.Cols+p.Col))
}
