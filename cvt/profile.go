package cvt

import (
	"fmt"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/enum"
)

// Profile is an implementation whose conversions a [lowp.Mode] can match: its
// saturation, its NaN results and its quirks.
//
// A profile never rounds twice, although PyTorch and ml_dtypes take float64
// through float32, and it keeps no NaN payload. The sign of a NaN result differs
// in two places. ml_dtypes reads the FNUZ NaN as negative, and the profile as
// positive. PyTorch turns any NaN into the BF16 0xFFFF or 0x7FC0, depending on its
// code path, and the profile keeps the sign.
type Profile uint8

// The profiles.
const (
	Ascend   Profile = iota + 1 // the Ascend 950's casts, as TCVT uses them
	CUDA                        // NVIDIA's conversion instructions
	Torch                       // PyTorch 2.13 on a CPU
	MLDtypes                    // ml_dtypes 0.5
)

var profiles = enum.New[Profile]("profile", "", "ascend", "cuda", "torch", "ml_dtypes")

// everywhere has the types that all profiles but Ascend's convert.
var everywhere = []lowp.Type{
	lowp.F64, lowp.F32, lowp.F16, lowp.BF16, lowp.E4M3, lowp.E5M2, lowp.E8M0,
	lowp.I8, lowp.U8, lowp.I16, lowp.U16, lowp.I32, lowp.U32, lowp.I64, lowp.U64,
}

// besides has the other types that a profile converts. Ascend lists pairs instead.
var besides = [...][]lowp.Type{
	CUDA:  {lowp.E2M3, lowp.E3M2, lowp.E2M1},
	Torch: {lowp.E4M3FNUZ, lowp.E5M2FNUZ},
	MLDtypes: {
		lowp.E4M3FNUZ, lowp.E5M2FNUZ, lowp.E4M3B11FNUZ, lowp.E4M3IEEE, lowp.E3M4,
		lowp.E2M3, lowp.E3M2, lowp.E2M1, lowp.I4, lowp.U4,
	},
}

func (p Profile) serves(t lowp.Type) bool {
	return slices.Contains(everywhere, t) || slices.Contains(besides[p], t)
}

// ParseProfile returns the profile with the name that [Profile.String] gives, in any letter case.
func ParseProfile(name string) (Profile, error) { return profiles.Parse(name) }

// String returns ascend, cuda, torch or ml_dtypes.
func (p Profile) String() string { return profiles.String(p) }

// MarshalText returns the name that String gives.
func (p Profile) MarshalText() ([]byte, error) { return profiles.Marshal(p) }

// UnmarshalText accepts the names that [ParseProfile] does.
func (p *Profile) UnmarshalText(text []byte) error { return enum.Unmarshal(p, text, ParseProfile) }

// Mode returns what the implementation does by default from src to dst. The
// error is [lowp.ErrUnsupported] if it has no such conversion.
func (p Profile) Mode(dst, src lowp.Type) (lowp.Mode, error) {
	dst, src = dst.Unpacked(), src.Unpacked()
	asked := lowp.Mode{}
	switch p {
	case Ascend:
		asked.Saturate = !slices.Contains(ascendWrapping, [2]lowp.Type{src, dst})
	case CUDA:
		asked.Saturate = dst.Bits() <= 8 && dst.IsFloat() || !dst.IsFloat() && src.IsFloat()
	case Torch:
		asked.Saturate = dst == lowp.E4M3
	}
	return p.Adjust(dst, src, asked)
}

// Adjust returns what the implementation does from src to dst when it is asked
// for a mode's rounding and saturation. Ascend overrides those that its pair
// lacks; the others take them as given. The mode's seed and offset are kept,
// and its NaN policy and quirks give way to the implementation's.
func (p Profile) Adjust(dst, src lowp.Type, asked lowp.Mode) (lowp.Mode, error) {
	if !dst.Valid() || !src.Valid() {
		return lowp.Mode{}, fmt.Errorf("cvt: %w: %v to %v", lowp.ErrType, src, dst)
	}
	if err := asked.Check(); err != nil {
		return lowp.Mode{}, fmt.Errorf("cvt: %w", err)
	}
	dst, src = dst.Unpacked(), src.Unpacked()
	mode := lowp.Mode{Rounding: asked.Rounding, Saturate: asked.Saturate, Seed: asked.Seed, Offset: asked.Offset}
	var e8m0Quirks lowp.Quirks
	switch p {
	case Ascend:
		return ascendMode(dst, src, mode)
	case CUDA:
		mode, e8m0Quirks = cudaMode(dst, src, mode), lowp.E8M0Magnitude
	case Torch:
		if e8m0Quirks = lowp.E8M0Magnitude | lowp.E8M0SubnormalUp; dst.Bits() == 8 {
			mode.NaN = lowp.NaNSignedAllOnes
		}
	case MLDtypes:
		mode.NaN, e8m0Quirks = lowp.NaNOppositeZero, lowp.E8M0SubnormalUp
		if spec, _ := src.Spec(); spec.NoNegativeZero {
			mode.NaN = lowp.NaNKeep // it reads their NaN as negative, so the opposite zero is +0
		}
	default:
		return lowp.Mode{}, fmt.Errorf("cvt: %w", profiles.Check(p))
	}
	if !p.serves(dst) || !p.serves(src) {
		return lowp.Mode{}, p.errNoPair(dst, src)
	}
	if dst == lowp.E8M0 {
		mode.Quirks = e8m0Quirks
	}
	if mode.Rounding == lowp.DefaultRounding && !dst.IsFloat() {
		mode.Rounding = lowp.TowardZero // a C cast
	}
	return mode, nil
}

// cudaMode follows PTX's cvt, and for E8M0 the constructors of cuda_fp8.h.
func cudaMode(dst, src lowp.Type, mode lowp.Mode) lowp.Mode {
	if dst != lowp.F64 {
		mode.NaN = lowp.NaNAllOnes
	}
	if !dst.IsFloat() && (src == lowp.F64 || dst.Bits() == 64) {
		mode.Quirks = lowp.NaNTopBit
	}
	if dst == lowp.E8M0 && mode.Rounding == lowp.DefaultRounding {
		mode.Rounding = lowp.Up
	}
	return mode
}

func (p Profile) errNoPair(dst, src lowp.Type) error {
	return fmt.Errorf("cvt: %w: the %v profile has no conversion from %v to %v", lowp.ErrUnsupported, p, src, dst)
}
