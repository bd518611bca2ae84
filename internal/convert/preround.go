package convert

import (
	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/round"
)

// prerounder gives a kernel.Prerounder the random numbers of a mode.
type prerounder struct {
	kernel.Prerounder
	seed, offset uint64
}

func newPrerounder(grid, from lowp.Type, mode lowp.Mode) prerounder {
	return prerounder{kernel.NewPrerounder(grid, from, mode), mode.Seed, mode.Offset}
}

// run rounds elements, the first of which has the given index. The keys change
// at each multiple of 2^32, so no call of the kernel goes past one.
func (s *prerounder) run(dst, src []float32, index uint64) {
	for at := s.offset + index; len(src) > 0; {
		n := min(uint64(len(src)), 1<<32-at%(1<<32))
		first, second := round.Keys(s.seed, at)
		s.Round(dst, src[:n], kernel.Stream{uint32(at), first, second})
		dst, src, at = dst[n:], src[n:], at+n
	}
}
