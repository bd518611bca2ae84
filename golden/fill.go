package golden

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/enum"
	"github.com/lowp/lowp/internal/format"
)

// Fill says how the values of an input are drawn; [ParseFill] makes one. The
// zero Fill suits the type: spread for a block-scaled one, codes for FP4 and
// FP6, integer for integers, and otherwise uniform.
type Fill struct {
	kind fillKind
	args [2]float64
}

// Equal reports whether f == g. It lets go-cmp compare the structs that hold a Fill.
func (f Fill) Equal(g Fill) bool { return f == g }

type fillKind uint8

const (
	fillAuto fillKind = iota
	fillUniform
	fillNormal
	fillInteger
	fillSpread
	fillConstant
	fillIdentity
	fillCodes
	fillProbe
)

type fillSyntax struct {
	name     string
	defaults []float64
	limit    float64 // of the arguments' magnitudes, so that every value fits a float32
	whole    bool
}

var fillSyntaxes = []fillSyntax{
	fillAuto:     {name: "auto"},
	fillUniform:  {"uniform", []float64{-1, 1}, 1e37, false},
	fillNormal:   {"normal", []float64{0, 1}, 1e37, false},
	fillInteger:  {"integer", []float64{-2, 2}, 1 << 24, true},
	fillSpread:   {"spread", []float64{-4, 4}, 127, true},
	fillConstant: {"constant", []float64{1}, math.MaxFloat32, false},
	fillIdentity: {name: "identity"},
	fillCodes:    {name: "codes"},
	fillProbe:    {"probe", []float64{maxProbeBits}, maxProbeBits, true},
}

// ParseFill reads a fill's name, in any letter case, followed by all of its
// numbers or none. Here they are with their defaults:
//
//	uniform:-1:1   real numbers between the two
//	normal:0:1     a mean and a deviation; a sum of twelve uniform numbers
//	integer:-2:2   whole numbers, both ends included
//	spread:-4:4    uniform:-1:1 times 2^e, with e drawn for each block of a
//	               block-scaled input and for each element of a plain one
//	constant:1     one value
//	identity       one where the index along K equals the other, else zero
//	codes          every finite code of the element type, equally likely
//	probe:24       inputs on which every order of summation gives the same bits, on
//	               any accumulator of so many bits, 8 to 24; for both operands or neither
//	auto           the zero Fill
func ParseFill(text string) (Fill, error) {
	fields := strings.Split(text, ":")
	name := strings.ToLower(strings.TrimSpace(fields[0]))
	kind := slices.IndexFunc(fillSyntaxes, func(s fillSyntax) bool { return s.name == name })
	if kind < 0 {
		return Fill{}, fmt.Errorf("%w: fill %q is none of uniform, normal, integer, spread, constant, identity, codes, probe, auto", lowp.ErrOption, text)
	}
	f, syntax := defaultFill(fillKind(kind)), fillSyntaxes[kind]
	if len(fields) > 1 && len(fields)-1 != len(syntax.defaults) {
		return Fill{}, fmt.Errorf("%w: fill %q does not have the form of %v", lowp.ErrOption, text, f)
	}
	for i, field := range fields[1:] {
		x, err := strconv.ParseFloat(strings.TrimSpace(field), 64)
		if err != nil || !(math.Abs(x) <= syntax.limit) {
			return Fill{}, fmt.Errorf("%w: fill %q: %q is not a number within ±%g", lowp.ErrOption, text, field, syntax.limit)
		}
		if syntax.whole && x != math.Trunc(x) {
			return Fill{}, fmt.Errorf("%w: fill %q: %q is not a whole number", lowp.ErrOption, text, field)
		}
		f.args[i] = x
	}
	switch {
	case f.kind == fillProbe && f.args[0] < minProbeBits:
		return Fill{}, fmt.Errorf("%w: fill %q: an accumulator has %d to %d bits", lowp.ErrOption, text, minProbeBits, maxProbeBits)
	case f.kind == fillNormal && f.args[1] < 0:
		return Fill{}, fmt.Errorf("%w: fill %q has a negative deviation", lowp.ErrOption, text)
	case f.kind != fillNormal && len(syntax.defaults) == 2 && f.args[0] > f.args[1]:
		return Fill{}, fmt.Errorf("%w: fill %q has its low end above its high end", lowp.ErrOption, text)
	}
	return f, nil
}

const minProbeBits, maxProbeBits = 8, 24

// Probe returns the fill whose sums are the same in every order on an accumulator of
// so many bits, so that a kernel can be checked with ==. Zero is float32's 24, and FP8
// on Hopper has 14. The methods of [Matmul] refuse a width that is not from 8 to 24.
func Probe(bits int) Fill { return Fill{fillProbe, [2]float64{float64(cmp.Or(bits, maxProbeBits))}} }

func (f Fill) probeBits() int { return int(f.args[0]) }

func defaultFill(kind fillKind) Fill {
	f := Fill{kind: kind}
	copy(f.args[:], fillSyntaxes[kind].defaults)
	return f
}

// String returns the fill as [ParseFill] reads it, with all its numbers.
func (f Fill) String() string {
	text := fillSyntaxes[f.kind].name
	for i := range fillSyntaxes[f.kind].defaults {
		text += ":" + strconv.FormatFloat(f.args[i], 'g', -1, 64)
	}
	return text
}

// MarshalText returns what String does.
func (f Fill) MarshalText() ([]byte, error) { return []byte(f.String()), nil }

// UnmarshalText accepts what [ParseFill] does.
func (f *Fill) UnmarshalText(text []byte) error { return enum.Unmarshal(f, text, ParseFill) }

// orSuited returns f, or for the zero Fill the one that suits a type.
func (f Fill) orSuited(t lowp.Type, scaled bool) Fill {
	switch {
	case f.kind != fillAuto:
		return f
	case scaled: // equal scales would hide a kernel that reads the wrong one
		return defaultFill(fillSpread)
	case !t.IsFloat() && !format.Of(t).Signed:
		return Fill{fillInteger, [2]float64{0, 4}}
	case !t.IsFloat():
		return defaultFill(fillInteger)
	case t.Bits() < 8:
		return defaultFill(fillCodes)
	}
	return defaultFill(fillUniform)
}
