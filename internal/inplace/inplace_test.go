package inplace

import (
	"testing"

	"github.com/lowp/lowp"
)

type buffer struct{ size int }

func (b *buffer) Size() int { return b.size }

func TestOnlyTheSameElementsMayOverlap(t *testing.T) {
	memory, device := make([]byte, 64), &buffer{64}
	for _, view := range []func(lowp.Type) lowp.Matrix{
		func(typ lowp.Type) lowp.Matrix { return lowp.MatrixOfBytes(typ, 4, 4, memory) },
		func(typ lowp.Type) lowp.Matrix { return lowp.MatrixOn(device, typ, 4, 4) },
	} {
		m := view(lowp.E4M3)
		for name, c := range map[string]struct {
			a, b lowp.Matrix
			want bool
		}{
			"itself":                  {m, m, false},
			"another type":            {m, view(lowp.I8), false},
			"one row, another stride": {m.Sub(0, 0, 1, 4), m.WithStride(8).Sub(0, 0, 1, 4), false},
			"side by side":            {m.Sub(0, 0, 4, 2), m.Sub(0, 2, 4, 2), false},
			"a wider type":            {m, view(lowp.BF16), true},
			"another stride":          {m, m.WithStride(8), true},
			"shifted":                 {m.Sub(0, 0, 4, 3), m.Sub(0, 1, 4, 3), true},
			"a part":                  {m, m.Sub(0, 0, 3, 4), true},
		} {
			if Clash(c.a, c.b) != c.want || Clash(c.b, c.a) != c.want {
				t.Errorf("%s: want %v", name, c.want)
			}
		}
	}
}
