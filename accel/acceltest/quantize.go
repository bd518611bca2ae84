package acceltest

import (
	"fmt"
	"math"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/mx"
)

// block returns a format's usual block more often than not.
func (r source) block(f mx.Format) mx.Block {
	if r.coin() {
		return f.Block()
	}
	return pick(r, []mx.Block{{Rows: 32, Cols: 1}, {Rows: 1, Cols: 16}, {Rows: 3, Cols: 10}, {Rows: 1, Cols: mx.Whole}, {Rows: 1, Cols: 128}, {Rows: 16, Cols: 64}, {Rows: mx.Whole, Cols: mx.Whole}}...)
}

// blocks returns runs of 32 values whose largest lies where the scale rules
// change their answer, at any exponent, and whose others fall on and beside ties.
func (r source) blocks(t lowp.Type, f mx.Format, rows, cols int) lowp.Matrix {
	element, finite := format.Of(f.Element()), f.Scale() != lowp.E8M0
	largest, _ := math.Frexp(element.Float64(element.Max))
	var top float64
	var exp int
	offset := pick(r, 0, 0, 0, -140, -70, 70) // of the formats that hold no special values
	if !finite || t == lowp.F16 || t.Bits() <= 8 {
		offset = 0
	}
	return r.values(t, rows, cols, func(_, col int) float64 {
		if col%32 == 0 {
			if exp = offset + r.IntN(12) - 6; !finite && r.coin() {
				exp = pick(r, r.IntN(280)-150, element.Emax-126+r.IntN(2), -126, 128)
			}
			top = pick(r, 0, 0.5, largest, largest, (1+largest)/2, 1-math.Ldexp(1, -element.Mant-2), r.Float64())
		}
		x := top * float64(r.IntN(129)-64) / 64 / float64(int(1)<<r.IntN(12))
		if r.IntN(8) == 0 {
			x = pick(r, top, -top)
		}
		if !finite && r.IntN(1000) == 0 {
			x = pick(r, math.NaN(), math.Inf(1), math.Inf(-1))
		}
		return math.Ldexp(x*(1+pick(r, 0, 0, 0, 0x1p-24, -0x1p-24, 0x1p-23, 0x1p-40)), exp)
	})
}

func (s suite) quantize(t *testing.T) {
	r := newSource(t)
	for i := range s.rounds(150, 3000) {
		f := pick(r, mx.Formats()...)
		opt := mx.Options{Block: r.block(f)}
		if f.Scale() == lowp.E8M0 {
			opt.Rule = mx.Rule(r.IntN(int(mx.Even) + 1))
		} else {
			opt.Amax = pick[float32](r, 0, 0, 0.7, 1e-30, 1e30)
		}
		src := r.blocks(pick(r, lowp.F32, lowp.F32, lowp.BF16, lowp.F16, lowp.F64, lowp.E5M2), f, pick(r, 0, 1, 5, 35), pick(r, 0, 1, 33, 64, 512, s.rounds(96, 1056)))
		want := must(mx.Quantize(src, f, opt))(t)
		s.on(t, i, func(st *stage) {
			what, dst := fmt.Sprintf("%v to %v with %+v", src, f, opt), mx.Wrap(st.blank(want.Codes()), st.blank(want.Scales()), opt.Block).WithGlobal(3)
			request := accel.Request{Op: accel.OpQuantize, Dst: accel.EncodingOf(dst), A: accel.EncodingOf(src)}
			if !s.served(t, what, request, s.Quantize(t.Context(), &dst, st.put(src), opt)) {
				return
			}
			st.equal(what, dst.Scales(), want.Scales())
			st.equal(what, dst.Codes(), want.Codes())
			if got, want := fmt.Sprint(dst.Global()), fmt.Sprint(want.Global()); got != want {
				t.Fatalf("%s: Global gives %s, want %s", what, got, want)
			}
		})
	}
}

// dequantize tries random bits for codes and scales alike.
func (s suite) dequantize(t *testing.T) {
	r := newSource(t)
	for i := range s.rounds(150, 3000) {
		f, rows, cols := pick(r, mx.Formats()...), pick(r, 0, 1, 5, 35), pick(r, 0, 1, 33, 64, 512, s.rounds(96, 1056))
		block := r.block(f)
		down, across := block.ScaleShape(rows, cols)
		src := mx.Wrap(r.noise(f.Element(), rows, cols), r.codes(f.Scale(), down, across, func(int, int) uint64 { return r.edge(f.Scale()) }), block)
		src = pick(r, src, src, src, src.WithGlobal(0.3), src.WithGlobalDivisor(7))
		to, opt := pick(r, lowp.F32, lowp.BF16, lowp.F16, lowp.F64, pick(r, lowp.Types()...)), mx.DequantizeOptions{Mode: pick(r, lowp.Mode{}, r.mode())}
		if i%5 == 0 { // the one case in which float64 arithmetic is not exact
			src, to, opt.Mode = src.WithGlobalDivisor(7), lowp.F64, r.mode()
		}
		want := must(mx.Dequantize(src, to, opt))(t)
		s.on(t, i, func(st *stage) {
			what, dst := fmt.Sprintf("%v to %v in %+v", src, to, opt.Mode), st.blank(want)
			request := accel.Request{Op: accel.OpDequantize, Dst: accel.EncodingOf(dst), A: accel.EncodingOf(src), Mode: opt.Mode}
			if s.served(t, what, request, s.Dequantize(t.Context(), dst, st.putScaled(src), opt)) {
				st.equal(what, dst, want)
			}
		})
	}
}
