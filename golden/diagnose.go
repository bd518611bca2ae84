package golden

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strings"
	"sync"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format/ieee"
	"github.com/lowp/lowp/internal/host"
)

// A diagnosis looks for the fault behind a wrong product.
//
// It takes a sample of the failures and recomputes them under each fault that it
// knows. A fault is named only if it reproduces every one of them, and if that could
// not be chance: each failure is worth as many bits of evidence as its error has
// significant bits, and a fault needs a total that grows with the number that were tried.
//
// This file has the sample and the test. The faults are in the files fault_*.go.
type diagnosis struct {
	*product
	ctx       context.Context
	checker   *checker
	mismatch  mismatch
	got, want *operand
	a         *input
	b         []*input // by group
	integer   bool

	failures []*sample // the most telling first
	passes   []*sample // from among the failures' rows and columns
	terms    []float64 // of the output that was last recomputed
	unknowns int       // of the failures, under the fault that was last tried
	unknown  bool      // it read memory outside the inputs, so its value is not known
}

// A sample is one output, with the lines of A and B that make it.
type sample struct {
	row, col, group int
	got, want       float64
	evidence        int          // the bits that reproducing it exactly is worth
	values          [2][]float64 // the elements of A and B, times their block scales
	lines           [2]decodedLine
	sum, magnitude  float64 // of their products
	epilogue        epilogue
	factor, slack   float64 // what a change to the sum does to the output, and to within how much
}

// The evidence that a fault needs, in bits.
const (
	listedEvidence   = 24 // one of the listed faults
	searchedEvidence = 36 // one whose place was searched for
	roundingEvidence = 6  // one of a few that can only give 1 ULP, if it also gives the outputs that pass
)

func newDiagnosis(ctx context.Context, c *checker, p *product, m mismatch) (*diagnosis, error) {
	d := &diagnosis{product: p, ctx: ctx, checker: c, mismatch: m, got: &m.got, want: &m.want, integer: c.integer}
	d.a = p.input(sideA, p.a, !p.opt.TransA, 0)
	for group, b := range p.b {
		d.b = append(d.b, p.input(sideB, b, p.opt.TransB, group))
	}
	var err error
	if d.terms, err = host.Make[float64](p.k + maxTile); err != nil {
		return nil, fmt.Errorf("the diagnosis: %w", err)
	}
	size := min(max(1<<21/max(p.k, 1), 8), 48)
	seen := map[[2]float64]bool{}
	for _, index := range m.failed.sample(size) {
		s, err := d.newSample(index/p.n, index%p.n)
		if err != nil {
			return nil, err
		}
		if key := [2]float64{s.got, s.want}; !seen[key] { // where all outputs are alike, one says as much as all
			seen[key], s.evidence = true, d.evidenceOf(s)
		}
		d.failures = append(d.failures, s)
	}
	slices.SortStableFunc(d.failures, func(a, b *sample) int { return b.evidence - a.evidence })
	box := m.failed.box(span{0, p.m})
	for try := uint64(0); try < 512 && len(d.passes) < size/2; try++ {
		row, col := box.Row+int(mix(2*try)%uint64(box.Rows)), box.Col+int(mix(2*try+1)%uint64(box.Cols))
		if !m.failed.has(row*p.n+col) && p.groups.has(row) {
			s, err := d.newSample(row, col)
			if err != nil {
				return nil, err
			}
			d.passes = append(d.passes, s)
		}
	}
	return d, nil
}

func (d *diagnosis) newSample(row, col int) (*sample, error) {
	s := &sample{row: row, col: col, got: d.got.value(d.got.code(row, col)), want: d.want.value(d.want.code(row, col))}
	s.group, _ = d.groups.of(row)
	for side := range s.values {
		values, err := host.Make[float64](3 * d.k)
		if err := cmp.Or(err, d.ctx.Err()); err != nil {
			return nil, fmt.Errorf("the diagnosis: %w", err)
		}
		in, line := d.line(s, side)
		own := decodedLine{line, values[d.k : 2*d.k], values[2*d.k:]}
		in.decode(own.elements, own.scales, line)
		for k := range d.k {
			values[k] = own.elements[k] * own.scales[k]
		}
		s.values[side], s.lines[side] = values[:d.k], own
	}
	for k, a := range s.values[0] {
		s.sum, s.magnitude = s.sum+a*s.values[1][k], s.magnitude+math.Abs(a*s.values[1][k])
	}
	s.epilogue = d.epilogueAt(row, col, s.group)
	s.factor, s.slack = s.epilogue.factor(), 2*d.spacing(max(math.Abs(s.got), math.Abs(s.want)))+d.noise(&s.epilogue, s.magnitude)
	return s, nil
}

