package kernel

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// The kernels differ in what a word holds, so each is compared with the twin of its own kind.
func TestInt32KernelsEqualTwins(t *testing.T) {
	Each(func(cpu *CPU) {
		for _, k := range slices.Concat(cpu.Int32, Int32Tiles()) {
			for n := range 36 {
				rows := []int{k.MR, 1, k.MR}[n%3]
				if k.runRow == nil {
					rows = k.MR
				}
				if got, want := int32Trial(t, k, n, rows), int32Trial(t, k.Twin(), n, rows); !slices.Equal(got, want) {
					t.Errorf("%v: %d rows of %v by %v differ in trial %d", cpu, rows, k.A, k.B, n)
				}
			}
		}
	})
}

// int32Trial returns the sums, with what lies between their rows.
func int32Trial(t *testing.T, k Int32Kernel, n, rows int) []int32 {
	c := &trial{T: t, rng: rand.New(rand.NewPCG(uint64(n), 1)), atEnd: n%2 == 0}
	cols, words := (1+n%7)*k.NR, k.A.RowBytes(n%5*n%19*k.KStep)/4
	s := Int32Step{SumPitch: cols + n%4, APitch: words + n%5, Words: words, Panels: cols / WordPanel, Ahead: Rows{nil, n}}
	s.Sums, s.A, s.B = anyBits[int32](c, (rows-1)*s.SumPitch+cols), anyBits[int32](c, (rows-1)*s.APitch+words), anyBits[int32](c, s.Panels*WordPanelPitch(words)-WordPanel)
	if s.Start = anyBits[int32](c, cols); n%4 > 1 {
		s.Start, s.StartPitch = s.Sums, s.SumPitch
	}
	k.Multiply(&s, rows)
	return s.Sums
}
