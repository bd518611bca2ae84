package checkpoint

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"sync"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

// A scheme is one way to quantise a tensor. Its Block is never zero.
type scheme struct {
	format mx.Format
	mx.Options
}

func (s scheme) hasGlobal() bool { return s.format.Scale() == lowp.E4M3 }
func (s scheme) isFP8() bool     { return s.format == mx.ScaledE4M3 || s.format == mx.FP8 }

// withoutGlobal fixes the global scale at 1, which may then divide or multiply. Of
// the recipes, the default one keeps most of small weights: it uses subnormal scales.
func (s *scheme) withoutGlobal() { s.Recipe, s.Amax, s.GlobalScale = 0, 0, 1 }

// perTensor reports whether one float scale serves the whole tensor.
func (s scheme) perTensor() bool { return s.Block == wholeTensor && s.format.Scale() == lowp.F32 }

// needsAmax reports whether a first pass must find the tensor's largest magnitude.
func (s scheme) needsAmax() bool {
	return s.Amax == 0 && s.GlobalScale == 0 && (s.perTensor() || s.hasGlobal() && s.Recipe != mx.SingleLevel)
}

func (s scheme) entry(c tensorio.Convention) tensorio.Entry {
	return tensorio.Entry{Format: s.format, Block: s.Block, Convention: c, GlobalDivides: s.hasGlobal() && s.Recipe.GlobalDivides()}
}

// check returns an error if the options do not go together, or the convention has no place for them.
func (s scheme) check(c tensorio.Convention) error {
	s.Workers = 1
	if _, err := mx.Quantize(lowp.MatrixOf[float32](0, 0, nil), s.format, s.Options); err != nil {
		return err
	}
	empty := s.entry(c)
	empty.Name, empty.Shape = "empty.weight", []int{0, 0}
	return empty.Check()
}

// stream quantises an input a band at a time, hands each band to emit, and returns the loss.
func (s scheme) stream(ctx context.Context, p *pool, in input, whole *sharedRange, emit func(band, mx.Matrix) error) (_ mx.Loss, err error) {
	if s.Workers = 1; whole != nil {
		if s.Amax, err = whole.amax(ctx, p, s.format); err != nil {
			return mx.Loss{}, err
		}
	}
	unit := s.Block
	if s.perTensor() {
		unit = anyBlock
	}
	return p.sum(ctx, in, unit, func(buf *scratch, b band) (mx.Loss, error) {
		src, err := b.read(&buf.source)
		if err != nil {
			return mx.Loss{}, err
		}
		rows, cols := s.Block.ScaleShape(b.Rows, b.Cols)
		dst := mx.Wrap(buf.codes.matrix(s.format.Element(), b.Rows, b.Cols), buf.scales.matrix(s.format.Scale(), rows, cols), s.Block)
		opt := s.Options
		opt.Offset += b.offset()
		if err := mx.QuantizeInto(&dst, src, opt); err != nil {
			return mx.Loss{}, fmt.Errorf("%v: %w", in.Tensor, err)
		}
		loss, err := mx.Measure(dst, src)
		return loss, cmp.Or(err, emit(b, dst))
	})
}

// A sharedRange is the largest magnitude in some tensors that share a global scale.
type sharedRange struct {
	tensors []tensorio.Tensor // not yet read
	largest float32
}

// amax reads the tensors the first time that it is called.
func (r *sharedRange) amax(ctx context.Context, p *pool, format mx.Format) (float32, error) {
	var mu sync.Mutex
	for ; len(r.tensors) > 0; r.tensors = r.tensors[1:] {
		_, err := p.sum(ctx, input{Tensor: r.tensors[0]}, anyBlock, func(buf *scratch, b band) (mx.Loss, error) {
			src, err := b.read(&buf.source)
			if err != nil {
				return mx.Loss{}, err
			}
			top, err := mx.Amax(src)
			mu.Lock()
			defer mu.Unlock()
			r.largest = max(r.largest, top)
			return mx.Loss{}, err
		})
		if err != nil {
			return 0, err
		}
		if !(r.largest <= math.MaxFloat32) {
			return 0, fmt.Errorf("%v: %w: it has a NaN or an infinity, which %v cannot hold", r.tensors[0], lowp.ErrValue, format)
		}
	}
	return r.largest, nil
}
