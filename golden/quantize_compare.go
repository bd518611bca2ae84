package golden

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/ieee"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/mx"
)

// An expectation is what a kernel would write if it followed some choices.
type expectation struct {
	Quantize
	quantized
	outputs outputs
	// Under stochastic rounding a kernel has random bits of its own, and may give either of these.
	below, above lowp.Matrix
}

// expect quantises values by q, and stores the result as the case's vendor does.
func (c *quantizeCase) expect(ctx context.Context, q Quantize, values lowp.Matrix) (e expectation, err error) {
	e.Quantize = q
	if e.quantized, err = q.quantize(ctx, values); err != nil {
		return e, err
	}
	if q.Rounding == lowp.Stochastic {
		for rounding, codes := range map[lowp.Rounding]*lowp.Matrix{lowp.Down: &e.below, lowp.Up: &e.above} {
			q.Rounding = rounding
			r, err := q.quantize(ctx, values)
			if *codes = r.codes; err != nil {
				return e, err
			}
		}
	}
	e.outputs, err = c.results(ctx, values, e.quantized)
	return e, err
}

// differences is how a kernel's result departs from an expectation.
type differences struct {
	count, scales int // codes and scales, and the scales among those
	box           Box // of the elements that either affects

	places      map[CauseKind]int // counts those that lie in a place with a name
	unexplained bool              // some lie in none
	wrongScale  bool              // and one of those is a scale

	redrawn int    // codes that stochastic rounding may have chosen otherwise
	bias    string // why they were not chosen by chance, if so
}

// note counts a difference that affects a box of elements. The empty kind is no place with a name.
func (d *differences) note(kind CauseKind, b Box) {
	if d.count > 0 {
		row, col := min(d.box.Row, b.Row), min(d.box.Col, b.Col)
		b = Box{row, col, max(d.box.Row+d.box.Rows, b.Row+b.Rows) - row, max(d.box.Col+d.box.Cols, b.Col+b.Cols) - col}
	}
	d.count, d.box, d.unexplained = d.count+1, b, d.unexplained || kind == ""
	d.places[kind]++
}

var placeDetails = []Cause{
	{Kind: CauseSpecialBlocks, Detail: "in blocks with a NaN or an infinity, on which vendors differ; --finite leaves them out"},
	{Kind: CauseZeroBlocks, Detail: "in blocks of zeros"},
	{Kind: CauseTinyBlocks, Detail: "in blocks of tiny values, which a floor under the scale, a flush or an overflowing reciprocal would change"},
	{Kind: CauseHugeBlocks, Detail: "in blocks near float32's largest value"},
	{Kind: CauseTies, Detail: "on or next to ties, which go the other way"},
	{Kind: CauseEncoding, Detail: "in the sign of a zero"},
	{Kind: CauseSaturation, Detail: "where a NaN or an infinity stands for the largest value: the conversion does not saturate"},
	{Kind: CauseFlush, Detail: "where a zero stands for a subnormal code"},
	{Kind: CauseGlobalScale, Detail: "in the global scale or the tensor's largest magnitude"},
}

func (d *differences) causes() (causes []Cause) {
	for _, place := range placeDetails {
		if n := d.places[place.Kind]; n > 0 {
			causes = append(causes, Cause{Kind: place.Kind, Detail: fmt.Sprintf("%d of the differences lie %s", n, place.Detail)})
		}
	}
	return causes
}

func sameBits(a, b lowp.Matrix) bool {
	return a.Type().Packed() == b.Type().Packed() && a.Rows() == b.Rows() && a.Cols() == b.Cols() && bytes.Equal(a.Bytes(), b.Bytes())
}

// compare finds where got differs from want. If quick, it stops at the first difference that it cannot place.
func (c *quantizeCase) compare(ctx context.Context, want expectation, got outputs, quick bool) differences {
	d := differences{places: map[CauseKind]int{}}
	var perBlock [][2]convert.Grid
	for name, m := range got {
		switch {
		case name == codesFile || sameBits(m, want.outputs[name]):
		case name == globalFile || name == amaxFile:
			d.scales++
			d.note(CauseGlobalScale, Box{Rows: c.values.Rows(), Cols: c.values.Cols()})
		default:
			perBlock = append(perBlock, [2]convert.Grid{convert.GridOf(m), convert.GridOf(want.outputs[name])})
		}
	}
	rescaled := make([]bool, len(c.classes))
	for n, b := range c.blocks(ctx) {
		first, rows := b.scaleRow, 1
		if c.repeatsScales() {
			first, rows = b.Row, b.Rows
		}
		for _, pair := range perBlock {
			for row := first; row < first+rows; row++ {
				if pair[0].Code(row, b.scaleCol) != pair[1].Code(row, b.scaleCol) {
					d.note(c.classes[n], Box(b.Rectangle))
					d.scales, d.wrongScale, rescaled[n] = d.scales+1, d.unexplained, true
				}
			}
		}
		if quick && d.unexplained {
			return d
		}
	}
	if !sameBits(got[codesFile], want.codes) {
		c.compareCodes(ctx, &d, want, got[codesFile], rescaled, quick)
	}
	return d
}

