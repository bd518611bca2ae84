package checkpoint

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"regexp"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/container"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

// A Target says what tensors are quantised to, and how they are stored.
type Target struct {
	Format mx.Format
	// Options are the quantiser's, but for Workers, which is ignored. NVFP4's
	// default recipe is the convention's own.
	mx.Options
	// Overrides give some of the selected tensors other formats. The first that matches counts.
	Overrides []Override
	// Convention names the parts. Every convention but the native one is for other
	// programs to load, and follows their rules on what is quantised. An output
	// whose name ends in .gguf implies [tensorio.GGML].
	Convention tensorio.Convention
	// DynamicActivations tells engines, in the model's configuration, to quantise
	// the inputs of FP8 layers to FP8 as they run. It changes no tensor.
	DynamicActivations bool
	// ScalesPath names a second file for the scales of a lone tensor, which a raw
	// or .npy output needs.
	ScalesPath string
}

// An Override is a format for the tensors that match a pattern; see [Options].
// The Target's rule, recipe and other options carry over where they apply.
type Override struct {
	Pattern string
	Format  mx.Format
	Block   mx.Block // zero is the format's own
}

// Quantize writes src to out with the selected tensors quantised and the rest
// copied. The output is a folder if out is one or ends in a separator, or if src
// is a folder and out has no extension of a file of tensors.
func Quantize(ctx context.Context, src *tensorio.File, out string, to Target, opt Options) (Report, error) {
	s, err := wholeFile(src)
	if err != nil {
		return Report{}, err
	}
	return quantize(ctx, s, out, to, opt)
}

// QuantizeTensor is [Quantize] for t alone, which is a tensor of src or part of one.
func QuantizeTensor(ctx context.Context, src *tensorio.File, t tensorio.Tensor, out string, to Target, opt Options) (Report, error) {
	s, err := oneTensor(src, t)
	if err != nil {
		return Report{}, err
	}
	return quantize(ctx, s, out, to, opt)
}

func quantize(ctx context.Context, src source, out string, to Target, opt Options) (Report, error) {
	toGGUF := container.Of(out) == container.GGUF || out == "" && src.kind() == container.GGUF && src.whole
	if toGGUF && to.Convention == tensorio.Native {
		to.Convention = tensorio.GGML
	}
	switch ggml := to.Convention == tensorio.GGML; {
	case ggml && (src.kind() != container.GGUF || !src.whole):
		return Report{}, fmt.Errorf("%v: %w", src, errNeedsGGUF)
	case ggml != toGGUF:
		return Report{}, fmt.Errorf("%s: %w: the convention ggml and an output that ends in .gguf go together", out, lowp.ErrOption)
	case to.ScalesPath != "" && container.Of(out) != container.Safetensors && to.Convention != tensorio.Native:
		return Report{}, fmt.Errorf("%s: %w: a convention needs a .safetensors output", out, lowp.ErrOption)
	}
	q := &quantizer{Target: to, src: src, loader: loaders[to.Convention], patterns: len(opt.Include) > 0}
	if err := q.findSchemes(); err != nil {
		return Report{}, err
	}
	if to.DynamicActivations && (q.describe == nil || src.model.config == nil || src.Folder() == "" || !src.toFolder(out) || !slices.ContainsFunc(q.schemes, scheme.isFP8)) {
		return Report{}, fmt.Errorf("%v: %w: dynamic activations are a setting in config.json, so they need folders as input and output, "+
			"FP8 weights, and the convention compressed-tensors, modelopt or deepseek", src, lowp.ErrOption)
	}
	return run(ctx, q, src, out, to.ScalesPath, opt)
}

// A quantizer is the conversion to a Target.
type quantizer struct {
	Target
	loader
	src      source
	patterns bool     // the caller has chosen the tensors
	schemes  []scheme // of each override, then the target's own
}

// formatOptions copy the options that suit some formats and not others.
var formatOptions = []func(dst *mx.Options, src mx.Options){
	func(dst *mx.Options, src mx.Options) { dst.Rule = src.Rule },
	func(dst *mx.Options, src mx.Options) { dst.Recipe = src.Recipe },
	func(dst *mx.Options, src mx.Options) { dst.GlobalScale = src.GlobalScale },
}

func (q *quantizer) findSchemes() error {
	for _, o := range append(slices.Clone(q.Overrides), Override{Format: q.Format, Block: q.Block}) {
		s := scheme{o.Format, q.Options}
		s.Block = cmp.Or(o.Block, o.Format.Block())
		q.schemes = append(q.schemes, s)
	}
	for _, set := range formatOptions { // an option that suits one of the formats is no error for the others
		suits := func(s scheme) bool {
			s.Options = mx.Options{Block: s.Block}
			set(&s.Options, q.Options)
			return s.check(tensorio.Native) == nil
		}
		for i, s := range q.schemes {
			if !suits(s) && slices.ContainsFunc(q.schemes, suits) {
				set(&q.schemes[i].Options, mx.Options{})
			}
		}
	}
	for i, s := range q.schemes {
		if s.hasGlobal() && q.Convention == tensorio.CompressedTensors {
			q.schemes[i].Recipe = cmp.Or(s.Recipe, mx.CompressedTensors)
		}
		if err := q.schemes[i].check(q.Convention); err != nil {
			return err
		}
	}
	return nil
}

