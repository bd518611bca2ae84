package gemm

import (
	"cmp"
	"fmt"
	"math"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/matmul"
	"github.com/lowp/lowp/internal/operand"
)

// asksIntegers returns what makes a product an integer product, or "".
func asksIntegers(d lowp.Type, opt *Options) string {
	switch {
	case !d.IsFloat():
		return "an integer D"
	case format.Of(opt.Bias.Type()).Integer():
		return "an integer Bias"
	case opt.Accumulate == Int32:
		return "the int32 accumulation"
	}
	return ""
}

// checkIntegers checks what only an integer product may have, and what it must.
func checkIntegers(d lowp.Type, args *arguments, opt *Options) error {
	cause := asksIntegers(d, opt)
	switch narrow := !d.IsFloat() && d.Bits() <= 16; {
	case !opt.ZeroPoint.IsZero() && !narrow:
		return fmt.Errorf("%w: a ZeroPoint needs a D of integers of at most 16 bits, not %v", lowp.ErrType, d)
	case cause == "" && opt.Epilogue == PackedScale:
		return fmt.Errorf("%w: the %v epilogue is for integer products", lowp.ErrOption, opt.Epilogue)
	case cause == "":
		return nil
	}
	if err := cmp.Or(args.a.checkInteger("A", cause, !opt.TransA, opt.RowScale), args.b.checkInteger("B", cause, opt.TransB, opt.ColScale)); err != nil {
		return err
	}
	if bias := opt.Bias.Type(); format.Of(bias).Integer() && (bias.Bits() > 32 || bias == lowp.U32) {
		return fmt.Errorf("%w: the Bias is %v, which is wider than i32", lowp.ErrType, bias)
	}
	switch {
	case opt.Epilogue == CShuffle:
		return fmt.Errorf("%w: an integer product has no %v epilogue", lowp.ErrOption, opt.Epilogue)
	case opt.Accumulate == Exact && (d.IsFloat() || args.scalesSum(opt)):
		return fmt.Errorf("%w: with %s, the steps after the sum are float32's and not exact; accumulate in %v", lowp.ErrOption, cause, Int32)
	}
	return nil
}

// checkInteger refuses an operand that is not small integers with at most one scale for each line.
func (a *argument) checkInteger(name, cause string, kMajor bool, lineScales lowp.Matrix) error {
	if t := a.element; t.IsFloat() || t.Bits() > 8 {
		return fmt.Errorf("%w: %s needs operands of i8, u8, i4 or u4, but %s is %v", lowp.ErrType, cause, name, t)
	}
	if a.scale == 0 {
		return nil
	}
	lines, k := a.shape(!kMajor)
	across, along := a.block.Rows, a.block.Cols
	if kMajor == a.flipped {
		across, along = along, across
	}
	switch {
	case a.scale == lowp.E8M0 || along < k || across != 1 && across < lines:
		return fmt.Errorf("%w: %s allows one float scale for all of %s, or for each of its lines along K, not %v scales on blocks of %v",
			lowp.ErrType, cause, name, a.scale, a.block)
	case !lineScales.IsZero():
		return fmt.Errorf("%w: %s has scales of its own, which in an integer product take the place of RowScale or ColScale", lowp.ErrOption, name)
	}
	return nil
}

// scalesSum reports whether an integer sum meets a float before it reaches D.
func (args *arguments) scalesSum(opt *Options) bool {
	return opt.Alpha != nil && *opt.Alpha != 1 || opt.Beta != 0 || opt.Bias.Type().IsFloat() ||
		!opt.RowScale.IsZero() || !opt.ColScale.IsZero() || args.a.scale != 0 || args.b.scale != 0
}

// makeInteger turns the problem of a checked integer product into the form that its route takes.
func makeInteger(p *matmul.Problem, args *arguments, opt *Options) error {
	p.RawSum = !p.D.Type.IsFloat() && p.D.Type.Bits() >= 32 && !args.scalesSum(opt)
	if !p.D.Type.IsFloat() && !p.RawSum {
		p.Mode.Saturate = true
	}
	if !opt.Bias.Type().IsFloat() {
		p.SumBias, p.Bias = p.Bias, matmul.Term{}
	}
	moveScales(&p.A, &p.RowScale)
	moveScales(&p.B, &p.ColScale)
	z := &p.ZeroPoint.Grid
	for i := range z.Rows * z.Cols {
		if x := matmul.ValueAt(z, i/z.Cols, i%z.Cols); x != math.Trunc(x) || math.Abs(x) > math.MaxUint16 {
			return fmt.Errorf("%w: ZeroPoint %d is %v, not a whole number of at most 16 bits", lowp.ErrValue, i, x)
		}
	}
	return nil
}

// moveScales leaves an operand's scales to the epilogue.
func moveScales(o *operand.Operand, to *matmul.Term) {
	if o.IsScaled() && o.K > 0 {
		*to = matmul.Term{Grid: o.Scales}
	}
	o.View, o.Range = o.Unscaled().View, operand.Extent{}
}
