package golden

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"sync/atomic"

	"github.com/lowp/lowp/internal/parallel"
)

// These patterns are something that all the failing elements have in common.
// One that chance would often give is no cause, and is left out.

const (
	minPattern = 3    // the fewest failures whose being alike is worth a mention
	maxChance  = 0.01 // the most often that random failures may show a pattern
)

// every reports whether something is true of the codes of all the failures.
func (d *patterns) every(holds func(got, want uint64) bool) bool {
	if slices.ContainsFunc(d.samples, func(p pair) bool { return !holds(p.GotBits, p.WantBits) }) {
		return false
	}
	return d.count == len(d.samples) || d.everyPiece(func(r parallel.Rectangle) bool {
		for i := range d.failed.in(r.Row*d.cols+r.Col, r.Row*d.cols+r.Col+r.Cols) {
			if col := i - r.Row*d.cols; !holds(d.got.code(r.Row, col), d.want.code(r.Row, col)) {
				return false
			}
		}
		return true
	})
}

// everyPiece reports whether something is true of each piece of each row.
func (d *patterns) everyPiece(holds func(parallel.Rectangle) bool) bool {
	var contradicted atomic.Bool
	err := d.eachChunk(d.ctx, func(_, _ int, indices span) {
		for r := range d.rowPieces(indices) {
			if contradicted.Load() || !holds(r) {
				contradicted.Store(true)
				return
			}
		}
	})
	return err == nil && !contradicted.Load()
}

// equalValues reports whether two codes are the same number, or both NaN.
func (d *patterns) equalValues(got, want uint64) bool {
	g, w := d.got.value(got), d.want.value(want)
	return g == w && d.got.typ.IsFloat() || math.IsNaN(g) && math.IsNaN(w)
}

func (d *patterns) encoding() string {
	if d.sameType && d.every(d.equalValues) {
		return "only the signs of zeros or the bits of NaNs differ, which 0 ULP allows"
	}
	return ""
}

func (d *patterns) saturation() string {
	clamps := func(o *operand, code uint64, other float64) bool {
		return o.typ.IsFloat() && code&^o.format.Sign == o.format.Max && (math.IsNaN(other) || other == math.Copysign(math.Inf(1), o.value(code)))
	}
	switch {
	case d.every(func(got, want uint64) bool { return clamps(&d.got, got, d.want.value(want)) }):
		return "got saturates and want does not: each failure is the largest value against Inf or NaN"
	case d.every(func(got, want uint64) bool { return clamps(&d.want, want, d.got.value(got)) }):
		return "want saturates and got does not: each failure is Inf or NaN against the largest value"
	}
	return ""
}

func (d *patterns) flush() string {
	flushes := func(o *operand, code uint64, other float64) bool { return o.value(code) == 0 && o.isSubnormal(other) }
	switch {
	case d.every(func(got, want uint64) bool { return flushes(&d.got, got, d.want.value(want)) }) && d.lacksSubnormals(&d.got):
		return "got flushes subnormals: each failure is a zero against a subnormal"
	case d.every(func(got, want uint64) bool { return flushes(&d.want, want, d.got.value(got)) }) && d.lacksSubnormals(&d.want):
		return "want flushes subnormals: each failure is a subnormal against a zero"
	}
	return ""
}

// isSubnormal reports whether x lies between zero and the least normal value of o's type.
func (o *operand) isSubnormal(x float64) bool {
	return x != 0 && !o.format.Integer() && math.Abs(x) < power(o.format.Emin)
}

func (d *patterns) lacksSubnormals(o *operand) bool {
	return d.everyPiece(func(r parallel.Rectangle) bool {
		for col := r.Col; col < r.Col+r.Cols; col++ {
			if code := o.code(r.Row, col); code != 0 && o.isSubnormal(o.value(code)) {
				return false
			}
		}
		return true
	})
}

