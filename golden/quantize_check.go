package golden

import (
	"cmp"
	"context"
	"encoding"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/manifest"
	"github.com/lowp/lowp/layout"
	"github.com/lowp/lowp/tensorio"
)

// With one of these choices changed, a quantiser gives the kernel's result. So it may with [CauseRounding].
const (
	CauseRule   CauseKind = "scale-rule" // another [mx.Rule], or a search for the scale
	CauseRecipe CauseKind = "recipe"     // another [mx.Recipe]
)

// These say where else a quantiser's result differs. So do [CauseEncoding], [CauseSaturation],
// [CauseFlush] and [CauseGlobalScale].
const (
	CauseTies          CauseKind = "ties"           // on ties, or within float32's rounding of one
	CauseZeroBlocks    CauseKind = "zero-blocks"    // in blocks of zeros
	CauseTinyBlocks    CauseKind = "tiny-blocks"    // in blocks of values far below the rest
	CauseHugeBlocks    CauseKind = "huge-blocks"    // in blocks near float32's largest value
	CauseSpecialBlocks CauseKind = "special-blocks" // in blocks with a NaN or an infinity
)

// outputs are a quantiser's results as its vendor stores them, by the names of their files.
type outputs map[string]lowp.Matrix

// checkQuantize is [CheckCase] for a quantising kernel.
func checkQuantize(ctx context.Context, dir, got string, opt CheckOptions) (CheckReport, error) {
	c, err := readQuantizeCase(ctx, dir)
	if err != nil {
		return CheckReport{}, err
	}
	if sameFolder(dir, got) { // there the golden itself would pass for the result
		got = filepath.Join(dir, "got")
	}
	if err := c.readKernel(got); err != nil {
		return CheckReport{}, fmt.Errorf("the result: %w", err)
	}
	d := c.compare(ctx, c.want, c.got, false)
	report := CheckReport{Pass: d.count == 0, Verdict: VerdictWrong, Failed: d.count, Failures: d.box, Detail: c.describeOutcome(d)}
	switch {
	case !report.Pass:
		report.Causes = c.diagnose(ctx, d)
	case d.redrawn > 0:
		report.Verdict = VerdictBound
	default:
		report.Verdict = VerdictExact
	}
	if len(c.got) == 1 {
		report.Warnings = append(report.Warnings, "only the codes were checked; to check the scales too, give a folder with codes.bin and scales.bin")
	}
	if f, _ := c.manifest.File(scalesFile); report.Pass && !c.got[scalesFile].IsZero() {
		if _, sum, err := manifest.Checksum(ctx, c.scalesPath); err == nil && sum != f.SHA256 {
			report.Warnings = append(report.Warnings, "the padding of the scales differs from the golden's, which matters to a kernel that reads it")
		}
	}
	report.Comparison, err = CompareContext(ctx, c.got[codesFile], c.want.outputs[codesFile], CompareOptions{Worst: opt.Worst})
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return CheckReport{}, err
	}
	return report, nil
}

func sameFolder(a, b string) bool {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	return errFirst == nil && errSecond == nil && os.SameFile(first, second)
}

// A quantizeCase is a case that was written, and what a kernel made of it.
type quantizeCase struct {
	Quantize
	manifest   QuantizeManifest
	values     lowp.Matrix // what is quantised
	classes    []CauseKind // of each block: what is unusual about its values, if anything
	want       expectation
	got        outputs
	scalesPath string // the kernel's
}

