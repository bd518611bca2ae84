package acceltest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/mx"
)

func (s suite) memory(t *testing.T) {
	r := newSource(t)
	shapes := [][2]int{{0, 0}, {0, 5}, {5, 0}, {1, 1}, {3, 33}, {17, 64}}
	if s.Thorough { // larger than any likely staging buffer
		shapes = append(shapes, [2]int{2, 5_000_001}, [2]int{2500, 1999})
	}
	for _, shape := range shapes {
		for _, typ := range []lowp.Type{lowp.E2M1x2, lowp.BF16, lowp.F32} {
			src := r.noise(typ, shape[0], shape[1])
			for i := range placements {
				s.on(t, i, func(st *stage) {
					fresh := must(s.Alloc(typ, shape[0], shape[1]))(t)
					st.equal("a new matrix", fresh, must(lowp.NewMatrix(typ, shape[0], shape[1]))(t))
					dst := st.blank(src)
					noError(t, s.Copy(t.Context(), fresh, st.put(src)))
					noError(t, s.Copy(t.Context(), dst, fresh))
					noError(t, s.Release(fresh))
					st.equal("a copy of a copy", dst, src)
				})
			}
		}
	}
}

// foreign is memory that belongs to no back end.
type foreign struct{}

func (foreign) Size() int { return 1 << 20 }

// errors checks that bad calls fail with the right cause, and write nothing.
func (s suite) errors(t *testing.T) {
	ctx := t.Context()
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	r := newSource(t)
	before := r.normal(lowp.F32, 4, 32)
	for i := range placements {
		s.on(t, i, func(st *stage) {
			d, x, square := st.put(before), st.put(r.normal(lowp.F32, 4, 32)), st.put(r.normal(lowp.F32, 32, 32))
			q := st.putScaled(must(mx.Quantize(before, mx.FP8, mx.Options{}))(t))
			alien := lowp.MatrixOn(foreign{}, lowp.F32, 4, 32)
			_, negative := s.Alloc(lowp.F32, -1, 1)
			_, huge := s.Alloc(lowp.F32, math.MaxInt, math.MaxInt)
			_, untyped := s.Alloc(0, 1, 1)
			for i, c := range []struct{ got, want error }{
				{negative, lowp.ErrShape},
				{huge, lowp.ErrShape},
				{untyped, lowp.ErrType},
				{s.Release(alien), accel.ErrReleased},
				{s.Copy(ctx, d, square), lowp.ErrShape},
				{s.Copy(ctx, d, q.Codes()), lowp.ErrType},
				{s.Copy(ctx, d.Sub(0, 0, 3, 32), d.Sub(1, 0, 3, 32)), lowp.ErrOverlap},
				{s.Copy(cancelled, d, x), context.Canceled},
				{s.Convert(ctx, d, square, lowp.Mode{}, cvt.Options{}), lowp.ErrShape},
				{s.Convert(ctx, d, lowp.Matrix{}, lowp.Mode{}, cvt.Options{}), lowp.ErrType},
				{s.Convert(ctx, d, x, lowp.Mode{Rounding: 99}, cvt.Options{}), lowp.ErrOption},
				{s.Convert(ctx, d.Sub(0, 0, 3, 32), d.Sub(1, 0, 3, 32), lowp.Mode{}, cvt.Options{}), lowp.ErrOverlap},
				{s.Quantize(ctx, nil, x, mx.Options{}), lowp.ErrShape},
				{s.Quantize(ctx, &q, square, mx.Options{}), lowp.ErrShape},
				{s.Quantize(ctx, &q, x, mx.Options{Rule: 99}), lowp.ErrOption},
				{s.Dequantize(ctx, d.Sub(0, 0, 3, 32), q, mx.DequantizeOptions{}), lowp.ErrShape},
				{s.Mul(ctx, d, x, x, gemm.Options{}), lowp.ErrShape},
				{s.Mul(ctx, d, d, square, gemm.Options{}), lowp.ErrOverlap},
				{s.Mul(ctx, d, nil, square, gemm.Options{}), lowp.ErrType},
			} {
				if !errors.Is(c.got, c.want) {
					t.Errorf("%s: call %d gives %v, want %v", st.name, i, c.got, c.want)
				}
			}
			if err := s.Convert(ctx, d, alien, lowp.Mode{}, cvt.Options{}); err == nil {
				t.Error("Convert accepts another back end's memory")
			}
			if err := s.Mul(cancelled, d, x, square, gemm.Options{}); !errors.Is(err, context.Canceled) && !errors.Is(err, lowp.ErrUnsupported) {
				t.Errorf("Mul with a cancelled context gives %v", err)
			}
			st.equal("the output of refused calls", d, before)
		})
	}
}

// concurrent repeats the other checks from several goroutines at once.
func (s suite) concurrent(t *testing.T) {
	for worker := range 8 {
		t.Run(fmt.Sprint(worker), func(t *testing.T) {
			t.Parallel()
			r := newSource(t)
			for range worker { // so that each has its own data
				r.Uint64()
			}
			for i := range s.rounds(3, 30) {
				s.on(t, i, func(st *stage) { st.checkConvert(s, lowp.E4M3, r.normal(lowp.F32, 9, 100), lowp.Mode{}, cvt.Options{}) })
				s.on(t, i, func(st *stage) {
					st.checkMul(s, r.product(scaledKind(mx.FP8), scaledKind(mx.FP4), shape{20, 40, 96}, whole, gemm.Options{TransB: true}))
				})
			}
		})
	}
}
