package mx_test

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/mx"
)

func filled(rows, cols int, x float32) lowp.Matrix {
	return lowp.MatrixOf(rows, cols, slices.Repeat([]float32{x}, rows*cols))
}

func TestAViewThatWouldChangeItsParentIsRefused(t *testing.T) {
	for _, c := range []struct {
		format mx.Format
		cols   int
		opt    mx.Options
		want   error
	}{
		{mx.ScaledE4M3, 32, mx.Options{}, lowp.ErrShape},
		{mx.FP8, 16, mx.Options{}, lowp.ErrShape},
		{mx.NVFP4, 32, mx.Options{}, lowp.ErrOption},
		{mx.NVFP4, 32, mx.Options{Amax: 64}, lowp.ErrValue},
		{mx.NVFP4, 32, mx.Options{Recipe: mx.SingleLevel}, lowp.ErrValue},
		{mx.NVFP4, 32, mx.Options{Recipe: mx.CompressedTensors, GlobalScale: 1.0 / 2688}, lowp.ErrValue},
	} {
		q := quantized(t, filled(2, 32, 1), c.format, mx.Options{})
		before, view, src := dequantized(t, q), q.Sub(0, 0, 1, c.cols), filled(1, c.cols, 64)
		for _, err := range []error{mx.CheckQuantize(&view, src, c.opt), mx.QuantizeInto(&view, src, c.opt)} {
			if !errors.Is(err, c.want) || !slices.Equal(dequantized(t, q), before) {
				t.Errorf("%v with %+v: got %v and %v, want %v", c.format, c.opt, err, dequantized(t, q), c.want)
			}
		}
	}
}

func TestToFNUZInPlaceRefusesPartOfABlock(t *testing.T) {
	q := quantized(t, filled(2, 32, 1), mx.FP8, mx.Options{})
	src := q.Sub(0, 0, 1, 16)
	whole := mx.Wrap(lowp.MatrixOfBytes(lowp.E4M3FNUZ, 2, 32, q.Codes().Bytes()), q.Scales(), q.Block())
	for _, dst := range []mx.Matrix{whole.Sub(0, 0, 1, 16), mx.Wrap(whole.Codes().Sub(0, 0, 1, 16), src.Scales(), q.Block())} {
		if err := mx.ToFNUZInto(&dst, src); !errors.Is(err, lowp.ErrShape) || slices.Max(dequantized(t, q)) != 1 {
			t.Errorf("got %v and %v", err, dequantized(t, q))
		}
	}
}

// However a table is filled, it ends as if it had been quantised at once.
func TestATableFilledByConcurrentRowsEqualsTheWhole(t *testing.T) {
	const rows, cols, amax = 6, 50, 8
	src, tensor := gaussian(rows, cols), mx.Block{Rows: mx.Whole, Cols: mx.Whole}
	for _, c := range []struct {
		format mx.Format
		opt    mx.Options
	}{
		{mx.FP4, mx.Options{Rounding: lowp.Stochastic}}, {mx.NVFP4, mx.Options{}}, {mx.NVFP4, mx.Options{Search: true}}, {mx.NVFP4, mx.Options{Recipe: mx.SingleLevel}},
		{mx.NVFP4, mx.Options{Recipe: mx.TransformerEngine}}, {mx.ScaledE4M3, mx.Options{Block: tensor}}, {mx.ScaledE5M2, mx.Options{Block: mx.Block{Rows: 1, Cols: 32}}},
	} {
		calibrated := c.opt
		calibrated.Amax = amax
		want := quantized(t, src, c.format, calibrated)
		for name, setRow := range map[string]func(table mx.Matrix, i int) error{
			"SetRows": func(table mx.Matrix, i int) error {
				if i == 0 {
					return table.SetRows(t.Context(), i, src.Sub(i, 0, 1, cols), calibrated)
				}
				return table.SetRows(t.Context(), i, src.Sub(i, 0, 1, cols), c.opt)
			},
			"QuantizeInto": func(table mx.Matrix, i int) error {
				opt := calibrated
				opt.Offset = uint64(i * cols)
				return mx.QuantizeInto(new(table.Sub(i, 0, 1, cols)), src.Sub(i, 0, 1, cols), opt)
			},
		} {
			table, err := mx.New(c.format, rows, cols, c.opt.Block)
			errs := []error{errors.Join(err, setRow(table, 0)), rows - 1: nil}
			var running sync.WaitGroup
			for i := 1; i < rows; i++ {
				running.Go(func() { errs[i] = setRow(table, i) })
			}
			running.Wait()
			if err := errors.Join(errs...); err != nil || !slices.Equal(dequantized(t, table), dequantized(t, want)) {
				t.Errorf("%s, %v with %+v: the table differs: %v", name, c.format, c.opt, err)
			}
		}
	}
}

