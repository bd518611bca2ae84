package wide

import (
	"math"
	"testing"
)

// A line is reused, so a value must never come from the one before.
func TestALineKeepsEveryFiniteValue(t *testing.T) {
	var line Line
	values := []float64{0, 1, -3, 0x1p-176, -0x1.ffffffep147, 0x1.0000001p0, 0x1p-178, 0x1p200, 5e-324, math.Inf(1), math.NaN()}
	for range values {
		values = append(values[1:], values[0])
		line.Set(values)
		for i, want := range values {
			if math.IsNaN(want) || math.IsInf(want, 0) {
				want = 0
			}
			if got := line.value(uint8(i)); got != want {
				t.Errorf("value %d of %x is %x", i, values, got)
			}
		}
	}
}
