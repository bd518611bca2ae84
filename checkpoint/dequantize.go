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
	return run(ctx, decoder{to, src}, src, out, "", opt)
}

// A decoder is the conversion to a Decoding.
type decoder struct {
	Decoding
	src source
}

func (decoder) action() Action { return Dequantized }

func (decoder) wants(t tensorio.Tensor, included bool) (bool, string) {
	return included || isQuantized(t) || t.Type().Bits() <= 8, ""
}

func (d decoder) prepare(s *step) {
	s.entry = tensorio.Entry{Type: d.Type}
	d.src.turn(s, plainOrder)
}

func (decoder) reconcile([]*step) ([]string, error) { return nil, nil }

func (d decoder) convert(ctx context.Context, p *pool, w *tensorio.Writer, s *step) error {
	switch unsigned := s.Type() == lowp.U8 || s.Type() == lowp.U16; {
	case d.Scaled != nil:
		s.result.From = describe.Operand(*d.Scaled)
		s.result.BytesIn = int64(len(d.Scaled.Codes().Bytes()) + len(d.Scaled.Scales().Bytes()))
	case s.Type() == lowp.U8 && s.Format() == 0 && strings.HasSuffix(s.Name(), ".weight"):
		return fmt.Errorf("%v: %w: it holds plain bytes, and its scales are missing", s.Tensor, lowp.ErrType)
	case isQuantized(s.Tensor):
	case unsigned:
		s.result.Note = "taken as integers; if they are codes, add :TYPE to the argument"
	default:
		s.result.Note = "it has no scales"
	}
	block := anyBlock
	if q := d.Scaled; q != nil { // a band starts where a block does, or stays inside one
		block = mx.Block{Rows: max(q.Block().Rows%mx.Whole, 1), Cols: max(q.Block().Cols%mx.Whole, 1)}
	}
	loss, err := p.sum(ctx, s.input, block, func(buf *scratch, b band) (mx.Loss, error) {
		out, mode := buf.codes.matrix(d.Type.Packed(), b.Rows, b.Cols), d.Mode
		mode.Offset += b.offset()
		if err := d.decode(out, b, mode); err != nil {
			return mx.Loss{}, err
		}
		if err := b.write(ctx, w, s.entry.Name, out); err != nil || d.Type == lowp.F32 || d.Type == lowp.F64 {
			return mx.Loss{Elements: int64(b.Rows) * int64(b.Cols)}, err
		}
		want, got := buf.source.matrix(lowp.F32, b.Rows, b.Cols), buf.check.matrix(lowp.F32, b.Rows, b.Cols)
		err := cmp.Or(d.decode(want, b, lowp.Mode{}), cvt.Matrix(got, out, lowp.Mode{}, cvt.Options{Workers: 1}))
		f := format.Of(d.Type)
		return lossOf(native.Slice[float32](want.Bytes()), native.Slice[float32](got.Bytes()), float32(f.Float64(f.Max))), err
	})
	s.result.Quality = qualityOf(loss)
	return err
}

func (d decoder) decode(dst lowp.Matrix, b band, mode lowp.Mode) error {
	if d.Scaled != nil {
		return mx.DequantizeInto(dst, d.Scaled.Sub(b.Row, b.Col, b.Rows, b.Cols), mx.DequantizeOptions{Mode: mode, Workers: 1})
	}
	return b.decodeInto(dst, mode)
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