func TestSetRowsClipsOnlyWhenAsked(t *testing.T) {
	for _, opt := range []mx.Options{{}, {Recipe: mx.CompressedTensors}, {Block: mx.Block{Rows: mx.Whole, Cols: mx.Whole}}} {
		f := map[bool]mx.Format{true: mx.NVFP4, false: mx.ScaledE4M3}[opt.Block == mx.Block{}]
		q := quantized(t, filled(2, 32, 3), f, opt)
		before := bytes.Clone(q.Codes().Bytes())
		if err := q.SetRows(t.Context(), 1, filled(1, 32, 64), mx.Options{}); !errors.Is(err, lowp.ErrValue) || !bytes.Equal(q.Codes().Bytes(), before) {
			t.Errorf("%+v: a row out of range gave %v", opt, err)
		}
		err := errors.Join(q.SetRows(t.Context(), 0, filled(1, 32, -3), mx.Options{}), q.SetRows(t.Context(), 1, filled(1, 32, 64), mx.Options{Amax: 3}))
		if x := dequantized(t, q); err != nil || x[0] != -x[32] || x[32] < 2.999 || x[32] > 3.001 {
			t.Errorf("%+v: got %v, %v", opt, x, err)
		}
	}
}

func TestOnlyABlankTableTakesItsGlobalFromAView(t *testing.T) {
	table, err := mx.New(mx.NVFP4, 2, 16, mx.Block{})
	if err != nil {
		t.Fatal(err)
	}
	table.Scales().Bytes()[1] = 0x38 // the second row now has values
	if err := table.SetRows(t.Context(), 0, filled(1, 16, 1), mx.Options{Amax: 1}); !errors.Is(err, lowp.ErrValue) {
		t.Errorf("got %v", err)
	}
}

// countdown is a context that ends after it has been asked a number of times.
type countdown struct {
	context.Context
	left int
}

func (c *countdown) Err() error {
	if c.left--; c.left < 0 {
		return context.Canceled
	}
	return nil
}

func TestLongWorkStopsPartWay(t *testing.T) {
	src, one := filled(2048, 1024, 1), mx.Options{Workers: 1}
	for name, run := range map[string]func(ctx context.Context, q mx.Matrix) error{
		"quantise": func(ctx context.Context, q mx.Matrix) error { return mx.QuantizeIntoContext(ctx, &q, src, one) },
		"dequantise": func(ctx context.Context, q mx.Matrix) error {
			return mx.DequantizeIntoContext(ctx, src, q, mx.DequantizeOptions{Workers: 1})
		},
	} {
		for _, block := range []mx.Block{{}, {Rows: mx.Whole, Cols: mx.Whole}} {
			q, err := mx.New(mx.FP8, src.Rows(), src.Cols(), block)
			if err != nil {
				t.Fatal(err)
			}
			err = run(&countdown{t.Context(), 3}, q)
			if last := src.Rows() - 1; !errors.Is(err, context.Canceled) || single(q.Codes(), last, 0) != 0 || single(src, last, 0) != 1 {
				t.Errorf("%s in blocks of %v went on to the end: %v", name, block, err)
			}
		}
	}
}
