package rounding

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/fp8"
	"github.com/lowp/lowp/lowptest"
)

// inputs are mostly E4M3's values and ties with their neighbours, where faults
// hide. Any adds NaNs, infinities and what is far out of range.
var inputs = rapid.SliceOfN(rapid.OneOf(lowptest.Boundaries[float32](lowp.E4M3), lowptest.Any[float32]()), 64, 64)

// agrees checks a cast up to its first wrong result. The zero Mode is nearest
// even without saturation; a cvt.Profile has those of CUDA, PyTorch and others.
func agrees(t lowptest.TB, cast func(float32) uint8, xs []float32) bool {
	t.Helper()
	for _, x := range xs {
		if !lowptest.Converted(t, fp8.E4M3(cast(x)), x, lowp.Mode{}) {
			return false
		}
	}
	return true
}

func TestE4M3(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { agrees(t, E4M3, inputs.Draw(t, "inputs")) })
}

// faults are mistakes that casts really have, each with what the message should say.
var faults = []struct {
	name, clue string
	cast       func(float32) uint8
}{
	{"breaks ties away from zero", "is a tie", func(x float32) uint8 {
		if bits := math.Float32bits(x); bits<<1 < 0xFF<<24 {
			x = math.Float32frombits(bits | 1)
		}
		return E4M3(x)
	}},
	{"flushes subnormals", "as if flushed", func(x float32) uint8 {
		if code := E4M3(x); code&0x78 != 0 {
			return code
		}
		return E4M3(x) & 0x80
	}},
	{"saturates", "Saturate true", func(x float32) uint8 {
		if math.Abs(float64(x)) > 448 {
			return E4M3(x)&0x80 | 0x7E
		}
		return E4M3(x)
	}},
	{"overflows before rounding", "448)", func(x float32) uint8 {
		if math.Abs(float64(x)) > 448 {
			return E4M3(x) | 0x7F
		}
		return E4M3(x)
	}},
}

// A recorder keeps a failure's message in place of failing.
type recorder struct{ message string }

func (*recorder) Helper()                             {}
func (r *recorder) Errorf(format string, args ...any) { r.message = fmt.Sprintf(format, args...) }

// Each fault must show within the hundred draws that rapid makes by default.
func TestFaultsAreCaught(t *testing.T) {
	for _, fault := range faults {
		var r recorder
		for seed := range 100 {
			if !agrees(&r, fault.cast, inputs.Example(seed)) {
				break
			}
		}
		t.Logf("a cast that %s:\n%s", fault.name, r.message)
		if !strings.Contains(r.message, fault.clue) {
			t.Errorf("%s: the message lacks %q", fault.name, fault.clue)
		}
	}
}