func readQuantizeCase(ctx context.Context, dir string) (*quantizeCase, error) {
	m, err := ReadQuantizeManifest(dir)
	if err != nil {
		return nil, err
	}
	c, files := &quantizeCase{manifest: m}, outputs{}
	for _, f := range m.Files {
		if files[f.Name], err = f.Read(dir); err != nil {
			return nil, err
		}
	}
	if c.Quantize, err = m.Parameters.resolved(ctx); err != nil {
		return nil, fmt.Errorf("%s: %w: %w", dir, tensorio.ErrMalformed, err)
	}
	x := files[inputFile]
	delete(files, inputFile)
	delete(files, rotatedFile)
	if x.Rows() != c.Rows || x.Cols() != c.Cols || x.Type() != c.InType {
		return nil, fmt.Errorf("%s: %w: its input is %v, not %dx%d %v", dir, tensorio.ErrMalformed, x, c.Rows, c.Cols, c.InType)
	}
	if c.values, err = c.prepare(ctx, x); err != nil {
		return nil, err
	}
	if c.want, err = c.expect(ctx, c.Quantize, c.values); err != nil {
		return nil, err
	}
	if !maps.EqualFunc(files, c.want.outputs, sameBits) {
		return nil, fmt.Errorf("%s: %w: its files are not what its parameters give", dir, tensorio.ErrMalformed)
	}
	c.classes = c.classify(ctx)
	return c, ctx.Err()
}

