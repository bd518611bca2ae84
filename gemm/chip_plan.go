package gemm

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/matmul"
	"github.com/lowp/lowp/internal/matmul/chip"
	"github.com/lowp/lowp/internal/operand"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/mx"
)

// chipInput is what decides how a chip takes an operand.
type chipInput struct {
	element lowp.Type // unpacked
	scale   lowp.Type // zero if there are no scales
	block   int       // elements along K that share a scale; 0 if all do
}

func chipInputOf(o *operand.Operand) chipInput {
	in := chipInput{o.Codes.Type.Unpacked(), o.Scales.Type, o.Block}
	// An MX block that happens to cover a short K is still a block; a wide scale that covers K is a row's.
	if in.block == mx.Whole || in.block >= o.K && in.scale.Bits() > 8 {
		in.block = 0
	}
	return in
}

// sees returns an operand as it reaches the matrix unit.
func (c Chip) sees(in chipInput) chipInput {
	if in.element = cmp.Or(c.Widen, in.element); c.Scales == ScalesDecoded {
		in.scale, in.block = 0, 0
	}
	return in
}

// factorings has the arithmetic of each [ScaleOrder].
var factorings = [...]chip.Factoring{
	ScalesTogether: func(sa, sb float32) (float32, float32) { return 1, sa * sb },
	ScalesAFirst:   func(sa, sb float32) (float32, float32) { return sa, sb },
	ScalesBFirst:   func(sa, sb float32) (float32, float32) { return sb, sa },
	ScalesDecoded:  nil,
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
	for i, in := range []chipInput{a, b} {
		if in.block == 1 {
			return ChipModel{}, fmt.Errorf("%w: the blocks of %c run across K, and a chip needs them along it", lowp.ErrUnsupported, 'A'+i)
		}
	}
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

func (c Chip) routes(p *matmul.Problem) ([]matmul.Route, error) {
	a, b := c.sees(chipInputOf(&p.A)), c.sees(chipInputOf(&p.B))
	m, err := c.model(a, b)
	if err != nil {
		return nil, err
	}
	kernel, err := c.planOn(m, a, b, p.K)
	return matmul.OnChip(kernel, c.startsFromC(p, kernel)), err
}

// startsFromC reports whether C is the first accumulator.
func (c Chip) startsFromC(p *matmul.Problem, kernel chip.Product) bool {
	onlySum := p.Alpha == 1 && p.Factor() == 1 && !p.RowScale.Present() && !p.ColScale.Present() && kernel.Scaling != chip.AtEnd
	return onlySum && p.Beta == 1 && !p.CShuffle && kernel.Order.Part == 0 && kernel.Order.Run == 0 && !c.CAfter
}

// planOn returns the kernel that a checked c makes of a row of the table, but for its sources.
func (c Chip) planOn(m ChipModel, a, b chipInput, k int) (p chip.Product, err error) {
	p = chip.Product{Unit: m.Unit.arithmetic(), K: k, Factors: factorings[c.Scales], Widen: c.Widen, Decoded: c.Scales == ScalesDecoded}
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
	case m.Unit.Step.takesScales() && c.Scales != ScalesTogether:
		return 0, fmt.Errorf("%w: %s applies these scales in its instruction, so they cannot go %v", lowp.ErrOption, m.Name, c.Scales)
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
	step := m.Unit.Products
	if c.Interleave {
		if step *= 2; m.Unit.Step != StepAligned || step%4 != 0 || step > chip.MaxProducts {
			return chip.Order{}, fmt.Errorf("%w: Interleave needs aligned steps of an even number of products, at most %d; %s has %v steps of %d",
				lowp.ErrOption, chip.MaxProducts/2, m.Name, m.Unit.Step, m.Unit.Products)
		}
	}
	if c.Promote%step != 0 {
		return chip.Order{}, fmt.Errorf("%w: Promote is %d, not a multiple of the %d products that %s takes in a step",
			lowp.ErrOption, c.Promote, step, m.Name)
	}
	multiple := cmp.Or(c.Promote, step)
	if c.SplitAlign%multiple != 0 {
		return chip.Order{}, fmt.Errorf("%w: SplitAlign is %d, not a multiple of the run or step of %d", lowp.ErrOption, c.SplitAlign, multiple)
	}
	order := chip.Order{Run: c.Promote, Interleave: c.Interleave}
	if c.SplitK > 1 {
		order.Part = parallel.RoundUp((max(k, 1)-1)/c.SplitK+1, cmp.Or(c.SplitAlign, multiple))
	}
	return order, nil
}
