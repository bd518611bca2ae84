package checkpoint

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"regexp"
	"sync"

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
	Convention tensorio.Convention
	// ScalesPath names a second file for the scales of a lone tensor, which a raw
	// or .npy output needs.
	ScalesPath string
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
	to.Block = cmp.Or(to.Block, to.Format.Block())
	if to.Format == mx.NVFP4 && to.Convention == tensorio.CompressedTensors {
		to.Recipe = cmp.Or(to.Recipe, mx.CompressedTensors)
	}
	q := quantizer{to}
	if _, err := mx.Quantize(lowp.MatrixOf[float32](0, 0, nil), to.Format, q.options(0)); err != nil {
		return Report{}, err
	}
	empty := q.entry(tensorio.Tensor{})
	empty.Shape = []int{0, 0}
	if err := empty.Check(); err != nil {
		return Report{}, err
	}
	if to.ScalesPath != "" && container.Of(out) != container.Safetensors && to.Convention != tensorio.Native {
		return Report{}, fmt.Errorf("%s: %w: a convention needs a .safetensors output", out, lowp.ErrOption)
	}
	return run(ctx, q, src, out, to.ScalesPath, opt)
}

type quantizer struct{ Target }

func (quantizer) action() Action { return Quantized }

// notWeights matches what has two dimensions only because it is stacked by
// expert, or belongs to another tensor's quantisation.
var notWeights = regexp.MustCompile(`(^|[._/])(bias|biases|scales?|scale_inv|scale_2)$`)

func (quantizer) usual(t tensorio.Tensor) bool {
	return len(t.Shape()) >= 2 && t.Type() != lowp.E8M0 && !notWeights.MatchString(t.Name())
}

func (q quantizer) entry(tensorio.Tensor) tensorio.Entry {
	return tensorio.Entry{Format: q.Format, Block: q.Block, Convention: q.Convention, GlobalDivides: q.hasGlobal() && q.Recipe.GlobalDivides()}
}

func (q quantizer) options(amax float32) mx.Options {
	opt := q.Options
	opt.Amax, opt.Workers = cmp.Or(opt.Amax, amax), 1
	return opt
}

func (q quantizer) perTensor() bool { return q.Block == wholeTensor && q.Format.Scale() == lowp.F32 }

func (q quantizer) hasGlobal() bool { return q.Format.Scale() == lowp.E4M3 }

func (q quantizer) passes() int64 {
	if q.Amax == 0 && q.GlobalScale == 0 && (q.perTensor() || q.hasGlobal() && q.Recipe != mx.SingleLevel) {
		return 2
	}
	return 1
}

func (q quantizer) convert(ctx context.Context, p *pool, w *tensorio.Writer, s *step) error {
	loss, err := q.stream(ctx, p, s.Tensor, func(row int, band mx.Matrix) error {
		if global, divides := band.Global(); row == 0 && divides {
			s.result.GlobalDivisor = global
		} else if row == 0 && q.hasGlobal() {
			s.result.GlobalScale = global
		}
		return w.Write(s.entry.Name, row, band)
	})
	if s.result.Quality = qualityOf(loss); math.IsNaN(loss.SQNR()) {
		s.result.Note = "blocks with a NaN or an infinity are now all NaN"
	}
	return err
}

// stream quantises t a band at a time, hands each band to emit, and returns the loss.
func (q quantizer) stream(ctx context.Context, p *pool, t tensorio.Tensor, emit func(row int, band mx.Matrix) error) (mx.Loss, error) {
	bands := bandsOf(t, q.Block)
	if q.perTensor() {
		bands = bandsOf(t, anyRows)
	}
	var amax float32
	if q.passes() == 2 {
		var err error
		if amax, err = largest(ctx, p, t); err != nil {
			return mx.Loss{}, err
		}
		if !(amax <= math.MaxFloat32) {
			return mx.Loss{}, fmt.Errorf("%v: %w: it has a NaN or an infinity, which %v cannot hold", t, lowp.ErrValue, q.Format)
		}
	}
	return bands.sum(ctx, p, func(s *scratch, row int, band tensorio.Tensor) (mx.Loss, error) {
		src, err := s.read(band)
		if err != nil {
			return mx.Loss{}, err
		}
		rows, cols := q.Block.ScaleShape(src.Rows(), src.Cols())
		dst := mx.Wrap(s.codes.matrix(q.Format.Element(), src.Rows(), src.Cols()), s.scales.matrix(q.Format.Scale(), rows, cols), q.Block)
		opt := q.options(amax)
		opt.Offset += uint64(row) * uint64(src.Cols())
		if err := mx.QuantizeInto(&dst, src, opt); err != nil {
			return mx.Loss{}, fmt.Errorf("%v: %w", t, err)
		}
		loss, err := mx.Measure(dst, src)
		return loss, cmp.Or(err, emit(row, dst))
	})
}

// largest is the first of two passes over a tensor that has a global scale.
func largest(ctx context.Context, p *pool, t tensorio.Tensor) (amax float32, err error) {
	var mu sync.Mutex
	_, err = bandsOf(t, anyRows).sum(ctx, p, func(s *scratch, _ int, band tensorio.Tensor) (mx.Loss, error) {
		src, err := s.read(band)
		if err != nil {
			return mx.Loss{}, err
		}
		top, err := mx.Amax(src)
		mu.Lock()
		defer mu.Unlock()
		amax = max(amax, top)
		return mx.Loss{}, err
	})
	return amax, err
}
