// Package checkpoint quantises and dequantises files of any size in little memory.
//
// The header of an output is fixed before any data is read, so every band of
// rows has a known place in it. Each worker therefore reads a band, converts
// it while it is in the cache, and writes it, with no queue and no ordering
// between workers; some wait for the disk while others compute.
package checkpoint

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/container"
	"github.com/lowp/lowp/internal/matarg"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

// Options are what quantising and dequantising have in common.
type Options struct {
	Selection
	Workers int // zero picks a number
	// Progress, if set, is told the bytes of input done so far, by one goroutine at a time.
	Progress func(done, total int64)
}

// A Report says what became of each tensor.
type Report struct {
	Tensors  []Result
	Warnings []string
}

// Action is what was done to a tensor.
type Action string

// The actions.
const (
	Quantized   Action = "quantized"
	Dequantized Action = "dequantized"
	Copied      Action = "copied"
	Dropped     Action = "dropped"
)

// A Result is one line of a [Report].
type Result struct {
	Name                       string
	Shape                      []int
	Action                     Action
	From, To                   string
	BytesIn, BytesOut          int64
	Loss                       mx.Loss // of a tensor that was converted
	GlobalScale, GlobalDivisor float32 // NVFP4 has one of them
	Note                       string
}

// A conversion is one direction of work.
type conversion interface {
	action() Action
	// usual reports whether a tensor is converted when no pattern asks for it.
	usual(t tensorio.Tensor) bool
	entry(t tensorio.Tensor) tensorio.Entry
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
type job struct {
	conversion
	src        *matarg.Source
	scalesPath string
	pool       *pool
	steps      []*step
	report     Report
}

func run(ctx context.Context, c conversion, src *matarg.Source, out, scalesPath string, opt Options) (Report, error) {
	if opt.Workers < 0 {
		return Report{}, fmt.Errorf("%w: Workers is %d", lowp.ErrOption, opt.Workers)
	}
	if err := matarg.CheckOutputs(src.Paths(), out, scalesPath); err != nil {
		return Report{}, err
	}
	j := &job{conversion: c, src: src, scalesPath: scalesPath}
	if err := j.plan(opt.Selection); err != nil {
		return Report{}, err
	}
	var total int64
	for _, s := range j.steps {
		total += s.Size()
	}
	j.pool = &pool{workers: opt.Workers, total: total, progress: opt.Progress}
	var err error
	if j.toFolder(out) {
		err = j.writeFolder(ctx, out)
	} else {
		_, err = j.writeFile(ctx, out, j.steps)
	}
	return j.report, err
}

// toFolder reports whether the output is a folder of shards.
func (j *job) toFolder(out string) bool {
	info, err := os.Stat(out)
	named := err == nil && info.IsDir() || out != "" && os.IsPathSeparator(out[len(out)-1])
	return j.src.Whole() && j.scalesPath == "" &&
		(named || j.src.Folder() != "" && container.Of(out) == container.Raw)
}

// writeFile writes the steps' tensors to one file, and returns its arrays' sizes.
func (j *job) writeFile(ctx context.Context, path string, steps []*step) (map[string]int64, error) {
	contents := tensorio.Contents{ScalesPath: j.scalesPath}
	if container.Of(j.src.Paths()[0]) == container.Safetensors && j.src.Whole() {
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
