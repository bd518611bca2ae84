//go:build cgo && linux && (amd64 || arm64)

package cuda

import (
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/round"
)

const (
	// maxSide keeps rows, columns and byte offsets along K inside the kernels' 32-bit indices.
	maxSide = 1 << 29
	// maxBlock limits the elements of a block to be quantised, since one thread finds its scale.
	maxBlock = 128 * 128
)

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

func objection(r accel.Request) string {
	switch r.Op {
	case accel.OpConvert:
	case accel.OpDequantize:
		// The card's division by a global scale rounds that way, and a second rounding could change the result.
		nearest := round.Resolve(lowp.F64, 0, r.Mode.Rounding) == lowp.NearestEven && r.Mode.Quirks&lowp.Integral == 0
		if r.Dst.Type == lowp.F64 && !nearest {
			return "it rounds to f64 only to nearest even, and not to whole numbers"
		}
	case accel.OpQuantize:
		if r.Dst.Scale != lowp.E8M0 {
			return fmt.Sprintf("it makes e8m0 scales, not %v", r.Dst.Scale)
		}
		if block := r.Dst.Block; block.Cols > maxBlock/max(block.Rows, 1) {
			return fmt.Sprintf("a %v block has over %d elements", block, maxBlock)
		}
	case accel.OpMul:
		if r.A.Type == 0 || r.B.Type == 0 {
			return "it multiplies a lowp.Matrix or an mx.Matrix, not a pointer to one or a gemm.Prepared"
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
