package checkpoint

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/matarg"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

// A Decoding says what tensors are dequantised to.
type Decoding struct {
	Type    lowp.Type
	Mode    lowp.Mode
	Scaling matarg.Scaling // for a lone tensor whose file lacks its scales
}

// Dequantize writes src to out, a file or a folder, with the selected tensors decoded.
func Dequantize(ctx context.Context, src *matarg.Source, out string, to Decoding, opt Options) (Report, error) {
	if err := matarg.CheckOutputs(matarg.Paths(to.Scaling.Scales), out); err != nil {
		return Report{}, err
	}
	if to.Scaling != (matarg.Scaling{}) {
		if _, err := src.Selected(); err != nil {
			return Report{}, err
		}
	}
	return run(ctx, decoder{to}, src, out, "", opt)
}

type decoder struct{ Decoding }

func (decoder) action() Action                         { return Dequantized }
func (decoder) config(Report) *quantConfig             { return nil }
func (d decoder) entry(tensorio.Tensor) tensorio.Entry { return tensorio.Entry{Type: d.Type} }

func (decoder) usual(t tensorio.Tensor) bool { return t.Type().Bits() <= 8 }

func (d decoder) convert(ctx context.Context, p *pool, w *tensorio.Writer, s *step) (err error) {
	if d.Scaling != (matarg.Scaling{}) {
		return d.convertWithScales(w, s)
	}
	switch unsigned := s.Type() == lowp.U8 || s.Type() == lowp.U16; {
	case s.Type() == lowp.U8 && strings.HasSuffix(s.Name(), ".weight"):
		return fmt.Errorf("%v: %w: it holds plain bytes, and its scales are missing", s.Tensor, lowp.ErrType)
	case unsigned:
		s.result.Note = "taken as integers; if they are codes, add :TYPE to the argument"
	case s.Format() == 0:
		s.result.Note = "it has no scales"
	}
	s.result.Loss, err = bandsOf(s.Tensor, anyRows).sum(ctx, p, func(buf *scratch, row int, band tensorio.Tensor) (mx.Loss, error) {
		defer p.advance(band.Size())
		return d.emit(buf, w, s.entry.Name, row, band.Rows(), band.Cols(), band.DecodeInto)
	})
	return err
}

// convertWithScales decodes a tensor whose scales come from elsewhere, in memory.
func (d decoder) convertWithScales(w *tensorio.Writer, s *step) error {
	m, err := d.Scaling.Operand(s.Tensor, false)
	if err != nil {
		return err
	}
	q := m.(mx.Matrix)
	s.result.From = matarg.DescribeOperand(q)
	s.result.BytesIn = int64(len(q.Codes().Bytes()) + len(q.Scales().Bytes()))
	s.result.Loss, err = d.emit(&scratch{}, w, s.entry.Name, 0, q.Rows(), q.Cols(), func(dst lowp.Matrix, opt mx.DequantizeOptions) error {
		return mx.DequantizeInto(dst, q, opt)
	})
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
