package kernel

import (
	"math"
	"math/bits"
	"unsafe"

	"github.com/lowp/lowp/internal/format"
)

//go:generate go run -C gen ./core differ

// DifferRun is the most elements that a [Differ] takes at a time.
const DifferRun = 1024

// A Differ measures how far results are from the values that they should have. Its figures cover the
// pairs of unequal finite numbers. Each has four lanes, of which element i of a run goes to lane i % 4.
type Differ struct {
	// The assembly reads the fields in this order.
	leastNormal, rtol, atol, limit lanes
	byULP, shift, rankBias         [4]uint64

	// A guarded error is |got - want| / (|want| + 2^-14), with the difference rounded to float32.
	MaxAbs, MaxRel, MaxULP, MaxGuarded lanes
	// Lengths counts the pairs by the bit length of their distance in ULP. Length 0 counts all others too.
	// It has eight lanes, since each count must wait for the last in its lane.
	Lengths [8][64]int64

	// The rest is about the last run. A size is the distance in ULP, or the excess over the tolerance.
	MaxSize lanes
	Sizes   [DifferRun]float64
	// These have a bit for each element: unequal finite numbers; those whose size is over
	// the limit; the same finite number with the same sign; and a NaN for a finite number.
	Unequal, Failing, Same, Lost [DifferRun / 8]byte

	total float64
}

type lanes = [4]float64

func splat[T float64 | uint64](x T) [4]T { return [4]T{x, x, x, x} }

// Differs reports whether a Differ can count the ULP of a type.
func Differs(f *format.Format) bool { return f.Bits <= 32 && (f.IEEELike() || f.Integer()) }

// NewDiffer returns a Differ for results of a type. A pair fails if it is more than ulps apart, if that is not
// negative, and otherwise if |got - want| > atol + rtol × |want|.
func NewDiffer(f *format.Format, ulps, rtol, atol float64) *Differ {
	const fractionBits64 = 52
	emin, mant := f.Emin, f.Mant
	if f.Integer() { // they are the subnormals of a float this wide
		emin, mant = 32, 32
	}
	leastNormal, shift := math.Ldexp(1, emin), uint64(fractionBits64-mant)
	d := &Differ{leastNormal: splat(leastNormal), shift: splat(shift), rtol: splat(rtol), atol: splat(atol)}
	d.rankBias = splat(math.Float64bits(1<<fractionBits64) - 2*math.Float64bits(leastNormal)>>shift)
	if ulps >= 0 {
		d.byULP, d.limit = splat[uint64](math.MaxUint64), splat(ulps)
	}
	return d
}

// Add takes a run. near has the values of the results' type that are nearest to want's.
// It returns total plus each guarded error in turn, which is how ops-blas sums them.
func (d *Differ) Add(got, want, near []float64, total float64) float64 {
	d.MaxSize, d.total = lanes{}, total
	for _, set := range [...]*[DifferRun / 8]byte{&d.Unequal, &d.Failing, &d.Same, &d.Lost} {
		clear(set[:])
	}
	done := vectorLenAVX2(len(got), 8)
	if Has(AVX512) {
		differAVX512((*byte)(unsafe.Pointer(d)), got[:done], want[:done], near[:done], d.Sizes[:done])
	} else if done > 0 {
		differAVX2((*byte)(unsafe.Pointer(d)), got[:done], want[:done], near[:done], d.Sizes[:done])
	}
	for i := done; i < len(got); i++ {
		g, w, bit := got[i], want[i], byte(1)<<(i%8)
		switch diff, size := math.Abs(g-w), math.Abs(w); {
		case diff > 0 && diff <= math.MaxFloat64:
			if d.Unequal[i/8] |= bit; d.add(i, diff, size, math.Abs(d.rank(g)-d.rank(near[i]))) {
				d.Failing[i/8] |= bit
			}
			continue
		case diff == 0 && math.Signbit(g) == math.Signbit(w):
			d.Same[i/8] |= bit
		case math.IsNaN(g) && size <= math.MaxFloat64:
			d.Lost[i/8] |= bit
		}
		d.Sizes[i] = 0
		d.Lengths[i%8][0]++
	}
	return d.total
}

// rank returns how many steps a value is from zero. Adding the least normal number to a subnormal one puts its steps in the fraction.
func (d *Differ) rank(x float64) float64 {
	a, leastNormal := math.Abs(x), d.leastNormal[0]
	steps := (math.Float64bits(max(a, leastNormal)) + math.Float64bits(min(a, leastNormal)+leastNormal)) >> (d.shift[0] & 63)
	return math.Copysign(math.Float64frombits(steps+d.rankBias[0])-1<<52, x)
}

func (d *Differ) add(i int, diff, size, ulp float64) (fails bool) {
	lane, guarded := i%4, float64(float32(diff))/(size+0x1p-14)
	d.MaxAbs[lane], d.MaxULP[lane] = max(d.MaxAbs[lane], diff), max(d.MaxULP[lane], ulp)
	d.total, d.MaxGuarded[lane] = d.total+guarded, max(d.MaxGuarded[lane], guarded)
	if size != 0 {
		d.MaxRel[lane] = max(d.MaxRel[lane], diff/size)
	}
	d.Lengths[i%8][bits.Len64(uint64(ulp))]++
	if d.Sizes[i] = ulp; d.byULP[0] == 0 {
		d.Sizes[i] = diff - (d.atol[0] + float64(d.rtol[0]*size))
	}
	d.MaxSize[lane] = max(d.MaxSize[lane], d.Sizes[i])
	return d.Sizes[i] > d.limit[0]
}
