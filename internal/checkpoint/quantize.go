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
	"github.com/lowp/lowp/internal/matarg"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

// A Target says what tensors are quantised to, and how they are stored.
type Target struct {
	Format     mx.Format
	Block      mx.Block // zero is the format's own
	Rule       mx.Rule
	Recipe     mx.Recipe
	Convention tensorio.Convention
	ScalesPath string // a file for the scales of a lone tensor
}

// Quantize writes src to out, a file or a folder, with the selected tensors quantised.
func Quantize(ctx context.Context, src *matarg.Source, out string, to Target, opt Options) (Report, error) {
	to.Block = cmp.Or(to.Block, to.Format.Block())
	q := quantizer{to}
	if _, err := mx.Quantize(lowp.MatrixOf[float32](0, 0, nil), to.Format, q.options(0)); err != nil {
		return Report{}, err
	}
	empty := q.entry(tensorio.Tensor{})
	empty.Shape = []int{0, 0}
	if err := cmp.Or(empty.Check(), src.CheckTyped()); err != nil {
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
	return tensorio.Entry{Format: q.Format, Block: q.Block, Convention: q.Convention, GlobalDivides: q.Recipe == mx.CompressedTensors}
}

func (q quantizer) options(amax float32) mx.Options {
	return mx.Options{Rule: q.Rule, Recipe: q.Recipe, Block: q.Block, Amax: amax, Workers: 1}
}

func (q quantizer) convert(ctx context.Context, p *pool, w *tensorio.Writer, s *step) (err error) {
	s.result.Loss, err = q.stream(ctx, p, s.Tensor, func(row int, band mx.Matrix) error {
		if global, divides := band.Global(); row == 0 && divides {
			s.result.GlobalDivisor = global
		} else if row == 0 && q.Format == mx.NVFP4 {
			s.result.GlobalScale = global
		}
		return w.Write(s.entry.Name, row, band)
	})
	if math.IsNaN(s.result.Loss.SQNR()) {
		s.result.Note = "blocks with a NaN or an infinity are now all NaN"
	}
	return err
}

// stream quantises t a band at a time, hands each band to emit, and returns the loss.
func (q quantizer) stream(ctx context.Context, p *pool, t tensorio.Tensor, emit func(row int, band mx.Matrix) error) (mx.Loss, error) {
	bands, perTensor := bandsOf(t, q.Block), q.Block == wholeTensor && q.Format.Scale() == lowp.F32
	if perTensor {
		bands = bandsOf(t, anyRows)
	}
	var amax float32
	if perTensor || q.Format == mx.NVFP4 && q.Recipe != mx.SingleLevel {
		var err error
		if amax, err = largest(ctx, p, t); err != nil {
			return mx.Loss{}, err
		}
		if !(amax <= math.MaxFloat32) {
			return mx.Loss{}, fmt.Errorf("%v: %w: it has a NaN or an infinity, which %v cannot hold", t, lowp.ErrValue, q.Format)
		}
	}
	return bands.sum(ctx, p, func(s *scratch, row int, band tensorio.Tensor) (mx.Loss, error) {
		defer p.advance(band.Size())
		src, err := s.read(band)
		if err != nil {
			return mx.Loss{}, err
		}
		rows, cols := q.Block.ScaleShape(src.Rows(), src.Cols())
		dst := mx.Wrap(s.codes.matrix(q.Format.Element(), src.Rows(), src.Cols()), s.scales.matrix(q.Format.Scale(), rows, cols), q.Block)
		if err := mx.QuantizeInto(&dst, src, q.options(amax)); err != nil {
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
