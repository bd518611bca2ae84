package mx_test

import (
	"errors"
	"math"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/mx"
)

func TestGuessBlock(t *testing.T) {
	for _, c := range []struct {
		rows, cols int
		typ        lowp.Type
		shape      []int
		kDown      bool
		want       string // empty if nothing fits
	}{
		{4, 96, lowp.E8M0, []int{4, 3}, false, "1x32"},
		{4, 70, lowp.E8M0, []int{2, 2, 3}, true, "1x32"},
		{64, 5, lowp.E8M0, []int{2, 5}, false, "32x1"},
		{4, 96, lowp.E8M0, []int{4, 4}, false, ""},
		{4, 96, lowp.E4M3, []int{4, 6}, false, "1x16"},
		{300, 300, lowp.F32, nil, false, "wholexwhole"},
		{300, 300, lowp.F32, []int{300}, false, "1xwhole"},
		{300, 300, lowp.F32, []int{300}, true, "wholex1"},
		{300, 300, lowp.F32, []int{1, 300}, false, "wholex1"},
		{300, 300, lowp.BF16, []int{3, 3}, false, "128x128"},
		{300, 300, lowp.F32, []int{300, 3}, false, "1x128"},
		{300, 300, lowp.F32, []int{6, 5}, false, "50x60"},
		{300, 300, lowp.F32, []int{7, 5}, false, ""},
		{1, 1, lowp.F32, []int{math.MaxInt, math.MaxInt, 1}, false, ""},
		{1, 1, lowp.F32, []int{-1, -1, 1}, false, ""},
	} {
		got, err := mx.GuessBlock(c.rows, c.cols, c.typ, c.shape, c.kDown)
		if c.want == "" && !errors.Is(err, lowp.ErrShape) || c.want != "" && (err != nil || got.String() != c.want) {
			t.Errorf("%+v: got %v, %v", c, got, err)
		}
	}
}
