package golden

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/layout"
	"github.com/lowp/lowp/mx"
)

// Quantize describes a test case for a quantising kernel: an input, and the codes
// and scales that it should become, as the kernel's vendor stores them.
type Quantize struct {
	// Rows, Cols and InType are the input's. The zero type is BF16.
	Rows   int       `json:"rows"`
	Cols   int       `json:"cols"`
	InType lowp.Type `json:"in_type"`

	// Fill draws the input from Seed. The zero Fill gives blocks of many kinds: ties
	// and their neighbours, largest values on which the rules disagree, zeros, tiny
	// and huge values, and NaN and infinity where the recipe defines a result for those.
	Fill Fill   `json:"fill"`
	Seed uint64 `json:"seed,string"`
	// Finite leaves NaN and infinity out of that fill.
	Finite bool `json:"finite,omitempty"`
	// Input, unless it is zero, is used instead, and gives the shape and the type.
	Input lowp.Matrix `json:"-"`
	// InputGiven records in a manifest that it was, so that the parameters alone cannot write the case again.
	InputGiven bool `json:"input_given,omitempty"`

	// Transpose quantises the input's transpose. Hadamard then applies [mx.Hadamard].
	Transpose bool `json:"transpose,omitempty"`
	Hadamard  bool `json:"hadamard,omitempty"`

	// These are as in [mx.Options], and apply to the matrix after those two steps.
	// Stochastic rounding takes Seed. Under [mx.TransformerEngine] the scale of an
	// NVFP4 tile is stored once for each of its rows.
	Format      mx.Format     `json:"format"`
	Block       mx.Block      `json:"block"`
	Rule        mx.Rule       `json:"rule"`
	Recipe      mx.Recipe     `json:"recipe"`
	Rounding    lowp.Rounding `json:"rounding"`
	Amax        float32       `json:"amax,omitempty"`
	GlobalScale float32       `json:"global_scale,omitempty"`
	Search      bool          `json:"search,omitempty"`

	// Asymmetric uses [mx.QuantizeAsymmetric]. Unsigned integers always do.
	Asymmetric bool `json:"asymmetric,omitempty"`

	// Groups, unless nil, cuts all the rows into groups by its Counts, for an MX format in
	// blocks of 32×1 that start afresh in each group. As on Ascend, the scales of group i, which
	// starts at row r, start at their row 2·(r/64 + i). An odd number is followed by a
	// row of code 0, and unused rows hold 127. The block is then 32×1 by default, and
	// the scales are in [layout.ScaleBND].
	Groups *Groups `json:"groups,omitempty"`

	// ScaleLayout arranges the scales as they lie, so Ascend's orders for B go with blocks down the columns.
	ScaleLayout layout.Order `json:"scale_layout"`
}

// The files of a case.
const (
	inputFile         = "x.bin"
	rotatedFile       = "rotated.bin"
	codesFile         = "codes.bin"
	scalesFile        = "scales.bin"
	inverseScalesFile = "inverse_scales.bin"
	zeroPointsFile    = "zero_points.bin"
	globalFile        = "global.bin"
	amaxFile          = "amax.bin"
)

var groupBlock = mx.Block{Rows: 32, Cols: 1}

// Inputs returns the case's input, and the options with which [mx.Quantize] gives
// its golden, after the transpose and the Hadamard step if the case has those.
func (q Quantize) Inputs(ctx context.Context) (x lowp.Matrix, opt mx.Options, err error) {
	if q, err = q.resolved(ctx); err != nil {
		return x, opt, err
	}
	if x, err = q.input(ctx); err != nil {
		return lowp.Matrix{}, opt, err
	}
	return x, q.options(), nil
}

