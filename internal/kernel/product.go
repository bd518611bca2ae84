package kernel

import (
	"math"

	"github.com/lowp/lowp/internal/format/native"
)

// Float is a type that products are summed in.
type Float interface{ float32 | float64 }

// Sum is a type that a micro-kernel sums in.
type Sum interface{ Float | int32 }

const (
	// MaxKC is the most products in one of a micro-kernel's sums. The error bound
	// that package gemm documents rests on it.
	MaxKC = 256
	// RowPitch is the distance between packed rows of A. It is no power of two,
	// which spreads the rows over the cache's sets.
	RowPitch = MaxKC + 16
)

// A MicroKernel is the innermost loop of a matrix product, with the block sizes that suit it, named as in BLIS.
type MicroKernel[T Sum] struct {
	MR int // rows of A and of C in a call
	NR int // columns in a panel of B, whose rows are each a cache line
	KC int // the most elements along K in a call, at most MaxKC
	NC int // columns of B that are packed at a time, and stay in the second-level cache

	run func(c []T, ldc int, a, b, later []T, kc, panels int, add bool)
	// tall, unless it is nil, takes 2·MR rows and pairs of panels, and gives the same bits.
	tall func(c []T, ldc int, a, b, later []T, kc, pairs int, add bool)
}

// Strip returns how many of some rows, a multiple of MR, are best multiplied in one call.
func (k *MicroKernel[T]) Strip(rows int) int {
	if k.tall != nil && rows >= 2*k.MR {
		return 2 * k.MR
	}
	return k.MR
}

// stripsPerFetch is how many strips of MR rows it takes to prefetch as much memory as their panels fill.
const stripsPerFetch = 8

// MultiplyStrip is Multiply for a number of rows that Strip gave. Meanwhile it may bring the start
// of later, which can be empty, into the second-level cache. It returns the rest, for the next strip.
func (k *MicroKernel[T]) MultiplyStrip(c []T, ldc int, a []T, rows int, b, later []T, kc, panels int, add bool) []T {
	rest := later[min(rows/k.MR*panels*kc*k.NR/stripsPerFetch, len(later)):]
	if len(later) == 0 {
		later = b // which costs least, being in the cache already
	}
	if pairs := panels / 2; rows > k.MR && pairs > 0 {
		k.tall(c[:(rows-1)*ldc+2*pairs*k.NR], ldc, a[:(rows-1)*RowPitch+kc], b[:2*pairs*kc*k.NR], later, kc, pairs, add)
		c, b, panels = c[2*pairs*k.NR:], b[2*pairs*kc*k.NR:], panels%2
	}
	for row := 0; row < rows && panels > 0; row += k.MR {
		k.run(c[row*ldc:][:(k.MR-1)*ldc+panels*k.NR], ldc, a[row*RowPitch:][:(k.MR-1)*RowPitch+kc], b[:panels*kc*k.NR], later, kc, panels, add)
	}
	return rest
}

// Multiply multiplies MR rows of a, which are RowPitch apart, by consecutive panels of b,
// each of kc rows, and stores the sums in c or adds them to it. The rows of c are ldc apart.
//
// Float32 sums start from +0, and if they are only stored their NaNs are as after [FixNaNs].
// Float64 sums start from -0, which stays only if every product is -0. A machine may or may not fuse the multiplications.
func (k *MicroKernel[T]) Multiply(c []T, ldc int, a, b []T, kc, panels int, add bool) {
	k.MultiplyStrip(c, ldc, a, k.MR, b, nil, kc, panels, add)
}

// FloatKernel returns the current CPU's micro-kernel for T.
func FloatKernel[T Float]() *MicroKernel[T] {
	if k, ok := any(&current.Float32).(*MicroKernel[T]); ok {
		return k
	}
	return any(&current.Float64).(*MicroKernel[T])
}

// perLine returns the number of elements in a cache line.
func perLine[T Float]() int { return 64 / native.Size[T]() }

