package gemm

import (
	"context"

	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/parallel"
)

// summer is one goroutine's memory for summing tiles in T.
type summer[T kernel.Float] struct {
	packer[T]
	a, b, sums []T
	pitch      int   // of sums
	shared     *slab // the tile's part of B, if that is packed already
}

// blockBytes is the size of the packed part of B, which stays in the
// second-level cache while strips of A pass through the first.
const blockBytes = 256 << 10

// observer may look at, or change, each packed part of A and B before it is used.
type observer[T kernel.Float] interface {
	packedRows(a []T, rows, depth int)
	packedPanels(b []T, firstCol, cols, depth int)
}

// sum computes op(A)·op(B) for a tile, without the global scales. Each run of
// kernel.MaxKC products is summed by itself and added to the total.
func (s *summer[T]) sum(ctx context.Context, p *product, t tile) error {
	return s.pass(ctx, p, t, nil, true)
}

// prepare makes room for a tile's sums, and returns its height in whole strips.
func (s *summer[T]) prepare(t tile) (height int) {
	width := kernel.FloatKernel[T]().NR
	height = parallel.RoundUp(t.rows.len, kernel.BlockIntMR)
	s.pitch = parallel.RoundUp(t.cols.len, 2*width) + width // an odd number of cache lines
	s.sums = resize(s.sums, height*s.pitch)
	return height
}

// pass packs a tile's operands part by part, to show them to watch, to multiply them, or both.
func (s *summer[T]) pass(ctx context.Context, p *product, t tile, watch observer[T], multiply bool) error {
	width, blockCols := kernel.FloatKernel[T]().NR, blockBytes/kernel.MaxKC/native.Size[T]()
	height := s.prepare(t)
	if p.k == 0 {
		clear(s.sums)
		return nil
	}
	s.a = resize(s.a, height*kernel.RowPitch)
	s.b = resize(s.b, min(blockCols, s.pitch)*min(kernel.MaxKC, p.k))
	clear(s.a[t.rows.len*kernel.RowPitch:])
	for at := 0; at < p.k; at += kernel.MaxKC {
		k := span{at, min(kernel.MaxKC, p.k-at)}
		s.rows(s.a, kernel.RowPitch, &p.a, t.rows, k)
		if watch != nil {
			watch.packedRows(s.a, t.rows.len, k.len)
		}
		for col := 0; col < t.cols.len; col += blockCols {
			if err := ctx.Err(); err != nil {
				return err
			}
			cols := min(blockCols, t.cols.len-col)
			b := s.b
			if s.shared != nil {
				b = native.Slice[T](native.Bytes(s.shared.run(at)))[col*k.len:]
			} else {
				s.panels(b, &p.b, span{t.cols.start + col, cols}, k)
			}
			if watch != nil {
				watch.packedPanels(b, col, cols, k.len)
			}
			for row := 0; row < height && multiply; row += kernel.BlockIntMR {
				kernel.FloatKernel[T]().Multiply(s.sums[row*s.pitch+col:], s.pitch, s.a[row*kernel.RowPitch:], b,
					k.len, parallel.Parts(cols, width), at > 0)
			}
		}
	}
	return nil
}

// row returns the sums of one of the tile's rows.
func (s *summer[T]) row(t tile, i int) []T { return s.sums[i*s.pitch:][:t.cols.len] }

// resize returns n elements that start on a cache line, reusing s if it can.
func resize[T kernel.Float](s []T, n int) []T {
	if cap(s) >= n {
		return s[:n]
	}
	const line = 64
	s = make([]T, n+line)
	skip := int(-native.Address(native.Bytes(s))%line) / native.Size[T]()
	return s[skip:][:n]
}
