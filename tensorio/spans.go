package tensorio

import (
	"cmp"
	"slices"
)

// A spanSet is disjoint ranges of elements. Neighbours merge, so it stays short.
type spanSet struct {
	ranges [][2]int64 // sorted
	failed bool       // elements were claimed and did not reach the file
}

// add reports false if part of [lo, hi) is already there.
func (s *spanSet) add(lo, hi int64) bool {
	if lo == hi {
		return true
	}
	first, _ := slices.BinarySearchFunc(s.ranges, lo, func(r [2]int64, lo int64) int { return cmp.Compare(r[1], lo) })
	end, merged := first, [2]int64{lo, hi}
	for ; end < len(s.ranges) && s.ranges[end][0] <= hi; end++ {
		r := s.ranges[end]
		if r[0] < hi && lo < r[1] {
			return false
		}
		merged = [2]int64{min(merged[0], r[0]), max(merged[1], r[1])}
	}
	s.ranges = slices.Replace(s.ranges, first, end, merged)
	return true
}

func (s *spanSet) count() (elements int64) {
	for _, r := range s.ranges {
		elements += r[1] - r[0]
	}
	return elements
}
