package gemm

import "math"

// fitsFloat32 reports whether the scales leave the work within float32's range:
// the decoded elements, their sums and the factor that follows. How large the
// elements of a plain operand are is the caller's business, as in any BLAS. An
// infinite scale does not fit, since some routes sum a block before they scale it.
func (p *product) fitsFloat32() bool {
	factor := p.factor()
	if size := math.Abs(factor); factor != float64(p.alpha) && (size < 0x1p-126 || size > math.MaxFloat32) {
		return false
	}
	if p.globalsHideRange() {
		return false
	}
	largestSum := float64(p.k)
	for _, o := range [...]*operand{&p.a, &p.b} {
		if o.view.IsScaled() {
			if !o.extent().FitsFloat32() {
				return false
			}
			largestSum *= o.extent().Greatest
		}
	}
	return largestSum <= math.MaxFloat32
}

// globalsHideRange reports whether the global scales, which come after the sum,
// could bring back into range what float32 lost before them. Those of real NVFP4
// weights, from 2^-32 to 1, are taken as alpha is: judging them by the range of
// its type would send every product with a BF16 operand to float64.
func (p *product) globalsHideRange() bool {
	globals := float64(p.a.global) / float64(p.a.divisor) * float64(p.b.global) / float64(p.b.divisor)
	if globals <= 1 && globals >= 0x1p-32 {
		return false
	}
	least, largest := 1.0, float64(p.k)
	for _, o := range [...]*operand{&p.a, &p.b} {
		low, high := o.view.ElementRange()
		if o.view.IsScaled() {
			low, high = o.extent().Least, o.extent().Greatest
		}
		least, largest = least*low, largest*high
	}
	return globals > 1 && least < 0x1p-126 || globals < 1 && largest > math.MaxFloat32
}
