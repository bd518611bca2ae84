package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/lowp/lowp/gemm"
)

// Identification is a gemm.Identification.
type Identification struct {
	Outputs   int            `json:"outputs"`
	Sampled   int            `json:"sampled"`
	Tried     int            `json:"tried"`
	Ambiguous bool           `json:"ambiguous"`
	Matches   []Candidate    `json:"matches"`
	Nearest   []Candidate    `json:"nearest"`
	Bounds    []BoundOutcome `json:"bounds"`
}

// Candidate is a gemm.Candidate.
type Candidate struct {
	Accumulate string `json:"accumulate"`
	Matched    int    `json:"matched"`
	Chips      []Chip `json:"chips"`
}

// Chip is a gemm.ChipModel.
type Chip struct {
	Name        string `json:"name"`
	Instruction string `json:"instruction"`
	Confirmed   bool   `json:"confirmed"`
}

// BoundOutcome is a gemm.BoundReport.
type BoundOutcome struct {
	Accumulator string        `json:"accumulator"`
	Outside     int           `json:"outside"`
	Worst       BoundedOutput `json:"worst"`
}

// BoundedOutput is a gemm.BoundedOutput.
type BoundedOutput struct {
	Row   int   `json:"row"`
	Col   int   `json:"col"`
	Got   Float `json:"got"`
	Want  Float `json:"want"`
	Lo    Float `json:"lo"`
	Hi    Float `json:"hi"`
	Ratio Float `json:"ratio"`
}

// NewIdentification returns the report of what gemm.Identify found.
func NewIdentification(found gemm.Identification) Identification {
	r := Identification{
		Outputs: found.Outputs, Sampled: found.Sampled, Tried: found.Tried, Ambiguous: len(found.Matches) > 1,
		Matches: newCandidates(found.Matches), Nearest: newCandidates(found.Nearest), Bounds: []BoundOutcome{},
	}
	for _, b := range found.Bounds {
		w := b.Worst
		r.Bounds = append(r.Bounds, BoundOutcome{b.Accumulator.String(), b.Outside,
			BoundedOutput{w.Row, w.Col, Float(w.Got), Float(w.Want), Float(w.Lo), Float(w.Hi), Float(w.Ratio)}})
	}
	return r
}

func newCandidates(candidates []gemm.Candidate) []Candidate {
	reports := make([]Candidate, len(candidates))
	for i, c := range candidates {
		reports[i] = Candidate{c.Accumulation.String(), c.Matched, []Chip{}}
		for _, m := range c.Models {
			reports[i].Chips = append(reports[i].Chips, Chip{m.Name, m.Instruction, m.Confirmed})
		}
	}
	return reports
}

// Print writes the report for people, with tabs between the cells of its table.
func (r Identification) Print(w io.Writer) {
	const shown = 5
	fmt.Fprintf(w, "Tried %d accumulations on %d of %d outputs.\n", r.Tried, r.Sampled, r.Outputs)
	switch n := len(r.Matches); n {
	case 0:
		fmt.Fprintln(w, "None reproduces the sample.")
	case 1:
		fmt.Fprintln(w, "One reproduces the sample:")
	default:
		fmt.Fprintf(w, "%d reproduce the sample, so this data cannot tell them apart. Simplest first:\n", n)
	}
	r.printCandidates(w, r.Matches[:min(shown, len(r.Matches))])
	if more := len(r.Matches) - shown; more > 0 {
		fmt.Fprintf(w, "  and %d more, which --json lists\n", more)
	}
	if r.Ambiguous && r.oneUnit() {
		fmt.Fprintf(w, "All use the unit of %s; only the order is open.\n", r.Matches[0].Chips[0].Name)
	}
	if len(r.Nearest) > 0 {
		fmt.Fprintln(w, "Nearest misses:")
		r.printCandidates(w, r.Nearest)
	}
	for _, b := range r.Bounds {
		if b.Outside == 0 {
			fmt.Fprintf(w, "D is inside the bound for %s.\n", b.Accumulator)
		} else {
			fmt.Fprintf(w, "D is outside the bound for %s, in %d of %d outputs.\n", b.Accumulator, b.Outside, r.Outputs)
		}
		x := b.Worst
		fmt.Fprintf(w, "  worst at (%d, %d): %.9g for %.9g, allowed %.9g to %.9g; %.3g times the bound\n",
			x.Row, x.Col, x.Got, x.Want, x.Lo, x.Hi, x.Ratio)
	}
}

// oneUnit reports whether every match is the same chip.
func (r Identification) oneUnit() bool {
	return !slices.ContainsFunc(r.Matches, func(c Candidate) bool {
		return len(c.Chips) == 0 || c.Chips[0] != r.Matches[0].Chips[0]
	})
}

func (r Identification) printCandidates(w io.Writer, candidates []Candidate) {
	for _, c := range candidates {
		fmt.Fprintf(w, "  %s\t%d/%d", c.Accumulate, c.Matched, r.Sampled)
		names := map[bool][]string{}
		for _, chip := range c.Chips {
			names[chip.Confirmed] = append(names[chip.Confirmed], chip.Name)
		}
		var groups []string
		if names[true] != nil {
			groups = append(groups, "confirmed on hardware: "+strings.Join(names[true], ", "))
		}
		if names[false] != nil {
			groups = append(groups, "published only: "+strings.Join(names[false], ", "))
		}
		if groups == nil {
			groups = []string{"lowp's own"}
		}
		fmt.Fprintf(w, "\t%s\n", strings.Join(groups, "; "))
	}
}
