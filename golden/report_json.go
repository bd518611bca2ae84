package golden

import (
	"encoding/json"
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/report"
)

// MarshalJSON returns what lowp compare --json prints.
func (r Report) MarshalJSON() ([]byte, error) { return json.Marshal(r.wire()) }

// MarshalJSON returns what lowp check --json prints for one case.
func (r CheckReport) MarshalJSON() ([]byte, error) { return json.Marshal(r.wire()) }

// MarshalJSON returns what lowp check --json prints for a folder of cases.
func (r SuiteReport) MarshalJSON() ([]byte, error) {
	w := report.Suite{Pass: r.Pass(), Cases: each(r.Cases, func(c CaseReport) report.Case {
		if c.Err != nil {
			return report.Case{Name: c.Name, Error: c.Err.Error()}
		}
		return report.Case{Name: c.Name, Check: c.Report.wire()}
	})}
	w.Right, w.Wrong, w.Errors = r.Counts()
	return json.Marshal(w)
}

// each converts the items of a slice. The result is never nil, which JSON would write as null.
func each[T, U any](items []T, convert func(T) U) []U {
	converted := make([]U, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

func (r Report) wire() *report.Comparison {
	return &report.Comparison{
		Pass: r.Pass, Reason: r.Reason, Tolerance: fmt.Sprint(r.Tolerance),
		GotType: r.GotType.Unpacked(), WantType: r.WantType.Unpacked(), Rows: r.Rows, Cols: r.Cols,
		Different: r.Different, Outside: r.Outside, NonFinite: r.NonFinite,
		MaxAbs: report.Float(r.MaxAbs), MaxRel: report.Float(r.MaxRel), MaxULP: r.MaxULP, MERE: report.Float(r.MERE), MARE: report.Float(r.MARE),
		Failures: report.Box(r.Failures), Groups: each(r.Groups, GroupReport.wire), Causes: each(r.Causes, Cause.wire),
		Histogram: each(r.Histogram, func(b Bin) report.Bin { return report.Bin(b) }),
		Worst: each(r.Worst, func(d Difference) report.Difference {
			return report.Difference{
				Row: d.Row, Col: d.Col, GotCode: hexCode(r.GotType, d.GotBits), WantCode: hexCode(r.WantType, d.WantBits),
				Got: report.Float(d.Got), Want: report.Float(d.Want), ULP: d.ULP,
			}
		}),
	}
}

func (r CheckReport) wire() *report.Check {
	w := &report.Check{
		Pass: r.Pass, Verdict: string(r.Verdict), Detail: r.Detail, Probe: r.Probe, Failed: r.Failed, Failures: report.Box(r.Failures),
		Groups: each(r.Groups, GroupReport.wire), Causes: each(r.Causes, Cause.wire), Warnings: append([]string{}, r.Warnings...),
	}
	if r.Accumulation != nil {
		w.Accumulation = fmt.Sprint(r.Accumulation)
	}
	if b := r.Bound; b != nil {
		w.Bound = &report.Bound{Accumulator: b.Accumulator.String(), Slack: report.Float(b.Slack), Loose: b.Loose}
	}
	if r.Comparison.GotType.Valid() {
		w.Comparison = r.Comparison.wire()
	}
	return w
}

func hexCode(t lowp.Type, code uint64) string { return fmt.Sprintf("0x%0*X", (t.Bits()+3)/4, code) }

func (g GroupReport) wire() report.Group { return report.Group(g) }

func (c Cause) wire() report.Cause {
	w := report.Cause{Kind: string(c.Kind), Detail: c.Detail, Operand: c.Operand}
	if c.KTo > c.KFrom {
		w.K = &report.Range{From: c.KFrom, To: c.KTo}
	}
	return w
}