func (d *patterns) constant() string {
	code := d.samples[0].GotBits
	byChance := math.Pow(2, -float64(d.got.typ.Bits())*float64(d.count-1))
	if d.count < minPattern || byChance > maxChance/10 {
		return ""
	}
	// A buffer that was never written holds nothing else, which is much quicker to see.
	size := d.got.width / 8
	filled := size > 0 && d.everyPiece(func(r parallel.Rectangle) bool {
		got := d.got.bytes(r.Row, r.Col, r.Cols)
		return d.got.code(r.Row, r.Col) == code && bytes.Equal(got[size:], got[:len(got)-size])
	})
	if !filled && !d.every(func(got, _ uint64) bool { return got == code }) {
		return ""
	}
	detail := fmt.Sprintf("got holds %s (%s) at every failure", codeText(d.got.typ, code), valueText(d.got.typ, code))
	// A harness clears its buffer, or fills it with NaNs or with one byte.
	if code == 0 || math.IsNaN(d.got.value(code)) || d.got.width > 8 && code == code&0xFF*(d.got.mask/0xFF) {
		detail += ", as if never written"
	}
	return detail
}

func (d *patterns) rounding() string {
	if !d.sameType || d.report.MaxULP != 1 || d.report.NonFinite > 0 {
		return ""
	}
	nearerZero := func(got, want uint64) bool { return math.Abs(d.got.value(got)) < math.Abs(d.want.value(want)) }
	switch oneWay := math.Pow(2, -float64(d.count)) < maxChance; {
	case oneWay && d.every(nearerZero):
		return "every failure is 1 ULP nearer zero, as if got were truncated"
	case oneWay && d.every(func(got, want uint64) bool { return nearerZero(want, got) }):
		return "every failure is 1 ULP further from zero, as if want were truncated or got broke ties away from zero"
	case d.every(func(got, want uint64) bool { return !d.equalValues(got, want) }):
		return "every failure is 1 ULP off, as from another rounding or order of summation"
	}
	return ""
}

// edge finds the last tiles of the rows, the columns or both, if the failures lie
// in them and reach from their start to the matrix's end. A few bad rows that
// merely lie inside some large tile say nothing about edges.
func (d *patterns) edge() string {
	const smallestTile, largestTile, chance = 8, 256, 0.05
	box := d.report.Failures
	toBottom, toRight := box.Row+box.Rows == d.rows, box.Col+box.Cols == d.cols
	unlikely := func(soundRows, soundCols int) bool {
		return math.Pow(1-float64(soundRows)*float64(soundCols)/float64(d.rows*d.cols), float64(d.count)) < chance
	}
	// lastTile returns where the last tile starts, or 0 if it is a whole tile that makes up much of the extent, and so no edge.
	lastTile := func(extent, tile int) int {
		if extent%tile == 0 && 4*tile > extent {
			return 0
		}
		return (extent - 1) / tile * tile
	}
	for tile := largestTile; tile >= smallestTile; tile /= 2 {
		switch row, col := lastTile(d.rows, tile), lastTile(d.cols, tile); {
		case row > 0 && toBottom && box.Row == row && unlikely(row, d.cols):
			return fmt.Sprintf("every failure is in an edge tile: from row %d on, the last tile of %d rows", row, tile)
		case col > 0 && toRight && box.Col == col && unlikely(d.rows, col):
			return fmt.Sprintf("every failure is in an edge tile: from column %d on, the last tile of %d columns", col, tile)
		case row > 0 && col > 0 && toBottom && toRight && unlikely(row, col) && d.failed.box(span{0, row}).Col == col:
			if first := d.failed.box(span{row, row + 1}); first.Cols > 0 && first.Col < col {
				return fmt.Sprintf("every failure is in an edge tile: from row %d or column %d on, the last tiles of %dx%[3]d", row, col, tile)
			}
		}
	}
	return ""
}

func (d *patterns) line() string {
	unlikely := func(lines int) bool { return math.Pow(float64(lines), -float64(d.count-1)) < maxChance }
	switch box := d.report.Failures; {
	case d.count < minPattern:
	case box.Rows == 1 && unlikely(d.rows):
		return fmt.Sprintf("every failure is in row %d", box.Row)
	case box.Cols == 1 && unlikely(d.cols):
		return fmt.Sprintf("every failure is in column %d", box.Col)
	}
	return ""
}
