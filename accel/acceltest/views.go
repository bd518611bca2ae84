package acceltest

import (
	"errors"
	"fmt"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/mx"
)

// views checks that a write through a view changes what it does on the CPU: the view's elements, or nothing.
func (s suite) views(t *testing.T) {
	t.Run("Nibbles", s.oddViews)
	t.Run("Blocks", s.scaledViews)
}

// oddViews writes an odd number of packed columns, whose last shares a byte with the parent's next.
func (s suite) oddViews(t *testing.T) {
	r, ctx := newSource(t), t.Context()
	for _, cols := range []int{1, 5, 33} {
		x, codes := r.normal(lowp.F32, 3, cols), r.noise(lowp.E2M1x2, 3, cols)
		q := must(mx.Quantize(x, mx.FP8, mx.Options{}))(t)
		p := r.product(plainKind(lowp.BF16), scaledKind(mx.FP4), shape{3, cols, 32}, whole, gemm.Options{TransB: true})
		p.opt.Bias = r.values(lowp.F32, 1, cols, func(int, int) float64 { return 0.5 }) // a zero may have either sign
		writes := map[string]func(accel.Backend, lowp.Matrix) error{
			"Copy": func(b accel.Backend, dst lowp.Matrix) error { return b.Copy(ctx, dst, codes) },
			"Convert": func(b accel.Backend, dst lowp.Matrix) error {
				return b.Convert(ctx, dst, x, lowp.Mode{}, cvt.Options{})
			},
			"Dequantize": func(b accel.Backend, dst lowp.Matrix) error { return b.Dequantize(ctx, dst, q, mx.DequantizeOptions{}) },
			"Mul": func(b accel.Backend, dst lowp.Matrix) error {
				return b.Mul(ctx, dst, p.a, p.b, p.opt)
			},
			"Quantize": func(b accel.Backend, dst lowp.Matrix) error {
				return b.Quantize(ctx, new(mx.Wrap(dst, poisoned(t, lowp.E8M0, 3, 2), mx.FP4.Block())), x, mx.Options{})
			},
		}
		for name, write := range writes {
			for i := range placements {
				s.on(t, i, func(st *stage) {
					want := poisoned(t, lowp.E2M1x2, 3, cols+3)
					parent := st.put(want)
					if err := write(s.Backend, parent.Sub(0, 0, 3, cols)); !errors.Is(err, lowp.ErrUnsupported) {
						noError(t, errors.Join(err, write(accel.CPU(), want.Sub(0, 0, 3, cols))))
					}
					st.equal(fmt.Sprintf("%s into %d columns", name, cols), parent, want)
				})
			}
		}
	}
}

// scaledViews quantises into views that cut a block, and into whole rows under the parent's global scale or another.
func (s suite) scaledViews(t *testing.T) {
	r := newSource(t)
	for _, c := range []struct {
		format     mx.Format
		rows, cols int
		amax       float32
	}{{mx.FP8, 1, 16, 0}, {mx.FP8, 1, 32, 0}, {mx.ScaledE4M3, 1, 64, 0}, {mx.NVFP4, 1, 64, 0}, {mx.NVFP4, 1, 64, 9}, {mx.NVFP4, 1, 64, 8}, {mx.NVFP4, 2, 8, 8}} {
		for i := range placements {
			s.on(t, i, func(st *stage) {
				want := must(mx.Quantize(r.normal(lowp.F32, 2, 64), c.format, mx.Options{Amax: 8}))(t)
				parent, src, opt := st.putScaled(want), r.normal(lowp.F32, c.rows, c.cols), mx.Options{Amax: c.amax}
				what := fmt.Sprintf("%+v, %s", c, st.name)
				if err := s.Quantize(t.Context(), new(parent.Sub(0, 0, c.rows, c.cols)), st.put(src), opt); !errors.Is(err, lowp.ErrUnsupported) {
					if refusal := mx.QuantizeInto(new(want.Sub(0, 0, c.rows, c.cols)), src, opt); (err == nil) != (refusal == nil) {
						t.Fatalf("%s: the back end gives %v, and the CPU %v", what, err, refusal)
					}
				}
				st.equal(what, parent.Codes(), want.Codes())
				st.equal(what, parent.Scales(), want.Scales())
			})
		}
	}
}