// resolved checks q and fills in its defaults.
func (q Quantize) resolved(ctx context.Context) (Quantize, error) {
	if err := parallel.CheckContext(ctx); err != nil {
		return q, err
	}
	if !q.Input.IsZero() {
		if err := q.Input.CheckHost(); err != nil {
			return q, fmt.Errorf("the input: %w", err)
		}
		q.Rows, q.Cols, q.InType, q.InputGiven = q.Input.Rows(), q.Input.Cols(), q.Input.Type(), true
	}
	if q.Groups = q.Groups.clone(); q.Groups != nil {
		q.Block, q.ScaleLayout = cmp.Or(q.Block, groupBlock), cmp.Or(q.ScaleLayout, layout.ScaleBND)
	}
	q.InType, q.Block = cmp.Or(q.InType, lowp.BF16), resolvedBlock(q.Block, q.Format)
	if element := format.Of(q.Format.Element()); element.Integer() && element.Sign == 0 {
		q.Asymmetric = true
	}
	if _, err := q.quantizePart(ctx, lowp.MatrixOf[float32](0, 0, nil), 0); err != nil {
		return q, err
	}
	return q, cmp.Or(q.checkInput(), q.checkScales(), q.checkGroups())
}

func (q Quantize) checkInput() error {
	switch {
	case q.Rows < 1 || q.Cols < 1 || q.Rows > maxElements/q.Cols:
		return fmt.Errorf("%w: the input is %dx%d, and must have from 1 to %d elements", lowp.ErrShape, q.Rows, q.Cols, maxElements)
	case !slices.Contains([]lowp.Type{lowp.F32, lowp.F16, lowp.BF16}, q.InType) && (!q.InputGiven || q.InType != lowp.F64):
		return fmt.Errorf("%w: the input is %v, not f32, f16 or bf16, or f64 if it is given", lowp.ErrType, q.InType)
	case q.InputGiven && (q.Fill != Fill{} || q.Finite):
		return fmt.Errorf("%w: an input that is given has no fill", lowp.ErrOption)
	case q.Fill.kind > fillCodes:
		return fmt.Errorf("%w: the fill %v is for products", lowp.ErrOption, q.Fill)
	}
	return nil
}

func (q Quantize) checkScales() error {
	forB := slices.Contains([]layout.Order{layout.ScaleBND, layout.ScaleBDN, layout.ScaleNN}, q.ScaleLayout)
	switch {
	case !holdsScales(q.ScaleLayout):
		return fmt.Errorf("%w: %v is a layout of data, not of scales", lowp.ErrOption, q.ScaleLayout)
	case forB && q.Block.Cols != 1:
		return fmt.Errorf("%w: %v is for blocks that run down the columns, and these are %v", lowp.ErrOption, q.ScaleLayout, q.Block)
	case !forB && q.ScaleLayout.IsScale() && q.Block.Rows != 1 && !q.repeatsScales():
		return fmt.Errorf("%w: %v is for blocks that run along the rows, and these are %v", lowp.ErrOption, q.ScaleLayout, q.Block)
	}
	return nil
}

func (q Quantize) checkGroups() error {
	rows, _ := q.shape()
	groups, err := q.Groups.rows(rows)
	switch {
	case q.Groups == nil || err != nil:
		return err
	case q.Format.Scale() != lowp.E8M0 || q.Block != groupBlock:
		return fmt.Errorf("%w: groups go with an MX format in blocks of %v, not %v in %v", lowp.ErrOption, groupBlock, q.Format, q.Block)
	case q.Groups.Align != 0 || q.Groups.Stride != 0:
		return fmt.Errorf("%w: a quantiser's groups follow each other, with no alignment or stride", lowp.ErrOption)
	case groups.count(rows) != rows:
		return fmt.Errorf("%w: the groups hold %d of the %d rows, and must hold all", lowp.ErrShape, groups.count(rows), rows)
	}
	return nil
}

// shape returns that of the codes.
func (q Quantize) shape() (rows, cols int) {
	if q.Transpose {
		return q.Cols, q.Rows
	}
	return q.Rows, q.Cols
}

// repeatsScales reports whether a tile's scale is stored for each of its rows.
func (q Quantize) repeatsScales() bool {
	return q.Recipe == mx.TransformerEngine && q.Format == mx.NVFP4 && q.Block.Cols > 1
}

