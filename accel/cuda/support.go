//go:build cgo && linux && (amd64 || arm64)

package cuda

import (
	"fmt"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/round"
	"github.com/lowp/lowp/mx"
)

// maxSide keeps rows, columns and byte offsets along K inside the kernels' 32-bit indices.
const maxSide = 1 << 29

func (b *backend) Supports(r accel.Request) error { return b.admit(r) }

// admit is Supports for a call whose operands are known.
func (b *backend) admit(r accel.Request, operands ...lowp.Operand) error {
	reason := objection(r)
	for _, x := range operands {
		if max(x.Rows(), x.Cols()) > maxSide {
			reason = fmt.Sprintf("a %dx%d matrix has a side over %d", x.Rows(), x.Cols(), maxSide)
		}
	}
	if reason == "" {
		return nil
	}
	return &accel.UnsupportedError{Backend: name, Request: r, Reason: reason}
}

// admitProduct is admit for a product.
func (b *backend) admitProduct(d lowp.Matrix, x, y lowp.Operand, opt gemm.Options) error {
	r := accel.Request{
		Op: accel.OpMul, Dst: accel.EncodingOf(d), A: accel.EncodingOf(x), B: accel.EncodingOf(y),
		Mode: opt.Mode, Accumulate: opt.Accumulate, Epilogue: opt.Epilogue,
	}
	if opt.Beta == 0 {
		opt.C = lowp.Matrix{}
	}
	for _, term := range []*lowp.Matrix{&opt.C, &opt.Bias, &opt.RowScale, &opt.ColScale} {
		if t := term.Type(); t != 0 && (!serves(t) || !t.IsFloat()) {
			return &accel.UnsupportedError{Backend: name, Request: r, Reason: fmt.Sprintf("its epilogue has no term of type %v", t)}
		}
	}
	if !opt.ZeroPoint.IsZero() {
		return &accel.UnsupportedError{Backend: name, Request: r, Reason: "its epilogue has no zero point"}
	}
	return b.admit(r, x, y)
}

// types are those that the kernels know.
var types = []lowp.Type{
	lowp.F64, lowp.F32, lowp.F16, lowp.BF16, lowp.E4M3, lowp.E5M2, lowp.E4M3FNUZ, lowp.E5M2FNUZ, lowp.HiF8,
	lowp.E2M3, lowp.E3M2, lowp.E2M1, lowp.E1M2, lowp.E2M1x2, lowp.E1M2x2, lowp.E8M0,
	lowp.I8, lowp.U8, lowp.I16, lowp.U16, lowp.I32, lowp.U32, lowp.I64, lowp.U64,
}

func serves(t lowp.Type) bool { return slices.Contains(types, t) }

// quirks are those that the kernels know.
const quirks = 2*lowp.E8M0SubnormalUp - 1

// quantizes reports whether the kernels can quantise to e: whether it is one of the named formats, packed or not.
func quantizes(e accel.Encoding) bool {
	return slices.ContainsFunc(formats, func(f mx.Format) bool { return f.Element() == e.Type.Packed() && f.Scale() == e.Scale })
}

var formats = []mx.Format{mx.FP8, mx.FP8E5M2, mx.FP6E2M3, mx.FP6E3M2, mx.FP4, mx.INT8, mx.NVFP4, mx.ScaledE4M3, mx.ScaledE5M2}

func objection(r accel.Request) string {
	for _, t := range [...]lowp.Type{r.Dst.Type, r.Dst.Scale, r.A.Type, r.A.Scale, r.B.Type, r.B.Scale} {
		if t != 0 && !serves(t) {
			return fmt.Sprintf("it has no kernels for %v", t)
		}
	}
	if unknown := r.Mode.Quirks &^ quirks; unknown != 0 {
		return fmt.Sprintf("it lacks the quirk %v", unknown)
	}
	switch r.Op {
	case accel.OpConvert:
	case accel.OpDequantize:
		// The card's division by a global scale rounds that way, and a second rounding could change the result.
		nearest := round.Resolve(lowp.F64, 0, r.Mode.Rounding) == lowp.NearestEven && r.Mode.Quirks&lowp.Integral == 0
		if r.Dst.Type == lowp.F64 && !nearest {
			return "it rounds to f64 only to nearest even, and not to whole numbers"
		}
	case accel.OpQuantize:
		if !quantizes(r.Dst) {
			return fmt.Sprintf("it has no quantiser for %v elements under %v scales", r.Dst.Type, r.Dst.Scale)
		}
	case accel.OpMul:
		if !r.Dst.Type.IsFloat() && r.Dst.Type != 0 || r.A.Type == lowp.F64 || r.B.Type == lowp.F64 {
			return "it has no integer results and no float64 operands"
		}
		if r.Epilogue != gemm.RoundOnce && r.Epilogue != gemm.CShuffle {
			return fmt.Sprintf("its epilogues are once and cshuffle, not %v", r.Epilogue)
		}
		if r.A.Type == 0 || r.B.Type == 0 {
			return "it multiplies a lowp.Matrix, an mx.Matrix or what accel.Prepare gives, not a pointer to one or a gemm.Prepared"
		}
		if a := r.Accumulate; a != nil && a != gemm.Fast && a != gemm.Fastest {
			return fmt.Sprintf("its accumulations are fast and fastest, not %v", a)
		}
	default:
		return "there is no such operation"
	}
	return ""
}

// Accumulator states the loosest of the routes that an accumulation may take.
func (b *backend) Accumulator(a gemm.Accumulation) gemm.Accumulator {
	if a == gemm.Fastest {
		return gemm.Accumulator{Bits: 14, Truncates: true, Promote: 128}
	}
	return gemm.Accumulator{Truncates: true}
}
