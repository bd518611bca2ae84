package bank

import "github.com/lowp/lowp/internal/enum"

// A Target is a GPU family's shared memory. No family is the usual one, so the zero Target is invalid.
type Target uint8

const (
	GFX942 Target = iota + 1 // AMD CDNA 3 (MI300): 64 lanes, 32 banks
	GFX950                   // AMD CDNA 4 (MI350): 64 lanes, 64 banks for reads of 8 or 16 bytes and 32 otherwise
	NVIDIA                   // 32 lanes, 32 banks, as measured on an H100
)

var targets = enum.New[Target]("target", "", "gfx942", "gfx950", "nvidia")

// ParseTarget returns the target with the name that [Target.String] gives, in any letter case.
func ParseTarget(name string) (Target, error) { return targets.Parse(name) }

// String returns gfx942, gfx950 or nvidia.
func (t Target) String() string { return targets.String(t) }

// MarshalText returns the name that String gives.
func (t Target) MarshalText() ([]byte, error) { return targets.Marshal(t) }

// UnmarshalText accepts the names that [ParseTarget] does.
func (t *Target) UnmarshalText(text []byte) error { return enum.Unmarshal(t, text, ParseTarget) }

// Lanes returns the number of lanes in a wave or warp, or 0 for an invalid target.
func (t Target) Lanes() int {
	switch t {
	case GFX942, GFX950:
		return waveLanes
	case NVIDIA:
		return warpLanes
	}
	return 0
}

// Predicted reports whether the target's counts are predictions: its model was never run against the hardware.
func (t Target) Predicted() bool { return t != NVIDIA }
