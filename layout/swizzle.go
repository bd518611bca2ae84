package layout

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/enum"
)

// A Swizzle permutes the byte offsets of a tile by XOR: CuTe's Swizzle<B,M,S>, or several of them in turn.
// The zero Swizzle moves nothing.
//
// Offsets count bytes. <B,M,S> on elements of 2^k bytes is <B,M+k,S> here, and NVIDIA's 32, 64 and 128-byte
// modes are <1,4,3>, <2,4,3> and <3,4,3>.
type Swizzle struct {
	steps []xorStep
}

// An xorStep XORs the bits of an offset that start at from into those that start at to.
type xorStep struct{ bits, from, to uint8 }

func (x xorStep) base() int  { return int(min(x.from, x.to)) }
func (x xorStep) shift() int { return int(x.from) - int(x.to) }

// maxSwizzleBits keeps every bit that a swizzle touches within a 32-bit int.
const maxSwizzleBits = 30

// NewSwizzle returns Swizzle<bits,base,shift>. It leaves the lowest base bits of an offset alone and XORs the
// next bits of them with those shift places higher. A negative shift changes the higher field instead.
// It needs bits ≥ 0, base ≥ 0, |shift| ≥ bits, and bits + base + |shift| ≤ 30.
func NewSwizzle(bits, base, shift int) (Swizzle, error) {
	distance := max(shift, -shift)
	var fault string
	switch {
	case bits < 0 || base < 0:
		fault = "B and M cannot be negative"
	case distance < bits:
		fault = "|S| must be at least B, or the two fields of bits overlap"
	case max(base, distance) > maxSwizzleBits || bits+base+distance > maxSwizzleBits:
		fault = fmt.Sprintf("B + M + |S| cannot exceed %d", maxSwizzleBits)
	case bits == 0:
		return Swizzle{}, nil
	default:
		return Swizzle{[]xorStep{{uint8(bits), uint8(base + max(shift, 0)), uint8(base + max(-shift, 0))}}}, nil
	}
	return Swizzle{}, fmt.Errorf("%w: swizzle <%d,%d,%d>: %s", lowp.ErrOption, bits, base, shift, fault)
}

var swizzleSyntax = regexp.MustCompile(`^(?i:swizzle)?\s*(<?)\s*(-?\d+)\s*,\s*(-?\d+)\s*(?:,\s*(-?\d+)\s*)?(>?)$`)

// ParseSwizzle reads "<3,4,3>", "3,4,3", "Swizzle<3,4,3>" or "none". If S is left out, it is B.
// A composition joins its steps with "+" in the order that they apply, as in "<1,6,-2>+<1,6,2>".
func ParseSwizzle(text string) (Swizzle, error) {
	var s Swizzle
	if strings.EqualFold(strings.TrimSpace(text), "none") {
		return s, nil
	}
	for part := range strings.SplitSeq(text, "+") {
		bms, ok := parseSwizzleStep(strings.TrimSpace(part))
		if !ok {
			return Swizzle{}, fmt.Errorf("%w: swizzle %q: want B,M,S such as 3,4,3, several joined by +, or none", lowp.ErrOption, text)
		}
		step, err := NewSwizzle(bms[0], bms[1], bms[2])
		if err != nil {
			return Swizzle{}, err
		}
		s.steps = append(s.steps, step.steps...)
	}
	return s, nil
}

func parseSwizzleStep(text string) (bms [3]int, ok bool) {
	m := swizzleSyntax.FindStringSubmatch(text)
	if m == nil || len(m[1]) != len(m[5]) {
		return bms, false
	}
	if m[4] == "" {
		m[4] = m[2]
	}
	for i := range bms {
		var err error
		if bms[i], err = strconv.Atoi(m[2+i]); err != nil {
			return bms, false
		}
	}
	return bms, true
}

// Then returns the swizzle that applies s and then next.
func (s Swizzle) Then(next Swizzle) Swizzle { return Swizzle{slices.Concat(s.steps, next.steps)} }

// Inverse returns the swizzle that undoes s. A single step is its own inverse; a composition need not be.
func (s Swizzle) Inverse() Swizzle {
	steps := slices.Clone(s.steps)
	slices.Reverse(steps)
	return Swizzle{steps}
}

// IsZero reports whether s has no steps.
func (s Swizzle) IsZero() bool { return len(s.steps) == 0 }

// Steps returns B, M and S of each step, in the order that they apply.
func (s Swizzle) Steps() [][3]int {
	steps := make([][3]int, len(s.steps))
	for i, x := range s.steps {
		steps[i] = [3]int{int(x.bits), x.base(), x.shift()}
	}
	return steps
}

// Offset returns where s puts the byte at the given offset.
func (s Swizzle) Offset(offset int) int {
	for _, x := range s.steps {
		offset ^= offset >> x.from & (1<<x.bits - 1) << x.to
	}
	return offset
}

// Span returns the size of the aligned blocks of bytes that s permutes, each within itself.
// A tile must be a whole number of them.
func (s Swizzle) Span() int {
	span := 1
	for _, x := range s.steps {
		span = max(span, 1<<(x.to+x.bits))
	}
	return span
}

// run returns the size of the aligned runs of bytes that s moves whole.
func (s Swizzle) run() int {
	base := maxSwizzleBits
	for _, x := range s.steps {
		base = min(base, x.base())
	}
	return 1 << base
}

// String returns the form that [ParseSwizzle] reads: "<3,4,3>", "<1,6,-2>+<1,6,2>" or "none".
func (s Swizzle) String() string {
	if s.IsZero() {
		return "none"
	}
	parts := make([]string, len(s.steps))
	for i, x := range s.steps {
		parts[i] = fmt.Sprintf("<%d,%d,%d>", x.bits, x.base(), x.shift())
	}
	return strings.Join(parts, "+")
}

// MarshalText returns what String does.
func (s Swizzle) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText accepts what [ParseSwizzle] does.
func (s *Swizzle) UnmarshalText(text []byte) error { return enum.Unmarshal(s, text, ParseSwizzle) }
