package kernel

import (
	"math"

	"github.com/lowp/lowp/internal/format"
)

//go:generate go run -C gen ./core grid

// A Grid measures how far values lie from the nearest that a format has. It rounds
// by adding and subtracting a number whose last place is the format's.
type Grid struct{ words [4]uint32 }

// The words of a Grid. The first three are float32.
const (
	gridLowest  = iota // the format's most negative value, or zero
	gridHighest        // its largest
	gridLeast          // the power of two below which the spacing stops shrinking
	gridMagic          // what to add to an exponent field to get the rounding addend
)

// NewGrid takes an integer of at most 16 bits, or an IEEE-like format whose
// addends are normal float32 numbers. It reports whether f is one of those.
func NewGrid(f *format.Format) (Grid, bool) {
	highest := f.Float64(f.Max)
	lowest, emin, mant := -highest, f.Emin, f.Mant
	switch {
	case f.Bits > 16:
		return Grid{}, false
	case f.Integer():
		lowest, emin, mant = -float64(f.Sign), f.Bits, f.Bits
	case !f.IEEELike() || f.Emin < -126 || max(f.Emax, f.Emin) > 100:
		return Grid{}, false
	case f.Sign == 0:
		lowest = 0
	}
	// The addend is 1.5 times a power of two, so that a sum of either sign stays in its binade.
	magic := uint32(fractionBits-mant)<<fractionBits | 1<<(fractionBits-1)
	return Grid{[4]uint32{
		math.Float32bits(float32(lowest)), math.Float32bits(float32(highest)), uint32(emin+exponentBias) << fractionBits, magic,
	}}, true
}

// SumsErrors reports whether [Grid.AddErrors] has a vector kernel. Where it has
// none, narrowing, widening and [AddRuns] give the same sums sooner.
func SumsErrors() bool { return Has(AVX2) }

// AddErrors adds to each sums[i] the squared errors of rounding run i of src, times
// factors[i], to nearest with saturation. A run has [ScaleRun] elements, but the last may be short.
func (g *Grid) AddErrors(sums, src, factors []float32) {
	done := 0
	if SumsErrors() {
		done = len(src) - len(src)%(4*ScaleRun)
		gridErrorsAVX2(sums[:done/ScaleRun], src[:done], factors[:done/ScaleRun], &g.words)
	}
	for ; done < len(src); done += ScaleRun {
		var squares [ScaleRun]float32
		for i, x := range src[done:min(done+ScaleRun, len(src))] {
			distance := g.distance(float32(x * factors[done/ScaleRun]))
			squares[i] = float32(distance * distance)
		}
		sums[done/ScaleRun] += sumRun(&squares)
	}
}

func (g *Grid) distance(x float32) float32 {
	w := &g.words
	clamped := min(max(x, math.Float32frombits(w[gridLowest])), math.Float32frombits(w[gridHighest]))
	addend := math.Float32frombits(max(math.Float32bits(clamped)&infinity, w[gridLeast]) + w[gridMagic])
	return x - float32(float32(clamped+addend)-addend)
}

// AddRuns adds to each sums[i] the sum of run i of x, in the order that [Grid.AddErrors] uses.
func AddRuns(sums, x []float32) {
	for i := 0; len(x) > 0; i, x = i+1, x[min(ScaleRun, len(x)):] {
		var run [ScaleRun]float32
		copy(run[:], x)
		sums[i] += sumRun(&run)
	}
}

// sumRun adds the two halves, and then neighbours, as horizontal additions do.
func sumRun(x *[ScaleRun]float32) float32 {
	low := ((x[0] + x[8]) + (x[1] + x[9])) + ((x[2] + x[10]) + (x[3] + x[11]))
	high := ((x[4] + x[12]) + (x[5] + x[13])) + ((x[6] + x[14]) + (x[7] + x[15]))
	return low + high
}
