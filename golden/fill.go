package golden

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/internal/enum"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/host"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/mx"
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

// A drawer makes one input's values, row by row. Goldens depend on every step,
// so none can change. Its arithmetic is the same on every machine: integers, and
// single IEEE operations that a conversion keeps the compiler from fusing.
type drawer struct {
	Fill
	bits    *rand.ChaCha8
	element *format.Format
	block   mx.Block
	powers  []float64 // spread's factor for each block in the current rows
}

// newDrawer gives each input of a case, by its name, a stream of its own.
func newDrawer(f Fill, seed uint64, name string, element lowp.Type, block mx.Block) *drawer {
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], seed)
	copy(key[8:], name)
	return &drawer{Fill: f, bits: rand.NewChaCha8(key), element: format.Of(element), block: block}
}

// matrix rounds the values to t, to nearest and saturating.
func (d *drawer) matrix(ctx context.Context, t lowp.Type, rows, cols int) (lowp.Matrix, error) {
	m, err := lowp.NewMatrix(t, rows, cols)
	if err != nil || rows == 0 || cols == 0 {
		return m, err
	}
	if d.kind == fillSpread {
		if d.powers, err = host.Make[float64](parallel.Parts(cols, d.block.Cols)); err != nil {
			return lowp.Matrix{}, fmt.Errorf("drawing %v: %w", m, err)
		}
	}
	const pieceCols = 1 << 14
	values := make([]float64, min(cols, pieceCols))
	_, progress := parallel.Begin(ctx, int64(rows)*int64(cols))
	for r := range (parallel.Rectangle{Rows: rows, Cols: cols}).Pieces(pieceCols) {
		d.piece(values[:r.Cols], r.Row, r.Col)
		err := cvt.Matrix(m.Sub(r.Row, r.Col, 1, r.Cols), lowp.MatrixOf(1, r.Cols, values), lowp.Mode{Saturate: true}, cvt.Options{Workers: 1})
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return lowp.Matrix{}, err
		}
		progress.Add(int64(r.Cols))
	}
	return m, nil
}

// piece draws the values of a row from a column on.
func (d *drawer) piece(values []float64, row, col int) {
	if d.kind == fillSpread && col == 0 && row%d.block.Rows == 0 {
		for i := range d.powers {
			d.powers[i] = math.Float64frombits(uint64(1023+d.integer()) << 52)
		}
	}
	for i := range values {
		values[i] = d.value(row, col+i)
	}
}

func (d *drawer) value(row, col int) float64 {
	switch d.kind {
	case fillUniform:
		return d.uniform(d.args[0], d.args[1])
	case fillNormal:
		var sum int64
		for range 12 {
			sum += int64(d.bits.Uint64() >> 16)
		}
		return d.args[0] + float64(d.args[1]*float64(float64(sum-6<<48)*0x1p-48))
	case fillInteger:
		return float64(d.integer())
	case fillSpread:
		return d.uniform(-1, 1) * d.powers[col/d.block.Cols]
	case fillIdentity:
		if row == col {
			return 1
		}
		return 0
	case fillCodes:
		for {
			if x := d.element.Float64(d.bits.Uint64()); !math.IsNaN(x) && !math.IsInf(x, 0) {
				return x
			}
		}
	}
	return d.args[0]
}

func (d *drawer) uniform(low, high float64) float64 {
	return low + float64((high-low)*float64(float64(d.bits.Uint64()>>11)*0x1p-53))
}

// integer draws from the fill's range, whose 2^25 values at most leave no bias to speak of.
func (d *drawer) integer() int64 {
	low, high := int64(d.args[0]), int64(d.args[1])
	return low + int64(d.bits.Uint64()%uint64(high-low+1))
}
