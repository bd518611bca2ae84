package golden

import (
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format"
)

// Report is the outcome of [Compare].
type Report struct {
	Pass   bool
	Reason string // why it does not pass

	Tolerance         Tolerance
	GotType, WantType lowp.Type
	Rows, Cols        int

	// Different counts the elements whose bits differ, or between two types
	// their values.
	Different int
	// Outside counts the elements outside the tolerance. Only [MERE] and
	// [VerifyMixed], which judge the matrix as a whole, can pass with some.
	Outside int
	// NonFinite counts the elements with a NaN or an infinity against something
	// else. The maxima and the histogram leave them out.
	NonFinite int

	MaxAbs float64 // the largest |got - want|
	MaxRel float64 // the largest |got - want| / |want| where want is not zero
	MaxULP uint64  // the largest [Difference.ULP]

	// MERE and MARE are the mean and the maximum of |got - want| / (|want| +
	// 2^-14), with the difference rounded to float32, over the elements that
	// are unequal and not infinite. A NaN against a number makes MERE NaN.
	MERE, MARE float64

	// Failures is the least rectangle that holds the elements outside the tolerance.
	Failures Box
	// Groups has an entry for each of [CompareOptions.Groups].
	Groups []GroupReport

	Worst     []Difference // of the elements outside the tolerance, the furthest first
	Histogram []Bin        // of [Difference.ULP]: ascending, without empty bins
	Causes    []Cause      // of a failure, as far as they can be proved
}

// Difference is one element of got beside that of want.
type Difference struct {
	Row, Col          int
	GotBits, WantBits uint64
	Got, Want         float64 // exact, but for 64-bit integers beyond 2^53
	// ULP is the number of steps along the values of got's type from Got to
	// the nearest of them to Want. It is zero unless both are finite.
	ULP uint64
}

// Bin counts the elements that are Min to Max ULP from their goldens.
type Bin struct {
	Min, Max uint64
	Count    int
}

// String returns the report as lines of text: two at most for a pass, and the
// causes, worst elements and histogram too for a failure.
func (r Report) String() string {
	var text strings.Builder
	types := r.GotType.String()
	if r.WantType != r.GotType {
		types += " against " + r.WantType.String()
	}
	if r.Pass {
		fmt.Fprintf(&text, "PASS: %dx%d %s, %v\n", r.Rows, r.Cols, types, r.Tolerance)
	} else {
		fmt.Fprintf(&text, "FAIL: %dx%d %s, %v: %s\n", r.Rows, r.Cols, types, r.Tolerance, r.Reason)
	}
	if r.Different > 0 {
		r.writeCounts(&text)
	}
	if !r.Pass {
		writePlaces(&text, r.Failures, r.Groups)
		for _, cause := range r.Causes {
			fmt.Fprintf(&text, "likely cause: %s\n", cause.Detail)
		}
		writeTable(&text, r.writeWorst, r.writeHistogram)
	}
	return strings.TrimSuffix(text.String(), "\n")
}

// writePlaces says where the failures are.
func writePlaces(w io.Writer, failures Box, groups []GroupReport) {
	const listed = 16
	if failures.Rows > 1 || failures.Cols > 1 { // a lone one is in the table
		fmt.Fprintf(w, "the failures lie in %v\n", failures)
	}
	failing := 0
	for _, g := range groups {
		if g.Failed == 0 {
			continue
		}
		if failing++; failing <= listed {
			fmt.Fprintf(w, "group %d (expert %[1]d, %s): %d fail\n", g.Group, rangeText("row", g.Row, g.Rows), g.Failed)
		}
	}
	if failing > listed {
		fmt.Fprintf(w, "and %d more groups fail\n", failing-listed)
	}
}

// writeTable aligns the tab-separated cells that the parts write.
func writeTable(text *strings.Builder, parts ...func(io.Writer)) {
	table := tabwriter.NewWriter(text, 0, 0, 2, ' ', 0)
	for _, write := range parts {
		write(table)
	}
	_ = table.Flush() // a strings.Builder cannot fail
}

func (r Report) writeCounts(w io.Writer) {
	fmt.Fprintf(w, "%d different, %d outside", r.Different, r.Outside)
	if r.NonFinite > 0 {
		fmt.Fprintf(w, ", %d with NaN or Inf", r.NonFinite)
	}
	if r.NonFinite < r.Different {
		fmt.Fprintf(w, "; largest error %.4g absolute, %.4g relative, %d ULP", r.MaxAbs, r.MaxRel, r.MaxULP)
	}
	if _, ok := r.Tolerance.(MERE); ok {
		fmt.Fprintf(w, "; MERE %.4g, MARE %.4g", r.MERE, r.MARE)
	}
	fmt.Fprintln(w)
}

func (r Report) writeWorst(w io.Writer) {
	fmt.Fprintln(w, "\nrow\tcol\tgot\t\twant\t\tULP")
	for _, d := range r.Worst {
		distance := "-"
		if math.Abs(d.Got) <= math.MaxFloat64 && math.Abs(d.Want) <= math.MaxFloat64 {
			distance = strconv.FormatUint(d.ULP, 10)
		}
		fmt.Fprintf(w, "%d\t%d\t%s\t%s\t%s\t%s\t%s\n", d.Row, d.Col,
			codeText(r.GotType, d.GotBits), valueText(r.GotType, d.GotBits),
			codeText(r.WantType, d.WantBits), valueText(r.WantType, d.WantBits), distance)
	}
}

func (r Report) writeHistogram(w io.Writer) {
	const barWidth = 40
	fmt.Fprintln(w, "\nULP\telements")
	line := func(label string, count int) {
		bar := math.Ceil(barWidth * float64(count) / (float64(r.Rows) * float64(r.Cols)))
		if !(bar >= 0 && bar <= barWidth) { // only in a Report that Compare did not make
			bar = 0
		}
		fmt.Fprintf(w, "%s\t%d\t%s\n", label, count, strings.Repeat("#", int(bar)))
	}
	for _, bin := range r.Histogram {
		if bin.Min == bin.Max {
			line(fmt.Sprint(bin.Min), bin.Count)
		} else {
			line(fmt.Sprintf("%d-%d", bin.Min, bin.Max), bin.Count)
		}
	}
	if r.NonFinite > 0 {
		line("NaN or Inf", r.NonFinite)
	}
}

func codeText(t lowp.Type, code uint64) string { return fmt.Sprintf("0x%0*x", (t.Bits()+3)/4, code) }

// valueText returns a code's value with enough digits to tell it from any other.
func valueText(t lowp.Type, code uint64) string {
	f := format.Of(t)
	switch {
	case !t.Valid():
		return "?"
	case f.Integer():
		return f.Decimal(code)
	}
	return strconv.FormatFloat(f.Float64(code), 'g', -1, max(f.Bits, 32))
}