// line returns A (side 0) or the sample's B, and the sample's line in it.
func (d *diagnosis) line(s *sample, side int) (*input, int) {
	if side == 0 {
		return d.a, s.row
	}
	return d.b[s.group], s.col
}

// telling reports whether an output is a number that few faults would give: not zero, and no overflow.
func (d *diagnosis) telling(x float64) bool {
	return x != 0 && math.Abs(x) < d.got.value(d.got.format.Max)
}

// significantBits returns the width of a finite number from its first 1 bit to its last.
func significantBits(x float64) int {
	odd, _ := oddPart(x)
	return bits.Len64(odd)
}

func (d *diagnosis) evidenceOf(s *sample) int {
	const most = 20
	switch {
	case !d.telling(s.got):
		return 0
	case !ieee.Finite(s.want):
		return min(significantBits(s.got), most)
	}
	return min(significantBits(s.got-s.want), significantBits(s.got)+1, most)
}

// A fault is a way for a kernel to go wrong. What it leaves nil, the kernel does right.
type fault struct {
	kind CauseKind
	text string

	read     [2]misread // of A and of B
	within   kSet       // the k that it misreads
	searched bool       // it may misread only some k, which are to be found
	beyond   int        // if not 0, the kernel takes K to be this

	sum    func(terms []float64) float64
	finish func(e *epilogue, s *sample)
	subtle bool // it changes only the last bit, or only outputs at the ends of the range
}

// A misread returns what a faulty kernel takes for an element times its block scale.
type misread func(in *input, line, k int) float64

// recompute returns an output under a fault, before its last rounding, and the sum of its terms' magnitudes.
func (d *diagnosis) recompute(f *fault, s *sample) (e epilogue, magnitude float64) {
	d.unknown, e, magnitude = false, s.epilogue, s.magnitude
	if e.sum = s.sum; f.read[0] != nil || f.read[1] != nil || f.sum != nil {
		d.fillTerms(f, s)
		e.sum, magnitude = 0, 0
		for _, term := range d.terms {
			e.sum, magnitude = e.sum+term, magnitude+math.Abs(term)
		}
		if f.sum != nil {
			e.sum = f.sum(d.terms)
		}
	}
	if f.finish != nil {
		f.finish(&e, s)
	}
	return e, magnitude
}

// fillTerms sets d.terms to an output's products under a fault. It may stop at one that is unknown.
func (d *diagnosis) fillTerms(f *fault, s *sample) {
	d.terms, d.unknown = d.terms[:max(d.k, f.beyond)], false
	for k := range d.terms {
		d.terms[k] = 1
	}
	for side, read := range f.read {
		in, line := d.line(s, side)
		in.focus = s.lines[side]
		for k, terms, values, all := 0, d.terms, s.values[side], f.within == (kSet{}); k < len(terms); k++ {
			if read == nil || !all && !f.within.has(k) {
				terms[k] *= values[k]
			} else if terms[k] *= read(in, line, k); d.unknown && !f.searched {
				return
			}
		}
	}
}

// noise returns about the most by which the kernel's own roundings move a sum of terms.
func (d *diagnosis) noise(e *epilogue, magnitude float64) float64 {
	if d.integer {
		return 0
	}
	return e.magnitude(magnitude) * power(1-d.checker.bits()) * (2 + math.Sqrt(float64(d.k))/2)
}

