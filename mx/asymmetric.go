package mx

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"sync/atomic"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/ieee"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/parallel"
)

// Asymmetric is a matrix quantised asymmetrically: an element's value is its code less
// its block's zero point, times its block's scale. It is no [lowp.Operand], since
// a product that left the zero points out would be wrong.
type Asymmetric struct {
	Codes      lowp.Matrix // integers
	Scales     lowp.Matrix // float32, one for each block
	ZeroPoints lowp.Matrix // likewise, of the codes' type, one to a byte
	Block      Block
}

// QuantizeAsymmetric spreads the range of each block of src over all the codes of an
// integer. f has such elements and float32 scales, as scaled-u8 and scaled-i8 do,
// and its usual block is a row. With lo and hi the ends of that range, in float32:
//
//	scale = (hi - lo) / (number of codes - 1)
//	zero  = least code - lo/scale, rounded to nearest even and clamped
//	code  = round(x / scale) + zero, clamped
//
// The range is first widened to include 0, and a scale of 0 becomes 1, as in
// ONNX's DynamicQuantizeLinear. The recipe [Ascend] is TQUANT's, for uint8: it does
// neither, and code = round(x · (1 / scale) + zero).
//
// Of opt it takes Recipe, Block, Rounding, Seed, Offset and Workers. A NaN, an
// infinity or a range too wide for float32 gives [lowp.ErrValue].
func QuantizeAsymmetric(ctx context.Context, src lowp.Matrix, f Format, opt Options) (Asymmetric, error) {
	opt.Block = cmp.Or(opt.Block, f.Block())
	workers, err := parallel.Workers(opt.Workers)
	if err = cmp.Or(parallel.CheckContext(ctx), src.CheckHost(), f.check(), checkAsymmetric(f, opt), err); err != nil {
		return Asymmetric{}, fmt.Errorf("mx: %w", err)
	}
	m, err := New(f, src.Rows(), src.Cols(), opt.Block)
	if err != nil {
		return Asymmetric{}, err
	}
	zeroPoints, err := lowp.NewMatrix(f.Element().Unpacked(), m.scales.Rows(), m.scales.Cols())
	if err != nil {
		return Asymmetric{}, fmt.Errorf("mx: %w", err)
	}
	v, element := m.view(), format.Of(f.Element())
	q := asymmetricQuantizer{
		src: convert.GridOf(src), codes: v.Codes, scales: v.Scales, zeroPoints: convert.GridOf(zeroPoints),
		least: -float32(element.Sign), most: float32(element.Max), mask: element.Mask(), tquant: opt.Recipe == Ascend,
		plan: convert.NewPlan(lowp.I16, lowp.F32, lowp.Mode{Rounding: opt.Rounding, Saturate: true, Seed: opt.Seed, Offset: opt.Offset}),
	}
	var refused atomic.Bool
	height, width := v.BlockRows, v.BlockCols
	span := 2 * width * max(taskElements/2/width/height, 1) // an even width, so that no two tasks share a byte
	err = parallel.Rectangles(ctx, workers, src.Rows(), src.Cols(), height, span, func(_ int, r parallel.Rectangle) {
		w := workspaces.Get().(*workspace)
		defer workspaces.Put(w)
		for row := r.Row; row < r.Row+r.Rows; row += height {
			for col := r.Col; col < r.Col+r.Cols; col += width {
				block := parallel.Rectangle{Row: row, Col: col, Rows: min(height, src.Rows()-row), Cols: min(width, src.Cols()-col)}
				if !q.block(ctx, w, block, row/height, col/width) {
					refused.Store(true)
				}
			}
		}
	})
	if err == nil && refused.Load() {
		err = fmt.Errorf("mx: %w: src has a NaN, an infinity or a range too wide for float32, which %v cannot hold", lowp.ErrValue, f)
	}
	if err != nil {
		return Asymmetric{}, err
	}
	return Asymmetric{m.codes, m.scales, zeroPoints, opt.Block}, nil
}

func checkAsymmetric(f Format, opt Options) error {
	switch {
	case f.Element().IsFloat() || f.Scale() != lowp.F32:
		return fmt.Errorf("%w: zero points go with integers and float32 scales, as in scaled-u8, and not with %v", lowp.ErrType, f)
	case opt.Recipe != ModelOpt && (opt.Recipe != Ascend || f.Element() != lowp.U8):
		return fmt.Errorf("%w: %v with zero points has no recipe %v", lowp.ErrOption, f, opt.Recipe)
	case opt.Rule != Floor || opt.Amax != 0 || opt.GlobalScale != 0 || opt.Search:
		return fmt.Errorf("%w: with zero points there is no rule, search, Amax or global scale", lowp.ErrOption)
	}
	return lowp.Mode{Rounding: opt.Rounding}.Check()
}

type asymmetricQuantizer struct {
	src, codes, scales, zeroPoints convert.Grid

	least, most float32 // codes
	mask        uint64
	tquant      bool
	plan        convert.Plan // rounds to int16
}

