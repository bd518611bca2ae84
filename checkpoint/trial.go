package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

// A Trial is what one way of quantising would cost and lose.
type Trial struct {
	Format   mx.Format  `json:"format"`
	Block    mx.Block   `json:"block"`
	Rule     *mx.Rule   `json:"rule,omitempty"`   // nil unless the scales are E8M0
	Recipe   *mx.Recipe `json:"recipe,omitempty"` // nil unless there is a global scale
	Search   bool       `json:"search,omitempty"`
	Bytes    int64      `json:"bytes"`
	*Quality            // nil if there is an error
	Error    string     `json:"error,omitempty"` // why the format cannot hold the values
	Worst    *Worst     `json:"worst,omitempty"` // nil unless the trial covers several tensors
}

// Worst is the tensor that lost most in a [Trial].
type Worst struct {
	Name string `json:"name"`
	SQNR Float  `json:"sqnr_db"`
}

// Candidates are the ways of quantising that a trial covers.
type Candidates struct {
	Formats []mx.Format // nil is all; each is tried under every scale rule or recipe
	// Block is each format's own if zero and, for float32 scales, the other usual ones too.
	Block mx.Block
	// Search adds, for each format, a trial with [mx.Options.Search].
	Search bool
}

// A Survey is a file's listing with what quantising its weights would cost and lose.
type Survey struct {
	Listing
	Tried  []string `json:"tried"` // the tensors that the trials cover
	Trials []Trial  `json:"trials"`
}

// Try quantises the weights of src in each of the ways, and keeps only the sizes
// and losses. The weights are those that opt includes or else, of those that it does
// not exclude or drop, the linear layers and experts. If lowp knows none by its name,
// they are all that the native convention would quantise.
func Try(ctx context.Context, src *tensorio.File, ways Candidates, opt Options) (Survey, error) {
	s, err := wholeFile(src)
	if err == nil {
		_, err = opt.check(s.String(), s.tensors)
	}
	if err == nil {
		err = s.checkUnderstood(opt.Drop)
	}
	if err != nil {
		return Survey{}, err
	}
	var layers, weights []input
	for _, t := range s.tensors {
		included := matchesAny(opt.Include, t)
		if t.Err() != nil || !t.Type().IsFloat() && t.Format() == 0 || !included && (len(opt.Include) > 0 || !isWeight(t)) ||
			matchesAny(opt.Exclude, t) || matchesAny(opt.Drop, t) {
			continue
		}
		in := input{Tensor: t, transposed: s.lies[t.Name()].opposes(packedOrder)}
		if r := roleOf(t); included || r == linear || r == expert || r == stack || ggufLinear.MatchString(t.Name()) {
			layers = append(layers, in)
		}
		weights = append(weights, in)
	}
	if len(layers) > 0 {
		weights = layers
	}
	if len(weights) == 0 {
		return Survey{}, fmt.Errorf("%v: %w: it has no float tensor of two dimensions or more to try", s, lowp.ErrOption)
	}
	survey := Survey{Listing: List(src)}
	for _, in := range weights {
		survey.Tried = append(survey.Tried, in.Name())
	}
	if survey.Trials, err = try(ctx, weights, ways, opt); err != nil {
		return Survey{}, err
	}
	return survey, nil
}

// TryTensor is [Try] for one tensor.
func TryTensor(ctx context.Context, t tensorio.Tensor, ways Candidates, opt Options) ([]Trial, error) {
	if err := t.Err(); err != nil {
		return nil, err
	}
	return try(ctx, []input{{Tensor: t}}, ways, opt)
}

func try(ctx context.Context, inputs []input, ways Candidates, opt Options) ([]Trial, error) {
	schemes := ways.schemes()
	trials, passes := make([]Trial, len(schemes)), int64(len(schemes))
	for i, s := range schemes {
		if err := s.check(tensorio.Native); err != nil {
			return nil, err
		}
		trials[i] = Trial{Format: s.format, Block: s.Block, Search: s.Search}
		if s.hasGlobal() {
			trials[i].Recipe = &s.Recipe
		} else if s.format.Scale() == lowp.E8M0 {
			trials[i].Rule = &s.Rule
		}
	}
	if slices.ContainsFunc(schemes, scheme.needsAmax) {
		passes++
	}
	var total int64
	for _, in := range inputs {
		total += passes * in.Size()
	}
	ctx, p, err := newPool(ctx, total, opt)
	if err != nil {
		return nil, err
	}
	for _, in := range inputs { // each is still in the system's cache for its later trials
		whole := &sharedRange{tensors: []tensorio.Tensor{in.Tensor}}
		for i, s := range schemes {
			if err := trials[i].add(ctx, p, in, s, whole, len(inputs) > 1); err != nil {
				return nil, err
			}
		}
	}
	return trials, nil
}

// add quantises one more tensor, which may be one of several.
func (t *Trial) add(ctx context.Context, p *pool, in input, s scheme, whole *sharedRange, several bool) error {
	entry := s.entry(tensorio.Native)
	entry.Shape = in.shape()
	if t.Bytes += entry.Size(); !s.needsAmax() {
		whole = nil
	}
	loss, err := s.stream(ctx, p, in, whole, func(band, mx.Matrix) error { return nil })
	switch {
	case err != nil && (s.format.Scale() == lowp.E8M0 || !errors.Is(err, lowp.ErrValue)):
		return err
	case t.Error != "":
	case err != nil:
		t.Quality, t.Worst, t.Error = nil, nil, cause(in.Tensor, err)
		if several {
			t.Error = in.Name() + ": " + t.Error
		}
	default:
		t.Quality = t.plus(qualityOf(loss))
		if sqnr := Float(loss.SQNR()); several && (t.Worst == nil || sqnr < t.Worst.SQNR || math.IsNaN(float64(sqnr))) {
			t.Worst = &Worst{in.Name(), sqnr}
		}
	}
	return nil
}

func (c Candidates) schemes() (all []scheme) {
	if len(c.Formats) == 0 {
		c.Formats = mx.Formats()
	}
	for _, f := range c.Formats {
		s := scheme{f, mx.Options{Block: cmp.Or(c.Block, f.Block())}}
		switch {
		case s.hasGlobal():
			for s.Recipe = mx.ModelOpt; s.Recipe <= mx.SingleLevel; s.Recipe++ {
				all = append(all, s)
			}
		case f.Scale() == lowp.E8M0:
			for s.Rule = mx.Floor; s.Rule <= mx.Even; s.Rule++ {
				all = append(all, s)
			}
		case c.Block == mx.Block{}:
			for _, s.Block = range []mx.Block{wholeTensor, perRow, f.Block(), {Rows: 1, Cols: 128}} {
				all = append(all, s)
			}
		default:
			all = append(all, s)
		}
		if c.Search {
			all = append(all, scheme{f, mx.Options{Block: cmp.Or(c.Block, f.Block()), Search: true}})
		}
	}
	return all
}
