package kernel

import "math"

// SurveyLanes is the number of interleaved sequences that a Survey follows.
const SurveyLanes = 8

// Survey learns how large and how finely divided sequences of normal float64
// values are, which bounds the rounding error of their dot products.
type Survey struct {
	// The first half has sums of squares. The second has the least value of any
	// element's last set bit, less one ulp, so that a zero's is NaN and drops out.
	state [2 * SurveyLanes]float64
}

// Reset forgets everything.
func (s *Survey) Reset() {
	for lane := range SurveyLanes {
		s.state[lane], s.state[SurveyLanes+lane] = 0, math.MaxFloat64
	}
}

// Add takes x[i] as the next element of sequence i % SurveyLanes.
func (s *Survey) Add(x []float64) {
	done := vectorLen(len(x), SurveyLanes)
	if done > 0 {
		surveyVector(&s.state, x)
	}
	for i := done; i < len(x); i++ {
		a, lane := math.Abs(x[i]), i%SurveyLanes
		s.state[lane] += float64(a * a)
		bits := math.Float64bits(a)
		last := a - math.Float64frombits(bits&(bits-1)) // for a power of two, at least half of it
		if below := math.Float64frombits(math.Float64bits(last) - 1); below < s.state[SurveyLanes+lane] {
			s.state[SurveyLanes+lane] = below
		}
	}
}

// GiveUp makes a sequence's sum of squares infinite.
func (s *Survey) GiveUp(lane int) { s.state[lane] = math.Inf(1) }

// Lane returns a sequence's sum of squares, as rounded on the way, and a power
// of two that divides every element: +Inf if all are zero. The second means
// nothing unless the first is finite.
func (s *Survey) Lane(lane int) (squares, quantum float64) {
	const exponent = 0x7FF << 52
	return s.state[lane], math.Float64frombits((math.Float64bits(s.state[SurveyLanes+lane]) + 1) & exponent)
}