func (c *quantizeCase) compareCodes(ctx context.Context, d *differences, want expectation, got lowp.Matrix, rescaled []bool, quick bool) {
	element, values := format.Of(got.Type()), convert.GridOf(c.values)
	gots, wants, below, above := convert.GridOf(got), convert.GridOf(want.codes), convert.GridOf(want.below), convert.GridOf(want.above)
	var draws drawCounts
	flushes := !hasSubnormal(got)
	for n, b := range c.blocks(ctx) {
		step := want.step(want.quantized, b.scaleRow, b.scaleCol)
		if math.IsNaN(step) && !rescaled[n] && want.Recipe != mx.Ascend {
			continue // only Ascend says what codes go with a NaN scale
		}
		zero, _ := want.zeroPoints.At(b.scaleRow, b.scaleCol)
		for p := range b.Pieces(1) {
			g, w := gots.Code(p.Row, p.Col)&element.Mask(), wants.Code(p.Row, p.Col)
			if g == w && want.below.IsZero() {
				continue
			}
			x := format.Of(c.InType).Float64(values.Code(p.Row, p.Col))/step + zero
			if !want.below.IsZero() {
				if low, high := below.Code(p.Row, p.Col), above.Code(p.Row, p.Col); g == low || g == high {
					d.redrawn += btoi(g != w)
					draws.add(x, element.Float64(low), element.Float64(high), g == high)
					continue
				}
			}
			kind := c.classes[n]
			if place := placeOfCode(element, x, g, w); !rescaled[n] && place != "" && (place != CauseFlush || flushes) {
				kind = place
			}
			if d.note(kind, Box(p)); quick && d.unexplained {
				return
			}
		}
	}
	if bias := draws.bias(); bias != "" && !d.unexplained {
		d.bias, d.count, d.unexplained = bias, d.count+d.redrawn, true
	}
}

// placeOfCode says what is special about a scaled value x that got one code and should have another, if anything.
func placeOfCode(f *format.Format, x float64, gotCode, wantCode uint64) CauseKind {
	got, want := f.Float64(gotCode), f.Float64(wantCode)
	switch {
	case got == 0 && want == 0:
		return CauseEncoding
	case !ieee.Finite(got) && math.Abs(want) == f.Float64(f.Max):
		return CauseSaturation
	case math.Abs(x-(got+want)/2) <= 0x1p-21*math.Abs(x) && areNeighbours(f, got, want):
		return CauseTies
	case got == 0 && !f.Integer() && math.Abs(want) < math.Ldexp(1, f.Emin):
		return CauseFlush
	}
	return ""
}

// hasSubnormal looks at the first million codes, which have one if the quantiser ever gives one.
func hasSubnormal(m lowp.Matrix) bool {
	f, codes := format.Of(m.Type()), convert.GridOf(m)
	for p := range (parallel.Rectangle{Rows: min(m.Rows(), 1+(1<<20)/m.Cols()), Cols: m.Cols()}).Pieces(1) {
		if x := f.Decode(codes.Code(p.Row, p.Col)); x.Class == format.Nonzero && int(x.Exp) < f.Emin {
			return true
		}
	}
	return false
}

func areNeighbours(f *format.Format, a, b float64) bool {
	for code := range f.Mask() + 1 {
		if x := f.Float64(code); x > min(a, b) && x < max(a, b) {
			return false
		}
	}
	return true
}

// classify returns, for each block, the place that its values make it. Ordinary
// blocks have none. Without any of those nothing would be unusual, so then all are.
func (c *quantizeCase) classify(ctx context.Context) (classes []CauseKind) {
	var amaxes []float32
	var top float32
	for _, b := range c.blocks(ctx) {
		amax, _ := mx.Amax(c.values.Sub(b.Row, b.Col, b.Rows, b.Cols))
		if amaxes = append(amaxes, amax); ieee.Finite(amax) {
			top = max(top, amax)
		}
	}
	classes = make([]CauseKind, len(amaxes))
	for n, amax := range amaxes {
		switch {
		case !ieee.Finite(amax):
			classes[n] = CauseSpecialBlocks
		case amax == 0:
			classes[n] = CauseZeroBlocks
		case amax < top*0x1p-14 && (amax < 0x1p-13 || c.Format.Scale() == lowp.E4M3):
			classes[n] = CauseTinyBlocks
		case amax >= 0x1p125:
			classes[n] = CauseHugeBlocks
		}
	}
	if !slices.Contains(classes, "") {
		clear(classes)
	}
	return classes
}

// finiteValues returns the values with zero for each NaN and infinity, or the zero Matrix if there is no room.
func (c *quantizeCase) finiteValues() lowp.Matrix {
	m, _ := float32Matrix(c.values)
	x, _ := lowp.Elements[float32](m)
	for i := range x {
		if !ieee.Finite(x[i]) {
			x[i] = 0
		}
	}
	return m
}

func btoi(b bool) int {
	if b {
		return 1
	}
	return 0
}
