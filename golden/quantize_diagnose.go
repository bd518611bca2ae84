package golden

import (
	"cmp"
	"context"
	"encoding"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/layout"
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

// diagnose names what reproduces a wrong result: a mistake in storing it, or other
// choices for the quantiser. It then says where the result differs even from that.
func (c *quantizeCase) diagnose(ctx context.Context, own differences) []Cause {
	for cause, got := range c.rearrangements {
		if c.compare(ctx, c.want, got, true).count == 0 {
			return []Cause{cause}
		}
	}
	// A variation that fits everywhere is best, and after that the one with the fewest changes.
	best, matches := own, []Quantize(nil)
	order := func(q Quantize, d differences) int {
		if len(matches) == 0 {
			return -1
		}
		return cmp.Or(btoi(d.count > 0)-btoi(best.count > 0), c.distance(q)-c.distance(matches[0]), d.count-best.count)
	}
	worthTrying := func(q Quantize) bool { return order(q, differences{}) <= 0 }
	for q, d := range c.variations(ctx, worthTrying) {
		switch {
		case d.unexplained, d.count > 0 && !own.unexplained: // the case's own choices account for as much
		case order(q, d) < 0:
			best, matches = d, []Quantize{q}
		case order(q, d) == 0:
			matches = append(matches, q)
		}
	}
	if best.unexplained {
		return c.commonFactor(ctx)
	}
	return append(c.nameMatches(matches, best.count == 0), best.causes()...)
}

// commonFactor returns a cause if the scale of every ordinary block, of several, is off by the same power of two.
func (c *quantizeCase) commonFactor(ctx context.Context) []Cause {
	got, blocks := c.got[scalesFile], 0
	var factor float64
	for n, b := range c.blocks(ctx) {
		if c.classes[n] != "" || c.repeatsScales() {
			continue
		}
		g, _ := got.At(b.scaleRow, b.scaleCol)
		w, _ := c.want.scales.At(b.scaleRow, b.scaleCol)
		if blocks++; blocks > 1 && g/w != factor {
			return nil
		}
		factor = g / w
	}
	if fraction, exp := math.Frexp(factor); blocks >= 8 && fraction == 0.5 && factor != 1 {
		detail := fmt.Sprintf("every ordinary block's scale is 2^%d times the golden's, as from a wrong largest exponent or bias", exp-1)
		return []Cause{{Kind: CauseFactor, Detail: detail}}
	}
	return nil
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
	if c.scalesPath == "" {
		return
	}
	f, _ := c.manifest.File(scalesFile)
	for _, f.Layout = range layout.Orders() {
		if !holdsScales(f.Layout) {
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
func (c *quantizeCase) variations(ctx context.Context, worthTrying func(Quantize) bool) iter.Seq2[Quantize, differences] {
	roundings := []lowp.Rounding{c.Rounding, lowp.NearestEven, lowp.NearestAway, lowp.TowardZero, lowp.Up, lowp.Down, lowp.ToOdd}
	return func(yield func(Quantize, differences) bool) {
		finite := c.finiteValues() // for the recipes that refuse the rest
		for _, q := range c.scaleChoices() {
			for i, rounding := range roundings {
				if q.Rounding = rounding; i > 0 && rounding == c.Rounding || !worthTrying(q) {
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

// distance says how far q is from the case. A rule is a plainer account than a recipe that happens to follow it.
func (c *quantizeCase) distance(q Quantize) int {
	return 2*len(c.changes(q)) + btoi(q.Recipe != c.Recipe)
}

// nameMatches returns the cause for the variations that fit best, if any do.
func (c *quantizeCase) nameMatches(matches []Quantize, everywhere bool) []Cause {
	if len(matches) == 0 {
		return nil
	}
	var names []string
	for _, q := range matches {
		var flags []string
		for _, change := range c.changes(q) {
			flags = append(flags, change.Detail)
		}
		names = append(names, strings.Join(flags, " "))
	}
	detail := "the result is that of " + strings.Join(names, ", or of ")
	if !everywhere {
		detail += ", but for what follows"
	}
	return []Cause{{Kind: c.changes(matches[0])[0].Kind, Detail: detail}}
}