// reproduces reports whether a fault gives an output, and how many bits of evidence that is.
func (d *diagnosis) reproduces(f *fault, s *sample) (ok bool, evidence int) {
	e, magnitude := d.recompute(f, s)
	x := e.value()
	switch result := e.round(x); {
	case d.unknown:
		return true, 0
	case result == s.got || math.IsNaN(result) && math.IsNaN(s.got):
		return true, s.evidence
	case f.sum != nil || !ieee.Finite(s.got):
		return false, 0
	}
	// Under a fault even a probe's sums may round, in an order that is not known.
	noise := d.noise(&e, magnitude)
	if !(e.round(x-noise) <= s.got && s.got <= e.round(x+noise)) {
		return false, 0
	}
	if d.fillTerms(f, s); d.settled(&e, d.terms) {
		return false, 0
	}
	return true, min(max(math.Ilogb(s.got-s.want)-math.Ilogb(noise+d.spacing(s.got))-2, 0), s.evidence)
}

// spacing returns the distance between the values of the result's type near x.
func (d *diagnosis) spacing(x float64) float64 {
	if d.got.format.Integer() {
		return 1
	}
	return math.Ldexp(1, max(math.Ilogb(x)-d.got.format.Precision()+1, d.got.format.Least()))
}

// settled reports whether every order of summation on the kernel's accumulator gives the exact result of some terms and an epilogue.
func (d *diagnosis) settled(e *epilogue, terms []float64) bool {
	quantum, total := math.MaxInt, 0.0
	note := func(x float64) {
		if x != 0 && ieee.Finite(x) {
			_, exp := oddPart(x)
			quantum = min(quantum, exp)
		}
		total += math.Abs(x)
	}
	for _, term := range terms {
		note(term * e.factor())
	}
	note(e.beta * e.c)
	note(e.bias)
	return total == 0 || total < math.Ldexp(1, quantum+d.checker.bits()) && quantum > -100 && total < 0x1p100
}

// settledFailures returns the sampled failures that rounding cannot excuse, since there is none.
func (d *diagnosis) settledFailures() (settled []*sample) {
	for _, s := range d.failures {
		if d.checker.accumulator().TF32 || d.opt.Mode.Rounding == lowp.Stochastic || d.got.typ == lowp.F64 {
			break
		}
		// A unit aligns a subnormal as if it were normal, so count what it might drop.
		d.fillTerms(&fault{}, s)
		peak := 0.0
		for k, term := range d.terms {
			if a, b := d.a.element(s.row, k), d.b[s.group].element(s.col, k); term != 0 {
				peak = max(peak, math.Abs(term/a/b)*power(d.a.storedExponent(a)+d.b[s.group].storedExponent(b)))
			}
		}
		if d.settled(&s.epilogue, append(d.terms, peak)) {
			settled = append(settled, s)
		}
	}
	return settled
}

// errorsAreSmall reports whether the failures could be those of a narrow accumulator.
func (d *diagnosis) errorsAreSmall() bool {
	return !slices.ContainsFunc(d.failures, func(s *sample) bool { return !(math.Abs(s.got-s.want) <= s.epilogue.magnitude(s.magnitude)/64) })
}

// explains reports whether a fault reproduces all the sampled failures, beyond chance.
func (d *diagnosis) explains(f *fault, needed int) bool {
	evidence, silent := 0, 0
	d.unknowns = 0
	for _, s := range d.failures {
		ok, bits := d.reproduces(f, s)
		if !ok {
			return false
		}
		if evidence += bits; d.unknown {
			if d.unknowns++; 4*d.unknowns > 3*len(d.failures) {
				return false
			}
		} else if !d.telling(s.got) {
			silent++
		}
	}
	if evidence >= needed {
		return true
	}
	// A NaN, a zero or a last bit says little. But it tells if the fault also spares just the outputs that pass.
	spared := 0
	for _, s := range d.passes {
		if ok, _ := d.reproduces(f, s); !ok {
			return false
		} else if !d.unknown {
			spared++
		}
	}
	if f.subtle {
		needed = roundingEvidence
	} else if needed > listedEvidence || !slices.ContainsFunc(d.failures, func(s *sample) bool { return !ieee.Finite(s.got) }) {
		return false
	}
	return spared >= 6 && evidence+silent >= needed
}

