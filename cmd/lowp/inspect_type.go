package main

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/round"
	"github.com/lowp/lowp/internal/scalar"
)

type codeReport struct {
	Code    string    `json:"code"`
	Binary  string    `json:"binary"`
	Value   jsonFloat `json:"value"`
	Class   string    `json:"class"`
	Decimal string    `json:"decimal"` // with every digit of a 64-bit integer, which Value lacks
}

func describeCode(t lowp.Type, code uint64) *codeReport {
	f := format.Of(t)
	return &codeReport{hexCode(t, code), binaryCode(f, code), jsonFloat(f.Float64(code)), className(f, code), f.Decimal(code)}
}

func hexCode(t lowp.Type, code uint64) string { return fmt.Sprintf("0x%0*X", (t.Bits()+3)/4, code) }

// binaryCode returns the bits, with spaces between sign, exponent and fraction.
func binaryCode(f *format.Format, code uint64) string {
	bits := fmt.Sprintf("%0*b", f.Bits, code)
	var exponent, fraction int // where they start
	if f.Signed && !f.Integer() {
		exponent = 1
	}
	if fraction = f.Bits; f.IEEELike() {
		fraction -= f.Mant
	}
	return strings.Join(strings.Fields(bits[:exponent]+" "+bits[exponent:fraction]+" "+bits[fraction:]), " ")
}

func className(f *format.Format, code uint64) string {
	switch x := f.Decode(code); {
	case f.Integer():
		return "integer"
	case x.Class == format.Nonzero && int(x.Exp) < f.Emin:
		return "subnormal"
	default:
		return [...]string{format.Zero: "zero", format.Nonzero: "normal", format.Inf: "inf", format.NaN: "nan"}[x.Class]
	}
}

func (c *codeReport) print(w io.Writer, label string) {
	if c != nil {
		fmt.Fprintf(w, "%s%s\t%s\t%s\t%s\n", label, c.Code, c.Binary, c.Decimal, c.Class)
	}
}

type typeReport struct {
	Type         lowp.Type     `json:"type"`
	Bits         int           `json:"bits"`
	ExponentBits *int          `json:"exponent_bits,omitempty"`
	FractionBits *int          `json:"fraction_bits,omitempty"`
	Bias         *int          `json:"bias,omitempty"`
	Max          *codeReport   `json:"max"`
	MinNormal    *codeReport   `json:"min_normal,omitempty"`
	MinPositive  *codeReport   `json:"min_positive,omitempty"`
	Codes        []*codeReport `json:"codes,omitempty"`
}

func inspectType(cmd *cobra.Command, t lowp.Type) error {
	r, limits := typeReport{Type: t, Bits: t.Bits(), Max: describeCode(t, format.Of(t).Max)}, t.Limits()
	describe := func(x float64) *codeReport { return describeCode(t, round.Float64(t, x, lowp.Mode{})) }
	if t.IsFloat() {
		if r.MinPositive = describe(limits.SmallestNonzero); limits.SmallestNormal != 0 {
			r.MinNormal = describe(limits.SmallestNormal)
		}
	}
	for code := uint64(0); t.Bits() <= 8 && code < 1<<t.Bits(); code++ {
		r.Codes = append(r.Codes, describeCode(t, code))
	}
	var fields string
	if spec, ok := t.Spec(); ok {
		r.ExponentBits, r.FractionBits, r.Bias = &spec.ExponentBits, &spec.FractionBits, &spec.Bias
		fields = fmt.Sprintf(" (exponent %d, fraction %d, bias %d)", spec.ExponentBits, spec.FractionBits, spec.Bias)
	}
	return report(cmd, r, func(w io.Writer) {
		fmt.Fprintf(w, "%v: %d bits%s\n", t, r.Bits, fields)
		r.Max.print(w, "max\t")
		r.MinNormal.print(w, "min normal\t")
		r.MinPositive.print(w, "min positive\t")
		if len(r.Codes) > 0 {
			fmt.Fprint(w, "\ncode\tbinary\tvalue\tclass\n")
		}
		for _, c := range r.Codes {
			c.print(w, "")
		}
	})
}

type valueReport struct {
	Type     lowp.Type   `json:"type"`
	Input    string      `json:"input"`
	Flags    []string    `json:"flags"`
	Result   *codeReport `json:"result"`
	NextUp   *codeReport `json:"next_up,omitempty"`
	NextDown *codeReport `json:"next_down,omitempty"`
}

func inspectValue(cmd *cobra.Command, t lowp.Type, text string, mode lowp.Mode) error {
	code, flags, err := parseCode(t, text, mode)
	if err != nil {
		return err
	}
	r := valueReport{Type: t, Input: strings.TrimSpace(text), Flags: []string{}, Result: describeCode(t, code)}
	for i, name := range []string{"inexact", "overflow", "underflow", "nan"} {
		if flags&[]round.Flags{round.Inexact, round.Overflow, round.Underflow, round.NaN}[i] != 0 {
			r.Flags = append(r.Flags, name)
		}
	}
	if up, ok := format.Of(t).Next(code, true); ok {
		r.NextUp = describeCode(t, up)
	}
	if down, ok := format.Of(t).Next(code, false); ok {
		r.NextDown = describeCode(t, down)
	}
	return report(cmd, r, func(w io.Writer) {
		fmt.Fprintf(w, "%s as %v: %s\n", r.Input, t, cmp.Or(strings.Join(r.Flags, ", "), "exact"))
		r.NextUp.print(w, "next up\t")
		r.Result.print(w, "result\t")
		r.NextDown.print(w, "next down\t")
	})
}

var codePattern = regexp.MustCompile(`^0(?:[xX][[:xdigit:]_]+|[bB][01_]+)$`)

// parseCode returns the code that text spells, as in 0x7E or 0b0101, or else the one
// that the number in text rounds to, once. The flags say what the rounding did.
func parseCode(t lowp.Type, text string, mode lowp.Mode) (uint64, round.Flags, error) {
	const maxText = 2000
	if text = strings.TrimSpace(text); len(text) > maxText {
		return 0, 0, fmt.Errorf("%w: the number has %d characters; the limit is %d", lowp.ErrValue, len(text), maxText)
	}
	if codePattern.MatchString(text) {
		code, err := strconv.ParseUint(text, 0, t.Bits())
		if err != nil {
			return 0, 0, fmt.Errorf("%w: %s is not a code of %d bits", lowp.ErrValue, text, t.Bits())
		}
		return code, 0, nil
	}
	x, err := scalar.ParseNumber(text, 64)
	if err != nil {
		return 0, 0, fmt.Errorf("%w: %q is neither a number nor a code such as 0x7E", lowp.ErrValue, text)
	}
	rounder := round.New(t, 0, mode)
	code, flags := rounder.Round(x, 0)
	return code, flags, nil
}

// shieldNegatives keeps the flag parser off the number in "inspect e4m3 -0.3".
func shieldNegatives(args []string) {
	for i, arg := range args {
		if _, _, err := parseCode(lowp.F64, arg, lowp.Mode{}); err == nil && strings.HasPrefix(arg, "-") {
			args[i] = " " + arg
		}
	}
}
