package golden

import (
	"cmp"
	"context"
	"iter"
	"math"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/internal/round"
	"github.com/lowp/lowp/mx"
)

// A blockKind is what a block of the default input is there to test.
type blockKind uint8

const (
	tiesBlock     blockKind = iota // exact ties between codes, under a scale with few bits
	ordinaryBlock                  // values of one size
	zeroBlock                      // zeros of both signs
	boundaryBlock                  // a largest magnitude on which two rules disagree
	tinyBlock                      // down to the input's subnormals
	nearTiesBlock                  // the inputs next to ties, under any scale
	specialBlock                   // a NaN, an infinity or both
	outlierBlock                   // one large value, so that the rest reach subnormal codes and zero
	hugeBlock                      // near the input's largest value
)

// blockKinds are taken in turn. Their number is prime, so that they do not line up in columns.
var blockKinds = [...]blockKind{
	tiesBlock, ordinaryBlock, zeroBlock, boundaryBlock, tinyBlock, nearTiesBlock, specialBlock,
	outlierBlock, boundaryBlock, tiesBlock, hugeBlock, boundaryBlock, nearTiesBlock,
}

// A hardDrawer makes the default input. Like a drawer's, its steps can never
// change, and its arithmetic is exact or a single IEEE operation.
type hardDrawer struct {
	Quantize
	*drawer
	x    convert.Grid
	in   *format.Format
	ties []float64 // the midpoints of the element's positive values

	top      float64 // the tensor's largest magnitude, if a scale depends on that; else zero
	specials bool
}

// An inputBlock is a block with the place of its scale.
type inputBlock struct {
	parallel.Rectangle
	scaleRow, scaleCol int
}

// blocks yields all of the case's, a row of them at a time, with their numbers. It stops when ctx ends.
func (q Quantize) blocks(ctx context.Context) iter.Seq2[int, inputBlock] {
	return func(yield func(int, inputBlock) bool) {
		groups, _ := q.rowGroups()
		_, cols := q.shape()
		n, width := 0, min(q.Block.Cols, cols)
		for _, g := range groups {
			height := min(q.Block.Rows, g.len())
			for row := g.start; row < g.end; row += height {
				for col := 0; col < cols; col, n = col+width, n+1 {
					r := parallel.Rectangle{Row: row, Col: col, Rows: min(height, g.end-row), Cols: min(width, cols-col)}
					if ctx.Err() != nil || !yield(n, inputBlock{r, g.firstScale + (row-g.start)/height, col / width}) {
						return
					}
				}
			}
		}
	}
}

// drawHardInput returns the default input, the way round that it is quantised.
// Where ties lie depends on the scales, so it draws each block's largest value
// first, quantises, and then moves the smaller values of some blocks to ties.
func (q Quantize) drawHardInput(ctx context.Context) (lowp.Matrix, error) {
	rows, cols := q.shape()
	x, err := lowp.NewMatrix(q.InType, rows, cols)
	if err != nil {
		return x, err
	}
	d := hardDrawer{
		Quantize: q, drawer: newDrawer(Fill{}, q.Seed, inputFile, q.Format.Element(), q.Block),
		x: convert.GridOf(x), in: format.Of(q.InType), ties: midpoints(format.Of(q.Format.Element())), top: q.tensorTop(),
	}
	_, refusal := q.quantizePart(ctx, lowp.MatrixOf(1, 1, []float64{math.NaN()}), 0)
	d.specials = refusal == nil && !q.Finite && !q.Hadamard
	for n, b := range q.blocks(ctx) {
		d.fill(b, n)
	}
	q.Search, q.Rounding = false, lowp.DefaultRounding
	r, err := q.quantize(ctx, x)
	if err != nil {
		return x, err
	}
	for n, b := range q.blocks(ctx) {
		if kind := blockKinds[n%len(blockKinds)]; kind == tiesBlock || kind == nearTiesBlock {
			d.moveToTies(b, q.step(r, b.scaleRow, b.scaleCol), kind == nearTiesBlock)
		}
	}
	return x, ctx.Err()
}

// tensorTop returns the largest magnitude to give a tensor with a global scale, and zero for any other.
func (q Quantize) tensorTop() float64 {
	element := format.Of(q.Format.Element())
	span := 448 * element.Float64(element.Max)
	switch global := float64(q.GlobalScale); {
	case q.Format.Scale() != lowp.E4M3:
		return 0
	case q.Amax != 0 && global == 0:
		return float64(q.Amax)
	case global != 0 && q.Recipe.GlobalDivides():
		return span / global
	case global != 0:
		return span * global
	case q.Recipe == mx.SingleLevel:
		return span
	}
	// A global scale of 5 times a power of two leaves ties that BF16 can hold, but
	// has no exact reciprocal, so recipes that order their steps differently break them differently.
	fraction, _ := math.Frexp(5 * span)
	return fraction * 64
}

func midpoints(f *format.Format) (ties []float64) {
	var values []float64
	for code := range f.Mask() + 1 {
		if x := f.Float64(code); x >= 0 && x <= math.MaxFloat32 {
			values = append(values, math.Abs(x))
		}
	}
	slices.Sort(values)
	values = slices.Compact(values)
	for i := 1; i < len(values); i++ {
		ties = append(ties, (values[i-1]+values[i])/2)
	}
	return ties
}

