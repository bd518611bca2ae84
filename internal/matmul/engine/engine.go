// Package engine lets a back end on the host supply the sums of a fast product,
// while package gemm keeps the checks, the goroutines and the epilogue.
package engine

import (
	"context"

	"github.com/lowp/lowp/internal/operand"
	"github.com/lowp/lowp/internal/parallel"
)

// Engine sums products in float32. Package gemm uses an accumulation that is one.
type Engine interface {
	// Prepare returns nil for a product that it leaves to gemm's own kernels.
	Prepare(ctx context.Context, p Product) (Sums, error)
}

// Product is op(A)·op(B), without the global scales. Its values decode to float32 in range.
type Product struct {
	A, B    Operand
	K       int
	Workers int
}

// Operand is A or B seen as lines that run along K: the rows of op(A), or the columns of op(B).
type Operand struct {
	View         *operand.View
	Lines        int
	LinesAreRows bool // whether a line is a stored row, and not a column
}

// Sums is a prepared product.
type Sums interface {
	// TileShape returns the size of the tiles that D is cut into. The columns are a multiple of 16, and at most 1024.
	TileShape() (rows, cols int)
	// Sum computes a tile. There is room in dst for a whole one, whose rows are pitch apart.
	Sum(ctx context.Context, dst []float32, pitch int, tile parallel.Rectangle) error
	// Release ends the use of the product.
	Release()
}
