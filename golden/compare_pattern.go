package golden

import (
	"fmt"
	"math"
)

// These probes look for something that all the failing elements have in common.

func (d diagnosis) encoding() string {
	if d.every(func(p *pair) bool { return p.equal }) {
		return "only the signs of zeros or the bits of NaNs differ, which 0 ULP allows"
	}
	return ""
}

func (d diagnosis) saturation() string {
	clamps := func(o *operand, code uint64, other float64) bool {
		return code&^o.format.Sign == o.format.Max && (math.IsNaN(other) || other == math.Copysign(math.Inf(1), o.value(code)))
	}
	switch {
	case d.every(func(p *pair) bool { return clamps(&d.got, p.GotBits, p.Want) }):
		return "got saturates and want does not: each failure is the largest value against Inf or NaN"
	case d.every(func(p *pair) bool { return clamps(&d.want, p.WantBits, p.Got) }):
		return "want saturates and got does not: each failure is Inf or NaN against the largest value"
	}
	return ""
}

func (d diagnosis) flush() string {
	flushes := func(o *operand, x, other float64) bool { return x == 0 && o.isSubnormal(other) }
	switch {
	case d.every(func(p *pair) bool { return flushes(&d.got, p.Got, p.Want) }) && !d.got.hasSubnormal():
		return "got flushes subnormals: each failure is a zero against a subnormal"
	case d.every(func(p *pair) bool { return flushes(&d.want, p.Want, p.Got) }) && !d.want.hasSubnormal():
		return "want flushes subnormals: each failure is a subnormal against a zero"
	}
	return ""
}

// isSubnormal reports whether x lies between zero and the least normal value of o's type.
func (o *operand) isSubnormal(x float64) bool {
	return o.typ.IsFloat() && x != 0 && math.Abs(x) < math.Ldexp(1, o.format.Emin)
}

func (o *operand) hasSubnormal() bool {
	for i := range o.Rows() * o.Cols() {
		if o.isSubnormal(o.value(o.nth(i))) {
			return true
		}
	}
	return false
}

// minPattern is the fewest failures whose being alike is worth a mention.
const minPattern = 3

func (d diagnosis) constant() string {
	code := d.first().GotBits
	if d.count >= minPattern && d.every(func(p *pair) bool { return p.GotBits == code }) {
		return fmt.Sprintf("got holds %s (%s) at every failure, as if never written", codeText(d.got.typ, code), valueText(d.got.typ, code))
	}
	return ""
}

func (d diagnosis) rounding() string {
	switch {
	case !d.sameType || !d.every(func(p *pair) bool { return p.ULP == 1 }):
		return ""
	case d.count >= minPattern && d.every(func(p *pair) bool { return math.Abs(p.Got) < math.Abs(p.Want) }):
		return "every failure is 1 ULP nearer zero, as if got were truncated"
	case d.count >= minPattern && d.every(func(p *pair) bool { return math.Abs(p.Got) > math.Abs(p.Want) }):
		return "every failure is 1 ULP further from zero, as if want were truncated or got broke ties away from zero"
	}
	return "every failure is 1 ULP off, as from another rounding or order of summation"
}

// edge finds the smallest region of last tiles that holds all the failures, if
// they would seldom all fall there by chance.
func (d diagnosis) edge() (detail string) {
	const smallestTile, largestTile, chance = 8, 256, 0.05
	least := math.Pow(chance, 1/float64(d.count)) // share of the matrix
	// try takes the region from a row on and from a column on. Zero leaves that part out.
	try := func(fromRow, fromCol int, where string) {
		rows, cols := d.rows, d.cols // of the rest
		if fromRow > 0 {
			rows = fromRow
		}
		if fromCol > 0 {
			cols = fromCol
		}
		share := 1 - float64(rows*cols)/float64(d.rows*d.cols)
		if share < least && d.every(func(p *pair) bool { return p.Row >= rows || p.Col >= cols }) {
			least, detail = share, "every failure is in an edge tile: "+where
		}
	}
	for tile := largestTile; tile >= smallestTile; tile /= 2 {
		row, col := (d.rows-1)/tile*tile, (d.cols-1)/tile*tile
		try(row, 0, fmt.Sprintf("from row %d on, the last tile of %d rows", row, tile))
		try(0, col, fmt.Sprintf("from column %d on, the last tile of %d columns", col, tile))
		try(row, col, fmt.Sprintf("from row %d or column %d on, the last tiles of %dx%[3]d", row, col, tile))
	}
	return detail
}

func (d diagnosis) line() string {
	switch first := d.first(); {
	case d.count < minPattern:
	case d.rows > 1 && d.every(func(p *pair) bool { return p.Row == first.Row }):
		return fmt.Sprintf("every failure is in row %d", first.Row)
	case d.cols > 1 && d.every(func(p *pair) bool { return p.Col == first.Col }):
		return fmt.Sprintf("every failure is in column %d", first.Col)
	}
	return ""
}
