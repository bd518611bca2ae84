package golden

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/layout"
	"github.com/lowp/lowp/mx"
)

// MatmulOperand describes A or B of a [Matmul].
type MatmulOperand struct {
	// Set Type for a plain operand, or Format for a block-scaled one.
	Type   lowp.Type `json:"type,omitzero"`
	Format mx.Format `json:"format,omitzero"`

	// Rule, Recipe and Block are as in [mx.Options], but a block's Cols always run
	// along K and its Rows along M or N, however the operand is stored.
	Rule   mx.Rule   `json:"rule,omitzero"`
	Recipe mx.Recipe `json:"recipe,omitzero"`
	Block  mx.Block  `json:"block,omitzero"`

	Fill Fill `json:"fill"`

	// Transpose stores A as K × M, or B as N × K.
	Transpose bool `json:"transpose"`
	// Layout and C0 apply to the matrix as stored: NZ of a transposed B is ZN of B.
	Layout layout.Order `json:"layout"`
	C0     int          `json:"c0,omitempty"`
	// ScaleLayout arranges the scales. An order of scales has its own orientation,
	// and any other applies to them as they lie for the stored matrix.
	ScaleLayout layout.Order `json:"scale_layout,omitzero"`
}

// A side is what sets A and B apart. Both are drawn with K along their rows.
type side struct {
	name, file  string
	kAcross     bool // K runs along the rows unless the operand is transposed
	scaleOrders []layout.Order
}

var (
	sideA = side{"A", "a", true, append([]layout.Order{layout.ScaleAND, layout.ScaleADN, layout.ScaleZZ}, eitherSide...)}
	sideB = side{"B", "b", false, append([]layout.Order{layout.ScaleBND, layout.ScaleBDN, layout.ScaleNN}, eitherSide...)}

	// eitherSide has the named orders that take scales as M × blocks and N × blocks.
	eitherSide = []layout.Order{layout.Scale128x4, layout.ScaleAiter, layout.ScaleAiterGfx1250, layout.ScaleDeepGEMM}
)

// blocksAcross reports whether an order takes both operands' scales as lines × blocks, as a user's permutation does.
func blocksAcross(o layout.Order) bool {
	return slices.Contains(eitherSide, o) || !slices.Contains(layout.Orders(), o)
}

const codesSuffix, scalesSuffix, globalSuffix = ".bin", "_scales.bin", "_global.bin"

// resolved checks o and fills in its defaults.
func (o MatmulOperand) resolved(s side) (MatmulOperand, error) {
	if err := o.check(s); err != nil {
		return o, fmt.Errorf("%s: %w", s.name, err)
	}
	o.Type = o.Type.Unpacked()
	o.Fill = o.Fill.orSuited(o.Type, o.Format != 0)
	if o.Format != 0 {
		o.Block = resolvedBlock(o.Block, o.Format)
	}
	return o, nil
}

// resolvedBlock fills in a format's own block. A side that no matrix can reach
// becomes Whole, since it may not fit an int on another machine.
func resolvedBlock(b mx.Block, f mx.Format) mx.Block {
	b = cmp.Or(b, f.Block())
	for _, side := range []*int{&b.Rows, &b.Cols} {
		if *side > maxElements {
			*side = mx.Whole
		}
	}
	return b
}

// holdsScales reports whether scales can be stored in a named order.
func holdsScales(o layout.Order) bool { return o.IsScale() || o == layout.ND || o == layout.DN }

func (o MatmulOperand) check(s side) error {
	switch {
	case (o.Type == 0) == (o.Format == 0):
		return fmt.Errorf("%w: it needs either a plain type or a block-scaled format", lowp.ErrType)
	case o.Layout.IsScale():
		return fmt.Errorf("%w: %v is a layout of scales", lowp.ErrOption, o.Layout)
	case o.ScaleLayout.IsScale() && !slices.Contains(s.scaleOrders, o.ScaleLayout):
		return fmt.Errorf("%w: %v is for the other operand's scales; this one's take %v", lowp.ErrOption, o.ScaleLayout, s.scaleOrders)
	case !holdsScales(o.ScaleLayout) && !blocksAcross(o.ScaleLayout):
		return fmt.Errorf("%w: %v is a layout of data; scales take nd, dn, a permutation or %v", lowp.ErrOption, o.ScaleLayout, s.scaleOrders)
	case o.Format != 0:
		_, err := mx.Quantize(lowp.MatrixOf[float32](0, 0, nil), o.Format, o.quantizeOptions())
		return err
	case o.ScaleLayout != layout.ND || o.quantizeOptions() != mx.Options{}:
		return fmt.Errorf("%w: %v is a plain type, with no scale layout, rule, recipe or block", lowp.ErrOption, o.Type)
	}
	return nil
}

func (o MatmulOperand) quantizeOptions() mx.Options {
	return mx.Options{Rule: o.Rule, Recipe: o.Recipe, Block: o.Block}
}

