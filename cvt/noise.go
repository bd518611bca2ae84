package cvt

import (
	"cmp"
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/enum"
	"github.com/lowp/lowp/internal/round"
)

// Noise is a caller's own random numbers for stochastic rounding, as a kernel
// under test would be given them. The fraction that rounding drops is cut to
// Width bits and added to the element's number; a carry rounds away from zero.
type Noise struct {
	Bits  []uint32 // one number below 2^Width for each element, in row-major order
	Width int      // 1 to 32; zero is 32
	Cut   Cut
}

// Cut says how the dropped fraction is brought to the width of the noise.
type Cut uint8

// The cuts. CutFloor is the cheapest in hardware, and with few bits leans toward zero.
const (
	CutFloor    = Cut(round.Floor)
	CutHalfUp   = Cut(round.HalfUp)   // to nearest, ties up
	CutHalfEven = Cut(round.HalfEven) // to nearest, ties to even
	CutHalfOdd  = Cut(round.HalfOdd)  // to nearest, ties to odd
)

var cuts = enum.New[Cut]("cut", "floor", "half-up", "half-even", "half-odd")

// ParseCut returns the cut with the name that [Cut.String] gives, in any letter case.
func ParseCut(name string) (Cut, error) { return cuts.Parse(name) }

// String returns floor, half-up, half-even or half-odd.
func (c Cut) String() string { return cuts.String(c) }

// MarshalText returns the name that String gives.
func (c Cut) MarshalText() ([]byte, error) { return cuts.Marshal(c) }

// UnmarshalText accepts the names that [ParseCut] does.
func (c *Cut) UnmarshalText(text []byte) error { return enum.Unmarshal(c, text, ParseCut) }

func (n *Noise) check(dst lowp.Matrix, mode lowp.Mode) error {
	switch elements := dst.Rows() * dst.Cols(); {
	case n == nil:
		return nil
	case mode.Rounding != lowp.Stochastic:
		return fmt.Errorf("%w: Noise is given, but the rounding is %v", lowp.ErrOption, mode.Rounding)
	case n.Width < 0 || n.Width > 32:
		return fmt.Errorf("%w: Noise.Width is %d, not 1 to 32", lowp.ErrOption, n.Width)
	case !cuts.Has(n.Cut):
		return fmt.Errorf("Noise.Cut: %w", cuts.Check(n.Cut))
	case len(n.Bits) != elements:
		return fmt.Errorf("%w: Noise has %d numbers for %d elements", lowp.ErrShape, len(n.Bits), elements)
	case dst.Overlaps(lowp.MatrixOf(1, elements, n.Bits)):
		return fmt.Errorf("%w: dst shares memory with Noise.Bits", lowp.ErrOverlap)
	}
	for i, bits := range n.Bits {
		if n.Width != 0 && bits>>n.Width != 0 {
			return fmt.Errorf("%w: Noise.Bits[%d] is %d, which has more than %d bits", lowp.ErrValue, i, bits, n.Width)
		}
	}
	return nil
}

func (n *Noise) internal() *convert.Noise {
	if n == nil {
		return nil
	}
	return &convert.Noise{Bits: n.Bits, Width: uint8(cmp.Or(n.Width, 32)), Cut: round.Cut(n.Cut)}
}
