package sweep

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/testing/oracle"
	"github.com/lowp/lowp/internal/testing/prop"
	"github.com/lowp/lowp/mx"
)

// TestWritesThroughViews gives every operation that has a destination a view of a
// larger matrix. Either it fails and the parent is as it was, or the parent reads
// inside the view what a matrix of its own would hold, and elsewhere what it did before.
//
// The operations are found by their recipes, which TestSweep makes mark every destination.
func TestWritesThroughViews(t *testing.T) {
	setFlag(t, "rapid.checks", strconv.Itoa(drawsEach(t)*3/4))
	files := newSandbox(t)
	for _, op := range operations() {
		if !hasDestination(op, files) {
			continue
		}
		t.Run(op.name, func(t *testing.T) {
			written := 0
			prop.Check(t, func(t *rapid.T) {
				if d := (&draw{t: t, files: files}); d.writeThroughViews(op) {
					written++
				}
			})
			if written < 5 {
				t.Errorf("only %d writes through a view succeeded", written)
			}
		})
	}
}

func hasDestination(op operation, files *sandbox) bool {
	takesMatrix := slices.ContainsFunc(slices.Collect(op.f.Type().Ins()), func(t reflect.Type) bool {
		return t == reflect.TypeFor[lowp.Matrix]() || t == reflect.TypeFor[*mx.Matrix]()
	})
	// BeginWrite writes no element, and each twin that takes a context is called by the plain form.
	return takesMatrix && op.name != "mx.Matrix.BeginWrite" && !strings.HasSuffix(op.name, "Context") && rapid.Custom(func(t *rapid.T) bool {
		d := &draw{t: t, files: files}
		d.size() // rapid wants at least one draw
		return slices.ContainsFunc(d.validArguments(op), func(a argument) bool { return a.destination() != nil })
	}).Example(1)
}

// destination returns the matrix that the argument is, if the call may write it.
func (a argument) destination() lowp.Operand {
	if !a.output {
		return nil
	}
	x, _ := reflect.Indirect(a.Value).Interface().(lowp.Operand)
	return x
}

// with returns the argument with another matrix as its value.
func (a argument) with(x lowp.Operand) argument {
	v := reflect.New(reflect.TypeOf(x))
	if v.Elem().Set(reflect.ValueOf(x)); a.Kind() != reflect.Pointer {
		v = v.Elem()
	}
	return argument{v, true}
}

// A window is a place in a parent.
type window struct {
	parent               lowp.Operand
	row, col, rows, cols int
}

// writeThroughViews makes one call on views and one on copies of them, and reports whether the views were written.
func (d *draw) writeThroughViews(op operation) bool {
	args := d.validArguments(op)
	onCopies, windows := slices.Clone(args), map[int]*window{}
	for i, a := range args {
		if !a.output {
			d.giveGlobalScale(a)
			continue
		}
		x := a.destination()
		if x == nil {
			continue
		}
		if x.Check() != nil || max(x.Rows(), x.Cols()) > 1<<16 || x.Rows()*x.Cols() > 1<<16 {
			return false
		}
		windows[i] = d.windowLike(x)
		if windows[i].view().Check() != nil {
			return false
		}
		onCopies[i] = a.with(copyOf(windows[i].view()))
	}
	copyErr := d.call(op, onCopies)

	before := map[int]lowp.Matrix{}
	for i, w := range windows {
		if m, ok := onCopies[i].destination().(mx.Matrix); ok && !d.oneIn(3) { // else most writes would be refused
			w.parent = withGlobalOf(w.parent.(mx.Matrix), m)
		}
		args[i], before[i] = args[i].with(w.view()), readingOf(w.parent)
	}
	d.snapshot()
	err := d.call(op, args)
	if err == nil && copyErr != nil {
		d.t.Fatalf("%s accepts views, but not copies of them: %v", op.name, copyErr)
	}
	for i, w := range windows {
		want := before[i]
		if err == nil {
			setCodes(want, w.row, w.col, readingOf(onCopies[i].destination()))
			d.allowElements(w.view())
		}
		if fault := firstDifference(readingOf(w.parent), want); fault != "" {
			d.t.Fatalf("%s returned %v through the %dx%d view at (%d, %d) of %v, whose %s", op.name, err, w.rows, w.cols, w.row, w.col, w.parent, fault)
		}
	}
	if err == nil {
		d.allow(outputRows(slices.DeleteFunc(slices.Clone(args), func(a argument) bool { return a.destination() != nil })))
	}
	if fault := d.strayWrite(); fault != nil {
		d.t.Fatalf("%s returned %v, and outside the view %v", op.name, err, fault)
	}
	return err == nil
}

func (d *draw) call(op operation, args []argument) error {
	call := fmt.Sprint(op.name, d.showEach(args))
	d.t.Log(call)
	results, fault := watch(call, op.f, args)
	if fault != nil {
		d.t.Fatalf("%s: %v", call, fault)
	}
	return errorOf(results)
}

