package mx

import (
	"cmp"
	"math"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/operand"
)

// A scaler is a method with the numbers that it needs for one tensor.
type scaler struct {
	method *method
	rule   Rule
	powers bool // the scales are powers of two

	element    lowp.Type
	unit       float32 // the value of an integer element's last bit
	largest    float32 // the element's largest value
	emax, mant int     // its largest exponent, and its fraction bits

	largestSource float32 // the largest value of the source's type, or of float32
	amax, given   float32 // the tensor's largest magnitude, and the caller's scale for it or zero
	global        float32
	tensor        [2]float32 // room for tensorScale
}

func newScaler(m *method, element, source lowp.Type, rule Rule) scaler {
	f := format.Of(element)
	s := scaler{
		method: m, rule: rule, powers: m.scales == lowp.E8M0 || rule == RCeil,
		element: element, unit: 1, largest: largestOf(element), emax: f.Emax, mant: f.Mant, largestSource: math.MaxFloat32,
	}
	if element == lowp.I8 && m.scales == lowp.E8M0 {
		s.unit, s.largest, s.emax, s.mant = operand.Int8Unit, s.largest*operand.Int8Unit, 0, 6
	}
	if source == lowp.BF16 {
		s.largestSource = largestBF16
	}
	return s
}

const largestBF16 = 0x1.FEp127

// largestOf takes a type of element.
func largestOf(t lowp.Type) float32 { return convert.Widener(t).Value(byte(format.Of(t).Max)) }

// setTensor takes the tensor's largest magnitude, and the scale that the caller gave it, if any.
func (s *scaler) setTensor(amax, given float32) {
	s.amax, s.given, s.global = amax, given, 1
	if s.method.global != nil {
		s.global = cmp.Or(given, s.method.global(amax, s.largest*largestE4M3))
	}
}

// tensorScale returns the float32 scale of a block that is the whole tensor, and its elements' factor.
func (s *scaler) tensorScale() (scale, factor float32) {
	if s.given != 0 {
		return s.given, s.factorFor(s.given)
	}
	s.tensor = [2]float32{0, s.amax}
	s.chooseScales(native.Bytes(s.tensor[:1]), s.tensor[1:])
	return s.tensor[0], s.tensor[1]
}

// chooseScales stores the scale of each block, given the block's largest magnitude, and replaces that by its elements' factor.
func (s *scaler) chooseScales(scales []byte, blocks []float32) {
	switch m := s.method; {
	case m.twoLevel != nil:
		s.underGlobal(scales, blocks)
	case m.power != nil:
		s.powersByRule(scales, blocks)
	default:
		m.scale(s, scales, blocks)
	}
}

// factorFor returns the factor for a scale that the method did not choose.
func (s *scaler) factorFor(scale float32) float32 {
	if s.method.divides {
		return scale
	}
	return 1 / scale
}
