package gemm

import (
	"cmp"
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
)

// Prepared is a private copy of a right-hand operand, made ready for many
// products on the CPU. It is a K×N [lowp.Operand], whichever way
// b was stored, so the product needs no TransB. It never changes, and any
// number of products may use it at once.
type Prepared struct{ stored stored }

// Prepare copies op(b), with its codes and scales as they are, into the order
// that products with few rows read fastest, and surveys its scales once. It
// gains most when b is stored K×N.
func Prepare(b lowp.Operand, transB bool) (*Prepared, error) {
	s, err := storedOf(b)
	if err == nil {
		err = s.checkHost()
	}
	if err != nil {
		return nil, fmt.Errorf("gemm: operand B: %w", err)
	}
	flip := transB == s.flipped // whether K runs down the stored columns
	if flip {
		s.block.Rows, s.block.Cols = s.block.Cols, s.block.Rows
	}
	var scalesErr error
	if s.codes, err = clone(s.codes, flip); !s.scales.IsZero() {
		s.scales, scalesErr = clone(s.scales, flip)
	}
	if err = cmp.Or(err, scalesErr); err != nil {
		return nil, fmt.Errorf("gemm: %w", err)
	}
	s.flipped = true
	if o := s.operand(false); o.view.IsScaled() {
		s.extent = o.extent()
	}
	return &Prepared{s}, nil
}

// Rows returns K.
func (p *Prepared) Rows() int { return p.content().codes.Cols() }

// Cols returns N.
func (p *Prepared) Cols() int { return p.content().codes.Rows() }

// Check returns an error unless p came from [Prepare].
func (p *Prepared) Check() error { return p.content().codes.Check() }

func (p *Prepared) content() stored {
	if p == nil {
		return stored{}
	}
	return p.stored
}

func (s *stored) checkHost() error {
	if s.scales.IsZero() {
		return s.codes.CheckHost()
	}
	return cmp.Or(s.codes.CheckHost(), s.scales.CheckHost())
}

// clone returns a copy of m or of its transpose, with FP4 packed.
func clone(m lowp.Matrix, transpose bool) (lowp.Matrix, error) {
	rows, cols := m.Rows(), m.Cols()
	if transpose {
		rows, cols = cols, rows
	}
	out, err := lowp.NewMatrix(m.Type().Packed(), rows, cols)
	if err != nil {
		return out, err
	}
	const band = 64 // columns at a time, so that a transposition stays in the cache
	from, to := convert.GridOf(m), convert.GridOf(out)
	for first := 0; first < cols && rows > 0; first += band {
		for i := range rows {
			for j := first; j < min(first+band, cols); j++ {
				if transpose {
					to.SetCode(i, j, from.Code(j, i))
				} else {
					to.SetCode(i, j, from.Code(i, j))
				}
			}
		}
	}
	return out, nil
}
