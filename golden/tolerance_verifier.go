package golden

import (
	"cmp"
	"fmt"
	"math"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/enum"
)

// Verifier is a mode, other than [MERE], of the verifier in CANN's ops-blas.
type Verifier struct {
	Mode VerifierMode

	// Atol and Rtol are the bounds of the modes that name them. Zero is the
	// verifier's default: 1e-4 for Atol and 1e-5 for Rtol.
	Atol, Rtol float64

	// Lenient gives the original's verdict where it lets a fault through: the
	// first three modes pass a NaN against anything, and VerifyRel and
	// VerifyCombined pass anything against an infinite golden.
	Lenient bool
}

// VerifierMode chooses the test of a [Verifier].
type VerifierMode uint8

// The modes. In the first three, diff is |got - want| rounded to float32.
const (
	VerifyAbs      VerifierMode = iota // diff <= Atol
	VerifyRel                          // diff / (|want| + 1e-7) < Rtol
	VerifyCombined                     // diff <= Atol or diff <= Rtol × (|want| + 1e-7)
	VerifyExact                        // equal values
	VerifyInteger                      // equal after truncation toward zero
	// VerifyMixed needs 99% of the elements within a [Close], and all within the
	// larger of a cap and 32 ULP. The parameters go by got's type.
	VerifyMixed
)

var verifierModes = enum.New[VerifierMode]("verifier mode", "abs", "rel", "combined", "exact", "integer", "mixed")

// ParseVerifierMode returns the mode with the name that [VerifierMode.String]
// gives, in any letter case.
func ParseVerifierMode(name string) (VerifierMode, error) { return verifierModes.Parse(name) }

// String returns abs, rel, combined, exact, integer or mixed.
func (m VerifierMode) String() string { return verifierModes.String(m) }

// MarshalText returns the name that String gives.
func (m VerifierMode) MarshalText() ([]byte, error) { return verifierModes.Marshal(m) }

// UnmarshalText accepts the names that [ParseVerifierMode] does.
func (m *VerifierMode) UnmarshalText(text []byte) error {
	return enum.Unmarshal(m, text, ParseVerifierMode)
}

func (t Verifier) atol() float64 { return cmp.Or(t.Atol, 1e-4) }
func (t Verifier) rtol() float64 { return cmp.Or(t.Rtol, 1e-5) }

func (t Verifier) usesAtol() bool { return t.Mode == VerifyAbs || t.Mode == VerifyCombined }
func (t Verifier) usesRtol() bool { return t.Mode == VerifyRel || t.Mode == VerifyCombined }

// String states the tolerance for a report.
func (t Verifier) String() string {
	text := "ops-blas " + t.Mode.String()
	if t.usesRtol() {
		text += fmt.Sprintf(", rtol %g", t.rtol())
	}
	if t.usesAtol() {
		text += fmt.Sprintf(", atol %g", t.atol())
	}
	if t.Lenient {
		text += ", lenient"
	}
	return text
}

func (t Verifier) rule(got, _ lowp.Type) (rule, error) {
	switch {
	case !verifierModes.Has(t.Mode):
		return rule{}, verifierModes.Check(t.Mode)
	case t.Atol != 0 && !t.usesAtol():
		return rule{}, fmt.Errorf("%w: mode %v takes no atol", lowp.ErrOption, t.Mode)
	case t.Rtol != 0 && !t.usesRtol():
		return rule{}, fmt.Errorf("%w: mode %v takes no rtol", lowp.ErrOption, t.Mode)
	case t.Mode == VerifyMixed:
		bounds := cmp.Or(mixedByType[got], mixedByType[lowp.F16])
		return rule{judge: byValue(bounds.judge), whole: mostlyInside}, nil
	}
	strict := byValue(t.judge)
	return rule{judge: func(p *pair) (verdict, float64) {
		if t.Lenient && p.nonFinite {
			v, _ := t.judge(p)
			return v, math.Inf(1)
		}
		return strict(p)
	}, quick: quickRule{lenient: t.Lenient}}, checkBounds(t, t.Atol, t.Rtol)
}

// judge is the original's test of unequal elements. Its comparisons are false of a NaN.
func (t Verifier) judge(p *pair) (verdict, float64) {
	diff, guarded := p.diff32(), math.Abs(p.Want)+1e-7
	switch t.Mode {
	case VerifyAbs:
		return wrongIf(diff > t.atol()), diff
	case VerifyRel:
		return wrongIf(diff/guarded >= t.rtol()), diff / guarded
	case VerifyCombined:
		allowed := max(t.atol(), t.rtol()*guarded)
		return wrongIf(diff > allowed), diff / allowed
	case VerifyInteger:
		alikeOnlyAsFloats := p.Got == p.Want // unequal 64-bit integers
		return wrongIf(math.Trunc(p.Got) != math.Trunc(p.Want) || alikeOnlyAsFloats), p.diff
	}
	return wrong, float64(p.ULP)
}

// mixedBounds are the parameters of VerifyMixed for one type.
type mixedBounds struct {
	Close
	cap            float64
	fraction, emin int
}

// mixedByType lacks the types that take those of F16.
var mixedByType = map[lowp.Type]mixedBounds{
	lowp.F32:  {Close{0x1p-10, 0x1p-16}, 0.01, 23, -126},
	lowp.F16:  {Close{0x1p-9, 0x1p-9}, 0.1, 10, -14},
	lowp.BF16: {Close{0x1p-6, 0x1p-6}, 1, 7, -126},
	lowp.E4M3: {Close{0x1p-2, 0x1p-4}, 1, 3, -6},
	lowp.E5M2: {Close{0x1p-1, 0x1p-3}, 0.1, 2, -14},
}

func (b mixedBounds) judge(p *pair) (verdict, float64) {
	exp := b.emin
	if p.Want != 0 {
		exp = max(exp, math.Ilogb(p.Want))
	}
	limit := max(b.cap, math.Ldexp(32, exp-b.fraction))
	switch {
	case p.diff > limit:
		return wrong, p.diff / limit
	case p.diff > b.allowance(p.Want):
		return loose, p.diff / limit
	}
	return inside, 0
}

func mostlyInside(sum tally) string {
	if sum.outside <= sum.elements/100 {
		return ""
	}
	return fmt.Sprintf("%d of %d elements are outside rtol and atol, which is over 1%%", sum.outside, sum.elements)
}
