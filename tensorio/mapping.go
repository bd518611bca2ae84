package tensorio

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"os"
	"sync"

	"golang.org/x/sys/cpu"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/mx"
)

// A Mapping is a tensor whose memory is the system's cache of its file. Pages
// are read when they are first used, are shared with other processes, and do
// not count towards Go's heap.
type Mapping struct {
	// Operand is what [Tensor.ReadOperand] gives, except that scales of BF16 or
	// half may keep their type. Writing to it leaves the file as it is.
	Operand lowp.Operand
	// Copied says that the elements were read into ordinary memory instead.
	Copied bool

	mu      sync.Mutex
	regions [][]byte
}

// Map returns the tensor with no copy of its elements. The result stays valid
// after [File.Close], until its own Close; never closing it is safe. The file
// must not be cut short or written in place meanwhile. Replacing it, as lowp's
// writers do, is safe.
//
// Map reads the tensor instead where it cannot be used as it lies: if its codes
// are in another order than lowp's (GGUF's blocks, ComfyUI's nibbles), are
// compressed or misaligned, and on systems other than Unix. Scales alone that are
// in another order are copied, and the codes are still mapped.
func (t Tensor) Map(ctx context.Context) (*Mapping, error) {
	if err := cmp.Or(t.Err(), parallel.CheckContext(ctx)); err != nil {
		return nil, err
	}
	m := &Mapping{}
	var codes lowp.Matrix
	if t.scaling == nil || t.hasOneGrid() {
		codes = m.matrix(t.data, t.codesOffset(), t.typ, t.Rows(), t.Cols(), t.codes.bigEndian)
	}
	var err error
	switch {
	case codes.IsZero():
		m.Operand, err = t.ReadOperandContext(ctx)
		m.Copied = true
	case t.scaling == nil:
		m.Operand, err = codes, t.checkOneToAByte(codes)
	default:
		if m.Operand, err = m.withScales(ctx, t, codes); err != nil {
			err = t.errorf("%w", err)
		}
	}
	if err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

func (m *Mapping) withScales(ctx context.Context, t Tensor, codes lowp.Matrix) (q mx.Matrix, err error) {
	rows, cols := t.Block().ScaleShape(t.Rows(), t.Cols())
	var scales lowp.Matrix
	// A process can have only so many mappings, so few scales do not get one.
	const leastMapped = 64 << 10
	if typ := t.scaling.scaleType; rows*cols >= leastMapped && (typ == t.Format().Scale() || typ != lowp.E8M0) {
		scales = m.matrix(t.scaling.scales, t.scalesOffset(), typ, rows, cols, false)
	}
	if scales.IsZero() {
		if scales, err = lowp.NewMatrix(t.Format().Scale(), rows, cols); err == nil {
			err = t.readScales(ctx, scales)
		}
	}
	if err != nil {
		return q, err
	}
	q = mx.Wrap(codes, scales, t.Block())
	err = t.setGlobal(&q)
	return q, err
}

// matrix maps the matrix at an offset of data. It returns the zero Matrix if that cannot be done.
func (m *Mapping) matrix(data io.ReaderAt, offset int64, t lowp.Type, rows, cols int, bigEndian bool) lowp.Matrix {
	for section, ok := data.(*io.SectionReader); ok; section, ok = data.(*io.SectionReader) {
		var start int64
		data, start, _ = section.Outer()
		offset += start
	}
	file, isFile := data.(*os.File)
	size, item := int64(rows)*int64(t.RowBytes(cols)), int64(t.RowBytes(1))
	skip := offset % int64(os.Getpagesize())
	if !isFile || size == 0 || size > math.MaxInt-skip || offset%item != 0 || item > 1 && bigEndian != cpu.IsBigEndian {
		return lowp.Matrix{}
	}
	if info, err := file.Stat(); err != nil || info.Size() < offset+size { // reading says what is wrong
		return lowp.Matrix{}
	}
	region, err := mapFile(file, offset-skip, int(skip+size))
	if err != nil {
		return lowp.Matrix{}
	}
	m.regions = append(m.regions, region)
	return lowp.MatrixOfBytes(t, rows, cols, region[skip:])
}

// Close gives the memory back. Using the operand or any view of it afterwards
// ends the program, as a fault does. Closing again does nothing.
func (m *Mapping) Close() (err error) {
	m = cmp.Or(m, &Mapping{})
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, region := range m.regions {
		err = errors.Join(err, unmap(region))
	}
	m.Operand, m.regions = nil, nil
	return err
}
