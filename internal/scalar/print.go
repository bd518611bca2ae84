package scalar

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/lowp/lowp/internal/format"
)

// String returns the shortest decimal that parses back to x.
func String[T Value](x T) string { return strconv.FormatFloat(shortest(x), 'g', -1, 64) }

// shortest returns the decimal of the fewest digits that rounds to x, and of
// those the nearest. It returns it as a float64, which prints as those digits.
func shortest[T Value](x T) float64 {
	v := x.Float64()
	// Below a million a whole number is printed without an exponent, so writing
	// 448 as 450 would lose the truth and save nothing.
	if !IsFinite(x) || v == math.Trunc(v) && math.Abs(v) < 1e6 {
		return v
	}
	for digits := 1; ; digits++ {
		for _, text := range decimalsAround(math.Abs(v), digits) {
			candidate, _ := ParseNumber(text, format.Of(x.Type()).Precision()) // text is well formed
			candidate.Neg = v < 0
			if back, err := inRange[T](candidate); err == nil && back == clean(x) {
				decimal, _ := strconv.ParseFloat(text, 64)
				return math.Copysign(decimal, v)
			}
		}
	}
}

// decimalsAround returns the decimal of the given length nearest to a positive
// v, and then the next one up. The second can round to v when the first does
// not, because a power of two has a wider gap above it than below.
func decimalsAround(v float64, digits int) [2]string {
	nearest := strconv.FormatFloat(v, 'e', digits-1, 64)
	mantissa, exponent, _ := strings.Cut(nearest, "e")
	m, _ := strconv.Atoi(strings.Replace(mantissa, ".", "", 1))
	e, _ := strconv.Atoi(exponent)
	return [2]string{nearest, strconv.Itoa(m+1) + "e" + strconv.Itoa(e-digits+1)}
}

// Format prints x for package fmt: its value under the verbs of floats and
// strings, and its code under those of integers.
func Format[T Value](state fmt.State, verb rune, x T) {
	directive := fmt.FormatString(state, verb)
	_, hasPrecision := state.Precision()
	switch {
	case verb == 'v' && state.Flag('#'):
		fmt.Fprintf(state, "%T(%#x)", x, uint16(x))
	case verb == 's' || verb == 'q':
		fmt.Fprintf(state, directive, String(x))
	case strings.ContainsRune("vgG", verb) && !hasPrecision:
		fmt.Fprintf(state, directive, shortest(x))
	case strings.ContainsRune("vgGeEfF", verb):
		fmt.Fprintf(state, directive, x.Float64())
	default:
		fmt.Fprintf(state, directive, uint16(x))
	}
}

// FormatPair is Format for a byte that packs two values.
func FormatPair[P ~uint8, T Value](state fmt.State, verb rune, pair P, first, second T) {
	directive := fmt.FormatString(state, verb)
	switch {
	case verb == 'v' && state.Flag('#'):
		fmt.Fprintf(state, "%T(%#x)", pair, uint8(pair))
	case strings.ContainsRune("vsqgGeEfF", verb):
		fmt.Fprintf(state, "("+directive+", "+directive+")", first, second)
	default:
		fmt.Fprintf(state, directive, uint8(pair))
	}
}
