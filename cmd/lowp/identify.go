package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cmd/lowp/internal/matarg"
	"github.com/lowp/lowp/gemm"
)

func newIdentifyCommand() *cobra.Command {
	var product productFlags
	var given gemm.Options
	var search gemm.IdentifyOptions
	cmd := &cobra.Command{
		Use:   "identify {A B | CASE} D",
		Short: "Find the matrix unit and the order along K that gave a device's product",
		Long: `Recompute a sample of D with each known matrix unit, promotion interval
and split of K, and report those that give every sampled output. What it prints
can be passed to 'lowp gemm --accumulate'.

If none does, it checks all of D against the error bounds of float32 and of
truncating units, says where D is worst, and exits with status 1.`,
		Example: `  lowp identify x.bin:e4m3:8x256 w.bin:e4m3:8x256 y.bin:f32:8x8 --trans-b`,
		Args:    caseOr("A", "B", "D"),
		RunE: func(cmd *cobra.Command, args []string) error {
			d, a, b, opt, err := readIdentified(cmd, args, &product, given)
			if err != nil {
				return err
			}
			found, err := gemm.Identify(cmd.Context(), d, a, b, opt, search)
			if err != nil {
				return err
			}
			r := newIdentifyReport(found)
			if err := report(cmd, r, r.print); err != nil || len(r.Matches) > 0 {
				return err
			}
			return errMismatch
		},
	}
	product.register(cmd)
	modeFlags(cmd, &given.Mode)
	epilogueFlag(cmd, &given.Epilogue)
	workersFlag(cmd, &given.Workers)
	byDefault("4096", countFlag(cmd, &search.Samples, "samples", "compare about N outputs"))
	return cmd
}

// readIdentified reads a result and the product that it is of: a case, or two operands and the flags.
func readIdentified(cmd *cobra.Command, args []string, product *productFlags, given gemm.Options) (d lowp.Matrix, a, b lowp.Operand, opt gemm.Options, err error) {
	if len(args) == 2 {
		c, err := loadCase(cmd, args[0], func(flag string) bool { return flag == "samples" })
		if err == nil && c.groups != nil {
			err = fmt.Errorf("%w: the case has groups; 'lowp check' finds the chip of a grouped product", lowp.ErrUnsupported)
		}
		if err != nil {
			return d, nil, nil, opt, err
		}
		c.opt.Workers = given.Workers
		d, err = readResult(cmd.Context(), c.manifest, args[1])
		return d, c.a, c.b[0], c.opt, err
	}
	if a, b, opt, err = product.load(cmd.Context(), args[0], args[1]); err == nil {
		d, err = matarg.ReadFloats(cmd.Context(), args[2])
	}
	opt.Mode, opt.Epilogue, opt.Workers = given.Mode, given.Epilogue, given.Workers
	return d, a, b, opt, err
}

type identifyReport struct {
	Outputs   int               `json:"outputs"`
	Sampled   int               `json:"sampled"`
	Tried     int               `json:"tried"`
	Ambiguous bool              `json:"ambiguous"`
	Matches   []candidateReport `json:"matches"`
	Nearest   []candidateReport `json:"nearest"`
	Bounds    []boundReport     `json:"bounds"`
}

type candidateReport struct {
	Accumulate string       `json:"accumulate"`
	Matched    int          `json:"matched"`
	Chips      []chipReport `json:"chips"`
}

type chipReport struct {
	Name        string `json:"name"`
	Instruction string `json:"instruction"`
	Confirmed   bool   `json:"confirmed"`
}

type boundReport struct {
	Accumulator string      `json:"accumulator"`
	Outside     int         `json:"outside"`
	Worst       worstReport `json:"worst"`
}

type worstReport struct {
	Row   int       `json:"row"`
	Col   int       `json:"col"`
	Got   jsonFloat `json:"got"`
	Want  jsonFloat `json:"want"`
	Lo    jsonFloat `json:"lo"`
	Hi    jsonFloat `json:"hi"`
	Ratio jsonFloat `json:"ratio"`
}

func newIdentifyReport(found gemm.Identification) identifyReport {
	r := identifyReport{
		Outputs: found.Outputs, Sampled: found.Sampled, Tried: found.Tried, Ambiguous: len(found.Matches) > 1,
		Matches: candidateReports(found.Matches), Nearest: candidateReports(found.Nearest), Bounds: []boundReport{},
	}
	for _, b := range found.Bounds {
		w := b.Worst
		r.Bounds = append(r.Bounds, boundReport{b.Accumulator.String(), b.Outside,
			worstReport{w.Row, w.Col, jsonFloat(w.Got), jsonFloat(w.Want), jsonFloat(w.Lo), jsonFloat(w.Hi), jsonFloat(w.Ratio)}})
	}
	return r
}

func candidateReports(candidates []gemm.Candidate) []candidateReport {
	reports := make([]candidateReport, len(candidates))
	for i, c := range candidates {
		reports[i] = candidateReport{c.Accumulation.String(), c.Matched, []chipReport{}}
		for _, m := range c.Models {
			reports[i].Chips = append(reports[i].Chips, chipReport{m.Name, m.Instruction, m.Confirmed})
		}
	}
	return reports
}

func (r identifyReport) print(w io.Writer) {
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
func (r identifyReport) oneUnit() bool {
	return !slices.ContainsFunc(r.Matches, func(c candidateReport) bool {
		return len(c.Chips) == 0 || c.Chips[0] != r.Matches[0].Chips[0]
	})
}

func (r identifyReport) printCandidates(w io.Writer, candidates []candidateReport) {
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
