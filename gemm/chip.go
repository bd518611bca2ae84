package gemm

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/lowp/lowp"
)

// Chip is the [Accumulation] of a GPU's matrix unit, driven through K in the order that its fields give.
// With only a Name, one accumulator runs through all of K.
//
// C is that first accumulator if alpha and beta are 1, nothing is promoted or split, no scale is left to apply to the
// sum, the epilogue is RoundOnce and CAfter is false. Otherwise the sum starts from zero. The steps after the sum are
// those of [Fast]: in float32, without fusing. Under NaNKeep a NaN has every bit set but the sign, as on NVIDIA.
//
// Block scales go into the instruction where the chip has one that takes them. Otherwise Promote must divide the blocks'
// length along K: each run's sum is scaled in the fused multiply-add that adds it to the total.
// Scales that are constant along K multiply the whole sum, and global ones join alpha.
type Chip struct {
	// Name chooses rows of [ChipModels], as in "h100", in any letter case. The other names
	// a2, l40s, h100-wgmma, h200, h200-mma and b200-tcgen05 work too. It is empty if Unit is set.
	Name string
	// Unit describes a matrix unit of the caller's own.
	Unit Unit
	// Promote is the promotion interval, a multiple of the unit's step, or 0 for none. Each run of so many products
	// starts from zero and is added to a float32 total. cuBLASLt uses 128 for FP8 unless asked for fast accumulation.
	Promote int
	// SplitK cuts K into at most so many parts, which are summed apart and then added in float32, in rising order.
	// All but the last have the same length: K/SplitK, rounded up to a multiple of SplitAlign.
	SplitK int
	// SplitAlign is the kernel's tile along K: a multiple of Promote, or without it of the unit's step. 0 means one run or step.
	SplitAlign int
	// CAfter applies C after the sum, as BLAS libraries do, even where it could be the first accumulator.
	CAfter bool
	// Widen, unless it is zero, is a type that the kernel first rounds both operands to, to nearest.
	// The chip then multiplies that type, so the operands' own can be any.
	Widen lowp.Type
	// Interleave makes each two aligned steps share their products: the first takes the k with k mod 4 < 2, and
	// the second the rest. Triton does that where it widens FP8 to half. Runs and parts are then whole pairs of steps.
	Interleave bool
	// Scales is the order of the scales that the instruction does not apply. [ScalesDecoded] needs Widen.
	Scales ScaleOrder
}

// maxChipSetting keeps the arithmetic on a chip's settings within 32 bits.
const maxChipSetting = 1 << 30

// Check returns an error if c could serve no product, whatever the operands.
func (c Chip) Check() error {
	for _, s := range []chipSetting{{"Promote", &c.Promote}, {"SplitK", &c.SplitK}, {"SplitAlign", &c.SplitAlign}} {
		if *s.value < 0 || *s.value > maxChipSetting {
			return fmt.Errorf("%w: chip: %s is %d, not from 0 to %d", lowp.ErrOption, s.key, *s.value, maxChipSetting)
		}
	}
	if err := scaleOrders.Check(c.Scales); err != nil {
		return err
	}
	switch {
	case c.Widen != 0 && (!c.Widen.IsFloat() || c.Widen.IsPacked() || c.Widen == lowp.F64):
		return fmt.Errorf("%w: chip: Widen is %v, not a float type that a chip multiplies", lowp.ErrOption, c.Widen)
	case c.Scales == ScalesDecoded && c.Widen == 0:
		return fmt.Errorf("%w: chip: decoded scales need Widen, the type that the elements are decoded to", lowp.ErrOption)
	case c.SplitAlign != 0 && c.SplitK == 0:
		return fmt.Errorf("%w: chip: SplitAlign is %d, but there is no SplitK", lowp.ErrOption, c.SplitAlign)
	case c.Name == "" && c.Unit == Unit{}:
		return fmt.Errorf("%w: a chip needs a Name, or a Unit with its Products", lowp.ErrOption)
	case c.Name == "":
		return c.Unit.check()
	case c.Unit != Unit{}:
		return fmt.Errorf("%w: chip %q has its own unit, and cannot be given another", lowp.ErrOption, c.Name)
	case c.models() == nil:
		return unknownChip(c.Name)
	}
	return nil
}

func unknownChip(name string) error {
	return fmt.Errorf("%w: unknown chip %q: want one of %s", lowp.ErrOption, name, strings.Join(chipNames(), ", "))
}

// models returns the rows that c chooses. A caller's own unit is one row.
func (c Chip) models() (rows []ChipModel) {
	if c.Name == "" && c.Unit != (Unit{}) {
		return []ChipModel{{Name: "a " + c.Unit.Step.String() + " unit", Types: steps[c.Unit.Step].types, Unit: c.Unit}}
	}
	name := strings.ToLower(c.Name)
	name = cmp.Or(chipAliases[name], name)
	for _, m := range chipModels {
		if m.Name == name {
			rows = append(rows, m)
		}
	}
	return rows
}
