package checkpoint

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/internal/files/describe"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

// A Decoding says what tensors are dequantised to.
type Decoding struct {
	Type lowp.Type // zero is float32
	Mode lowp.Mode
	// Scaled is for [DequantizeTensor], where a file holds codes without their
	// scales. It is the two joined in memory, and is decoded in the tensor's place.
	Scaled *mx.Matrix
}

// Dequantize writes src to out, a file or a folder as for [Quantize], with the
// selected tensors decoded. Unless opt says otherwise, those are all that have
// scales or are floats of 8 bits or fewer.
func Dequantize(ctx context.Context, src *tensorio.File, out string, to Decoding, opt Options) (Report, error) {
	s, err := wholeFile(src)
	if err != nil {
		return Report{}, err
	}
	return dequantize(ctx, s, out, to, opt)
}

// DequantizeTensor is [Dequantize] for t alone, which is a tensor of src or part of one.
func DequantizeTensor(ctx context.Context, src *tensorio.File, t tensorio.Tensor, out string, to Decoding, opt Options) (Report, error) {
	s, err := oneTensor(src, t)
	if err != nil {
		return Report{}, err
	}
	return dequantize(ctx, s, out, to, opt)
}

func dequantize(ctx context.Context, src source, out string, to Decoding, opt Options) (Report, error) {
	to.Type = cmp.Or(to.Type, lowp.F32)
	if q := to.Scaled; q != nil {
		if err := q.CheckHost(); err != nil {
			return Report{}, err
		}
		if len(src.tensors) != 1 || q.Rows() != src.tensors[0].Rows() || q.Cols() != src.tensors[0].Cols() {
			return Report{}, fmt.Errorf("%v: %w: Scaled is %v, which is not the shape of a lone tensor", src, lowp.ErrShape, q)
		}
	}
	return run(ctx, decoder{to}, src, out, "", opt)
}

type decoder struct{ Decoding }

func (decoder) action() Action                         { return Dequantized }
func (decoder) passes() int64                          { return 1 }
func (decoder) config(Report) *quantConfig             { return nil }
func (d decoder) entry(tensorio.Tensor) tensorio.Entry { return tensorio.Entry{Type: d.Type} }

func (decoder) usual(t tensorio.Tensor) bool { return t.Type().Bits() <= 8 }

func (d decoder) convert(ctx context.Context, p *pool, w *tensorio.Writer, s *step) error {
	if d.Scaled != nil {
		return d.convertScaled(ctx, p, w, s)
	}
	switch unsigned := s.Type() == lowp.U8 || s.Type() == lowp.U16; {
	case s.Type() == lowp.U8 && strings.HasSuffix(s.Name(), ".weight"):
		return fmt.Errorf("%v: %w: it holds plain bytes, and its scales are missing", s.Tensor, lowp.ErrType)
	case unsigned:
		s.result.Note = "taken as integers; if they are codes, add :TYPE to the argument"
	case s.Format() == 0:
		s.result.Note = "it has no scales"
	}
	loss, err := bandsOf(s.Tensor, anyRows).sum(ctx, p, func(buf *scratch, row int, band tensorio.Tensor) (mx.Loss, error) {
		return d.emit(buf, w, s.entry.Name, row, band.Rows(), band.Cols(), band.DecodeInto)
	})
	s.result.Quality = qualityOf(loss)
	return err
}

// convertScaled decodes a tensor that the caller has joined with its scales.
func (d decoder) convertScaled(ctx context.Context, p *pool, w *tensorio.Writer, s *step) error {
	q := *d.Scaled
	s.result.From = describe.Operand(q)
	s.result.BytesIn = int64(len(q.Codes().Bytes()) + len(q.Scales().Bytes()))
	all, err := s.Band(0, s.Rows())
	if err != nil {
		return err
	}
	loss, err := bandsOf(all, q.Block()).sum(ctx, p, func(buf *scratch, row int, band tensorio.Tensor) (mx.Loss, error) {
		return d.emit(buf, w, s.entry.Name, row, band.Rows(), band.Cols(), func(dst lowp.Matrix, opt mx.DequantizeOptions) error {
			return mx.DequantizeInto(dst, q.Sub(row, 0, band.Rows(), band.Cols()), opt)
		})
	})
	s.result.Quality = qualityOf(loss)
	return err
}

// emit decodes and writes a band, and returns what it lost beside float32.
func (d decoder) emit(s *scratch, w *tensorio.Writer, name string, row, rows, cols int, decode func(lowp.Matrix, mx.DequantizeOptions) error) (mx.Loss, error) {
	out, mode := s.codes.matrix(d.Type.Packed(), rows, cols), d.Mode
	mode.Offset += uint64(row) * uint64(cols)
	if err := decode(out, mx.DequantizeOptions{Mode: mode, Workers: 1}); err != nil {
		return mx.Loss{}, err
	}
	if err := w.Write(name, row, out); err != nil || d.Type == lowp.F32 || d.Type == lowp.F64 {
		return mx.Loss{Elements: int64(rows) * int64(cols)}, err
	}
	want, got := s.source.matrix(lowp.F32, rows, cols), s.check.matrix(lowp.F32, rows, cols)
	err := cmp.Or(decode(want, mx.DequantizeOptions{Workers: 1}), cvt.Matrix(got, out, lowp.Mode{}, cvt.Options{Workers: 1}))
	f := format.Of(d.Type)
	return lossOf(native.Slice[float32](want.Bytes()), native.Slice[float32](got.Bytes()), float32(f.Float64(f.Max))), err
}

// lossOf compares values with what they were rounded to in a type whose largest is limit.
func lossOf(want, got []float32, limit float32) mx.Loss {
	var limits [1024]float32
	kernel.Spread(limits[:], []float32{limit}, len(limits))
	var errs kernel.Errors
	for i := 0; i < len(want); i += len(limits) {
		n := min(len(limits), len(want)-i)
		errs.Add(want[i:i+n], got[i:i+n], limits[:n])
	}
	loss := mx.Loss{Elements: int64(len(want))}
	loss.Signal, loss.Noise, loss.Clipped = errs.Totals()
	return loss
}
