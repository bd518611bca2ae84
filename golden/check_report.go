package golden

import (
	"fmt"
	"strings"

	"github.com/lowp/lowp/gemm"
)

// Verdict is the strongest statement that holds of a kernel's result.
type Verdict string

// The verdicts, from the strongest. All but the last pass.
const (
	VerdictExact Verdict = "exact" // it equals the exact result, rounded once
	VerdictChip  Verdict = "chip"  // it equals what a chip gives in some order of summation
	VerdictBound Verdict = "bound" // some order of summation on the accumulator might give it
	VerdictWrong Verdict = "wrong"
)

// CheckReport is the outcome of a check of a kernel's result.
type CheckReport struct {
	Pass    bool
	Verdict Verdict
	Detail  string // the verdict as a sentence for people, whose wording may change

	// Probe says that every order of summation gives the same result on these inputs, so that only equality passes.
	Probe bool
	// Accumulation is the chip and the order of a [VerdictChip].
	Accumulation gemm.Accumulation
	// Bound is set if the verdict rests on the error bound.
	Bound *BoundSummary

	// Failed counts the outputs that are wrong, and Failures is the least rectangle that holds them.
	Failed   int
	Failures Box
	// Groups has an entry for each group of a grouped product.
	Groups []GroupReport
	// Causes has the fault that reproduces the failures, if one was found.
	Causes   []Cause
	Warnings []string

	// Comparison is that of the result with the exact one, or with the case's golden.
	Comparison Report
}

// BoundSummary says how much an error bound allows.
type BoundSummary struct {
	Accumulator gemm.Accumulator
	// Slack is the error that is allowed, as a share of the outputs' size: the median over the rows.
	Slack float64
	// Loose says that the slack is over 1%, or would hide the loss of a typical product.
	Loose bool
}

// String returns the report as lines of text: the verdict and any warnings, and
// for a wrong result its places, its causes and its worst elements.
func (r CheckReport) String() string {
	var text strings.Builder
	outcome := "FAIL"
	if r.Pass {
		outcome = "PASS"
	}
	fmt.Fprintf(&text, "%s (%s): %s\n", outcome, r.Verdict, r.Detail)
	writePlaces(&text, r.Failures, r.Groups)
	for _, cause := range r.Causes {
		fmt.Fprintf(&text, "cause (%s): %s\n", cause.Kind, cause.Detail)
	}
	if !r.Pass && len(r.Causes) == 0 {
		fmt.Fprintln(&text, "no single known fault reproduces the failures")
	}
	for _, warning := range r.Warnings {
		fmt.Fprintf(&text, "warning: %s\n", warning)
	}
	if !r.Pass && len(r.Comparison.Worst) > 0 {
		writeTable(&text, r.Comparison.writeWorst)
	}
	return strings.TrimSuffix(text.String(), "\n")
}
