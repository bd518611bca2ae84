package lowp

import (
	"cmp"
	"fmt"

	"github.com/lowp/lowp/internal/enum"
)

// Mode says how a value that a type cannot hold becomes one that it can. The
// zero Mode is the type's own rounding, without saturation, keeping NaN.
type Mode struct {
	Rounding Rounding

	// Saturate turns whatever is out of range, infinity included, into the
	// nearest end of the finite range. Without it an overflow gives infinity,
	// NaN in a type with no infinity, or the largest value in a type with
	// neither (or when the rounding is toward zero); an integer keeps its low
	// bits, and takes an infinity as the end of its range. In a float with no
	// sign, a negative value that does not round to zero overflows, to NaN or 0.
	Saturate bool

	// NaN says what a NaN becomes.
	NaN NaNPolicy

	// Quirks asks for a vendor's departures from the rules above.
	Quirks Quirks

	// Stochastic rounding draws an element's random bits from Seed and from
	// Offset plus its row-major index, and from nothing else. So work can be
	// split in any way without changing the result.
	Seed, Offset uint64
}

// Check returns an [ErrOption] if a field has a value with no meaning.
func (m Mode) Check() error {
	if m.Quirks >= quirksEnd {
		return fmt.Errorf("%w: unknown quirks %#x", ErrOption, uint32(m.Quirks))
	}
	if roundings.Has(m.Rounding) && nanPolicies.Has(m.NaN) {
		return nil
	}
	return cmp.Or(roundings.Check(m.Rounding), nanPolicies.Check(m.NaN))
}

// Rounding chooses between the two neighbours of a value.
type Rounding uint8

// The roundings.
const (
	// DefaultRounding is the destination's own: NearestEven, but NearestAway
	// for HiFloat8, E8M0 and other types that lack zero.
	DefaultRounding Rounding = iota
	NearestEven              // IEEE 754 roundTiesToEven
	NearestAway              // IEEE 754 roundTiesToAway
	TowardZero               // IEEE 754 roundTowardZero
	Up                       // IEEE 754 roundTowardPositive
	Down                     // IEEE 754 roundTowardNegative
	// ToOdd takes the neighbour whose code is odd. Past the largest value it
	// overflows as the nearest roundings do, unless [OddStopsAtMax] is set.
	ToOdd
	// Hybrid is HiFloat8's rounding of float32 and half: NearestAway for
	// exponents -3 to 3, and elsewhere a threshold made of the input's own low
	// bits. As on the device, it moves exact float32 inputs out there up a
	// step. For every other pair of types it is NearestAway.
	Hybrid
	// Stochastic takes each neighbour with a probability that grows linearly
	// with its nearness, to 32 bits.
	Stochastic
)

var roundings = enum.New[Rounding]("rounding", "default", "rne", "rna", "rtz", "rup", "rdn", "odd", "hybrid", "stochastic")

// ParseRounding returns the rounding with the name that [Rounding.String]
// gives, in any letter case.
func ParseRounding(name string) (Rounding, error) { return roundings.Parse(name) }

// String returns default, rne, rna, rtz, rup, rdn, odd, hybrid or stochastic.
func (r Rounding) String() string { return roundings.String(r) }

// MarshalText returns the name that String gives.
func (r Rounding) MarshalText() ([]byte, error) { return roundings.Marshal(r) }

// UnmarshalText accepts the names that [ParseRounding] does.
func (r *Rounding) UnmarshalText(text []byte) error { return enum.Unmarshal(r, text, ParseRounding) }

// NaNPolicy says what a NaN becomes. No policy keeps a payload, and an integer
// is 0 unless [NaNTopBit] is set. A type with a single NaN gives it wherever a policy asks for one.
type NaNPolicy uint8

// The NaN policies.
const (
	// NaNKeep gives the quiet NaN of the same sign, or +0 in a type without NaN.
	NaNKeep NaNPolicy = iota
	// NaNToZero gives +0, or code 0 in E8M0, as Ascend does when it saturates.
	NaNToZero
	// NaNAllOnes sets every bit but the sign, as CUDA does. In a type without
	// NaN that is the largest value.
	NaNAllOnes
	// NaNSignedAllOnes is NaNAllOnes with the sign kept, as in PyTorch's FP8.
	NaNSignedAllOnes
	// NaNOppositeZero is NaNKeep, but in a type without NaN it gives the zero of
	// the opposite sign, as ml_dtypes does.
	NaNOppositeZero
)

var nanPolicies = enum.New[NaNPolicy]("NaN policy", "keep", "to-zero", "all-ones", "signed-all-ones", "opposite-zero")

// ParseNaNPolicy returns the policy with the name that [NaNPolicy.String]
// gives, in any letter case.
func ParseNaNPolicy(name string) (NaNPolicy, error) { return nanPolicies.Parse(name) }

// String returns keep, to-zero, all-ones, signed-all-ones or opposite-zero.
func (p NaNPolicy) String() string { return nanPolicies.String(p) }

// MarshalText returns the name that String gives.
func (p NaNPolicy) MarshalText() ([]byte, error) { return nanPolicies.Marshal(p) }

// UnmarshalText accepts the names that [ParseNaNPolicy] does.
func (p *NaNPolicy) UnmarshalText(text []byte) error { return enum.Unmarshal(p, text, ParseNaNPolicy) }

// Quirks is a set of vendors' departures from the usual rules. A profile in
// package cvt sets those that its vendor has.
type Quirks uint32

// The quirks.
const (
	// OddStopsAtMax makes ToOdd round a finite value to a finite one.
	OddStopsAtMax Quirks = 1 << iota
	// Integral rounds to a whole number first, as Ascend's float32 to float32
	// conversion does.
	Integral
	// InfLowBits makes an unsaturated 8- or 16-bit integer take an infinity as
	// the low bits of int32's limit: all ones for +Inf and zero for -Inf.
	InfLowBits
	// E8M0Magnitude converts the magnitude to E8M0, and zero to code 0. Without
	// it zero and negative values give NaN, or code 0 when saturating.
	E8M0Magnitude
	// E8M0SubnormalUp rounds everything between 2^-127 and 2^-126 up, as
	// ml_dtypes and PyTorch do.
	E8M0SubnormalUp
	// NaNTopBit makes an integer take a NaN as its top bit alone, as CUDA does
	// from float64 and to 64 bits.
	NaNTopBit
	quirksEnd
)
