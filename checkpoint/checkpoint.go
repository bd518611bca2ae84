package checkpoint

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/lowp/lowp/internal/files/container"
	"github.com/lowp/lowp/tensorio"
)

// Options are the choices that every long call has.
//
// A pattern has the syntax of [path.Match], except that * also matches a slash.
// It matches a tensor's whole name, or a module's name up to a dot: "lm_head"
// matches "lm_head.weight".
type Options struct {
	Include []string // patterns: convert only these tensors
	Exclude []string // patterns: copy these unchanged
	Drop    []string // patterns: leave these out
	// DryRun makes [Quantize] and [Dequantize] plan, check and report, without
	// reading a tensor or writing a file. The output's name may then be empty.
	DryRun bool
	// Workers limits the number of goroutines. Zero is enough to keep every core busy.
	Workers int
	// Progress, if set, is told how many bytes of input have been read, by one
	// goroutine at a time.
	Progress func(done, total int64)
}

// A conversion is one direction of work.
type conversion interface {
	action() Action
	// wants reports whether to convert a float tensor that no pattern rules out, and
	// if not, any reason worth giving. Included says that a pattern asks for it.
	wants(t tensorio.Tensor, included bool) (wanted bool, why string)
	// prepare sets what a step is converted to, but for the name and the shape.
	prepare(s *step)
	// reconcile applies the rules that concern several tensors at once.
	reconcile(steps []*step) (warnings []string, err error)
	// configs returns the model's files of settings that change, by name.
	configs(steps []*step) (files map[string]object, warnings []string, err error)
	convert(ctx context.Context, p *pool, w *tensorio.Writer, s *step) error
}

// A step is a tensor and what is to be done to it.
type step struct {
	input
	role       role
	entry      tensorio.Entry
	result     *Result
	passedOver bool  // the caller's patterns rule it out
	wanted     order // the way round that the output should have it, if it matters

	scheme scheme       // of a tensor that is quantised
	amax   *sharedRange // nil unless a scale depends on the whole tensor
}

// A job is one run over a source.
//
// The header of an output is fixed before any data is read, so every band of
// rows has a known place in it. Each worker therefore reads a band, converts it
// while it is in the cache, and writes it, with no queue and no ordering between
// workers; some wait for the disk while others compute.
type job struct {
	conversion
	src        source
	kind       container.Kind // of the files to write
	scalesPath string
	pool       *pool
	steps      []*step
	report     Report
}

func run(ctx context.Context, c conversion, src source, out, scalesPath string, opt Options) (Report, error) {
	if err := src.checkOutputs(out, scalesPath); err != nil {
		return Report{}, err
	}
	j := &job{conversion: c, src: src, kind: container.Safetensors, scalesPath: scalesPath, report: Report{Output: out, DryRun: opt.DryRun}}
	if container.Of(out) == container.GGUF || out == "" && src.kind() == container.GGUF {
		j.kind = container.GGUF
	}
	if j.kind == container.GGUF && (src.kind() != container.GGUF || !src.whole) {
		return Report{}, fmt.Errorf("%s: %w", out, errNeedsGGUF)
	}
	err := j.plan(opt)
	if err != nil {
		return Report{}, err
	}
	var total int64
	for _, s := range j.steps {
		if total += s.Size(); s.converted() && s.amax != nil {
			total += s.Size()
		}
	}
	if ctx, j.pool, err = newPool(ctx, total, opt); err != nil {
		return Report{}, err
	}
	if src.toFolder(out) && scalesPath == "" && j.kind != container.GGUF {
		err = j.writeFolder(ctx, out, opt.DryRun)
	} else if !opt.DryRun {
		_, err = j.writeFile(ctx, out, j.steps)
	}
	if err != nil {
		return Report{}, err
	}
	j.report.addUp()
	return j.report, nil
}

// toFolder reports whether the output is a folder of shards.
func (s source) toFolder(out string) bool {
	info, err := os.Stat(out)
	named := err == nil && info.IsDir() || out != "" && os.IsPathSeparator(out[len(out)-1])
	isStream := out == "-" || err == nil && !info.IsDir() && !info.Mode().IsRegular()
	return s.whole && (named || s.Folder() != "" && container.Of(out) == container.Raw && !isStream)
}

// writeFile writes the steps' tensors to one file, and returns its arrays' sizes.
func (j *job) writeFile(ctx context.Context, path string, steps []*step) (map[string]int64, error) {
	contents := tensorio.Contents{ScalesPath: j.scalesPath, Axes: j.src.axesAfter(steps)}
	if j.src.whole {
		contents.Source = j.src.File
	}
	var copies []*step
	for _, s := range steps {
		if s.result.Action == Copied {
			contents.Copies, copies = append(contents.Copies, s.Tensor), append(copies, s)
		} else {
			contents.Entries = append(contents.Entries, s.entry)
		}
	}
	w, err := tensorio.Create(path, contents)
	if err != nil {
		return nil, err
	}
	defer func() { _ = w.Close() }() // it has work only after another error
	err = j.pool.each(ctx, len(copies), copyMemory, func(_ *scratch, i int) error {
		defer j.pool.advance(copies[i].Size())
		return w.Copy(ctx, copies[i].Name())
	})
	for _, s := range steps {
		if err == nil && s.result.Action != Copied {
			err = j.convert(ctx, j.pool, w, s)
		}
	}
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return nil, err
	}
	return w.Parts(), w.CommitContext(ctx)
}
