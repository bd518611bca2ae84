package bench

import (
	"context"
	"errors"
	"math"
	"testing"
	"time"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/gemm"
)

// fixedClock is a device on which everything takes 2 µs.
type fixedClock struct {
	accel.Backend
	accel.Grouper
}

func newFixedClock() fixedClock { return fixedClock{accel.CPU(), accel.CPU().(accel.Grouper)} }

func (fixedClock) Time(f func() error) (time.Duration, error) { return 2 * time.Microsecond, f() }

func TestDeviceRates(t *testing.T) {
	all := []measurer{
		elementwise("quantize", mxfp4, bf16, 64),
		elementwise("skipped", f32, f32, 64),
		squareProduct("prepared", mxfp8, encoding{plain: lowp.BF16, scaled: mxfp8.scaled, spread: true}, 8, 32, gemm.Fast),
	}
	results, err := runDevice(t.Context(), newFixedClock(), all, []string{"q", "gemm"})
	if err != nil || len(results) != 2 {
		t.Fatalf("got %+v, %v", results, err)
	}
	for i, work := range []float64{64 * (128 + 32 + 2), 2 * 8 * 32 * 32} {
		if r := results[i]; r.Resident != 2 || r.Rate != work/2e6 {
			t.Errorf("got %+v, want 2 µs and a rate of %v", r, work/2e6)
		}
	}
}

func TestDeviceRefusals(t *testing.T) {
	if _, err := RunDevice(t.Context(), accel.CPU(), nil); !errors.Is(err, lowp.ErrUnsupported) {
		t.Errorf("a back end with no clock gives %v", err)
	}
	if _, err := RunDevice(t.Context(), newFixedClock(), []string{"copy", "gem-"}); !errors.Is(err, lowp.ErrOption) {
		t.Errorf("an unknown case gives %v", err)
	}
}

// idle is a device that leaves its products undone.
type idle struct{ fixedClock }

func (idle) Mul(context.Context, lowp.Matrix, lowp.Operand, lowp.Operand, gemm.Options) error {
	return nil
}

func TestOneLayer(t *testing.T) {
	results, err := RunLayer(t.Context(), newFixedClock(), 3, 7, 5, []string{"layer-f16"})
	if err != nil || len(results) != 1 || results[0].Case != "layer-f16-mxfp4 3x7x5" {
		t.Errorf("got %+v, %v", results, err)
	}
	if _, err := RunLayer(t.Context(), newFixedClock(), 1, math.MaxInt32, math.MaxInt32, nil); err == nil {
		t.Error("a layer larger than memory gives no error")
	}
}

func TestLayers(t *testing.T) {
	all := append(denseCases([][2]int{{8, 160}}, []int{3}), mixtureCases([2]int{8, 32})...)
	results, err := runDevice(t.Context(), newFixedClock(), all, []string{"layer-dsfp8", "layer-bf16-nvfp4", "moe-bf16-mxfp4 0x"})
	if err != nil || len(results) != 3 {
		t.Fatalf("got %+v, %v", results, err)
	}
	if r := results[0]; r.Case != "layer-dsfp8-dsfp8 3x8x160" || r.Rate != 2*3*8*160/2e6 || r.Unprepared != 2 {
		t.Errorf("got %+v", r)
	}
	if _, err := runDevice(t.Context(), idle{newFixedClock()}, all, []string{"layer-bf16-mxfp4"}); !errors.Is(err, lowp.ErrValue) {
		t.Errorf("a wrong result gives %v", err)
	}
}