// block quantises the block whose scale is (i, j), and reports whether its range is finite.
func (q *asymmetricQuantizer) block(ctx context.Context, w *workspace, b parallel.Rectangle, i, j int) bool {
	var lo, hi float32
	if q.tquant {
		lo, hi = math.MaxFloat32, -math.MaxFloat32
	}
	for p := range piecesUntilDone(ctx, b) {
		q.src.Float32s(w.values[:p.Cols], p.Row, p.Col)
		for _, x := range w.values[:p.Cols] {
			if !(x >= lo && x <= hi) { // seldom, and for every NaN
				lo, hi = min(lo, x), max(hi, x)
			}
		}
	}
	scale := float32(hi-lo) / (q.most - q.least)
	if !ieee.Finite(scale) {
		return false
	}
	if scale == 0 && !q.tquant {
		scale = 1
	}
	var zero float32
	if position := float64(q.least - float32(lo/scale)); !math.IsNaN(position) { // TQUANT's block of zeros has 0/0
		zero = min(max(float32(math.RoundToEven(position)), q.least), q.most) + 0
	}
	q.scales.SetCode(i, j, uint64(math.Float32bits(scale)))
	q.zeroPoints.SetCode(i, j, uint64(int64(zero))&q.mask)

	factor, before, after := scale, float32(0), int32(zero) // what is added before rounding, and after
	if q.tquant {
		factor, before, after = reciprocalOrZero(scale), zero, 0
	}
	factors := w.spread[:min(b.Cols, piece)]
	kernel.Spread(factors, []float32{factor}, piece)
	for p := range piecesUntilDone(ctx, b) {
		x, rounded := w.values[:p.Cols], native.Slice[int16](native.Bytes(w.spare[:]))[:p.Cols]
		if q.src.Float32s(x, p.Row, p.Col); q.tquant {
			for k := range x {
				x[k] = float32(x[k]*factor) + before
			}
		} else {
			kernel.Div(x, factors)
		}
		narrow(&q.plan, native.Bytes(rounded), x, uint64(p.Row)*uint64(q.src.Cols)+uint64(p.Col))
		q.store(p, rounded, after)
	}
	return true
}

// store writes the codes of a piece: integers plus an offset, clamped.
func (q *asymmetricQuantizer) store(p parallel.Rectangle, integers []int16, offset int32) {
	least, most, mask, packed := int32(q.least), int32(q.most), byte(q.mask), q.codes.Type.IsPacked()
	codes := q.codes.From(p.Row, p.Col)
	for k, n := range integers {
		if code := byte(min(max(int32(n)+offset, least), most)) & mask; packed {
			q.codes.SetCode(p.Row, p.Col+k, uint64(code))
		} else {
			codes[k] = code
		}
	}
}

// Dequantize returns a's values, each rounded once to float32.
func (a Asymmetric) Dequantize(ctx context.Context) (lowp.Matrix, error) {
	if err := cmp.Or(parallel.CheckContext(ctx), a.check()); err != nil {
		return lowp.Matrix{}, fmt.Errorf("mx: %w", err)
	}
	dst, err := lowp.NewMatrix(lowp.F32, a.Codes.Rows(), a.Codes.Cols())
	if err != nil {
		return lowp.Matrix{}, fmt.Errorf("mx: %w", err)
	}
	values, codes, scales, zeroPoints := convert.GridOf(dst), convert.GridOf(a.Codes), convert.GridOf(a.Scales), convert.GridOf(a.ZeroPoints)
	var scale, zero [piece]float32
	err = eachPiece(ctx, &codes, piece, func(p parallel.Rectangle) {
		x := native.Slice[float32](values.From(p.Row, p.Col))[:p.Cols]
		first, last := p.Col/a.Block.Cols, (p.Col+p.Cols-1)/a.Block.Cols
		codes.Float32s(x, p.Row, p.Col)
		scales.Float32s(scale[:last-first+1], p.Row/a.Block.Rows, first)
		zeroPoints.Float32s(zero[:last-first+1], p.Row/a.Block.Rows, first)
		for k, left := 0, a.Block.Cols-p.Col%a.Block.Cols; len(x) > 0; k, left = k+1, a.Block.Cols {
			run := x[:min(left, len(x))]
			for i := range run {
				run[i] = float32(run[i]-zero[k]) * scale[k]
			}
			kernel.FixNaNs(run)
			x = x[len(run):]
		}
	})
	if err != nil {
		return lowp.Matrix{}, err
	}
	return dst, nil
}

func (a Asymmetric) check() error {
	if err := cmp.Or(Wrap(a.Codes, a.Scales, a.Block).CheckHost(), a.ZeroPoints.CheckHost()); err != nil {
		return err
	}
	switch {
	case a.Codes.Type().IsFloat() || a.Scales.Type() != lowp.F32 || a.ZeroPoints.Type().Packed() != a.Codes.Type().Packed():
		return fmt.Errorf("%w: codes and zero points need one integer type, and scales float32; they are %v, %v and %v",
			lowp.ErrType, a.Codes.Type(), a.ZeroPoints.Type(), a.Scales.Type())
	case a.ZeroPoints.Rows() != a.Scales.Rows() || a.ZeroPoints.Cols() != a.Scales.Cols():
		return fmt.Errorf("%w: the zero points are %v and the scales %v", lowp.ErrShape, a.ZeroPoints, a.Scales)
	}
	return nil
}
