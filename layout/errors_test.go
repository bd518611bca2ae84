package layout_test

import (
	"bytes"
	"errors"
	"math"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/layout"
)

func TestNewRefuses(t *testing.T) {
	type options = layout.Options
	for _, c := range []struct {
		shape
		want error
	}{
		{shape{200, lowp.U8, 1, 1, options{}}, lowp.ErrOption},
		{shape{layout.NZ, 0, 1, 1, options{}}, lowp.ErrType},
		{shape{layout.ScaleZZ, lowp.F32, 1, 1, options{}}, lowp.ErrType},
		{shape{layout.Scale128x4, lowp.E2M1, 1, 1, options{}}, lowp.ErrType},
		{shape{layout.NZ, lowp.U8, -1, 1, options{}}, lowp.ErrShape},
		{shape{layout.NZ, lowp.U8, math.MaxInt, 1, options{}}, lowp.ErrShape},
		{shape{layout.ND, lowp.F32, math.MaxInt / 2, 1, options{}}, lowp.ErrShape},
		{shape{layout.NZ, lowp.U8, 1, 1, options{Batch: math.MaxInt}}, lowp.ErrShape},
		{shape{layout.ND, lowp.U8, 3, 0, options{Batch: math.MaxInt}}, lowp.ErrShape},
		{shape{layout.NZ, lowp.U8, 1, 1, options{C0: math.MaxInt}}, lowp.ErrShape},
		{shape{layout.DN, lowp.U8, 5, 2, options{Stride: 4}}, lowp.ErrShape},
		{shape{layout.NZ, lowp.U8, 1, 1, options{PadRows: -1}}, lowp.ErrOption},
		{shape{layout.NZAcc, lowp.F32, 1, 1, options{C0: 8}}, lowp.ErrOption},
		{shape{layout.ZN, lowp.E2M1, 1, 1, options{C0: 3}}, lowp.ErrOption},
		{shape{layout.NZ, lowp.U8, 1, 1, options{Stride: 8}}, lowp.ErrOption},
		{shape{layout.NZ, lowp.U8, 1, 1, options{RepeatFirst: true}}, lowp.ErrOption},
	} {
		if _, err := layout.New(c.order, c.typ, c.rows, c.cols, c.opt); !errors.Is(err, c.want) {
			t.Errorf("%+v: got %v, want %v", c.shape, err, c.want)
		}
	}
}

func TestMovesRefuseBeforeWriting(t *testing.T) {
	l := shape{order: layout.NZ, typ: lowp.U8, rows: 16, cols: 32}.layout()
	memory := noise(lowp.U8, 64, 32, 1)
	before := bytes.Clone(memory.Bytes())
	a, b := memory.Sub(0, 0, 16, 32), memory.Sub(32, 0, 16, 32)
	for name, c := range map[string]struct{ got, want error }{
		"zero layout":   {layout.Layout{}.PackInto(a, b), lowp.ErrOption},
		"zero matrix":   {l.PackInto(a, lowp.Matrix{}), lowp.ErrType},
		"other type":    {l.PackInto(a, noise(lowp.I8, 16, 32, 2)), lowp.ErrType},
		"other shape":   {l.Transposed().PackInto(a, b), lowp.ErrShape},
		"short image":   {l.PackInto(memory.Sub(0, 0, 15, 32), b), lowp.ErrShape},
		"long image":    {l.UnpackInto(b, memory.Sub(0, 0, 17, 32)), lowp.ErrShape},
		"gaps":          {l.UnpackInto(b, memory.Sub(0, 0, 32, 16)), lowp.ErrShape},
		"in place":      {l.PackInto(a, a), lowp.ErrOverlap},
		"overlap":       {l.UnpackInto(a, memory.Sub(8, 0, 16, 32)), lowp.ErrOverlap},
		"convert shape": {layout.ConvertInto(a, l.Transposed(), b, l), lowp.ErrShape},
		"convert type":  {layout.ConvertInto(a, layout.Layout{}, b, l), lowp.ErrType},
		"convert alias": {layout.ConvertInto(a, l, a, l), lowp.ErrOverlap},
	} {
		if !errors.Is(c.got, c.want) {
			t.Errorf("%s: got %v, want %v", name, c.got, c.want)
		}
	}
	if !bytes.Equal(memory.Bytes(), before) {
		t.Error("a refused call wrote to its destination")
	}
}

func TestEmptyLayouts(t *testing.T) {
	_, inside := layout.Layout{}.Offset(0, 0)
	_, _, found := layout.Layout{}.Element(0)
	if inside || found || (layout.Layout{}).Size() != 0 {
		t.Error("the zero Layout has elements")
	}
	const huge = math.MaxInt / 1024 // must take no time
	for _, order := range layout.Orders() {
		for _, size := range [][2]int{{0, huge}, {huge, 0}} {
			s := shape{order: order, typ: lowp.U8, rows: size[0], cols: size[1], opt: layout.Options{PadRows: 32}}
			if order == layout.PackedFP6 {
				s.typ = lowp.E2M3
			}
			l := s.layout()
			if back := ok(l.Unpack(ok(l.Pack(lowp.MatrixOfBytes(s.typ, size[0], size[1], nil))))); l.Size() != 0 || back.Rows() != size[0] {
				t.Errorf("%v takes %d bytes and unpacks to %v", l, l.Size(), back)
			}
		}
	}
}

func TestOrderNames(t *testing.T) {
	for _, o := range layout.Orders() {
		var back layout.Order
		if err := back.UnmarshalText(ok(o.MarshalText())); err != nil || back != o {
			t.Errorf("%v came back as %v: %v", o, back, err)
		}
	}
	if got := ok(layout.ParseOrder(" NZ_ACC ")); got != layout.NZAcc {
		t.Errorf("NZ_ACC is %v", got)
	}
	for _, name := range []string{"", "zN", "nZ", "scale"} {
		if _, err := layout.ParseOrder(name); !errors.Is(err, lowp.ErrOption) {
			t.Errorf("%q: %v", name, err)
		}
	}
}
