package checkpoint

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/container"
	"github.com/lowp/lowp/internal/files/outfile"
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
	// Workers limits the number of goroutines. Zero is enough to keep every core busy.
	Workers int
	// Progress, if set, is told how many bytes of input have been read, by one
	// goroutine at a time.
	Progress func(done, total int64)
}

// A source is the tensors that a job works on: all of a file, or one.
type source struct {
	*tensorio.File
	tensors []tensorio.Tensor
	whole   bool // it is all of a file whose tensors have names
}

func wholeFile(f *tensorio.File) (source, error) {
	if len(f.Paths()) == 0 {
		return source{}, fmt.Errorf("%w: the source is not an open file", lowp.ErrOption)
	}
	tensors := f.Tensors()
	return source{f, tensors, len(tensors) != 1 || tensors[0].Name() != "" || f.Folder() != ""}, nil
}

func oneTensor(f *tensorio.File, t tensorio.Tensor) (source, error) {
	if !slices.Contains(f.Paths(), t.Path()) {
		return source{}, fmt.Errorf("%w: the tensor %q is not of the source", lowp.ErrOption, t)
	}
	return source{f, []tensorio.Tensor{t}, false}, nil
}

// String names the source in a message.
func (s source) String() string { return cmp.Or(s.Folder(), s.Paths()[0]) }

// checkOutputs refuses to write over a file that is read.
func (s source) checkOutputs(outputs ...string) error {
	inputs := s.Inputs()
	for _, out := range outputs {
		if out != "" && slices.ContainsFunc(inputs, func(in string) bool { return outfile.Same(in, out) }) {
			return fmt.Errorf("%s: %w: the output is the same file as an input; write it elsewhere", out, lowp.ErrOption)
		}
	}
	return nil
}

// A conversion is one direction of work.
type conversion interface {
	action() Action
	// usual reports whether a tensor is converted when no pattern asks for it.
	usual(t tensorio.Tensor) bool
	entry(t tensorio.Tensor) tensorio.Entry
	// passes returns the number of times that a converted tensor is read.
	passes() int64
	convert(ctx context.Context, p *pool, w *tensorio.Writer, s *step) error
	// config returns the quantization_config of the result, or nil for none.
	config(r Report) *quantConfig
}

// A step is a tensor and what is to be done to it.
type step struct {
	tensorio.Tensor
	entry  tensorio.Entry
	result *Result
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
	scalesPath string
	pool       *pool
	steps      []*step
	report     Report
}

func run(ctx context.Context, c conversion, src source, out, scalesPath string, opt Options) (Report, error) {
	if err := src.checkOutputs(out, scalesPath); err != nil {
		return Report{}, err
	}
	j := &job{conversion: c, src: src, scalesPath: scalesPath, report: Report{Output: out}}
	err := j.plan(opt)
	if err != nil {
		return Report{}, err
	}
	var total int64
	for _, s := range j.steps {
		if total += s.Size(); s.result.Action != Copied {
			total += (c.passes() - 1) * s.Size()
		}
	}
	if ctx, j.pool, err = newPool(ctx, total, opt); err != nil {
		return Report{}, err
	}
	if j.toFolder(out) {
		err = j.writeFolder(ctx, out)
	} else {
		_, err = j.writeFile(ctx, out, j.steps)
	}
	if err != nil {
		return Report{}, err
	}
	j.report.addUp()
	return j.report, nil
}

// toFolder reports whether the output is a folder of shards.
func (j *job) toFolder(out string) bool {
	info, err := os.Stat(out)
	named := err == nil && info.IsDir() || out != "" && os.IsPathSeparator(out[len(out)-1])
	isStream := out == "-" || err == nil && !info.IsDir() && !info.Mode().IsRegular()
	return j.src.whole && j.scalesPath == "" &&
		(named || j.src.Folder() != "" && container.Of(out) == container.Raw && !isStream)
}

// writeFile writes the steps' tensors to one file, and returns its arrays' sizes.
func (j *job) writeFile(ctx context.Context, path string, steps []*step) (map[string]int64, error) {
	contents := tensorio.Contents{ScalesPath: j.scalesPath}
	if container.Of(j.src.Paths()[0]) == container.Safetensors && j.src.whole {
		contents.Metadata = j.src.Metadata()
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
	return w.Parts(), w.Commit()
}
