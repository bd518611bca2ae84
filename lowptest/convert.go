package lowptest

import (
	"fmt"
	"math"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/internal/format"
)

// Converted fails the test unless got has the bits that [cvt.To] gives for x
// in a mode. It reports whether it does, and lets the test go on.
//
// Knowing the input, it can say more than [Equal]: whether x is a tie, whether a
// subnormal became zero, and which other mode would give got.
func Converted[D, S cvt.Value](t TB, got D, x S, mode lowp.Mode) bool {
	t.Helper()
	if err := mode.Check(); err != nil {
		t.Errorf("cannot convert: %v", err)
		return false
	}
	c := conversion{numberOf(x), numberOf(got), mode, func(m lowp.Mode) number { return numberOf(cvt.To[D](x, m)) }}
	if c.gives(mode) {
		return true
	}
	t.Errorf("%v", c)
	return false
}

// A number is one element, whatever its Go type.
type number struct {
	typ   lowp.Type
	code  uint64
	value float64
}

func numberOf[T cvt.Value](x T) number {
	m := row([]T{x})
	code, _ := m.Code(0, 0) // every Value makes a valid matrix
	value, _ := m.At(0, 0)
	return number{m.Type(), code, value}
}

func (n number) String() string {
	return fmt.Sprintf("0x%0*x (%v)", (n.typ.Bits()+3)/4, n.code, n.value)
}

// A conversion is an input and a result to be judged.
type conversion struct {
	x, got number
	mode   lowp.Mode
	oracle func(lowp.Mode) number
}

func (c conversion) gives(mode lowp.Mode) bool { return c.oracle(mode).code == c.got.code }

// String describes a wrong result, with a line for each clue.
func (c conversion) String() string {
	want := c.oracle(c.mode)
	lines := []string{fmt.Sprintf("%v %v to %v: got %v, want %v", c.x.typ, c.x, want.typ, c.got, want)}
	down, up := c.oracle(c.rounding(lowp.Down)).value, c.oracle(c.rounding(lowp.Up)).value
	if down < c.x.value && c.x.value-down == up-c.x.value {
		lines = append(lines, fmt.Sprintf("the input is a tie between %v and %v", down, up))
	}
	if want.typ.IsFloat() && c.got.value == 0 && want.value != 0 && math.Abs(want.value) < math.Ldexp(1, format.Of(want.typ).Emin) {
		lines = append(lines, "got is zero where want is subnormal, as if flushed")
	}
	if math.IsNaN(c.got.value) && math.IsNaN(want.value) || c.got.value == want.value {
		lines = append(lines, "only the sign of a zero or the bits of a NaN differ")
	}
	if others := c.otherModes(); len(others) > 0 {
		lines = append(lines, "got would be right with "+strings.Join(others, " or "))
	}
	return strings.Join(lines, "\n")
}

func (c conversion) rounding(r lowp.Rounding) lowp.Mode {
	mode := c.mode
	mode.Rounding = r
	return mode
}

// otherModes names each change to one field of the mode under which got is right.
func (c conversion) otherModes() (changes []string) {
	toggled := c.mode
	if toggled.Saturate = !toggled.Saturate; c.gives(toggled) {
		changes = append(changes, fmt.Sprint("Saturate ", toggled.Saturate))
	}
	for _, r := range []lowp.Rounding{lowp.NearestEven, lowp.NearestAway, lowp.TowardZero, lowp.Up, lowp.Down, lowp.ToOdd} {
		if c.gives(c.rounding(r)) {
			changes = append(changes, fmt.Sprint("Rounding ", r))
		}
	}
	for _, policy := range []lowp.NaNPolicy{lowp.NaNKeep, lowp.NaNToZero, lowp.NaNAllOnes, lowp.NaNSignedAllOnes, lowp.NaNOppositeZero} {
		mode := c.mode
		if mode.NaN = policy; c.gives(mode) {
			changes = append(changes, fmt.Sprint("NaN ", policy))
		}
	}
	return changes
}
