package golden

import (
	"fmt"
	"math"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format/ieee"
	"github.com/lowp/lowp/internal/parallel"
)

// A narrowing is a rounding to fewer bits than float32 has.
type narrowing struct {
	text  string
	round func(float64) float64
}

// toBits returns the rounding to so many significant bits, with no limit to the exponent.
func toBits(width int, truncates bool) narrowing {
	dropped := uint64(1)<<(53-width) - 1
	if truncates {
		return narrowing{fmt.Sprintf("cut to %d bits", width), func(x float64) float64 { return math.Float64frombits(math.Float64bits(x) &^ dropped) }}
	}
	text := fmt.Sprintf("rounded to %d bits", width)
	if name := map[int]string{8: "bf16", 11: "f16", 24: "f32"}[width]; name != "" {
		text += ", as in " + name
	}
	return narrowing{text, func(x float64) float64 {
		code := math.Float64bits(x)
		return math.Float64frombits((code + dropped>>1 + code>>(53-width)&1) &^ dropped)
	}}
}

// A narrowSum adds steps of products exactly, and narrows as it goes.
type narrowSum struct {
	narrowing
	step    int
	promote int  // the products after which an exact total takes the sum over, or 0
	parts   bool // each step's own sum is narrowed too
}

func (n narrowSum) sum(terms []float64) (total float64) {
	var sum float64
	for start := 0; start < len(terms); start += n.step {
		var part float64
		for _, term := range terms[start:min(start+n.step, len(terms))] {
			part += term
		}
		if n.parts {
			part = n.round(part)
		}
		if sum = n.round(sum + part); n.promote != 0 && (start+n.step)%n.promote == 0 {
			total, sum = total+sum, 0
		}
	}
	return total + sum
}

func (n narrowSum) fault(k int) fault {
	text := fmt.Sprintf("a narrow accumulator: the sum is %s after every %d products", n.text, n.step)
	switch {
	case n.step >= k:
		text = "a narrow accumulator: the sum is " + n.text
	case n.promote == n.step:
		text = fmt.Sprintf("a narrow accumulator: the sum of each %d products is %s", n.step, n.text)
	case n.promote != 0:
		text += fmt.Sprintf(", and promoted every %d", n.promote)
	}
	return fault{kind: CauseAccumulator, text: text, sum: n.sum}
}

func (d *diagnosis) accumulatorFaults() (faults []fault) {
	narrowings := []narrowing{toBits(8, false), toBits(11, false), toBits(8, true), toBits(14, true), toBits(14, false),
		{"rounded to f16", func(x float64) float64 { return roundTo(lowp.F16, x, lowp.Mode{}) }}}
	if d.integer {
		narrowings = []narrowing{toBits(24, false), toBits(11, false),
			{"saturated to 16 bits", func(x float64) float64 { return min(max(x, math.MinInt16), math.MaxInt16) }},
			{"wrapped round in 16 bits", func(x float64) float64 { return float64(int16(int64(x))) }}}
	}
	usual := len(narrowings)
	for width := 4; width < 24 && !d.integer; width++ {
		narrowings = append(narrowings, toBits(width, false), toBits(width, true))
	}
	steps := []int{max(d.k, 1)}
	for step := 1; step < min(d.k, 2*maxTile+1); step *= 2 {
		steps = append(steps, step)
	}
	for i, n := range narrowings {
		for _, step := range steps {
			faults = append(faults, narrowSum{n, step, 0, false}.fault(d.k), narrowSum{n, step, step, false}.fault(d.k))
			for promote := max(2*step, 16); i < usual && promote < min(d.k, maxTile+1); promote *= 2 {
				faults = append(faults, narrowSum{n, step, promote, false}.fault(d.k))
			}
			if i < usual {
				faults = append(faults, narrowSum{n, step, 0, true}.fault(d.k))
			}
		}
		for parts := 2; i < usual && parts <= min(8, d.k); parts++ { // of a split K
			step := parallel.Parts(d.k, parts)
			faults = append(faults, narrowSum{n, step, step, false}.fault(d.k), narrowSum{n, step, 0, true}.fault(d.k))
		}
	}
	return faults
}

// narrowChip looks for a matrix unit that is narrower than the probe was made for.
func (d *diagnosis) narrowChip() (Cause, bool) {
	failures, evidence := d.failures[:min(len(d.failures), 16)], 0
	for _, s := range failures {
		evidence += s.evidence
	}
	if evidence < listedEvidence/2 || !d.errorsAreSmall() { // each comes with the outputs around it
		return Cause{}, false
	}
	if chips := d.chipsFor(failures); len(chips) > 0 {
		return Cause{Kind: CauseAccumulator, Detail: fmt.Sprintf("a narrow accumulator: the failures are what %v gives; FP8 on Ada and Hopper needs the fill probe:14", chips[0])}, true
	}
	return Cause{}, false
}

// shortResults names a narrow accumulator whose order is not known: the results are near the right ones, but all have fewer bits.
func (d *diagnosis) shortResults() (Cause, bool) {
	width, spare := 0, 0
	if slices.ContainsFunc(d.failures, func(s *sample) bool { return !ieee.Finite(s.got) || !ieee.Finite(s.want) }) || !d.errorsAreSmall() {
		return Cause{}, false
	}
	for _, s := range d.failures {
		width = max(width, significantBits(s.got))
	}
	for _, s := range d.failures {
		spare += max(significantBits(s.want)-width, 0)
	}
	return Cause{Kind: CauseAccumulator, Detail: fmt.Sprintf("a narrow accumulator: the failures are near the right values, but none has more than %d significant bits", width)},
		width >= 4 && width < d.got.format.Precision() && spare >= 2*searchedEvidence
}