// kAcross reports whether K runs along the rows of o as it is stored.
func (o MatmulOperand) kAcross(s side) bool { return s.kAcross != o.Transpose }

// empty returns an operand of o's kind, as it is stored, with no elements.
func (o MatmulOperand) empty(s side) lowp.Operand {
	none := func(t lowp.Type) lowp.Matrix { return lowp.MatrixOfBytes(t, 0, 0, nil) }
	if o.Format == 0 {
		return none(o.Type)
	}
	if !o.kAcross(s) {
		o.Block.Rows, o.Block.Cols = o.Block.Cols, o.Block.Rows
	}
	return mx.Wrap(none(o.Format.Element()), none(o.Format.Scale()), o.Block)
}

func (o MatmulOperand) hasGlobal() bool { return o.Format.Scale() == lowp.E4M3 }

// draw returns the operand with K along its rows. The name picks its stream of random numbers.
func (o MatmulOperand) draw(ctx context.Context, name string, seed uint64, extent, k int) (lowp.Operand, error) {
	if o.Format == 0 {
		return newDrawer(o.Fill, seed, name, o.Type, mx.Block{Rows: 1, Cols: 1}).matrix(ctx, o.Type.Packed(), extent, k)
	}
	values, err := newDrawer(o.Fill, seed, name, o.Format.Element(), o.Block).matrix(ctx, lowp.F32, extent, k)
	if err != nil {
		return nil, err
	}
	q, err := mx.New(o.Format, extent, k, o.Block)
	if err == nil {
		err = mx.QuantizeIntoContext(ctx, &q, values, o.quantizeOptions())
	}
	return q, err
}

// stored turns an operand that has K along its rows the way that o stores it.
func (o MatmulOperand) stored(ctx context.Context, s side, drawn lowp.Operand) (lowp.Operand, error) {
	q, scaled := drawn.(mx.Matrix)
	switch {
	case o.kAcross(s):
		return drawn, nil
	case scaled:
		return transposedScaled(ctx, q)
	}
	return transposedMatrix(ctx, drawn.(lowp.Matrix))
}

// plan lists the files of a resolved operand.
func (o MatmulOperand) plan(s side, extent, k, padK int) []plannedFile {
	stored := o.kAcross(s)
	file := func(suffix string, t lowp.Type, order layout.Order, extent, k, padK int, kAcross bool) plannedFile {
		f := File{Name: s.file + suffix, Type: t.Unpacked(), Layout: order, Rows: extent, Cols: k, PadCols: padK}
		if !kAcross {
			f.Rows, f.Cols, f.PadRows, f.PadCols = k, extent, padK, 0
		}
		return plannedFile{File: f, transposed: kAcross != stored, kDown: !kAcross}
	}
	files := []plannedFile{file(codesSuffix, cmp.Or(o.Type, o.Format.Element()), o.Layout, extent, k, padK, stored)}
	files[0].C0 = o.C0
	if o.Format == 0 {
		return files
	}
	lines, blocks := o.Block.ScaleShape(extent, k)
	padBlocks, kAcross := 0, stored
	if padK > 0 && k > 0 {
		_, padBlocks = o.Block.ScaleShape(extent, (k-1)/padK*padK+padK)
	}
	if o.ScaleLayout.IsScale() || blocksAcross(o.ScaleLayout) {
		kAcross = s.kAcross || blocksAcross(o.ScaleLayout)
	}
	files = append(files, file(scalesSuffix, o.Format.Scale(), o.ScaleLayout, lines, blocks, padBlocks, kAcross))
	if o.hasGlobal() {
		files = append(files, file(globalSuffix, lowp.F32, layout.ND, 1, 1, 0, stored))
	}
	return files
}

// collect adds an operand's parts to their files' stacks.
func (s side) collect(data map[string][]lowp.Matrix, operand lowp.Operand) {
	add := func(suffix string, m lowp.Matrix) { data[s.file+suffix] = append(data[s.file+suffix], m) }
	switch m := operand.(type) {
	case lowp.Matrix:
		add(codesSuffix, m)
	case mx.Matrix:
		global, _ := m.Global()
		add(codesSuffix, m.Codes())
		add(scalesSuffix, m.Scales())
		add(globalSuffix, lowp.MatrixOf(1, 1, []float32{global}))
	}
}

// assemble is the inverse of collect, for one matrix of the stacks.
func (o MatmulOperand) assemble(s side, data map[string][]lowp.Matrix, matrix int) lowp.Operand {
	codes := data[s.file+codesSuffix][matrix]
	if o.Format == 0 {
		return codes
	}
	q := mx.Wrap(codes, data[s.file+scalesSuffix][matrix], o.empty(s).(mx.Matrix).Block())
	if !o.hasGlobal() {
		return q
	}
	global := float32(valueOf(data[s.file+globalSuffix][matrix], 0, 1))
	if o.Recipe.GlobalDivides() {
		return q.WithGlobalDivisor(global)
	}
	return q.WithGlobal(global)
}
