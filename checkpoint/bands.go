package checkpoint

import (
	"context"
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/internal/host"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

var (
	wholeTensor = mx.Block{Rows: mx.Whole, Cols: mx.Whole}
	perRow      = mx.Block{Rows: 1, Cols: mx.Whole}
	anyBlock    = mx.Block{Rows: 1, Cols: 1} // for work that can cut a tensor anywhere
)

// An input is a tensor as the output is to have it.
type input struct {
	tensorio.Tensor
	transposed bool     // it is a stack of three dimensions, whose last two are swapped
	alongside  mx.Block // the block of another tensor that is read in the same bands
}

func (in input) shape() []int {
	shape := in.Shape()
	if in.transposed {
		shape[1], shape[2] = shape[2], shape[1]
	}
	return shape
}

// A band is the part of an input that a worker takes at a time: some rows or,
// where rows are very long, a piece of one.
type band struct {
	parallel.Rectangle                 // its place in the input
	stride             int             // the input's columns
	stored             tensorio.Tensor // its elements, unless they are in memory
	held               lowp.Matrix     // its values, if the input is transposed
}

// bandOf returns a rectangle of t, which is whole rows or inside one row.
func bandOf(t tensorio.Tensor, r parallel.Rectangle) (b band, err error) {
	b = band{Rectangle: r, stride: t.Cols()}
	if r.Cols == t.Cols() {
		b.stored, err = t.Band(r.Row, r.Rows)
	} else {
		b.stored, err = t.Piece(r.Row, r.Col, r.Cols)
	}
	return b, err
}

// offset returns the number of elements before the band, which stochastic rounding needs.
func (b band) offset() uint64 { return uint64(b.Row)*uint64(b.stride) + uint64(b.Col) }

func (b band) decodeInto(dst lowp.Matrix, mode lowp.Mode) error {
	if b.held.Rows() > 0 {
		return cvt.Matrix(dst, b.held, mode, cvt.Options{Workers: 1})
	}
	return b.stored.DecodeInto(dst, mx.DequantizeOptions{Mode: mode, Workers: 1})
}

// decode returns the band's values as a type, in buf.
func (b band) decode(buf *buffer, t lowp.Type) (lowp.Matrix, error) {
	m := buf.matrix(t, b.Rows, b.Cols)
	return m, b.decodeInto(m, lowp.Mode{})
}

// read returns the band's elements as they are stored or, if it has scales, its values as float32.
func (b band) read(buf *buffer) (lowp.Matrix, error) {
	switch {
	case b.held.Rows() > 0:
		return b.held, nil
	case b.stored.Format() != 0:
		return b.decode(buf, lowp.F32)
	}
	m := buf.matrix(b.stored.Type(), b.Rows, b.Cols)
	return m, b.stored.ReadInto(m)
}

func (b band) write(ctx context.Context, w *tensorio.Writer, name string, m lowp.Operand) error {
	if b.Cols < b.stride {
		return w.WritePiece(ctx, name, b.Row, b.Col, m)
	}
	return w.WriteContext(ctx, name, b.Row, m)
}

// A banding cuts rows × cols elements into bands of whole blocks.
type banding struct {
	rows, cols    int
	period        int // rows after which blocks start afresh, as they do with each matrix of a stack
	height, width int // of a full band
}

func bandingOf(shape []int, rows, cols int, block mx.Block) banding {
	g := banding{rows: rows, cols: cols, period: rows, height: max(bandElements/cols, 1), width: cols}
	if len(shape) > 2 && block != wholeTensor && block.Rows != 1 {
		g.period = shape[len(shape)-2]
	}
	if block.Rows >= g.period {
		g.height = g.period
	} else {
		g.height = min(max(g.height/block.Rows, 1)*block.Rows, g.period)
	}
	return g
}

// inPieces cuts rows that are too long for a band, unless a block takes in several
// or all of one. The pieces also meet between the blocks that the rows are stored in.
func (g banding) inPieces(block mx.Block, stored ...mx.Block) banding {
	if g.cols <= bandElements || g.height > 1 || block.Cols > bandElements {
		return g
	}
	step := 256 // the largest block of GGUF's
	for _, b := range append(stored, block) {
		if b.Cols > 0 && b.Cols < g.cols {
			for base := step; step%b.Cols != 0; step += base {
				if step > g.cols-base {
					return g
				}
			}
		}
	}
	g.width = min(max(bandElements/step, 1)*step, g.cols)
	return g
}

func (g banding) count() int {
	return g.rows / g.period * parallel.Parts(g.period, g.height) * parallel.Parts(g.cols, g.width)
}

func (g banding) at(i int) parallel.Rectangle {
	across, down := parallel.Parts(g.cols, g.width), parallel.Parts(g.period, g.height)
	col, inside := i%across*g.width, i/across%down*g.height
	return parallel.Rectangle{Row: i/across/down*g.period + inside, Col: col, Rows: min(g.height, g.period-inside), Cols: min(g.width, g.cols-col)}
}

// A visitor works on one band, and returns what that lost.
type visitor func(s *scratch, b band) (mx.Loss, error)

// sum visits every band of an input and adds up the losses in order, so that the
// number of workers cannot change the total. No band cuts a block.
func (p *pool) sum(ctx context.Context, in input, block mx.Block, visit visitor) (mx.Loss, error) {
	switch {
	case in.Rows() == 0 || in.Cols() == 0:
		return mx.Loss{}, nil
	case in.transposed:
		return p.sumTransposed(ctx, in.Tensor, block, visit)
	}
	return p.sumOver(ctx, bandingOf(in.Shape(), in.Rows(), in.Cols(), block).inPieces(block, in.Block(), in.alongside), func(s *scratch, r parallel.Rectangle) (mx.Loss, error) {
		b, err := bandOf(in.Tensor, r)
		if err != nil {
			return mx.Loss{}, err
		}
		defer p.advance(b.stored.Size())
		return visit(s, b)
	})
}

func (p *pool) sumOver(ctx context.Context, g banding, visit func(*scratch, parallel.Rectangle) (mx.Loss, error)) (total mx.Loss, err error) {
	if elements := g.height * g.width; elements > 2*bandElements {
		if err := host.CheckMemory(elements, p.elementBytes); err != nil {
			return total, fmt.Errorf("a block must be in memory whole: %w", err)
		}
	}
	losses := make([]mx.Loss, g.count())
	err = p.each(ctx, len(losses), int64(p.elementBytes)*int64(g.height)*int64(g.width), func(s *scratch, i int) (err error) {
		losses[i], err = visit(s, g.at(i))
		return err
	})
	for _, loss := range losses {
		total = total.Add(loss)
	}
	return total, err
}
