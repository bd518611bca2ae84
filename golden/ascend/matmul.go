package ascend

import (
	"context"
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/layout"
	"github.com/lowp/lowp/mx"
)

// MatmulOperand is an MX operand as a kernel hands it to the Matmul API.
type MatmulOperand struct {
	// Codes holds the FP8 or FP4 elements. In ND it is the stored matrix, with
	// any stride. In NZ it is that matrix's image, as package layout has it: any
	// shape with the right number of elements.
	Codes  lowp.Matrix
	Layout layout.Order // ND or NZ

	// Transpose says that A is stored K × M, or B is stored N × K. Layout is that
	// of the stored matrix, so a transposed B in NZ is the logical B in ZN.
	Transpose bool

	// PadK says that an NZ image has K extended to a multiple of this: 64 on the chip.
	PadK int

	// Scales holds an E8M0 code for each 32 elements along K, and ScaleLayout is
	// any of Ascend's orders of scales. ND and NZ mean what they do to the API: ND
	// is the line form if the stored rows run along K and else the pair form, and
	// NZ is the fractal form.
	Scales      []byte
	ScaleLayout layout.Order
}

// MatmulOptions are the arguments of [Matmul] besides the operands.
type MatmulOptions struct {
	M, N, K int         // of the logical product, which padded images do not tell
	Bias    lowp.Matrix // 1 × N, or absent

	// OutLayout is that of the result: ND, NZAcc for the 16 × 16 fractals that the
	// API calls NZ, or NZ for the 16 × 8 ones of its channel split.
	OutLayout layout.Order

	Workers int // 0 is GOMAXPROCS
}

// Matmul returns A·B + bias as the MX Matmul API of Ascend C lays it out. Each
// element is the exact value rounded once to float32; a device, which rounds as
// it sums, may differ in the last bits. Padding is ignored in the operands and
// zero in the result.
func Matmul(ctx context.Context, a, b MatmulOperand, opt MatmulOptions) (lowp.Matrix, error) {
	p, err := newMXProduct(a, b, opt)
	if err != nil {
		return lowp.Matrix{}, err
	}
	d, err := p.rowMajor(ctx)
	if err != nil || opt.OutLayout == layout.ND {
		return d, err
	}
	return p.result.Pack(d)
}

// MatmulInto is [Matmul] into a float32 matrix: M × N for ND, and otherwise an
// image of any shape with the right number of elements.
func MatmulInto(ctx context.Context, dst lowp.Matrix, a, b MatmulOperand, opt MatmulOptions) error {
	if dst.Type() != lowp.F32 {
		return fmt.Errorf("%w: dst is %v, not f32", lowp.ErrType, dst.Type())
	}
	for _, input := range []lowp.Matrix{a.Codes, b.Codes, flat(a.Scales), flat(b.Scales), opt.Bias} {
		if dst.Overlaps(input) {
			return fmt.Errorf("%w: dst (%v) and an input (%v)", lowp.ErrOverlap, dst, input)
		}
	}
	p, err := newMXProduct(a, b, opt)
	if err != nil {
		return err
	}
	if opt.OutLayout == layout.ND {
		return gemm.Mul(ctx, dst, p.a, p.b, p.options)
	}
	d, err := p.rowMajor(ctx)
	if err != nil {
		return err
	}
	return p.result.PackIntoContext(ctx, dst, d)
}

// mxProduct is a product whose operands are out of their layouts.
type mxProduct struct {
	a, b    mx.Matrix
	options gemm.Options
	result  layout.Layout
}

func newMXProduct(a, b MatmulOperand, opt MatmulOptions) (p mxProduct, err error) {
	if min(opt.M, opt.N, opt.K) < 0 {
		return p, fmt.Errorf("%w: M, N and K are %d, %d and %d", lowp.ErrShape, opt.M, opt.N, opt.K)
	}
	if opt.OutLayout != layout.ND && opt.OutLayout != layout.NZAcc && opt.OutLayout != layout.NZ {
		return p, fmt.Errorf("%w: the result's layout is %v, not nd, nz-acc or nz", lowp.ErrOption, opt.OutLayout)
	}
	if p.a, err = a.unpack(opt.M, opt.K, a.Transpose); err != nil {
		return p, fmt.Errorf("operand A: %w", err)
	}
	if p.b, err = b.unpack(opt.N, opt.K, !b.Transpose); err != nil {
		return p, fmt.Errorf("operand B: %w", err)
	}
	p.options = gemm.Options{TransA: a.Transpose, TransB: b.Transpose, Bias: opt.Bias, Accumulate: gemm.Exact, Workers: opt.Workers}
	p.result, err = layout.New(opt.OutLayout, lowp.F32, opt.M, opt.N, layout.Options{})
	return p, err
}

