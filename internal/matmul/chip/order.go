package chip

import (
	"context"
	"math"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format/ieee"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/parallel"
)

// Order is the way a kernel walks K. Both lengths are whole numbers of steps.
type Order struct {
	// Part is the length of the parts of a split K, whose sums are added in float32, in rising order. Zero is all of K.
	Part int
	// Run is the promotion interval: within a part, each run is a chain from zero, added to a float32 total. Zero is none.
	Run int
	// Interleave makes each two steps share their products, as [interleave] does. The lengths are then whole pairs.
	Interleave bool
}

// Source supplies the lines of an operand: rows of A or columns of B.
type Source struct {
	// Decode writes elements k0 up to k0+depth of some lines, without their scales, as rows that are stride apart.
	Decode func(dst []float32, stride, line0, lines, k0, depth int)
	// Scale returns the scale of an element's block. It is nil if there are none.
	Scale func(line, k int) float32
	Least Exponents
	// TF32 clears the low 13 bits of each element.
	TF32 bool
}

// Scaling says where the block scales enter a product.
type Scaling uint8

// The places for scales.
const (
	Unscaled    Scaling = iota
	InStep              // the instruction takes them
	AtPromotion         // each run's sum is scaled, last in the FMA that adds it to the total
	AtEnd               // they are constant along K, and the whole sum is scaled
)

// A Factoring turns the scales of A and B into the two float32 factors that a sum meets in turn.
type Factoring func(sa, sb float32) (first, second float32)

// Product is op(A)·op(B) as a kernel computes it on a unit.
type Product struct {
	Unit    Unit
	Order   Order
	Scaling Scaling
	Factors Factoring
	// Widen, unless it is zero, is the type that the sources round their elements to,
	// and Decoded says that they apply the scales before that.
	Widen   lowp.Type
	Decoded bool
	K       int
	A, B    Source
}

// stride returns the number of elements that are taken from a line together.
func (p *Product) stride() int {
	if p.Order.Interleave {
		return 2 * p.Unit.Products
	}
	return p.Unit.Products
}

// Worker computes tiles of a product. It keeps its memory between tiles, so it serves one goroutine.
type Worker struct {
	p                 *Product
	engine            Engine
	a, b              stretch
	sum, part, run    []float32
	row0, col0, width int
}

// Start begins a tile and returns its sums, which are zero, and their stride.
// If the order has neither parts nor runs, the caller may put the first accumulators there.
func (w *Worker) Start(p *Product, row0, col0, rows, cols int) (sums []float32, stride int) {
	w.p, w.row0, w.col0 = p, row0, col0
	w.engine.Use(p.Unit)
	w.a.resize(rows)
	w.b.resize(cols)
	rows, w.width = Padded(rows, cols)
	w.sum = zeroed(w.sum, rows*w.width)
	return w.sum, w.width
}

// Finish computes the tile into the sums that [Worker.Start] returned. It fails only if ctx ends.
func (w *Worker) Finish(ctx context.Context) error {
	p := w.p
	defer func() { w.p = nil }() // a worker may outlive the caller's operands
	var err error
	if p.Order.Part == 0 {
		err = w.addPart(ctx, w.sum, 0, p.K)
	} else {
		err = pieces(0, p.K, p.Order.Part, func(k0, k1 int) error {
			w.part = zeroed(w.part, len(w.sum))
			err := w.addPart(ctx, w.part, k0, k1)
			kernel.Add(w.sum, w.part)
			return err
		})
	}
	if err == nil && p.Scaling == AtEnd && p.K > 0 {
		w.eachScale(0, func(at int, first, second float32) { w.sum[at] = float32(w.sum[at]*first) * second })
	}
	return err
}

func (w *Worker) addPart(ctx context.Context, total []float32, k0, k1 int) error {
	if w.p.Order.Run == 0 {
		return w.chain(ctx, total, k0, k1)
	}
	return pieces(k0, k1, w.p.Order.Run, func(k0, k1 int) error {
		w.run = zeroed(w.run, len(total))
		err := w.chain(ctx, w.run, k0, k1)
		if w.p.Scaling == AtPromotion {
			w.eachScale(k0, func(at int, first, second float32) { total[at] = fma(w.run[at]*first, second, total[at]) })
		} else {
			kernel.Add(total, w.run)
		}
		return err
	})
}

func (w *Worker) chain(ctx context.Context, acc []float32, k0, k1 int) error {
	p := w.p
	return pieces(k0, k1, MaxProducts/p.stride()*p.stride(), func(k0, k1 int) error {
		w.a.load(p, &p.A, w.row0, k0, k1-k0)
		w.b.load(p, &p.B, w.col0, k0, k1-k0)
		return w.engine.Advance(ctx, acc, w.a.lines, w.b.lines)
	})
}

// eachScale visits the outputs of the tile with the factors that their two scales at k make.
func (w *Worker) eachScale(k int, visit func(at int, first, second float32)) {
	w.b.scales = w.b.scales[:len(w.b.lines)] // the steps have no use for it under this scaling
	for j := range w.b.scales {
		w.b.scales[j] = w.p.B.scale(w.col0+j, k)
	}
	for i := range w.a.lines {
		sa := w.p.A.scale(w.row0+i, k)
		for j, sb := range w.b.scales {
			first, second := w.p.Factors(sa, sb)
			visit(i*w.width+j, first, second)
		}
	}
}

func (s *Source) scale(line, k int) float32 {
	if s.Scale == nil {
		return 1
	}
	return s.Scale(line, k)
}

// stretch holds up to MaxProducts elements of each of a tile's lines.
type stretch struct {
	lines          []Line
	values, scales []float32
}

const groupsPerLine = MaxProducts / Group

func (s *stretch) resize(n int) {
	s.lines = slices.Grow(s.lines[:0], n)[:n]
	s.values, s.scales = zeroed(s.values, n*MaxProducts), zeroed(s.scales, n*groupsPerLine)
}

func (s *stretch) load(p *Product, src *Source, line0, k0, depth int) {
	src.Decode(s.values, MaxProducts, line0, len(s.lines), k0, depth)
	for i := range s.lines {
		l := Line{Values: s.values[i*MaxProducts:][:parallel.RoundUp(depth, p.stride())], Least: src.Least}
		clear(l.Values[depth:])
		if src.TF32 {
			for k, x := range l.Values {
				l.Values[k] = math.Float32frombits(math.Float32bits(x) &^ (1<<13 - 1))
			}
		}
		if p.Order.Interleave || p.Unit.Kind == ViaHalf {
			interleave(l.Values, p.stride())
		}
		if p.Scaling == InStep && src.Scale != nil {
			l.Scales = s.scales[i*groupsPerLine:][:len(l.Values)/Group]
			for g := range l.Scales {
				l.Scales[g] = src.Scale(line0+i, k0+min(g*Group, depth-1))
			}
		}
		s.lines[i] = l
	}
}

// pieces visits k0 up to k1 in pieces of the given length, until one fails.
func pieces(k0, k1, length int, visit func(k0, k1 int) error) error {
	for k0 < k1 {
		end := k0 + min(length, k1-k0)
		if err := visit(k0, end); err != nil {
			return err
		}
		k0 = end
	}
	return nil
}

func zeroed(s []float32, n int) []float32 {
	s = slices.Grow(s[:0], n)[:n]
	clear(s)
	return s
}

// fma returns x·y + z rounded once. The product is exact in float64, and a sum rounded to odd there can be rounded again.
func fma(x, y, z float32) float32 {
	return float32(ieee.SumToOdd(float64(float64(x)*float64(y)), float64(z)))
}
