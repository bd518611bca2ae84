package ascend

import (
	"context"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/layout"
)

// LtOptions are the arguments of [LtMatmul] besides D, A and B. The zero value
// is D = A·B for float32 operands.
type LtOptions struct {
	TransA, TransB bool     // A is stored K × M; B is stored N × K
	Alpha          *float32 // nil is 1
	Beta           float32
	C              lowp.Matrix // float32, M × N; it may be absent if Beta is 0, and may be D

	// ScalesA and ScalesB are the E8M0 scales of MX operands, one to 32 elements
	// along K, with their count padded to even. An operand whose rows run along K
	// has them in the line form, and the other kind in the pair form (see package
	// layout). Longer slices will do.
	ScalesA, ScalesB []byte

	Reference Reference
	Workers   int // 0 is GOMAXPROCS
}

// LtMatmul computes D = alpha·op(A)·op(B) + beta·C as aclblasLtMatmul defines
// it. A and B are both F32, both E4M3 or both E2M1x2, and for the last two K is
// a multiple of 32. D is F32, or for MX operands BF16 too. The leading
// dimensions are the matrices' strides, and here an FP4 one may be odd: a row
// then takes (ld+1)/2 bytes.
//
// An error wraps the [Status] that the vendor's library returns, from the same
// checks in the same order, with the zero Matrix for a null pointer. So an empty
// D succeeds whatever the operands are. What that library leaves unchecked, such
// as a leading dimension that is too small, is refused after its own checks.
// Arguments are refused before D is written.
func LtMatmul(ctx context.Context, d, a, b lowp.Matrix, opt LtOptions) error {
	call := ltCall{d: d, a: evenStride(a), b: evenStride(b), LtOptions: opt, scaled: len(opt.ScalesA) > 0 && len(opt.ScalesB) > 0}
	if err := call.check(); err != nil || call.empty() {
		return err
	}
	if err := call.checkMemory(); err != nil {
		return err
	}
	if ctx == nil {
		return StatusInvalidValue.refuse(lowp.ErrOption, "the context is nil")
	}
	return call.run(ctx)
}

// evenStride counts the spare nibble that ends a packed row of odd pitch.
func evenStride(m lowp.Matrix) lowp.Matrix {
	if m.Type().IsPacked() && m.Stride() >= m.Cols() {
		return m.WithStride(m.Stride() + m.Stride()&1)
	}
	return m
}

// ltCall is the arguments of one call.
type ltCall struct {
	d, a, b lowp.Matrix
	scaled  bool // both scales are given
	LtOptions
}

func (c *ltCall) run(ctx context.Context) (err error) {
	wide := c.d
	if wide.Type() != lowp.F32 {
		if wide, err = lowp.NewMatrix(lowp.F32, c.d.Rows(), c.d.Cols()); err != nil {
			return err
		}
	}
	product, narrowing := c.standard, lowp.NearestEven
	if c.Reference == Upstream {
		product, narrowing = c.upstream, lowp.TowardZero
	}
	if err := product(ctx, wide); err != nil || c.d.Type() == lowp.F32 {
		return err
	}
	return cvt.MatrixContext(ctx, c.d, wide, lowp.Mode{Rounding: narrowing}, cvt.Options{Workers: c.Workers})
}

func (c *ltCall) standard(ctx context.Context, d lowp.Matrix) error {
	a, b, opt, err := c.product()
	if err != nil {
		return err
	}
	return gemm.Mul(ctx, d, a, b, opt)
}

// product returns the call's arguments as package gemm takes them.
func (c *ltCall) product() (a, b lowp.Operand, opt gemm.Options, err error) {
	opt = gemm.Options{TransA: c.TransA, TransB: c.TransB, Alpha: c.Alpha, Accumulate: gemm.Exact, Workers: c.Workers}
	if c.Beta != 0 {
		opt.Beta, opt.C = c.Beta, c.C
	}
	if a, err = ltOperand(c.a, c.ScalesA, c.TransA); err == nil {
		b, err = ltOperand(c.b, c.ScalesB, !c.TransB)
	}
	return a, b, opt, err
}

// ltOperand joins an MX operand to its scales. If K runs down the stored matrix
// they are in the pair form, and otherwise in the line form.
func ltOperand(m lowp.Matrix, scales []byte, kDown bool) (lowp.Operand, error) {
	if !isMX(m.Type()) {
		return m, nil
	}
	lines, k := transposeIf(kDown, m.Rows(), m.Cols())
	return withScales(m, kDown, scales[:lines*scaleCount(k)], layout.ND)
}