// A rowGroup is rows that are quantised by themselves.
type rowGroup struct {
	span
	firstScale int // the row at which its scales start
}

// rowGroups returns them all, and the number of rows that their scales take.
func (q Quantize) rowGroups() (groups []rowGroup, scaleRows int) {
	rows, cols := q.shape()
	if q.Groups == nil {
		scaleRows, _ = q.Block.ScaleShape(rows, cols)
		return []rowGroup{{span{0, rows}, 0}}, scaleRows
	}
	spans, _ := q.Groups.rows(rows) // resolved has checked them
	for i, s := range spans {
		groups = append(groups, rowGroup{s, 2 * (s.start/64 + i)})
	}
	return groups, 2 * (rows/64 + len(groups))
}

// quantized is what a quantiser makes. It has one scale for each block, with any gaps that groups leave.
type quantized struct {
	codes, scales lowp.Matrix
	zeroPoints    lowp.Matrix // or zero
	global        float32
}

// prepare returns the values that are quantised.
func (q Quantize) prepare(ctx context.Context, x lowp.Matrix) (values lowp.Matrix, err error) {
	if values = x; q.Transpose {
		values, err = transposedMatrix(ctx, x)
	}
	if q.Hadamard && err == nil {
		return mx.Hadamard(ctx, values)
	}
	return values, err
}

func (q Quantize) quantize(ctx context.Context, values lowp.Matrix) (quantized, error) {
	if q.Groups == nil {
		return q.quantizePart(ctx, values, 0)
	}
	groups, scaleRows := q.rowGroups()
	cols := values.Cols()
	codes, err := lowp.NewMatrix(q.Format.Element(), values.Rows(), cols)
	scales, scalesErr := lowp.NewMatrix(lowp.E8M0, scaleRows, cols)
	if err = cmp.Or(err, scalesErr); err != nil {
		return quantized{}, err
	}
	const one = 127
	for i := range scales.Bytes() {
		scales.Bytes()[i] = one
	}
	for _, g := range groups {
		part, err := q.quantizePart(ctx, values.Sub(g.start, 0, g.len(), cols), g.start)
		if err != nil {
			return quantized{}, err
		}
		copy(codes.Sub(g.start, 0, g.len(), cols).Bytes(), part.codes.Bytes())
		pairs := scales.Sub(g.firstScale, 0, part.scales.Rows()+part.scales.Rows()%2, cols).Bytes()
		clear(pairs[copy(pairs, part.scales.Bytes()):])
	}
	return quantized{codes: codes, scales: scales, global: 1}, nil
}

func (q Quantize) options() mx.Options {
	return mx.Options{
		Rule: q.Rule, Recipe: q.Recipe, Block: q.Block, Amax: q.Amax, GlobalScale: q.GlobalScale, Search: q.Search,
		Rounding: q.Rounding, Seed: q.Seed,
	}
}

// quantizePart quantises rows that start at the given one.
func (q Quantize) quantizePart(ctx context.Context, values lowp.Matrix, row int) (quantized, error) {
	opt := q.options()
	opt.Offset = uint64(row) * uint64(values.Cols())
	if q.Asymmetric {
		a, err := mx.QuantizeAsymmetric(ctx, values, q.Format, opt)
		return quantized{a.Codes, a.Scales, a.ZeroPoints, 1}, err
	}
	m, err := mx.New(q.Format, values.Rows(), values.Cols(), q.Block)
	if err == nil {
		err = mx.QuantizeIntoContext(ctx, &m, values, opt)
	}
	global, _ := m.Global()
	return quantized{codes: m.Codes(), scales: m.Scales(), global: global}, err
}

// step returns what an element of 1 is worth under scale (i, j).
func (q Quantize) step(r quantized, i, j int) float64 {
	scale, _ := r.scales.At(i, j)
	switch {
	case q.Format == mx.INT8:
		return scale / 64
	case q.Recipe.GlobalDivides():
		return scale / float64(r.global)
	}
	return scale * float64(r.global)
}