// readKernel reads each of the case's outputs that the kernel wrote.
func (c *quantizeCase) readKernel(got string) error {
	info, err := os.Stat(got)
	if err != nil {
		return err
	}
	c.got, c.scalesPath = outputs{}, filepath.Join(got, scalesFile)
	for _, f := range c.manifest.Files {
		path := filepath.Join(got, f.Name)
		switch _, isOutput := c.want.outputs[f.Name]; {
		case !isOutput, !info.IsDir() && f.Name != codesFile:
			continue
		case !info.IsDir():
			path = got
		}
		// A kernel that takes a scale, such as the global one, need not write it.
		_, takesScales := c.want.outputs[inverseScalesFile]
		needed := f.Name == codesFile || !takesScales && (f.Name == scalesFile || f.Name == zeroPointsFile)
		m, err := f.ReadResult(path)
		if err == nil {
			c.got[f.Name] = m
		} else if needed || !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (c *quantizeCase) describeOutcome(d differences) string {
	names := strings.Join(slices.Sorted(maps.Keys(c.got)), ", ")
	switch {
	case d.bias != "":
		return "each code is a neighbour of its value, but " + d.bias
	case d.count > 0:
		return fmt.Sprintf("%d codes and %d scales differ from the golden's", d.count-d.scales, d.scales)
	case d.redrawn > 0:
		return "the scales are right, and each code is a neighbour of its value, as often as stochastic rounding would choose it"
	}
	return "equal to the golden in every bit that has a meaning: " + names
}

// diagnose names what reproduces a wrong result: a mistake in storing it, or other
// choices for the quantiser. It then says where the result differs even from that.
func (c *quantizeCase) diagnose(ctx context.Context, own differences) []Cause {
	for cause, got := range c.rearrangements {
		if c.compare(ctx, c.want, got, true).count == 0 {
			return []Cause{cause}
		}
	}
	best, matches := own, []Quantize(nil)
	for q, d := range c.variations(ctx) {
		switch {
		case d.unexplained, d.count > 0 && !own.unexplained: // the case's own choices account for as much
		case best.unexplained || d.count < best.count:
			best, matches = d, []Quantize{q}
		case d.count == best.count && len(matches) > 0:
			matches = append(matches, q)
		}
	}
	if best.unexplained {
		return nil
	}
	return append(c.nameMatches(matches, best.count == 0), best.causes()...)
}

// rearrangements yields the kernel's outputs with a mistake in storing them undone.
func (c *quantizeCase) rearrangements(yield func(Cause, outputs) bool) {
	with := func(name string, m lowp.Matrix) outputs {
		got := maps.Clone(c.got)
		got[name] = m
		return got
	}
	if codes := c.got[codesFile]; codes.Type().IsPacked() && codes.Cols()%2 == 0 {
		swapped := slices.Clone(codes.Bytes())
		for i, pair := range swapped {
			swapped[i] = pair<<4 | pair>>4
		}
		cause := Cause{Kind: CauseNibbles, Detail: "the two codes of each byte are swapped: the first belongs in the low nibble"}
		if !yield(cause, with(codesFile, lowp.MatrixOfBytes(codes.Type(), codes.Rows(), codes.Cols(), swapped))) {
			return
		}
	}
	f, _ := c.manifest.File(scalesFile)
	if _, given := c.got[scalesFile]; !given {
		return
	}
	for _, f.Layout = range layout.Orders() {
		if !f.Layout.IsScale() && f.Layout != layout.ND && f.Layout != layout.DN {
			continue
		}
		cause := Cause{Kind: CauseLayout, Detail: fmt.Sprintf("the scales are in the layout %v, not %v", f.Layout, c.ScaleLayout)}
		if scales, err := f.ReadResult(c.scalesPath); err == nil && !yield(cause, with(scalesFile, scales)) {
			return
		}
	}
}

// variations yields the case under other choices, with how the kernel's result
// differs from each. It leaves out those that the format cannot have.
func (c *quantizeCase) variations(ctx context.Context) iter.Seq2[Quantize, differences] {
	roundings := []lowp.Rounding{c.Rounding, lowp.NearestEven, lowp.NearestAway, lowp.TowardZero, lowp.Up, lowp.Down, lowp.ToOdd}
	return func(yield func(Quantize, differences) bool) {
		finite := c.finiteValues() // for the recipes that refuse the rest
		for _, q := range c.scaleChoices() {
			for i, rounding := range roundings {
				if q.Rounding = rounding; i > 0 && rounding == c.Rounding {
					continue
				}
				want, err := c.expect(ctx, q, c.values)
				if errors.Is(err, lowp.ErrValue) {
					want, err = c.expect(ctx, q, finite)
				}
				if err != nil {
					continue
				}
				d := c.compare(ctx, want, c.got, true)
				if !yield(q, d) {
					return
				}
				if d.wrongScale { // no rounding of the elements will mend that
					break
				}
			}
		}
	}
}

// scaleChoices returns the case under every recipe and rule, and with the search switched.
func (c *quantizeCase) scaleChoices() []Quantize {
	searched := c.Quantize
	searched.Search = !c.Search
	choices := []Quantize{searched}
	q := c.Quantize
	for q.Recipe = 0; isNamed(q.Recipe); q.Recipe++ {
		for q.Rule = 0; isNamed(q.Rule); q.Rule++ {
			choices = append(choices, q)
		}
	}
	return choices
}

func isNamed(value encoding.TextMarshaler) bool {
	_, err := value.MarshalText()
	return err == nil
}

// changes returns a cause for each choice in which q differs from the case, with the flag that would make it.
func (c *quantizeCase) changes(q Quantize) (changes []Cause) {
	add := func(differs bool, kind CauseKind, flag string) {
		if differs {
			changes = append(changes, Cause{Kind: kind, Detail: flag})
		}
	}
	add(q.Recipe != c.Recipe, CauseRecipe, "--profile "+q.Recipe.String())
	add(q.Rule != c.Rule, CauseRule, "--rule "+q.Rule.String())
	add(q.Search != c.Search, CauseRule, fmt.Sprint("--search=", q.Search))
	add(q.Rounding != c.Rounding, CauseRounding, "--round "+q.Rounding.String())
	return changes
}

// nameMatches returns the cause for the variations that fit best. Of those it names the ones with the fewest changes.
func (c *quantizeCase) nameMatches(matches []Quantize, everywhere bool) []Cause {
	if len(matches) == 0 {
		return nil
	}
	// A rule is the plainer account than a recipe that happens to follow it.
	rank := func(q Quantize) int { return 2*len(c.changes(q)) + btoi(q.Recipe != c.Recipe) }
	slices.SortStableFunc(matches, func(a, b Quantize) int { return rank(a) - rank(b) })
	var names []string
	for _, q := range matches {
		var flags []string
		for _, change := range c.changes(q) {
			flags = append(flags, change.Detail)
		}
		if rank(q) == rank(matches[0]) {
			names = append(names, strings.Join(flags, " "))
		}
	}
	detail := "the result is that of " + strings.Join(names, ", or of ")
	if !everywhere {
		detail += ", but for what follows"
	}
	return []Cause{{Kind: c.changes(matches[0])[0].Kind, Detail: detail}}
}
