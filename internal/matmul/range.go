package matmul

import (
	"math"

	"github.com/lowp/lowp/internal/operand"
)

// needsFloat64 reports whether the scales could take the work out of float32's range:
// the decoded elements, their sums or the factor that follows. How large the
// elements of a plain operand are is the caller's business, as in any BLAS. An
// infinite scale does not fit, since some routes sum a block before they scale it.
func needsFloat64(p *Problem) bool {
	factor := p.Factor()
	if size := math.Abs(factor); factor != float64(p.Alpha) && (size < 0x1p-126 || size > math.MaxFloat32) {
		return true
	}
	largestSum := float64(p.K)
	for _, o := range [...]*operand.Operand{&p.A, &p.B} {
		if o.IsScaled() {
			if !o.Range.FitsFloat32() {
				return true
			}
			largestSum *= o.Range.Greatest
		}
	}
	return !(largestSum <= math.MaxFloat32) || globalsHideRange(p)
}

// globalsHideRange reports whether the global scales, which come after the sum,
// could bring back into range what float32 lost before them. Those of real NVFP4
// weights, from 2^-32 to 1, are taken as alpha is: judging them by the range of
// its type would send every product with a BF16 operand to float64.
func globalsHideRange(p *Problem) bool {
	globals := float64(p.A.Global) / float64(p.A.Divisor) * float64(p.B.Global) / float64(p.B.Divisor)
	least, largest := p.A.Range.Least*p.B.Range.Least, float64(p.K)*p.A.Range.Greatest*p.B.Range.Greatest
	return globals > 1 && least < 0x1p-126 || globals < 0x1p-32 && largest > math.MaxFloat32
}