// causes returns the first fault that explains the failures. Of two that give the
// same outputs nothing can tell which a kernel has, so the likelier is tried first.
func (d *diagnosis) causes() []Cause {
	nibbles, elements, scales, addresses := sync.OnceValue(d.nibbleFaults), sync.OnceValue(d.elementFaults), sync.OnceValue(d.scaleFaults), sync.OnceValue(d.addressFaults)
	factor := d.among(d.factorFaults)
	for _, find := range []func() (Cause, bool){
		d.among(d.epilogueFaults), d.wrongGroup, d.among(d.paddingFaults), d.among(scales), d.among(nibbles), d.among(elements), factor, d.lostProducts,
		d.misplacedOutputs, d.among(addresses), d.among(d.layoutFaults), d.among(d.accumulatorFaults), d.narrowChip, d.shortResults,
		d.searching(scales, false), d.searching(nibbles, false), d.searching(addresses, false), d.searching(elements, false), d.unwritten,
	} {
		if cause, found := find(); d.ctx.Err() != nil {
			return nil
		} else if found {
			if plain, also := factor(); also && cause.Kind != CauseFactor {
				cause.Detail += "; but all that shows is that " + plain.Detail
			}
			cause.Detail += d.place()
			return []Cause{cause}
		}
	}
	return nil
}

// among returns a search through a list of faults. Of several that explain the failures it takes
// the first of those that read least outside the inputs. If one in the other operand does as well, it says so.
func (d *diagnosis) among(list func() []fault) func() (Cause, bool) {
	return func() (best Cause, found bool) {
		least := 0
		for _, f := range list() {
			if d.ctx.Err() != nil || !d.explains(&f, listedEvidence) {
				continue
			}
			switch c := d.causeOf(&f); {
			case !found || d.unknowns < least:
				best, found, least = c, true, d.unknowns
			case d.unknowns == least && best.Operand != "" && c.Operand != "" && c.Operand != best.Operand:
				best.Operand, best.Detail = "", best.Detail+"; or, with the same results, "+c.Detail
			}
			if least == 0 && best.Operand == "" {
				break
			}
		}
		return best, found
	}
}

func (d *diagnosis) causeOf(f *fault) Cause {
	c := Cause{Kind: f.kind, Detail: f.text}
	if a, b := f.read[0] != nil, f.read[1] != nil; a && !b && f.kind != CauseDropped && f.kind != CauseRepeated {
		c.Operand = "a"
	} else if b && !a {
		c.Operand = "b"
	}
	if f.within != (kSet{}) {
		c.Detail += f.within.describe(d.k)
	}
	if f.within.period == 0 {
		c.KFrom, c.KTo = f.within.from, cmp.Or(f.within.to, f.beyond)
	}
	return c
}

// place names the experts, or the tile, to which the failures are confined.
func (d *diagnosis) place() string {
	failed := d.mismatch.failed
	if d.groups != nil {
		var experts []string
		live := 0
		for _, g := range d.groups.reports(failed) {
			if live += min(g.Rows, 1); g.Failed > 0 {
				experts = append(experts, fmt.Sprint(g.Group))
			}
		}
		if len(experts) < live && len(experts) <= 8 {
			return "; only in expert " + strings.Join(experts, ", expert ")
		}
		return ""
	}
	box := failed.box(span{0, d.m})
	if edge := (&patterns{comparison: d.mismatch.comparison, report: Report{Failures: box}, failed: failed, count: failed.count()}).edge(); edge != "" {
		return "; " + edge
	}
	tile := func(first, count, extent int) (size int) {
		for size = 8; size < extent && first/size != (first+count-1)/size; {
			size *= 2
		}
		return size
	}
	if rows, cols := tile(box.Row, box.Rows, d.m), tile(box.Col, box.Cols, d.n); rows < d.m && cols < d.n && 2*box.Rows > rows && 2*box.Cols > cols {
		return fmt.Sprintf("; only in tile (%d, %d) of the %dx%d tiles", box.Row/rows, box.Col/cols, rows, cols)
	}
	return ""
}
