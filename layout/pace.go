package layout

import (
	"context"
	"iter"

	"github.com/lowp/lowp/internal/parallel"
)

// A pace cuts a long move into parts. Between them it reports progress, and
// stops if its context has ended.
type pace struct {
	ctx      context.Context
	progress *parallel.Progress
}

// begin starts a move of so many elements, or bytes.
func begin(ctx context.Context, total int) pace {
	ctx, progress := parallel.Begin(ctx, int64(total))
	return pace{ctx, progress}
}

// A part is large enough to cost no speed, and starts on a multiple of every named order's tile.
const (
	partRows = 256
	partCols = 1 << 17
)

// boxes yields the parts of a matrix of the given shape. Narrow ones take more rows.
func (p pace) boxes(shape [2]int) iter.Seq[box] {
	return func(yield func(box) bool) {
		rows, cols := shape[rowAxis], shape[colAxis]
		for row := 0; row < rows && cols > 0; {
			height := min(partRows*max(partCols/cols, 1), rows-row)
			for col := 0; col < cols; {
				width := min(partCols, cols-col)
				if p.ctx.Err() != nil || !yield(box{[2]int{row, col}, [2]int{row + height, col + width}}) {
					return
				}
				p.progress.Add(int64(height) * int64(width))
				col += width
			}
			row += height
		}
	}
}