// giveGlobalScale at times fixes the scale that a whole tensor shares, without which no view of one can be quantised.
func (d *draw) giveGlobalScale(a argument) {
	if opt, ok := reflect.TypeAssert[*mx.Options](a.Addr()); ok {
		opt.Amax, opt.Search = pick[float32](d, 3, 0), d.oneIn(4)
	}
}

// windowLike returns a window of x's shape in a new parent. Its type is mostly
// x's, and otherwise one that is apt to be written wrongly: packed, or defined at run time.
func (d *draw) windowLike(x lowp.Operand) *window {
	w := &window{row: pick(d, 1, 0), rows: x.Rows(), cols: x.Cols()}
	below, right := pick(d, 1, 0, 2), 0
	if d.oneIn(2) { // some operations want no gaps between rows
		w.col, right = pick(d, 2, 0), pick(d, 1, 0, 2, 3)
	} else if x.Cols()%2 == 1 && d.oneIn(2) {
		right = 1
	}
	switch x := x.(type) {
	case lowp.Matrix:
		t := pick(d, x.Type(), x.Type(), lowp.E2M1x2, x.Type(), lowp.I4x2, oracle.Floats().Draw(d.t, ""))
		w.parent = d.dense(t, w.row+w.rows+below, w.col+w.cols+right)
	case mx.Matrix:
		b := x.Block()
		if b.Rows <= 128 {
			w.row *= b.Rows
		}
		if b.Cols <= 128 {
			w.col *= b.Cols
		}
		if d.oneIn(2) { // a short block at the edge is a whole one
			below, right = below*min(b.Rows, 2)%2, right*min(b.Cols, 2)%2
		}
		rows, cols := w.row+w.rows+below, w.col+w.cols+right
		r, c := b.ScaleShape(rows, cols)
		m := mx.Wrap(d.dense(x.Codes().Type(), rows, cols), d.dense(x.Scales().Type(), r, c), b)
		w.parent = pick(d, withGlobalOf(m, x), m, m.WithGlobal(0.75))
	}
	return w
}

func withGlobalOf(m, model mx.Matrix) mx.Matrix {
	global, divides := model.Global()
	if divides {
		return m.WithGlobalDivisor(global)
	}
	return m.WithGlobal(global)
}

func (w *window) view() lowp.Operand {
	if m, ok := w.parent.(mx.Matrix); ok {
		return m.Sub(w.row, w.col, w.rows, w.cols)
	}
	return w.parent.(lowp.Matrix).Sub(w.row, w.col, w.rows, w.cols)
}

// copyOf returns x's content in memory of its own.
func copyOf(x lowp.Operand) lowp.Operand {
	if m, ok := x.(mx.Matrix); ok {
		return withGlobalOf(mx.Wrap(copyOf(m.Codes()).(lowp.Matrix), copyOf(m.Scales()).(lowp.Matrix), m.Block()), m)
	}
	m := x.(lowp.Matrix)
	twin := orZero(lowp.NewMatrix(m.Type(), m.Rows(), m.Cols()))
	setCodes(twin, 0, 0, m)
	return twin
}

// readingOf returns what a reader of x sees: a copy of its codes, or of a scaled matrix's values.
func readingOf(x lowp.Operand) lowp.Matrix {
	if m, ok := x.(mx.Matrix); ok {
		return orZero(mx.Dequantize(m, lowp.F64, mx.DequantizeOptions{}))
	}
	return copyOf(x).(lowp.Matrix)
}

// setCodes copies src to (row, col) of dst, an element at a time.
func setCodes(dst lowp.Matrix, row, col int, src lowp.Matrix) {
	to, from, bits := dst.Bytes(), src.Bytes(), src.Type().StorageBits()
	for i := range src.Rows() {
		for j := range src.Cols() {
			native.Store(to, bits, (row+i)*dst.Stride()+col+j, native.Load(from, bits, i*src.Stride()+j))
		}
	}
}

func firstDifference(got, want lowp.Matrix) string {
	if bytes.Equal(got.Bytes(), want.Bytes()) {
		return ""
	}
	for n := range got.Rows() * got.Cols() {
		i, j := n/got.Cols(), n%got.Cols()
		if g, w := oracle.Code(got, i, j), oracle.Code(want, i, j); g != w {
			return fmt.Sprintf("element (%d, %d) is %#x and should be %#x", i, j, g, w)
		}
	}
	return ""
}

// allowElements is allow to the nibble: the element after a packed row may not change, though a spare nibble may.
func (d *draw) allowElements(x lowp.Operand) {
	if m, ok := x.(mx.Matrix); ok {
		d.allowElements(m.Codes())
		d.allowElements(m.Scales())
		return
	}
	m := x.(lowp.Matrix)
	for _, a := range d.arenas {
		if at, ok := a.offset(m.Bytes()); ok && len(m.Bytes()) > 0 {
			cols := m.Cols()
			if m.HasSpareNibble() {
				cols++
			}
			part := func(memory []byte) lowp.Matrix {
				return lowp.MatrixOfBytes(m.Type(), m.Rows(), cols, memory[at:]).WithStride(m.Stride())
			}
			setCodes(part(a.before), 0, 0, part(a.now))
		}
	}
}