func (*quantizer) action() Action { return Quantized }

// notWeights matches what has two dimensions only because it is stacked by
// expert, or belongs to another tensor's quantisation.
var notWeights = regexp.MustCompile(`(^|[._/])(bias|biases|scales?|scale_inv|scale_2)$`)

// isWeight reports whether t is quantised when no loader's rules apply.
func isWeight(t tensorio.Tensor) bool {
	return len(t.Shape()) >= 2 && t.Type() != lowp.E8M0 && !notWeights.MatchString(t.Name())
}

func (q *quantizer) wants(t tensorio.Tensor, included bool) (bool, string) {
	if q.takes == nil {
		return included || isWeight(t), ""
	}
	// A module that an override names outright is asked for too.
	named := slices.ContainsFunc(q.Overrides, func(o Override) bool { return t.Name() == o.Pattern || t.Name() == o.Pattern+".weight" })
	return q.takes(q.src, t, included || named)
}

func (q *quantizer) schemeIndex(t tensorio.Tensor) int {
	if i := slices.IndexFunc(q.Overrides, func(o Override) bool { return matches(o.Pattern, t.Name()) }); i >= 0 {
		return i
	}
	return len(q.Overrides)
}

func (q *quantizer) prepare(s *step) {
	s.scheme = q.schemes[q.schemeIndex(s.Tensor)]
	s.entry = s.scheme.entry(q.Convention)
	if s.Rows() == 1 && s.Cols() > bandElements && s.scheme.format.Scale() == lowp.F32 && s.scheme.Options == (mx.Options{Block: perRow}) {
		s.scheme.Block = wholeTensor // which is the same, and can go in pieces
	}
	if q.adjust != nil {
		q.adjust(q, s)
	}
}

func (q *quantizer) reconcile(steps []*step) (warnings []string, err error) {
	if q.review != nil && len(q.src.tensors) > 1 {
		if warnings, err = q.review(q, steps); err != nil {
			return nil, err
		}
	}
	used, ranges := make([]bool, len(q.schemes)), map[string]*sharedRange{}
	for _, s := range steps {
		if !s.converted() {
			continue
		}
		used[q.schemeIndex(s.Tensor)] = true
		if name := s.Name(); s.scheme.needsAmax() {
			if q.fuses && s.scheme.hasGlobal() {
				name = fusedName(s.Tensor)
			}
			ranges[name] = cmp.Or(ranges[name], &sharedRange{})
			s.amax = ranges[name]
			s.amax.tensors = append(s.amax.tensors, s.Tensor)
		}
	}
	if !slices.Contains(used, true) {
		return nil, fmt.Errorf("%w: nothing to quantise: %s", lowp.ErrOption, whyNothing(steps))
	}
	if i := slices.Index(used, false); i >= 0 && i < len(q.Overrides) {
		return nil, fmt.Errorf("%w: the override %q applies to no tensor that is quantised", lowp.ErrOption, q.Overrides[i].Pattern)
	}
	return warnings, nil
}

// whyNothing returns the most telling reason for which a tensor was copied.
func whyNothing(steps []*step) string {
	why := "no float tensor of two dimensions or more is selected"
	for _, s := range slices.Backward(steps) {
		if s.result.Note != "" {
			if why = s.Name() + ": " + s.result.Note; s.entry.Format != 0 { // it was wanted, but does not fit
				break
			}
		}
	}
	return why
}

func (q *quantizer) convert(ctx context.Context, p *pool, w *tensorio.Writer, s *step) error {
	loss, err := s.scheme.stream(ctx, p, s.input, s.amax, func(b band, m mx.Matrix) error {
		if global, _ := m.Global(); b.offset() == 0 && s.entry.GlobalDivides {
			s.result.GlobalDivisor = global
		} else if b.offset() == 0 && s.scheme.hasGlobal() && !s.entry.SingleLevel {
			s.result.GlobalScale = global
		}
		if m.Block() != s.entry.Block {
			m = mx.Wrap(m.Codes(), m.Scales(), s.entry.Block)
		}
		return b.write(ctx, w, s.entry.Name, m)
	})
	const poor = 15 // dB; NVFP4 usually has 20
	if s.result.Quality = qualityOf(loss); math.IsNaN(loss.SQNR()) {
		s.result.Note = "blocks with a NaN or an infinity are now all NaN"
	} else if s.scheme.GlobalScale == 1 && loss.SQNR() < poor {
		s.result.Note = "its range does not suit a global scale of 1"
	}
	return err
}
