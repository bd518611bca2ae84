package gemm

import (
	"context"
	"fmt"
	"sync"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/host"
	"github.com/lowp/lowp/internal/matmul"
	"github.com/lowp/lowp/internal/operand"
	"github.com/lowp/lowp/mx"
)

// checkInt8Rows refuses an A that [Int8Rows] cannot round.
func (a *argument) checkInt8Rows(acc Accumulation) error {
	if acc == Int8Rows && (a.prepared != nil || a.scale != 0 || !a.element.IsFloat()) {
		return fmt.Errorf("%w: %v rounds a plain matrix of floats; this one is quantised or prepared already, so use %v", lowp.ErrType, acc, Fast)
	}
	return nil
}

// int8Rows is a rounded A. It is kept between products, which mostly have one shape.
type int8Rows struct {
	memory  []byte
	matrix  mx.Matrix
	operand operand.Operand
}

var spareInt8Rows = sync.Pool{New: func() any { return new(int8Rows) }}

// round replaces the A of p, which was made from a, with one in MXINT8 that holds until r's next use.
func (r *int8Rows) round(ctx context.Context, p *matmul.Problem, a lowp.Operand) error {
	if o := &r.operand; !o.IsScaled() || o.Lines != p.M || o.K != p.K || o.KMajor != p.A.KMajor {
		if err := r.reshape(&p.A); err != nil {
			return fmt.Errorf("rounding A: %w", err)
		}
	}
	var src argument
	_ = src.set(a) // it has been checked
	p.A = r.operand
	return mx.QuantizeIntoContext(ctx, &r.matrix, src.codes, mx.Options{Workers: p.Workers})
}

func (r *int8Rows) reshape(a *operand.Operand) error {
	block := mx.INT8.Block()
	if !a.KMajor {
		block.Rows, block.Cols = block.Cols, block.Rows
	}
	size := a.Lines * a.K
	rows, cols := block.ScaleShape(a.Codes.Rows, a.Codes.Cols)
	if len(r.memory) < size+rows*cols {
		memory, err := host.Make[byte](size + rows*cols)
		if err != nil {
			return err
		}
		r.memory = memory
	}
	codes, scales := lowp.MatrixOfBytes(lowp.I8, a.Codes.Rows, a.Codes.Cols, r.memory[:size]), lowp.MatrixOfBytes(lowp.E8M0, rows, cols, r.memory[size:])
	r.matrix = mx.Wrap(codes, scales, block)
	var rounded argument
	err := rounded.setScaled(&r.matrix)
	rounded.resolve(&r.operand, a.KMajor, false)
	return err
}
