package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/codes"
	"github.com/lowp/lowp/internal/round"
)

type codeReport struct {
	Code    string    `json:"code"`
	Binary  string    `json:"binary"`
	Value   jsonFloat `json:"value"`
	Class   string    `json:"class"`
	Decimal string    `json:"decimal"` // with every digit of a 64-bit integer, which Value lacks
}

func describeCode(c codes.Code) *codeReport {
	return &codeReport{c.Hex(), c.Fields(), jsonFloat(c.Value()), c.Class(), c.Decimal()}
}

func (c *codeReport) print(w io.Writer, label string) {
	if c != nil {
		fmt.Fprintf(w, "%s%s\t%s\t%s\t%s\n", label, c.Code, c.Binary, c.Decimal, c.Class)
	}
}

type typeReport struct {
	Type        lowp.Type     `json:"type"`
	Bits        int           `json:"bits"`
	Max         *codeReport   `json:"max"`
	MinNormal   *codeReport   `json:"min_normal,omitempty"`
	MinPositive *codeReport   `json:"min_positive,omitempty"`
	Codes       []*codeReport `json:"codes,omitempty"`
}

func inspectType(cmd *cobra.Command, t lowp.Type) error {
	largest, leastNormal, least := codes.Limits(t)
	r := typeReport{Type: t, Bits: t.Bits(), Max: describeCode(largest)}
	if t.IsFloat() {
		r.MinNormal, r.MinPositive = describeCode(leastNormal), describeCode(least)
	}
	for _, c := range codes.All(t) {
		r.Codes = append(r.Codes, describeCode(c))
	}
	return report(cmd, r, func(w io.Writer) {
		fmt.Fprintf(w, "%v: %d bits\n", t, r.Bits)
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
	c, flags, err := codes.Parse(t, text, mode)
	if err != nil {
		return err
	}
	r := valueReport{Type: t, Input: strings.TrimSpace(text), Flags: []string{}, Result: describeCode(c)}
	for i, name := range []string{"inexact", "overflow", "underflow", "nan"} {
		if flags&[]round.Flags{round.Inexact, round.Overflow, round.Underflow, round.NaN}[i] != 0 {
			r.Flags = append(r.Flags, name)
		}
	}
	if up, ok := c.Neighbour(true); ok {
		r.NextUp = describeCode(up)
	}
	if down, ok := c.Neighbour(false); ok {
		r.NextDown = describeCode(down)
	}
	return report(cmd, r, func(w io.Writer) {
		fmt.Fprintf(w, "%s as %v: %s\n", r.Input, t, cmp.Or(strings.Join(r.Flags, ", "), "exact"))
		r.NextUp.print(w, "next up\t")
		r.Result.print(w, "result\t")
		r.NextDown.print(w, "next down\t")
	})
}

// shieldNegatives keeps the flag parser off the number in "inspect e4m3 -0.3".
func shieldNegatives(args []string) {
	for i, arg := range args {
		if _, _, err := codes.Parse(lowp.F64, arg, lowp.Mode{}); err == nil && strings.HasPrefix(arg, "-") {
			args[i] = " " + arg
		}
	}
}
