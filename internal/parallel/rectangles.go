package parallel

import (
	"context"
	"iter"
)

// Rectangle is a part of a matrix.
type Rectangle struct{ Row, Col, Rows, Cols int }

// Pieces yields each row of r in turn, cut into pieces of at most n elements.
func (r Rectangle) Pieces(n int) iter.Seq[Rectangle] {
	return func(yield func(Rectangle) bool) {
		for row := r.Row; row < r.Row+r.Rows && r.Cols > 0; row++ {
			for at := 0; at < r.Cols; at += n {
				if !yield(Rectangle{row, r.Col + at, 1, min(n, r.Cols-at)}) {
					return
				}
			}
		}
	}
}

// Rectangles is [Run] over the parts of a rows × cols matrix. Each part is a
// whole number of height × width tiles, but at the edges. Where the matrix is
// narrower than a tile, a part takes more rows to make up for it.
func Rectangles(ctx context.Context, workers, rows, cols, height, width int, task func(worker int, r Rectangle)) error {
	if rows == 0 || cols == 0 {
		return ctx.Err()
	}
	if cols < width {
		height *= min(width/cols, Parts(rows, height))
	}
	across := Parts(cols, width)
	return Run(ctx, workers, Parts(rows, height)*across, func(worker, i int) {
		row, col := i/across*height, i%across*width
		task(worker, Rectangle{row, col, min(height, rows-row), min(width, cols-col)})
	})
}

// Parts returns how many parts of the given size it takes to cover n.
func Parts(n, size int) int { return n/size + min(n%size, 1) }

// RoundUp returns the least multiple of step that is not below n.
func RoundUp(n, step int) int { return Parts(n, step) * step }
