package scalar

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/round"
)

// maxText is the longest text that is parsed. It is the number of digits that
// strconv keeps, and it bounds the work of comparing the text with a tie.
const maxText = 800

// Parse returns the number in s, rounded once. If that is out of range, the
// error comes with the result of the conversion.
func Parse[T Value](s string) (T, error) {
	t := T(0).Type()
	if len(s) > maxText {
		return 0, fmt.Errorf("%w: parsing %v: the text has %d bytes, over the limit of %d", lowp.ErrValue, t, len(s), maxText)
	}
	var x T
	v, err := parseToOdd(s)
	if err == nil {
		x, err = inRange[T](v)
	}
	if err != nil {
		err = fmt.Errorf("%w: parsing %q as %v: %w", lowp.ErrValue, s, t, err)
	}
	return x, err
}

// Unmarshal is Parse into x, which an error leaves as it was.
func Unmarshal[T Value](x *T, text []byte) error {
	parsed, err := Parse[T](string(text))
	if err == nil {
		*x = parsed
	}
	return err
}

// inRange rounds v, and returns strconv.ErrRange too if the type has nothing like it.
func inRange[T Value](v float64) (T, error) {
	rounder := round.New(T(0).Type(), 0, lowp.Mode{})
	code, flags := rounder.Round(format.FromFloat64(v), 0)
	if flags&round.Overflow != 0 || math.IsNaN(v) != math.IsNaN(T(code).Float64()) {
		return T(code), strconv.ErrRange
	}
	return T(code), nil
}

// parseToOdd returns a float64 that rounds to each value type as the number in s does.
func parseToOdd(s string) (float64, error) {
	const belowTies = 1<<40 - 1 // fraction bits that are zero in every tie of every value type
	v, err := strconv.ParseFloat(s, 64)
	switch {
	case errors.Is(err, strconv.ErrRange):
		return math.Copysign(math.MaxFloat64, v), nil
	case err != nil:
		return 0, strconv.ErrSyntax
	case v == 0 && !spellsZero(s):
		return math.Copysign(math.SmallestNonzeroFloat64, v), nil
	case v == 0 || math.IsInf(v, 0) || math.IsNaN(v) || math.Float64bits(v)&belowTies != 0:
		return v, nil
	}
	exact, ok := new(big.Rat).SetString(s)
	if !ok {
		return 0, strconv.ErrSyntax
	}
	return toOdd(v, exact.Cmp(new(big.Rat).SetFloat64(v))), nil
}

// toOdd turns the nearest float64 to a value on the given side of it into the
// neighbour of that value whose last bit is set. That one rounds to any
// narrower type as the value itself does.
func toOdd(nearest float64, side int) float64 {
	if side == 0 || math.Float64bits(nearest)&1 != 0 {
		return nearest
	}
	return math.Nextafter(nearest, math.Inf(side))
}

// spellsZero reports whether a well-formed number has only zeros before its exponent.
func spellsZero(s string) bool {
	exponent := "eE"
	if strings.ContainsAny(s, "xX") {
		exponent = "pP"
	}
	rest := strings.TrimLeft(s, "+-0._xX")
	return rest == "" || strings.ContainsAny(rest[:1], exponent)
}
