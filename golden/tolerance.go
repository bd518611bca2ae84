package golden

import (
	"fmt"
	"math"
	"strings"

	"github.com/lowp/lowp"
)

// Tolerance says when a result is close enough to its golden. It is one of
// [Bits], [ULP], [Close], [Relative], [MERE] and [Verifier].
//
// Under all but Bits, the two zeros are equal and so are any two NaNs. A NaN or
// an infinity against anything else fails, unless [Verifier.Lenient] is set.
type Tolerance interface {
	// String states the tolerance for a report.
	String() string
	rule(got, want lowp.Type) (rule, error)
}

// verdict is a tolerance's opinion of one element.
type verdict uint8

const (
	inside verdict = iota
	loose          // outside, but a few such elements may pass
	wrong          // fails the comparison by itself
)

func wrongIf(condition bool) verdict {
	if condition {
		return wrong
	}
	return inside
}

// judge gives the verdict on a difference, and a size to rank it by.
type judge func(*pair) (verdict, float64)

// rule is a tolerance that has been checked against two types.
type rule struct {
	judge judge
	whole func(tally) string // says what is amiss with the loose elements, if anything; may be nil
	quick quickRule
}

// A quickRule states a judge of unequal finite numbers as data, so that the
// inner loop of a comparison can apply it without a call. The zero one states none.
type quickRule struct {
	byULP   bool // wrong beyond ulps, and ranked by the distance
	ulps    uint64
	byClose bool // wrong beyond close's allowance, and ranked by the excess
	close   Close
	lenient bool // a NaN or an infinity against a number may pass
}

// objection returns why a comparison fails, or "" if it passes.
func (r rule) objection(t tally) string {
	switch {
	case t.wrong > 0:
		return fmt.Sprintf("%d of %d elements fail", t.wrong, t.elements)
	case r.whole != nil:
		return r.whole(t)
	}
	return ""
}

// byValue extends a judge of unequal finite numbers to every pair.
func byValue(numbers judge) judge {
	return func(p *pair) (verdict, float64) {
		switch {
		case p.equal:
			return inside, 0
		case p.nonFinite:
			return wrong, math.Inf(1)
		}
		return numbers(p)
	}
}

func checkSameType(t Tolerance, got, want lowp.Type) error {
	if got != want {
		return fmt.Errorf("%w: got is %v but want is %v, and %q needs one type: convert one, or compare values with an absolute or relative tolerance",
			lowp.ErrType, got, want, t)
	}
	return nil
}

func checkBounds(t Tolerance, bounds ...float64) error {
	for _, bound := range bounds {
		if !(bound >= 0 && bound <= math.MaxFloat64) {
			return fmt.Errorf("%w: tolerance %q: %v is not a finite number of at least 0", lowp.ErrOption, t, bound)
		}
	}
	return nil
}

// Bits requires identical codes, so -0 differs from +0.
type Bits struct {
	// AnyNaN lets NaNs match whatever their signs and payloads.
	AnyNaN bool
}

// String states the tolerance for a report.
func (t Bits) String() string {
	if t.AnyNaN {
		return "every bit, any NaN"
	}
	return "every bit"
}

func (t Bits) rule(got, want lowp.Type) (rule, error) {
	return rule{judge: func(p *pair) (verdict, float64) {
		if p.nonFinite {
			return wrong, math.Inf(1)
		}
		return wrongIf(!t.AnyNaN || !math.IsNaN(p.Got)), float64(p.ULP)
	}, quick: quickRule{byULP: true}}, checkSameType(t, got, want)
}

// ULP allows each element to be this many steps from its golden, along the
// values of their type. ULP(0) requires equal values.
type ULP uint64

// String states the tolerance for a report.
func (t ULP) String() string { return fmt.Sprintf("within %d ULP", uint64(t)) }

func (t ULP) rule(got, want lowp.Type) (rule, error) {
	return rule{judge: byValue(func(p *pair) (verdict, float64) {
		return wrongIf(p.ULP > uint64(t)), float64(p.ULP)
	}), quick: quickRule{byULP: true, ulps: uint64(t)}}, checkSameType(t, got, want)
}

// Close requires |got - want| <= Atol + Rtol × |want| of each element, as
// numpy.isclose and torch.testing.assert_close do. It computes in float64.
type Close struct{ Rtol, Atol float64 }

// String states the tolerance for a report.
func (t Close) String() string { return fmt.Sprintf("rtol %g, atol %g", t.Rtol, t.Atol) }

// allowance rounds the product by itself, so that no machine fuses it with the sum.
func (t Close) allowance(want float64) float64 { return t.Atol + float64(t.Rtol*math.Abs(want)) }

func (t Close) rule(_, _ lowp.Type) (rule, error) {
	return rule{judge: byValue(func(p *pair) (verdict, float64) {
		allowed := t.allowance(p.Want)
		return wrongIf(p.diff > allowed), p.diff - allowed
	}), quick: quickRule{byClose: true, close: t}}, checkBounds(t, t.Rtol, t.Atol)
}

// Relative requires |got - want| / max(|want|, Floor) <= Rtol of each element.
// It computes in float64.
type Relative struct{ Rtol, Floor float64 }

// PingPongTolerance returns the tolerance of the test of Modular's ping-pong matmul for
// AMD GPUs, which depends on the type of the inputs: 0.05 for FP8 and 0.03 for
// BF16, with a floor of 1e-4. Unlike that test, it fails a NaN.
func PingPongTolerance(input lowp.Type) (Relative, error) {
	switch input {
	case lowp.BF16:
		return Relative{Rtol: 0.03, Floor: 1e-4}, nil
	case lowp.E4M3, lowp.E4M3FNUZ:
		return Relative{Rtol: 0.05, Floor: 1e-4}, nil
	}
	return Relative{}, fmt.Errorf("%w: the ping-pong test has bf16, e4m3 or e4m3fnuz inputs, not %v", lowp.ErrType, input)
}

// String states the tolerance for a report.
func (t Relative) String() string { return fmt.Sprintf("rtol %g of max(|want|, %g)", t.Rtol, t.Floor) }

func (t Relative) rule(_, _ lowp.Type) (rule, error) {
	return rule{judge: byValue(func(p *pair) (verdict, float64) {
		relative := p.diff / max(math.Abs(p.Want), t.Floor)
		return wrongIf(relative > t.Rtol || t.Rtol == 0), relative
	})}, checkBounds(t, t.Rtol, t.Floor)
}

// ParseTolerance returns the tolerance with the given name, in any letter case:
// bits, pingpong-fp8, pingpong-bf16, mere, or a mode of the [Verifier]: abs,
// rel, combined, exact, integer or mixed. Each has its default parameters.
func ParseTolerance(name string) (Tolerance, error) {
	key := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "_", "-")
	switch key {
	case "bits":
		return Bits{}, nil
	case "pingpong-fp8":
		return PingPongTolerance(lowp.E4M3)
	case "pingpong-bf16":
		return PingPongTolerance(lowp.BF16)
	case "mere", "mere-mare":
		return MERE{}, nil
	case "mixed-tolerance":
		return Verifier{Mode: VerifyMixed}, nil
	}
	if mode, err := ParseVerifierMode(key); err == nil {
		return Verifier{Mode: mode}, nil
	}
	return nil, fmt.Errorf("%w: tolerance %q is none of bits, pingpong-fp8, pingpong-bf16, mere, abs, rel, combined, exact, integer, mixed",
		lowp.ErrOption, name)
}
