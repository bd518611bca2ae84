package gemm

import (
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/enum"
	"github.com/lowp/lowp/internal/matmul/chip"
)

// Unit describes a matrix unit. It takes the products of a dot product a step at a time, in rising k, and each step's
// float32 result is the next step's accumulator. A short last step is filled with zeros.
//
// A product's exponent is the sum of its factors' stored exponents, whatever their significands multiply to.
// AMD's steps, from StepCDNA on, have fixed widths, and leave the last three fields zero.
type Unit struct {
	Step        Step
	Products    int // in a step, 1 to 128
	AlignBits   int // kept of each term below the step's largest exponent, 1 to 40
	ResultBits  int // fraction bits kept of the step's sum, 1 to 23
	MinExponent int // a floor under the largest exponent, -300 to -1, or 0 for none
}

// Step is the arithmetic of a [Unit].
type Step uint8

// The kinds of step.
const (
	// StepAligned is NVIDIA's usual step. It cuts the products and the accumulator toward zero at AlignBits below
	// their largest exponent, adds them exactly, and cuts the sum to ResultBits.
	StepAligned Step = iota
	// StepViaHalf runs FP8 on the F16 unit: a StepAligned from zero over the k with k mod 4 < 2, one more over the
	// others, and then an IEEE addition of the accumulator. Products is a multiple of 4.
	StepViaHalf
	// StepScaled is StepAligned with E8M0 block scales joined to each product. Products is 16 or 32.
	StepScaled
	// StepGrouped is for block-scaled E2M1. Each 16 products are summed exactly and scaled, and such a sum is one term
	// of a StepAligned, with the exponent of its two scales. Products is 16, 32, 48 or 64.
	StepGrouped
	// StepCDNA is AMD CDNA3's step for 16-bit and XF32 inputs. It aligns the products among themselves, then their sum
	// and the accumulator toward −∞, and rounds to nearest.
	StepCDNA
	// StepCDNASplit is CDNA3's step for FP8, which aligns the even and the odd products apart.
	StepCDNASplit
	// StepFused is CDNA1's step. It adds the products and the accumulator exactly, and rounds to nearest. It keeps every
	// bit of a float32 operand, so with one product it is a chain of fused multiply-adds.
	StepFused
	// StepPairwise is CDNA2's step for 16-bit inputs. It adds the products in pairs, then those sums, then the accumulator,
	// all in float32, and flushes every subnormal to zero. Products is 2 or 4.
	StepPairwise
)

var stepNames = enum.New[Step]("step", "aligned", "via-half", "scaled", "grouped", "cdna", "cdna-split", "fused", "pairwise")

// ParseStep returns the step with the name that [Step.String] gives, in any letter case.
func ParseStep(name string) (Step, error) { return stepNames.Parse(name) }

// String returns aligned, via-half, scaled, grouped, cdna, cdna-split, fused or pairwise.
func (s Step) String() string { return stepNames.String(s) }

// MarshalText returns the name that String gives.
func (s Step) MarshalText() ([]byte, error) { return stepNames.Marshal(s) }

// UnmarshalText accepts the names that [ParseStep] does.
func (s *Step) UnmarshalText(text []byte) error { return enum.Unmarshal(s, text, ParseStep) }

// steps holds what is fixed for each Step.
var steps = func() []stepTraits {
	narrow := []lowp.Type{lowp.E4M3, lowp.E5M2, lowp.E4M3FNUZ, lowp.E5M2FNUZ, lowp.E2M3, lowp.E3M2, lowp.E2M1}
	all := append([]lowp.Type{lowp.F32, lowp.F16, lowp.BF16}, narrow...)
	return []stepTraits{
		StepAligned:   {chip.Aligned, all, 1, chip.MaxProducts, true},
		StepViaHalf:   {chip.ViaHalf, narrow[:2], 4, chip.MaxProducts, true},
		StepScaled:    {chip.Aligned, narrow, chip.Group, 32, true},
		StepGrouped:   {chip.Grouped, []lowp.Type{lowp.E2M1}, chip.Group, 64, true},
		StepCDNA:      {chip.CDNA, all, 1, chip.MaxProducts, false},
		StepCDNASplit: {chip.CDNASplit, all, 1, chip.MaxProducts, false},
		StepFused:     {chip.Fused, all, 1, chip.MaxProducts, false},
		StepPairwise:  {chip.Pairwise, all[1:3], 2, chip.MostPairwise, false},
	}
}()

type stepTraits struct {
	kind           chip.Kind
	types          []lowp.Type // that a caller's own unit takes
	multiple, most int         // of Products
	hasWidths      bool        // whether AlignBits, ResultBits and MinExponent apply
}

// takesScales reports whether the instruction itself applies block scales.
func (s Step) takesScales() bool { return s == StepScaled || s == StepGrouped }

func (u Unit) check() error {
	if err := stepNames.Check(u.Step); err != nil {
		return err
	}
	traits := steps[u.Step]
	type limit struct {
		name             string
		value, low, high int
	}
	limits := []limit{{"Products", u.Products, traits.multiple, traits.most}}
	if traits.hasWidths {
		limits = append(limits, limit{"AlignBits", u.AlignBits, 1, chip.MaxAlignBits},
			limit{"ResultBits", u.ResultBits, 1, 23}, limit{"MinExponent", u.MinExponent, -300, 0})
	} else if u != (Unit{Step: u.Step, Products: u.Products}) {
		return fmt.Errorf("%w: a %v unit has fixed widths, and takes only Products", lowp.ErrOption, u.Step)
	}
	for _, l := range limits {
		if l.value < l.low || l.value > l.high {
			return fmt.Errorf("%w: %v unit: %s is %d, not from %d to %d", lowp.ErrOption, u.Step, l.name, l.value, l.low, l.high)
		}
	}
	if u.Products%traits.multiple != 0 {
		return fmt.Errorf("%w: %v unit: Products is %d, not a multiple of %d", lowp.ErrOption, u.Step, u.Products, traits.multiple)
	}
	return nil
}

// arithmetic returns a checked unit as package chip takes it.
func (u Unit) arithmetic() chip.Unit {
	a := chip.Unit{
		Kind: steps[u.Step].kind, Products: u.Products, AlignBits: u.AlignBits, ResultBits: u.ResultBits, MinExponent: u.MinExponent,
	}
	if a.MinExponent == 0 {
		a.MinExponent = chip.NoFloor
	}
	return a
}
