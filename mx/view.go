package mx

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/parallel"
)

// Sub returns the view of rows × cols elements whose first is (row, col). Along
// each axis it must start where a block does, or stay inside one block.
//
// A write through a view changes no other element of m, or is refused. So a view
// can be written only if it covers whole blocks, and only under m's global scale.
// [Matrix.SetRows] sees to the latter.
func (m Matrix) Sub(row, col, rows, cols int) Matrix {
	if m.err = m.Check(); m.err != nil {
		return m
	}
	parent := m
	m.codes, m.isView = m.codes.Sub(row, col, rows, cols), true
	if m.err = m.codes.Check(); m.err != nil {
		return m
	}
	for axis, a := range [2]struct{ start, n, side, extent int }{
		{row, rows, m.block.Rows, parent.Rows()}, {col, cols, m.block.Cols, parent.Cols()},
	} {
		into, end := a.start%a.side, a.start+a.n
		if into != 0 && a.n > a.side-into {
			m.err = fmt.Errorf("%w: a view at (%d, %d) starts inside a %v block", lowp.ErrShape, row, col, m.block)
			return m
		}
		m.cuts[axis] = into != 0 || end%a.side != 0 && (end < a.extent || parent.cuts[axis])
	}
	rows, cols = m.block.ScaleShape(rows, cols)
	m.scales = m.scales.Sub(row/m.block.Rows, col/m.block.Cols, rows, cols)
	return m
}

// SetRows quantises src into the rows of m from the given one on, and leaves all
// others as they are. It is the way to append to a table, such as a KV cache or an
// index of embeddings, or to replace part of one.
//
// A scale that all rows share stays as it is: NVFP4's global scale, or the one of
// a {Whole, Whole} block. In a matrix from [New] the first call sets it, from
// opt's Amax or GlobalScale. A value too large for it gives [lowp.ErrValue],
// unless one of those two is given, which asks for clipping. Once that scale is
// set, goroutines may set different rows at the same time.
//
// Under a global scale that divides, the zero Recipe stands for [CompressedTensors].
// Stochastic rounding counts elements from m's first.
func (m Matrix) SetRows(ctx context.Context, row int, src lowp.Matrix, opt Options) error {
	if err := cmp.Or(parallel.CheckContext(ctx), m.CheckHost(), src.CheckHost()); err != nil {
		return fmt.Errorf("mx: %w", err)
	}
	rows := m.Sub(row, 0, src.Rows(), m.Cols())
	opt.Offset += uint64(row) * uint64(m.Cols())
	shared, divides := m.Global()
	reach := largestOf(m.codes.Type())
	switch {
	case m.scales.Type() == lowp.E4M3:
		if reach *= largestE4M3; divides && opt.Recipe == ModelOpt {
			opt.Recipe = CompressedTensors
		}
		if opt.Recipe == SingleLevel || m.isBlank() {
			return QuantizeIntoContext(ctx, &rows, src, opt)
		}
	case m.perTensor() && m.tensorScale() != 0:
		shared, divides = m.tensorScale(), false
	default:
		return QuantizeIntoContext(ctx, &rows, src, opt)
	}
	if opt.Amax == 0 && opt.GlobalScale == 0 {
		limit := float64(reach) * float64(shared)
		if opt.GlobalScale = shared; divides {
			limit = float64(reach) / float64(shared)
		}
		amax, err := largest(ctx, src, 1)
		if err != nil {
			return err
		}
		if float64(amax) > limit*(1+0x1p-20) && amax <= math.MaxFloat32 { // the scale itself was rounded
			return fmt.Errorf("mx: %w: src has a magnitude of %v, but the table's scale reaches only %.7g; "+
				"give Amax or GlobalScale to clip, or make the table with a larger Amax", lowp.ErrValue, amax, limit)
		}
	}
	return QuantizeIntoContext(ctx, &rows, src, opt)
}

// BeginWrite is for code that fills all of m's codes and scales itself, such as a
// reader of files. It gives m the global scale that goes with them. If m is a view
// whose parent would then change elsewhere, it returns an error instead:
// [lowp.ErrShape] if m cuts a block, and [lowp.ErrValue] if the parent has another global scale.
func (m *Matrix) BeginWrite(global float32, divides bool) error {
	if m == nil {
		return fmt.Errorf("mx: %w: the matrix is nil", lowp.ErrShape)
	}
	next := *m
	next.global, next.hasGlobal, next.divides = global, true, divides
	err := cmp.Or(next.Check(), m.checkBlocks())
	if err == nil {
		err = m.setGlobal(global, divides)
	}
	if err != nil {
		return fmt.Errorf("mx: %w", err)
	}
	return nil
}

// checkBlocks returns an error if an element outside m shares a scale with one inside.
func (m Matrix) checkBlocks() error {
	if m.cuts != [2]bool{} && m.Rows() > 0 && m.Cols() > 0 {
		return fmt.Errorf("%w: the %dx%d view cuts a block of %v, so writing its scale would change elements outside it",
			lowp.ErrShape, m.Rows(), m.Cols(), m.block)
	}
	return nil
}

// checkGlobal returns an error if m is a view that cannot be written under a global scale.
func (m Matrix) checkGlobal(global float32, divides bool) error {
	if !m.isView || m.isBlank() {
		return nil
	}
	if have, haveDivides := m.Global(); have != global || haveDivides != divides && global != 1 {
		verb := map[bool]string{false: "multiplied", true: "divided"}
		return fmt.Errorf("%w: the view's parent is %s by a global scale of %v, but what is written would be %s by %v",
			lowp.ErrValue, verb[haveDivides], have, verb[divides], global)
	}
	return nil
}

// setGlobal sets the global scale of a matrix that is about to be written. A view can set only a blank table's.
func (m *Matrix) setGlobal(global float32, divides bool) error {
	if !m.hasGlobal && m.blank != nil {
		m.blank.claim(global, divides)
	}
	if m.isView {
		return m.checkGlobal(global, divides)
	}
	m.global, m.hasGlobal, m.divides, m.blank = global, true, divides, nil
	return nil
}

// perTensor reports whether m has a single float32 scale, whatever its size.
func (m *Matrix) perTensor() bool {
	return m.block == Block{Whole, Whole} && m.scales.Type() == lowp.F32
}

// tensorScale returns that scale, or zero for an empty matrix.
func (m Matrix) tensorScale() float32 {
	scale, _ := m.scales.At(0, 0)
	return float32(scale)
}

// A blankTable holds the global scale of a matrix from [New] for all its views.
// While every block's scale is zero so is every value, and the first write
// through any view may choose the global scale without changing the rest.
type blankTable struct {
	mu      sync.Mutex
	scales  []byte // nil once the global scale is settled
	global  float32
	divides bool
}

func (m Matrix) isBlank() bool {
	if m.hasGlobal || m.blank == nil {
		return false
	}
	m.blank.mu.Lock()
	defer m.blank.mu.Unlock()
	return m.blank.untouched()
}

// untouched needs the lock.
func (b *blankTable) untouched() bool { return len(b.scales) > 0 && slices.Max(b.scales) == 0 }

func (b *blankTable) claim(global float32, divides bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.untouched() {
		b.global, b.divides = global, divides
	}
	b.scales = nil
}

func (b *blankTable) current() (global float32, divides bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.global, b.divides
}
