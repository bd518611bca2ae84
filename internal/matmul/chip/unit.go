// Package chip does the arithmetic of GPU matrix units, bit for bit.
//
// A unit computes d = c + Σ a[k]·b[k] in steps of a fixed number of products; each step's float32 result is the next
// step's c. [Unit.Chain] is the definition, for one output. [Engine] gives the same bits for a tile of outputs, with a
// vector kernel wherever that applies. [Worker] adds a kernel's order along K. Package gemm knows which chip has which unit.
package chip

import (
	"math"

	"github.com/lowp/lowp/internal/kernel"
)

// Kind is the arithmetic of a step.
type Kind uint8

// The kinds of step.
const (
	Aligned   Kind = iota // NVIDIA: terms are cut below the largest exponent, then added; scales join each product
	ViaHalf               // two interleaved Aligned steps from zero, then an IEEE addition of c
	Grouped               // like Aligned, but the terms are exact, scaled sums of Group products
	CDNA                  // AMD CDNA3, 16-bit and XF32
	CDNASplit             // AMD CDNA3, FP8: even and odd products are aligned apart
	Fused                 // AMD CDNA1, and a chain of FMAs: an exact sum, rounded once
	Pairwise              // AMD CDNA2: a tree of float32 additions, with subnormals flushed
)

const (
	// Group is the number of consecutive elements that share an entry of [Line.Scales].
	Group = 16
	// MaxProducts is the longest step.
	MaxProducts = kernel.ChipKC
	// MostPairwise is the longest Pairwise step.
	MostPairwise = 4
	// MaxAlignBits keeps every aligned sum exact in float64.
	MaxAlignBits = 40
	// NoFloor is a MinExponent that no term can be below.
	NoFloor = -512
)

// Unit describes a step. Those of AMD use only Products.
type Unit struct {
	Kind        Kind
	Products    int // in a step
	AlignBits   int // kept below the step's largest exponent
	ResultBits  int // fraction bits of the result
	MinExponent int // floor under the step's largest exponent
}

// Exponents gives the least stored exponents of an operand: a subnormal counts as having that one.
type Exponents struct{ Element, Scale int }

// Line is a stretch of a row of A or a column of B, zero-filled to a whole number of steps.
type Line struct {
	Values []float32 // at most 12 significant bits each, unless the unit is Fused; for ViaHalf, as left by interleave
	Scales []float32 // one for each Group values, or nil; powers of two unless the unit is Grouped
	Least  Exponents
}

// scale returns the scale of element k and its stored exponent.
func (l *Line) scale(k int) (float64, int) {
	if l.Scales == nil {
		return 1, 0
	}
	s := float64(l.Scales[k/Group])
	return s, exponent(s, l.Least.Scale)
}

// Chain returns the accumulator c after all the steps of a and b.
func (u Unit) Chain(c float32, a, b *Line) float32 {
	return u.steps(c, a, b, 0, len(a.Values))
}

func (u Unit) steps(c float32, a, b *Line, k0, k1 int) float32 {
	for k := k0; k < k1 && c == c; k += u.Products {
		switch u.Kind {
		case Aligned:
			c = u.aligned(c, a, b, k)
		case ViaHalf:
			c += u.half().steps(0, a, b, k, k+u.Products)
		case Grouped:
			c = u.grouped(c, a, b, k)
		case CDNA, CDNASplit:
			c = u.cdna(c, a, b, k)
		case Fused:
			c = u.fused(c, a, b, k)
		case Pairwise:
			c = u.pairwise(c, a, b, k)
		}
	}
	return Canonical(c)
}

// half returns the unit that a ViaHalf step runs twice.
func (u Unit) half() Unit {
	u.Kind, u.Products = Aligned, u.Products/2
	return u
}

// interleave reorders each n values for two steps: first the k with k mod 4 in {0, 1}, then the others.
// That is where FP8 codes land when a kernel widens them in the registers of a matrix instruction.
func interleave(values []float32, n int) {
	var pair [MaxProducts]float32
	for ; len(values) > 0; values = values[n:] {
		for k, x := range pair[:copy(pair[:n], values)] {
			values[k>>2<<1+k&1+k>>1&1*(n/2)] = x
		}
	}
}

// Canonical replaces any NaN by the one that NVIDIA's units return, so that results do not depend on the host.
func Canonical(x float32) float32 {
	if x != x {
		return math.Float32frombits(0x7FFFFFFF)
	}
	return x
}

// float32Least is the least stored exponent of an accumulator.
const float32Least = -126

// exponent returns the stored exponent of x in a type whose least is given. Zero has the least.
func exponent(x float64, least int) int {
	return max(int(math.Float64bits(x)>>52&0x7FF)-1023, least)
}

func pow2(e int) float64 { return math.Float64frombits(uint64(e+1023) << 52) }
