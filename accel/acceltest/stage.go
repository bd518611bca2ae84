package acceltest

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/mx"
)

// placement says where the matrices of a call lie.
type placement struct {
	name       string
	resident   bool
	rows, cols int // the margins on each side
}

var placements = []placement{
	{"host", false, 0, 0},
	{"resident", true, 0, 0},
	{"resident, aligned view", true, 1, 32},
	{"resident, unaligned view", true, 1, 2},
	{"host view", false, 1, 2},
}

// poison fills margins and unwritten outputs. As a float it is a NaN in nearly every type.
const poison = 0xFF

// stage lays out the matrices of one call, each inside a poisoned frame.
type stage struct {
	placement
	t       *testing.T
	backend accel.Backend
	frames  []lowp.Matrix
	weights []lowp.Operand // from accel.Prepare
}

// on calls f with a stage for placement i, modulo their number.
func (s suite) on(t *testing.T, i int, f func(*stage)) {
	t.Helper()
	st := &stage{placement: placements[i%len(placements)], t: t, backend: s.Backend}
	f(st)
	noError(t, accel.Release(s.Backend, st.weights...))
	for _, frame := range st.frames {
		st.checkMargins(frame)
		noError(t, s.Release(frame))
	}
}

func poisoned(t *testing.T, typ lowp.Type, rows, cols int) lowp.Matrix {
	m := must(lowp.NewMatrix(typ, rows, cols))(t)
	copy(m.Bytes(), bytes.Repeat([]byte{poison}, len(m.Bytes())))
	return m
}

func (st *stage) inside(frame lowp.Matrix) lowp.Matrix {
	return frame.Sub(st.rows, st.cols, frame.Rows()-2*st.rows, frame.Cols()-2*st.cols)
}

// put returns a copy of a host matrix in its place.
func (st *stage) put(m lowp.Matrix) lowp.Matrix {
	if m.IsZero() {
		return m
	}
	frame := poisoned(st.t, m.Type(), m.Rows()+2*st.rows, m.Cols()+2*st.cols)
	noError(st.t, accel.CPU().Copy(st.t.Context(), st.inside(frame), m))
	if st.resident {
		frame = must(accel.Upload(st.t.Context(), st.backend, frame))(st.t)
	}
	st.frames = append(st.frames, frame)
	return st.inside(frame)
}

// blank returns an output with the type and shape of like.
func (st *stage) blank(like lowp.Matrix) lowp.Matrix {
	return st.put(poisoned(st.t, like.Type(), like.Rows(), like.Cols()))
}

func (st *stage) putScaled(m mx.Matrix) mx.Matrix {
	placed := mx.Wrap(st.put(m.Codes()), st.put(m.Scales()), m.Block())
	global, divides := m.Global()
	if divides {
		return placed.WithGlobalDivisor(global)
	}
	return placed.WithGlobal(global)
}

func (st *stage) putOperand(x lowp.Operand) lowp.Operand {
	if m, scaled := x.(mx.Matrix); scaled {
		return st.putScaled(m)
	}
	return st.put(x.(lowp.Matrix))
}

// putWeights places the B of a product, and may prepare it.
func (st *stage) putWeights(x lowp.Operand, prepare bool, opt gemm.Options) lowp.Operand {
	if x = st.putOperand(x); prepare {
		x = must(accel.Prepare(st.t.Context(), st.backend, x, opt))(st.t)
		st.weights = append(st.weights, x)
	}
	return x
}

func (st *stage) get(m lowp.Matrix) lowp.Matrix {
	return must(accel.Download(st.t.Context(), st.backend, m))(st.t)
}

func (st *stage) checkMargins(frame lowp.Matrix) {
	if st.rows == 0 {
		return
	}
	host := st.get(frame)
	in := st.inside(host)
	noError(st.t, accel.CPU().Copy(st.t.Context(), in, poisoned(st.t, in.Type(), in.Rows(), in.Cols())))
	want := poisoned(st.t, host.Type(), host.Rows(), host.Cols())
	noError(st.t, accel.CPU().Copy(st.t.Context(), want, host)) // all but the frame's own spare nibbles
	if bytes.Count(want.Bytes(), []byte{poison}) != len(want.Bytes()) {
		st.t.Fatalf("%s: memory around a %v matrix was written", st.name, in)
	}
}

// equal fails the test unless m has the bytes of want, a host matrix with no gaps.
func (st *stage) equal(what string, m, want lowp.Matrix) {
	st.t.Helper()
	if diff := difference(st.get(m), want); diff != "" {
		st.t.Fatalf("%s, %s: %s", what, st.name, diff)
	}
}

// difference describes the first element in which two host matrices with no gaps differ.
func difference(got, want lowp.Matrix) string {
	if bytes.Equal(got.Bytes(), want.Bytes()) {
		return ""
	}
	for i := range got.Rows() * got.Cols() {
		row, col := i/got.Cols(), i%got.Cols()
		g, _ := got.Code(row, col)
		if w, _ := want.Code(row, col); g != w {
			return fmt.Sprintf("element (%d, %d) of %v is %#x, want %#x", row, col, got, g, w)
		}
	}
	return fmt.Sprintf("the unused bits of %v differ", got)
}
