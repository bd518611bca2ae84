package tensorio

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sys/cpu"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/internal/files/byteorder"
	"github.com/lowp/lowp/internal/files/outfile"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/mx"
)

// An output is where one tensor goes, and how much of it has arrived.
type output struct {
	Entry
	source        Tensor   // for a copy
	codes, scales []region // scales can go to two files
	global        []region
	verbatim      []region // a copy's arrays, in the order of Tensor.arrays

	mu          sync.Mutex
	written     rowSet
	globalValue *float32
	splitScales map[int]string // rows of scales whose blocks span several bands
}

// A region is an array in a file.
type region struct {
	*part
	file *outfile.File
	typ  lowp.Type
}

// check returns an error unless m can be the entry's rows from the given one on.
func (o *output) check(row int, m lowp.Operand) error {
	var err error
	var declared bool
	switch m := m.(type) {
	case lowp.Matrix:
		err, declared = m.CheckHost(), !o.scaled() && m.Type().Packed() == o.codeType()
	case mx.Matrix:
		err, declared = m.CheckHost(), o.scaled() && m.Format() == o.Format && m.Block() == o.block()
	}
	rows, cols := flatten(o.Shape)
	switch {
	case err != nil:
		return err
	case !declared:
		return fmt.Errorf("%w: %v does not suit its type, format or block", lowp.ErrType, m)
	case m.Cols() != cols || row < 0 || m.Rows() > rows-row:
		return fmt.Errorf("%w: %v at row %d does not fit shape %v", lowp.ErrShape, m, row, o.Shape)
	case o.scaled() && m.Rows() > o.grid().reach(row):
		return fmt.Errorf("%w: the blocks of %v at row %d are not those of shape %v", lowp.ErrShape, m, row, o.Shape)
	}
	return nil
}

// claim notes the rows of a band that has been checked, and returns what to write.
func (o *output) claim(row int, m lowp.Operand) (codes, scales lowp.Matrix, err error) {
	codes, _ = m.(lowp.Matrix)
	q, scaled := m.(mx.Matrix)
	if scaled {
		codes = q.Codes()
		if scales, err = widened(q.Scales(), o.Format.Scale()); err != nil {
			return codes, scales, err
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if scaled && m.Rows() > 0 {
		err = cmp.Or(o.shareGlobal(q), o.shareScales(row, m.Rows(), scales))
	}
	if err == nil && !o.written.add(row, row+m.Rows()) {
		err = fmt.Errorf("%w: some of rows %d to %d were written before", lowp.ErrOverlap, row, row+m.Rows()-1)
	}
	return codes, scales, err
}

// widened returns scales as a type that holds them exactly.
func widened(scales lowp.Matrix, t lowp.Type) (lowp.Matrix, error) {
	if scales.Type() == t {
		return scales, nil
	}
	wide, err := lowp.NewMatrix(t, scales.Rows(), scales.Cols())
	return wide, cmp.Or(err, cvt.Matrix(wide, scales, lowp.Mode{}, cvt.Options{}))
}

func (o *output) shareGlobal(q mx.Matrix) error {
	switch global, divides := q.Global(); {
	case global != 1 && o.Format != mx.NVFP4:
		return fmt.Errorf("%w: only NVFP4 is stored with a global scale", lowp.ErrUnsupported)
	case global != 1 && divides != o.GlobalDivides, o.globalValue != nil && *o.globalValue != global:
		return fmt.Errorf("%w: its bands must share one global scale, of the declared kind", lowp.ErrValue)
	default:
		o.globalValue = &global
		return nil
	}
}

// shareScales requires a band that holds only part of its last row of blocks to
// agree with the bands that hold the rest.
func (o *output) shareScales(row, rows int, scales lowp.Matrix) error {
	g, end := o.grid(), row+rows
	if row%g.period%g.height() == 0 && end%g.period%g.height() == 0 {
		return nil
	}
	at, last := g.scaleRow(end-1), string(scales.Sub(scales.Rows()-1, 0, 1, scales.Cols()).Bytes())
	if earlier, ok := o.splitScales[at]; ok && earlier != last {
		return fmt.Errorf("%w: the band that ends at row %d splits a block, and another band gave it another scale", lowp.ErrValue, end)
	}
	if o.splitScales == nil {
		o.splitScales = map[int]string{}
	}
	o.splitScales[at] = last
	return nil
}

// A rowSet is disjoint ranges of rows. Neighbours merge, so it stays short.
type rowSet struct {
	ranges [][2]int // sorted
	failed bool     // rows were claimed and did not reach the file
}

// add reports false if part of [lo, hi) is already there.
func (s *rowSet) add(lo, hi int) bool {
	if lo == hi {
		return true
	}
	first, _ := slices.BinarySearchFunc(s.ranges, lo, func(r [2]int, lo int) int { return cmp.Compare(r[1], lo) })
	end, merged := first, [2]int{lo, hi}
	for ; end < len(s.ranges) && s.ranges[end][0] <= hi; end++ {
		r := s.ranges[end]
		if r[0] < hi && lo < r[1] {
			return false
		}
		merged = [2]int{min(merged[0], r[0]), max(merged[1], r[1])}
	}
	s.ranges = slices.Replace(s.ranges, first, end, merged)
	return true
}

func (s *rowSet) count() (rows int) {
	for _, r := range s.ranges {
		rows += r[1] - r[0]
	}
	return rows
}

// fileBytes returns the rows of m as a file holds them: little-endian, without
// gaps, with spare bits zero, and packed as t is. It copies only if it must.
func fileBytes(m lowp.Matrix, t lowp.Type) []byte {
	src, rowBytes, size := m.Bytes(), t.RowBytes(m.Cols()), t.RowBytes(1)
	mask := uint64(1)<<t.Bits() - 1
	verbatim := m.Type() == t && (t.Bits() == t.StorageBits() || size == 1 && !slices.ContainsFunc(src, func(b byte) bool { return uint64(b) > mask }))
	odd := t.IsPacked() && m.Cols()%2 == 1
	if len(src) == 0 || verbatim && isDense(m) && !odd && (size == 1 || !cpu.IsBigEndian) {
		return src
	}
	out := make([]byte, m.Rows()*rowBytes)
	for i := range m.Rows() {
		from, to := src[m.Type().RowBytes(i*m.Stride()):], out[i*rowBytes:][:rowBytes]
		if verbatim {
			copy(to, from)
		} else {
			for j := range m.Cols() {
				native.Store(to, t.StorageBits(), j, native.Load(from, m.Type().StorageBits(), j)&mask)
			}
		}
		if odd {
			to[rowBytes-1] &= 0xF
		}
	}
	byteorder.Swap(out, size, false)
	return out
}
