package gemm

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/chip"
	"github.com/lowp/lowp/internal/parallel"
)

// Chip is the [Accumulation] of a GPU's matrix unit, driven through K in the order that its fields give.
// With only a Name, one accumulator runs through all of K.
//
// C is that first accumulator if alpha and beta are 1, nothing is promoted or split, no scale is left to apply to the
// sum, the epilogue is RoundOnce and CAfter is false. Otherwise the sum starts from zero. The steps after the sum are
// those of [Fast]: in float32, without fusing. Under NaNKeep a NaN has every bit set but the sign, as on NVIDIA.
//
// Block scales go into the instruction where the chip has one that takes them. Otherwise Promote must divide the blocks'
// length along K: each run's sum is multiplied by float32(sa·sb) in the fused multiply-add that adds it to the total.
// Scales that are constant along K, multiply the whole sum, and global ones join alpha.
type Chip struct {
	// Name chooses rows of [ChipModels], as in "h100". It is empty if Unit is set.
	Name string
	// Unit describes a matrix unit of the caller's own.
	Unit Unit
	// Promote is the promotion interval, a multiple of the unit's step, or 0 for none. Each run of so many products
	// starts from zero and is added to a float32 total. cuBLASLt uses 128 for FP8 unless asked for fast accumulation.
	Promote int
	// SplitK cuts K into at most so many parts, which are summed apart and then added in float32, in rising order.
	// All but the last have the same length: K/SplitK, rounded up to a multiple of SplitAlign.
	SplitK int
	// SplitAlign is the kernel's tile along K: a multiple of Promote, or without it of the unit's step. 0 means just one.
	SplitAlign int
	// CAfter applies C after the sum, as BLAS libraries do, even where it could be the first accumulator.
	CAfter bool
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
	switch {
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

// chipInput is what decides how a chip takes an operand.
type chipInput struct {
	element lowp.Type // unpacked
	scale   lowp.Type // zero if there are no scales
	block   int       // elements along K that share a scale; 0 if all do
}

// fits reports whether a block-scaled instruction can take the scales of a and b.
func (s Step) fits(a, b chipInput) bool {
	mx := func(in chipInput) bool { return in.scale == lowp.E8M0 && in.block > 0 && in.block%32 == 0 }
	if s == StepScaled {
		return (mx(a) || a.scale == 0) && (mx(b) || b.scale == 0)
	}
	return mx(a) && mx(b) || a == b && a.block == chip.Group && (a.scale == lowp.E8M0 || a.scale == lowp.E4M3)
}

// model returns the row that serves a and b. A block-scaled instruction takes plain operands only if no other will.
func (c Chip) model(a, b chipInput) (ChipModel, error) {
	rows := c.models()
	typed := slices.DeleteFunc(slices.Clone(rows), func(m ChipModel) bool { return !m.takes(a.element, b.element) })
	if len(typed) == 0 {
		var names []string
		for _, t := range lowp.Types() {
			if slices.ContainsFunc(rows, func(m ChipModel) bool { return slices.Contains(m.Types, t) }) {
				names = append(names, t.String())
			}
		}
		return ChipModel{}, fmt.Errorf("%w: %s cannot multiply %v by %v: it takes %s, and mixes only types of 8 bits or fewer",
			lowp.ErrUnsupported, rows[0].Name, a.element, b.element, strings.Join(names, ", "))
	}
	for i, m := range typed {
		wanted := a.scale != 0 || b.scale != 0 || i == len(typed)-1
		if !m.Unit.Step.takesScales() || wanted && m.Unit.Step.fits(a, b) {
			return m, nil
		}
	}
	want := "e8m0 scales on blocks of 32"
	if typed[0].Unit.Step == StepGrouped {
		want += ", or e4m3 or e8m0 scales on blocks of 16, for both operands"
	}
	return ChipModel{}, fmt.Errorf("%w: %s needs %s", lowp.ErrUnsupported, rows[0].Name, want)
}

// plan returns the product that c makes of two operands, but for its sources.
func (c Chip) plan(a, b chipInput, k int) (chip.Product, error) {
	if err := c.Check(); err != nil {
		return chip.Product{}, err
	}
	for i, in := range []chipInput{a, b} {
		if in.block == 1 {
			return chip.Product{}, fmt.Errorf("%w: the blocks of %c run across K, and a chip needs them along it", lowp.ErrUnsupported, 'A'+i)
		}
	}
	m, err := c.model(a, b)
	if err != nil {
		return chip.Product{}, err
	}
	p := chip.Product{Unit: m.Unit.arithmetic(), K: k}
	if p.Scaling, err = c.scaling(m, a, b); err != nil {
		return p, err
	}
	p.Order, err = c.order(m, k)
	return p, err
}

func (c Chip) scaling(m ChipModel, a, b chipInput) (chip.Scaling, error) {
	switch {
	case a.scale == 0 && b.scale == 0:
		return chip.Unscaled, nil
	case m.Unit.Step.takesScales():
		return chip.InStep, nil
	case a.block == 0 && b.block == 0:
		return chip.AtEnd, nil
	}
	for i, in := range []chipInput{a, b} {
		if in.block != 0 && (c.Promote == 0 || in.block%c.Promote != 0) {
			return 0, fmt.Errorf("%w: %s has no instruction for %c's %v scales on blocks of %d; to apply them between runs, promote at an interval that divides %[5]d",
				lowp.ErrUnsupported, m.Name, 'A'+i, in.scale, in.block)
		}
	}
	return chip.AtPromotion, nil
}

func (c Chip) order(m ChipModel, k int) (chip.Order, error) {
	if c.Promote%m.Unit.Products != 0 {
		return chip.Order{}, fmt.Errorf("%w: Promote is %d, not a multiple of the %d products that %s takes in a step",
			lowp.ErrOption, c.Promote, m.Unit.Products, m.Name)
	}
	grain := cmp.Or(c.Promote, m.Unit.Products)
	if c.SplitAlign%grain != 0 {
		return chip.Order{}, fmt.Errorf("%w: SplitAlign is %d, not a multiple of the run or step of %d", lowp.ErrOption, c.SplitAlign, grain)
	}
	order := chip.Order{Run: c.Promote}
	if c.SplitK > 1 {
		order.Part = parallel.RoundUp((max(k, 1)-1)/c.SplitK+1, cmp.Or(c.SplitAlign, grain))
	}
	return order, nil
}
