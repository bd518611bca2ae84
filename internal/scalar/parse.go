package scalar

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/enum"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/ieee"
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
	v, err := ParseNumber(s, format.Of(t).Precision())
	if err == nil {
		x, err = inRange[T](v)
	}
	if err != nil {
		err = fmt.Errorf("%w: parsing %q as %v: %w", lowp.ErrValue, s, t, err)
	}
	return x, err
}

// Unmarshal is Parse into x, which an error leaves as it was.
func Unmarshal[T Value](x *T, text []byte) error { return enum.Unmarshal(x, text, Parse[T]) }

// inRange rounds v, and returns strconv.ErrRange too if the type has nothing like it.
func inRange[T Value](v format.Number) (T, error) {
	rounder := round.New(T(0).Type(), 0, lowp.Mode{})
	code, flags := rounder.Round(v, 0)
	if flags&round.Overflow != 0 || (v.Class == format.NaN) != math.IsNaN(T(code).Float64()) {
		return T(code), strconv.ErrRange
	}
	return T(code), nil
}

// ParseNumber returns a number that rounds as the one in s does, to any type with
// at most so many significant bits. It takes what strconv.ParseFloat takes.
func ParseNumber(s string, precision int) (format.Number, error) {
	const farExponent = 2000                         // beyond the range of every type
	belowTies := uint64(1)<<max(52-precision, 0) - 1 // the fraction bits that are zero in every value and tie
	v, err := strconv.ParseFloat(s, 64)
	switch {
	case errors.Is(err, strconv.ErrRange):
		return format.Scaled(v < 0, 1, farExponent), nil
	case err != nil:
		return format.Number{}, strconv.ErrSyntax
	case v == 0 && !spellsZero(s):
		return format.Scaled(math.Signbit(v), 1, -farExponent), nil
	case v == 0 || !ieee.Finite(v) || math.Float64bits(v)&belowTies != 0:
		return format.FromFloat64(v), nil
	}
	exact, ok := new(big.Rat).SetString(s)
	if !ok {
		return format.Number{}, strconv.ErrSyntax
	}
	// Keep 128 bits, and in the last whether any more were set.
	cut := new(big.Float).SetPrec(128).SetMode(big.ToZero).SetRat(exact.Abs(exact))
	inexact, exp := cut.Acc() != big.Exact, cut.MantExp(nil)
	mant, _ := cut.SetMantExp(cut, 128-exp).Int(nil)
	words := mant.FillBytes(make([]byte, 16))
	x := format.Number{Exp: int32(exp - 1), Class: format.Nonzero, Neg: v < 0}
	if x.Hi, x.Lo = binary.BigEndian.Uint64(words), binary.BigEndian.Uint64(words[8:]); inexact {
		x.Lo |= 1
	}
	return x, nil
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