func (p mxProduct) rowMajor(ctx context.Context) (lowp.Matrix, error) {
	d, err := lowp.NewMatrix(lowp.F32, p.result.Rows(), p.result.Cols())
	if err == nil {
		err = gemm.Mul(ctx, d, p.a, p.b, p.options)
	}
	if err != nil {
		return lowp.Matrix{}, err
	}
	return d, nil
}

// unpack returns the stored matrix, which is k × lines if K runs down it and
// else lines × k.
func (o MatmulOperand) unpack(lines, k int, kDown bool) (mx.Matrix, error) {
	if t := o.Codes.Type(); !isMX(t) && t.Unpacked() != lowp.E1M2 {
		return mx.Matrix{}, fmt.Errorf("%w: the codes are %v, not e4m3, e5m2, e2m1x2 or e1m2x2", lowp.ErrType, t)
	}
	rows, cols := transposeIf(kDown, lines, k)
	codes, err := o.rowMajor(rows, cols, kDown)
	if err != nil {
		return mx.Matrix{}, err
	}
	return withScales(codes, kDown, o.Scales, o.ScaleLayout)
}

func (o MatmulOperand) rowMajor(rows, cols int, kDown bool) (lowp.Matrix, error) {
	switch o.Layout {
	case layout.ND:
		if o.PadK != 0 {
			return lowp.Matrix{}, fmt.Errorf("%w: PadK is %d, but it is for nz; give padded nd codes as a view", lowp.ErrOption, o.PadK)
		}
		if o.Codes.Rows() != rows || o.Codes.Cols() != cols {
			return lowp.Matrix{}, fmt.Errorf("%w: the codes are %v, but M, N, K and Transpose need them %dx%d", lowp.ErrShape, o.Codes, rows, cols)
		}
		return o.Codes, o.Codes.CheckHost()
	case layout.NZ:
		var padding layout.Options
		padding.PadRows, padding.PadCols = transposeIf(kDown, 0, o.PadK)
		nz, err := layout.New(layout.NZ, o.Codes.Type(), rows, cols, padding)
		if err != nil {
			return lowp.Matrix{}, err
		}
		return nz.Unpack(o.Codes)
	}
	return lowp.Matrix{}, fmt.Errorf("%w: the codes' layout is %v, not nd or nz", lowp.ErrOption, o.Layout)
}

// withScales joins row-major codes to the image of their scales.
func withScales(codes lowp.Matrix, kDown bool, image []byte, order layout.Order) (mx.Matrix, error) {
	form, err := scaleForm(order, kDown)
	if err != nil {
		return mx.Matrix{}, err
	}
	lines, k := transposeIf(kDown, codes.Rows(), codes.Cols())
	l, err := layout.New(form, lowp.E8M0, lines, k/mxBlock+min(k%mxBlock, 1), layout.Options{})
	if err != nil {
		return mx.Matrix{}, err
	}
	if len(image) != l.Size() {
		return mx.Matrix{}, fmt.Errorf("%w: the scales have %d bytes, but %d lines with K = %d need %d in order %v", lowp.ErrShape, len(image), lines, k, l.Size(), order)
	}
	if kDown {
		l = l.Transposed()
	}
	scales, err := l.Unpack(flat(image))
	if err != nil {
		return mx.Matrix{}, err
	}
	var block mx.Block
	block.Rows, block.Cols = transposeIf(kDown, 1, mxBlock)
	return mx.Wrap(codes, scales, block), nil
}

// scaleForm names the bytes of an order by the order that A's scales have in
// them, since the orders of B's scales are those transposed.
func scaleForm(order layout.Order, kDown bool) (layout.Order, error) {
	switch {
	case order == layout.ScaleAND || order == layout.ScaleBDN || order == layout.ND && !kDown:
		return layout.ScaleAND, nil
	case order == layout.ScaleADN || order == layout.ScaleBND || order == layout.ND:
		return layout.ScaleADN, nil
	case order == layout.ScaleZZ || order == layout.ScaleNN || order == layout.NZ:
		return layout.ScaleZZ, nil
	}
	return 0, fmt.Errorf("%w: the scales' layout is %v, not nd, nz or one of Ascend's for scales", lowp.ErrOption, order)
}

// flat views scale bytes as one row.
func flat(scales []byte) lowp.Matrix { return lowp.MatrixOfBytes(lowp.E8M0, 1, len(scales), scales) }
