package gemm

import (
	"context"
	"fmt"
	"sync"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/host"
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

// int8Rows is the memory of a rounded A.
type int8Rows struct {
	memory []byte
	matrix mx.Matrix
}

var spareInt8Rows = sync.Pool{New: func() any { return new(int8Rows) }}

// round returns the checked A of a product in MXINT8, which holds until r's next use.
func (r *int8Rows) round(ctx context.Context, a lowp.Operand, transA bool, workers int) (o operand.Operand, err error) {
	src, _ := argumentOf(a)
	block := mx.INT8.Block()
	if transA {
		block.Rows, block.Cols = block.Cols, block.Rows
	}
	rows, cols := block.ScaleShape(src.rows, src.cols)
	size := src.rows * src.cols
	if len(r.memory) < size+rows*cols {
		if r.memory, err = host.Make[byte](size + rows*cols); err != nil {
			return o, fmt.Errorf("rounding A: %w", err)
		}
	}
	r.matrix = mx.Wrap(lowp.MatrixOfBytes(lowp.I8, src.rows, src.cols, r.memory[:size]), lowp.MatrixOfBytes(lowp.E8M0, rows, cols, r.memory[size:]), block)
	if err := mx.QuantizeIntoContext(ctx, &r.matrix, src.codes, mx.Options{Workers: workers}); err != nil {
		return o, err
	}
	rounded, err := scaledArgument(r.matrix)
	return rounded.operand(!transA), err
}