func single[T Float]() bool { return native.Size[T]() == 4 }

// as views a slice as the type that it is known to have.
func as[U, T Float](s []T) []U { return native.Slice[U](native.Bytes(s)) }

func multiplyFloatsGo[T Float](c []T, ldc int, a, b, _ []T, kc, panels int, add bool) {
	const mr = 6
	nr := perLine[T]()
	for j := 0; j < panels*nr; j += 4 {
		for i := 0; i < mr; i += 2 {
			patch(c[i*ldc+j:], ldc, a[i*RowPitch:], b[j/nr*kc*nr+j%nr:], kc, add)
		}
	}
}

// patch multiplies two rows by four columns, whose sums fit in registers.
func patch[T Float](c []T, ldc int, a, b []T, kc int, add bool) {
	var start T
	if !single[T]() {
		start = T(math.Copysign(0, -1))
	}
	s0, s1, s2, s3, t0, t1, t2, t3 := start, start, start, start, start, start, start, start
	lower, cols := a[RowPitch:][:kc], perLine[T]()
	for k, x := range a[:kc] {
		y, col := lower[k], (*[4]T)(b[k*cols:])
		s0, s1, s2, s3 = s0+x*col[0], s1+x*col[1], s2+x*col[2], s3+x*col[3]
		t0, t1, t2, t3 = t0+y*col[0], t1+y*col[1], t2+y*col[2], t3+y*col[3]
	}
	for i, sums := range [2][4]T{{s0, s1, s2, s3}, {t0, t1, t2, t3}} {
		for j, sum := range sums {
			if add {
				sum += c[i*ldc+j]
			} else if single[T]() && sum != sum {
				sum = T(math.Float32frombits(quietNaN))
			}
			c[i*ldc+j] = sum
		}
	}
}

// Transpose sets dst[j*ldd+i] to src[i*lds+j] for each i below rows and j below cols.
func Transpose[T Float](dst []T, ldd int, src []T, lds, rows, cols int) {
	side := perLine[T]() / 2
	height, width := vectorLen(rows, side), vectorLen(cols, side)
	for i := 0; i < height && width > 0; i += side {
		to, from := dst[i:][:(width-1)*ldd+side], src[i*lds:][:(side-1)*lds+width]
		if single[T]() {
			transpose32Vector(as[float32](to), ldd, as[float32](from), lds, width)
		} else {
			transpose64Vector(as[float64](to), ldd, as[float64](from), lds, width)
		}
	}
	for i := range rows {
		j := 0
		if i < height {
			j = width
		}
		for ; j < cols; j++ {
			dst[j*ldd+i] = src[i*lds+j]
		}
	}
}

// ScaleRuns multiplies each x[i] by factors[i/run].
func ScaleRuns[T Float](x, factors []T, run int) {
	if run == 1 && single[T]() {
		Mul(as[float32](x), as[float32](factors))
		return
	}
	if runs := len(x) / run; runs > 0 && vectorLen(run, 16) == run {
		scaleRunsVector(x, factors[:runs], run)
		x, factors = x[runs*run:], factors[runs:]
	}
	for ; len(x) > 0; factors = factors[1:] {
		part := x[:min(run, len(x))]
		done := vectorLen(len(part), 16)
		if done > 0 {
			scaleRunsVector(part, factors[:1], done)
		}
		for i := done; i < len(part); i++ {
			part[i] *= factors[0]
		}
		x = x[len(part):]
	}
}

// Scale multiplies each element of x by factor.
func Scale[T Float](x []T, factor T) { ScaleRuns(x, []T{factor}, max(len(x), 1)) }

func scaleRunsVector[T Float](x, factors []T, run int) {
	if single[T]() {
		scaleRuns32Vector(as[float32](x), as[float32](factors), run)
	} else {
		scaleRuns64Vector(as[float64](x), as[float64](factors), run)
	}
}