func (d *hardDrawer) pick(n int) int { return int(d.bits.Uint64() % uint64(n)) }

func (d *hardDrawer) sign() float64 { return float64(1 - 2*d.pick(2)) }

// set stores x in the input's type, and then moves it by some codes away from zero.
func (d *hardDrawer) set(row, col int, x float64, codes int) {
	code := round.Float64(d.InType, x, lowp.Mode{Saturate: !math.IsInf(x, 0)})
	if magnitude := code &^ d.in.Sign; magnitude > 0 && magnitude < d.in.Max {
		code = uint64(int64(code) + int64(codes))
	}
	d.x.SetCode(row, col, code)
}

// fill draws block number n.
func (d *hardDrawer) fill(b inputBlock, n int) {
	kind, turn := blockKinds[n%len(blockKinds)], n/len(blockKinds)
	amax, codes := d.largest(kind, n)
	for p := range b.Pieces(1) {
		x := amax * d.uniform(-0.96, 0.96)
		if kind == outlierBlock {
			x = math.Ldexp(x, -d.pick(min(d.element.Emax-d.element.Least(), 40)+4))
		}
		d.set(p.Row, p.Col, x, 0)
	}
	size := b.Rows * b.Cols
	at := d.pick(size)
	put := func(offset int, x float64, codes int) {
		i := (at + offset) % size
		d.set(b.Row+i/b.Cols, b.Col+i%b.Cols, x, codes)
	}
	switch sign := d.sign(); {
	case d.Asymmetric && kind == tiesBlock: // the range is then 255 steps of a power of two, for bytes
		put(1, -sign*amax*(1-2/float64(d.element.Mask()+1)), 0)
		put(0, sign*amax, 0)
	case kind == specialBlock && d.specials:
		specials := [][]float64{{math.NaN()}, {math.Inf(1)}, {math.Inf(-1)}, {math.Inf(1), math.NaN()}}[turn%4]
		for i, x := range specials {
			put(i, x, 0)
		}
	default:
		put(0, sign*amax, codes)
	}
}

// largest returns a block's largest magnitude, and the codes by which to move it once it is stored.
func (d *hardDrawer) largest(kind blockKind, n int) (amax float64, codes int) {
	turn := n / len(blockKinds)
	fraction, _ := math.Frexp(d.element.Float64(d.element.Max))
	size := math.Ldexp(1, d.pick(13)-6)
	if d.top != 0 {
		size = math.Ldexp(d.top, -d.pick(12))
	}
	switch {
	case n == 0 && d.top != 0:
		return d.top, 0
	case kind == zeroBlock:
		return 0, 0
	case kind == tinyBlock && d.top != 0 && turn%2 == 0: // its scale is subnormal, or rounds to zero
		return math.Ldexp(d.top*d.uniform(0.5, 1), -15-turn/2%7), 0
	case kind == tinyBlock: // under the floor that some put on a scale, under the least scale, or subnormal
		return math.Ldexp(d.uniform(1, 2), []int{d.in.Emin + 1, -15, d.in.Emin - 2, -21, d.in.Least() + 1}[turn%5]), 0
	case kind == hugeBlock && d.top == 0 && !d.Hadamard && !d.Asymmetric && d.element.Emax >= 0:
		return math.Ldexp(d.uniform(1, 1.4), d.in.Emax-turn%3), 0
	case d.top != 0 && (kind == tiesBlock || kind == boundaryBlock): // its scale is a value of E4M3, or a tie between two
		sixteenths := 14 + d.pick(7)*2
		if kind == boundaryBlock {
			sixteenths++
		}
		return size / 28 * float64(sixteenths), 0
	case kind == tiesBlock && d.Asymmetric:
		return size, 0
	case kind == tiesBlock:
		return fraction * size, 0
	case kind == boundaryBlock:
		// The rules change at a power of two, at the element's largest value, and where rounding to 1 or to the element's fraction bits carries.
		edges := []float64{fraction, 0.875, 1 - math.Ldexp(1, -cmp.Or(d.element.Mant, 6)-2), 1}
		return edges[n/3%len(edges)] * size, turn%3 - 1
	}
	return size * d.uniform(0.5, 1), 0
}

// moveToTies puts each of a block's values but the largest on a tie, or beside
// one. Some become zeros of either sign. The scale stays what it was.
func (d *hardDrawer) moveToTies(b inputBlock, step float64, beside bool) {
	var amax float64
	value := func(p parallel.Rectangle) float64 { return math.Abs(d.in.Float64(d.x.Code(p.Row, p.Col))) }
	for p := range b.Pieces(1) {
		amax = max(amax, value(p))
	}
	limit := 0.98 * amax
	usable, _ := slices.BinarySearch(d.ties, limit/step)
	for p := range b.Pieces(1) {
		if value(p) > limit || usable == 0 {
			continue
		}
		x, codes := d.ties[d.pick(usable)]*step*d.sign(), 0
		if d.pick(16) == 0 {
			x *= 0
		} else if beside {
			codes = d.pick(3) - 1
		}
		d.set(p.Row, p.Col, x, codes)
	}
}
