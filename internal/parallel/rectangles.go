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

// A Tiling cuts a matrix into parts, which it numbers row by row.
type Tiling struct{ rows, cols, height, width int }

// NewTiling cuts a rows × cols matrix. Each part is a whole number of height × width tiles, but at
// the edges. Where the matrix is narrower than a tile, a part takes more rows to make up for it.
func NewTiling(rows, cols, height, width int) Tiling {
	if cols < width && rows > 0 && cols > 0 {
		height *= min(width/cols, Parts(rows, height))
	}
	return Tiling{rows, cols, height, width}
}

// Len returns the number of parts.
func (t Tiling) Len() int {
	if t.rows == 0 || t.cols == 0 {
		return 0
	}
	return Parts(t.rows, t.height) * Parts(t.cols, t.width)
}

// Part returns part i.
func (t Tiling) Part(i int) Rectangle {
	across := Parts(t.cols, t.width)
	row, col := i/across*t.height, i%across*t.width
	return Rectangle{row, col, min(t.height, t.rows-row), min(t.width, t.cols-col)}
}

// Rectangles is [Run] over the parts that [NewTiling] makes.
func Rectangles(ctx context.Context, workers, rows, cols, height, width int, task func(worker int, r Rectangle)) error {
	t := NewTiling(rows, cols, height, width)
	return Run(ctx, workers, t.Len(), func(worker, i int) { task(worker, t.Part(i)) })
}

// Parts returns how many parts of the given size it takes to cover n.
func Parts(n, size int) int { return n/size + min(n%size, 1) }

// RoundUp returns the least multiple of step that is not below n.
func RoundUp(n, step int) int { return Parts(n, step) * step }
