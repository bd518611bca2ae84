package kernel

import (
	"math"
	"slices"
)

// Add sets each acc[i] to acc[i] + x[i].
func Add(acc, x []float32) {
	for i := elementwise(addVector, acc, x); i < len(acc); i++ {
		acc[i] += x[i]
	}
}

// Mul sets each acc[i] to acc[i] * x[i].
func Mul(acc, x []float32) {
	for i := elementwise(mulVector, acc, x); i < len(acc); i++ {
		acc[i] *= x[i]
	}
}

// Div sets each acc[i] to acc[i] / x[i].
func Div(acc, x []float32) {
	for i := elementwise(divVector, acc, x); i < len(acc); i++ {
		acc[i] /= x[i]
	}
}

// KeepLarger raises each acc[i], a magnitude, to that of x[i]. A NaN is larger
// than any number.
func KeepLarger(acc, x []float32) {
	for i := elementwise(keepLargerVector, acc, x); i < len(acc); i++ {
		acc[i] = Larger(acc[i], x[i])
	}
}

func elementwise(vector func(acc, x []float32), acc, x []float32) (done int) {
	if done = vectorLen(len(acc), 16); done > 0 {
		vector(acc, x[:done])
	}
	return done
}

// Larger returns the larger of a magnitude and that of x, comparing bits so that a NaN wins.
func Larger(magnitude, x float32) float32 {
	return math.Float32frombits(max(math.Float32bits(magnitude), math.Float32bits(x)&magnitudeMask))
}

// Largest writes the largest magnitude of each run of src, the last of which
// may be short. A NaN is larger than any number.
func Largest(dst, src []float32, run int) {
	if runs := len(src) / run; runs > 0 && vectorLen(run, 16) == run {
		largestVector(dst[:runs], src, run)
		dst, src = dst[runs:], src[runs*run:]
	}
	for i := 0; len(src) > 0; i++ {
		part := src[:min(run, len(src))]
		done := vectorLen(len(part), 16)
		if dst[i] = 0; done > 0 {
			largestVector(dst[i:i+1], part, done)
		}
		for _, x := range part[done:] {
			dst[i] = Larger(dst[i], x)
		}
		src = src[len(part):]
	}
}

// LargestBits returns the bits of the largest magnitude, by which a NaN is larger than any number.
func LargestBits(src []float32) uint32 {
	var tops [8]uint32
	done := vectorLenAVX2(len(src), 32)
	if done > 0 {
		largestDwordsAVX2(&tops, src[:done])
	}
	rest := [1]float32{}
	Largest(rest[:], src[done:], max(len(src)-done, 1))
	return max(slices.Max(tops[:]), math.Float32bits(rest[0]))
}

// Largest16 is LargestBits for floats of 16 bits.
func Largest16(src []uint16) uint16 {
	var tops [16]uint16
	done := vectorLenAVX2(len(src), 64)
	if done > 0 {
		largestWordsAVX2(&tops, src[:done])
	}
	top := slices.Max(tops[:])
	for _, code := range src[done:] {
		top = max(top, code&math.MaxInt16)
	}
	return top
}

// Errors sums what a quantisation did to values, in four interleaved sums.
type Errors struct{ sums [12]float64 }

// Add counts values x that became y, and could reach no further than limit.
func (e *Errors) Add(x, y, limit []float32) {
	done := vectorLen(len(x), 4)
	if done > 0 {
		errorsVector(&e.sums, x, y[:done], limit[:done])
	}
	for i := done; i < len(x); i++ {
		want := float64(x[i])
		diff := want - float64(y[i])
		e.sums[i%4] += float64(want * want)
		e.sums[4+i%4] += float64(diff * diff)
		if math.Abs(want) > float64(limit[i]) {
			e.sums[8+i%4]++
		}
	}
}

// Totals returns the sums of the squared values and of the squared errors, and
// how many values lay past their limit.
func (e *Errors) Totals() (signal, noise float64, clipped int64) {
	total := func(s []float64) float64 { return s[0] + s[1] + s[2] + s[3] }
	return total(e.sums[:]), total(e.sums[4:]), int64(total(e.sums[8:]))
}

// Spread sets each dst[i] to src[i/run].
func Spread(dst, src []float32, run int) {
	switch {
	case run == 1:
		copy(dst, src)
	case run == 2 && len(dst)%2 == 0:
		for i, x := range src[:len(dst)/2] {
			*(*[2]float32)(dst[2*i:]) = [2]float32{x, x}
		}
	case len(dst) > 0:
		dst[0] = 1
		for n := 1; n < len(dst); n *= 2 { // copy stores whole vectors, and a loop would not
			copy(dst[n:], dst[:n])
		}
		ScaleRuns(dst, src, run)
	}
}

// CopyFixingNaNs is copy and then FixNaNs.
func CopyFixingNaNs(dst, src []float32) {
	done := 0
	if Has(AVX2) {
		done = vectorLen(len(src), 16)
		copyFixingNaNsAVX2(dst[:done], src[:done])
	}
	FixNaNs(dst[done : done+copy(dst[done:], src[done:])])
}

// FixNaNs makes every NaN the positive quiet one. Machines differ in the NaN
// that arithmetic gives.
func FixNaNs(x []float32) {
	if LargestBits(x) <= infinity {
		return
	}
	for i := range x {
		if bits := math.Float32bits(x[i]) & magnitudeMask; bits > infinity {
			x[i] = quiet(bits)
		}
	}
}
