package tensorio

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sys/cpu"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/internal/files/byteorder"
	"github.com/lowp/lowp/internal/files/outfile"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/host"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/mx"
)

// An output is where one tensor goes, and how much of it has arrived.
type output struct {
	Entry
	source        Tensor   // for a copy
	codes, scales []region // scales can go to two files
	blocks        []region // GGUF's, which hold both
	global        []region
	verbatim      []region // a copy's arrays, in the order of Tensor.arrays

	mu          sync.Mutex
	written     spanSet
	globals     map[int]float32 // by their place in the array, which has one unless it is by expert
	splitScales map[int]string  // rows of scales whose blocks span several bands
}

// A region is an array in a file.
type region struct {
	*part
	file *outfile.File
	typ  lowp.Type
}

// check returns an error unless m can be the entry's elements from the given row
// and column on. A piece is part of one row, and anything else is whole rows.
func (o *output) check(row, col int, m lowp.Operand, piece bool) error {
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
	case row < 0 || m.Rows() > rows-row || !piece && m.Cols() != cols:
		return fmt.Errorf("%w: %v at row %d does not fit shape %v", lowp.ErrShape, m, row, o.Shape)
	case piece && (m.Rows() != 1 || col < 0 || m.Cols() > cols-col):
		return fmt.Errorf("%w: %v at (%d, %d) is no piece of one row of shape %v", lowp.ErrShape, m, row, col, o.Shape)
	case !o.canCut(col) || !o.canCut(col+m.Cols()):
		return fmt.Errorf("%w: %v at (%d, %d) cuts a byte or a block", lowp.ErrShape, m, row, col)
	case o.scaled() && m.Rows() > o.grid().reach(row):
		return fmt.Errorf("%w: the blocks of %v at row %d are not those of shape %v", lowp.ErrShape, m, row, o.Shape)
	}
	return nil
}

// canCut reports whether a piece can start or end at the given column.
func (o *output) canCut(col int) bool {
	switch _, cols := flatten(o.Shape); {
	case col == 0 || col == cols:
		return true
	case o.codeType().IsPacked() && col%2 != 0:
		return false
	case !o.scaled() || o.block().Cols >= cols:
		return true
	}
	return o.grid().height() == 1 && col%o.storedBlock() == 0
}

// claim notes the elements of a band that has been checked, and returns what to write.
func (o *output) claim(row, col int, m lowp.Operand) (codes, scales lowp.Matrix, err error) {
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
		err = cmp.Or(o.shareGlobal(row, q), o.shareScales(row, q, scales))
	}
	_, cols := flatten(o.Shape)
	start := int64(row)*int64(cols) + int64(col)
	if err == nil && !o.written.add(start, start+int64(m.Rows())*int64(m.Cols())) {
		err = fmt.Errorf("%w: some of rows %d to %d were written before", lowp.ErrOverlap, row, row+m.Rows()-1)
	}
	return codes, scales, err
}

// store writes a band that has been claimed.
func (o *output) store(ctx context.Context, row, col int, codes, scales lowp.Matrix) error {
	_, cols := flatten(o.Shape)
	if o.blocks != nil {
		return o.storeBlocks(ctx, row, col, codes, scales)
	}
	if err := writeMatrix(ctx, o.codes, row, col, cols, codes); err != nil || !o.scaled() {
		return err
	}
	width := o.block().Cols
	return writeMatrix(parallel.Watch(ctx, nil), o.scales, o.grid().scaleRow(row), col/width, parallel.Parts(cols, width), scales)
}

// writeMatrix puts m at the given row and column of arrays whose rows have so many elements.
func writeMatrix(ctx context.Context, regions []region, row, col, cols int, m lowp.Matrix) error {
	return eachChunk(ctx, m, func(i, j int, chunk lowp.Matrix) error {
		for _, r := range regions {
			at := r.offset + int64(row+i)*int64(r.typ.RowBytes(cols)) + int64(r.typ.RowBytes(col+j))
			if _, err := r.file.WriteAt(fileBytes(chunk, r.typ), at); err != nil {
				return err
			}
		}
		return nil
	})
}

// eachChunk visits m in parts that are whole rows or pieces of one, until ctx ends.
func eachChunk(ctx context.Context, m lowp.Matrix, visit func(row, col int, chunk lowp.Matrix) error) error {
	_, progress := parallel.Begin(ctx, int64(m.Rows())*int64(m.Cols()))
	height := max(partElements/max(m.Cols(), 1), 1)
	for row := 0; row < m.Rows() && m.Cols() > 0; row += height {
		for col := 0; col < m.Cols(); col += partElements {
			chunk := m.Sub(row, col, min(height, m.Rows()-row), min(partElements, m.Cols()-col))
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := visit(row, col, chunk); err != nil {
				return err
			}
			progress.Add(int64(chunk.Rows()) * int64(chunk.Cols()))
		}
	}
	return nil
}

// widened returns scales as a type that holds them exactly.
func widened(scales lowp.Matrix, t lowp.Type) (lowp.Matrix, error) {
	if scales.Type() == t {
		return scales, nil
	}
	wide, err := lowp.NewMatrix(t, scales.Rows(), scales.Cols())
	return wide, cmp.Or(err, cvt.Matrix(wide, scales, lowp.Mode{}, cvt.Options{}))
}

// globalCount returns the number of global scales, which share the rows equally.
func (o *output) globalCount() int {
	if len(o.global) == 0 {
		return 1
	}
	return int(o.global[0].size / 4)
}

func (o *output) shareGlobal(row int, q mx.Matrix) error {
	global, divides := q.Global()
	switch {
	case global != 1 && o.SingleLevel:
		return fmt.Errorf("%w: the entry is single-level, but the band has a global scale", lowp.ErrValue)
	case global != 1 && !isTwoLevel(o.Format):
		return fmt.Errorf("%w: only NVFP4, or another format with E4M3 scales, is stored with a global scale", lowp.ErrUnsupported)
	case o.globals == nil:
		o.globals = map[int]float32{}
	}
	rows, _ := flatten(o.Shape)
	rowsEach := rows / o.globalCount()
	for i := row / rowsEach; i <= (row+q.Rows()-1)/rowsEach; i++ {
		if earlier, ok := o.globals[i]; ok && earlier != global || global != 1 && divides != o.GlobalDivides {
			return fmt.Errorf("%w: its bands must share one global scale, of the declared kind", lowp.ErrValue)
		}
		o.globals[i] = global
	}
	return nil
}

// storeGlobals writes the global scales, once every band has given its own.
func (o *output) storeGlobals(ctx context.Context) error {
	if len(o.global) == 0 {
		return nil
	}
	values, err := host.Make[float32](o.globalCount())
	if err != nil {
		return err
	}
	for i := range values {
		var given bool
		if values[i], given = o.globals[i]; !given {
			values[i] = 1
		}
	}
	return writeMatrix(ctx, o.global, 0, 0, len(values), lowp.MatrixOf(1, len(values), values))
}

// shareScales requires a band that holds only part of its last row of blocks to
// agree with the bands that hold the rest.
func (o *output) shareScales(row int, q mx.Matrix, scales lowp.Matrix) error {
	_, cols := flatten(o.Shape)
	g, end := o.grid(), row+q.Rows()
	cutAcross := q.Cols() < cols && o.block().Cols >= cols
	if q.Cols() == 0 || !cutAcross && row%g.period%g.height() == 0 && end%g.period%g.height() == 0 {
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
