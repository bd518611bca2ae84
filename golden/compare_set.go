package golden

import (
	"fmt"
	"iter"
	"math/bits"

	"github.com/lowp/lowp/internal/host"
)

// Box is a rectangle of a matrix. The zero Box holds nothing.
type Box struct {
	Row  int // its first
	Col  int
	Rows int
	Cols int
}

// String returns the like of "rows 64 to 65, column 3".
func (b Box) String() string {
	return rangeText("row", b.Row, b.Rows) + ", " + rangeText("column", b.Col, b.Cols)
}

func rangeText(noun string, first, count int) string {
	if count == 1 {
		return fmt.Sprint(noun, " ", first)
	}
	return fmt.Sprintf("%ss %d to %d", noun, first, first+count-1)
}

// An elementSet has a bit for each element of a matrix, by its row-major index.
// Goroutines may add to it at once if they keep to different runs of 64 indices.
type elementSet struct {
	rows, cols int
	words      []uint64
}

func newElementSet(rows, cols int) (*elementSet, error) {
	words, err := host.Make[uint64](rows*cols/64 + 1)
	if err != nil {
		return nil, fmt.Errorf("marking the failures: %w", err)
	}
	return &elementSet{rows, cols, words}, nil
}

func (s *elementSet) add(index int) { s.addBits(index, 1) }

// addBits adds index + i for each bit i of a word.
func (s *elementSet) addBits(index int, word uint64) {
	s.words[index>>6] |= word << (index & 63)
	if rest := word >> (64 - index&63); rest != 0 {
		s.words[index>>6+1] |= rest
	}
}

func (s *elementSet) has(index int) bool { return s.words[index>>6]>>(index&63)&1 != 0 }

// wordsIn yields the words that cover the indices from start up to end, without the bits outside them, each with the index of its bit 0.
func (s *elementSet) wordsIn(start, end int) iter.Seq2[int, uint64] {
	return func(yield func(int, uint64) bool) {
		for base := start &^ 63; base < end; base += 64 {
			word := s.words[base>>6]
			if base < start {
				word &= ^uint64(0) << (start - base)
			}
			if end-base < 64 {
				word &= 1<<(end-base) - 1
			}
			if word != 0 && !yield(base, word) {
				return
			}
		}
	}
}

// in yields the members from start up to end.
func (s *elementSet) in(start, end int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for base, word := range s.wordsIn(start, end) {
			for ; word != 0; word &= word - 1 {
				if !yield(base + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}

func (s *elementSet) countIn(start, end int) (n int) {
	for _, word := range s.wordsIn(start, end) {
		n += bits.OnesCount64(word)
	}
	return n
}

func (s *elementSet) count() int { return s.countIn(0, s.rows*s.cols) }

// box returns the least rectangle that holds the members in some rows.
func (s *elementSet) box(rows span) Box {
	top, bottom, left, right := -1, 0, s.cols, 0
	for base, word := range s.wordsIn(rows.start*s.cols, rows.end*s.cols) {
		if top < 0 {
			top = (base + bits.TrailingZeros64(word)) / s.cols
		}
		bottom = base + bits.Len64(word) - 1
		// A word may hold parts of several rows. Take them off one at a time.
		for word != 0 && right-left < s.cols {
			low := bits.TrailingZeros64(word)
			col := (base + low) % s.cols
			part := word >> low
			if rest := s.cols - col; rest < 64 {
				part &= 1<<rest - 1
			}
			left, right, word = min(left, col), max(right, col+bits.Len64(part)), word^part<<low
		}
	}
	if top < 0 {
		return Box{}
	}
	return Box{top, left, bottom/s.cols - top + 1, right - left}
}

// sample returns up to n members, in rising order: all of them, or one from each of n equal shares.
func (s *elementSet) sample(n int) (members []int) {
	count := s.count()
	n = min(n, count)
	rank := func(i int) int { // of the ith member of the sample
		start, end := int64(i)*int64(count)/int64(n), int64(i+1)*int64(count)/int64(n)
		return int(start + int64(mix(uint64(i))%uint64(end-start)))
	}
	passed, next := 0, 0
	if n > 0 {
		next = rank(0)
	}
	for base, word := range s.wordsIn(0, s.rows*s.cols) {
		if ones := bits.OnesCount64(word); passed+ones <= next {
			passed += ones
			continue
		}
		for ; word != 0; word, passed = word&(word-1), passed+1 {
			if passed < next {
				continue
			}
			if members = append(members, base+bits.TrailingZeros64(word)); len(members) == n {
				return members
			}
			next = rank(len(members))
		}
	}
	return members
}

// mix is the output function of SplitMix64: the xth of a fixed sequence of random
// numbers. Probe cases depend on it, so it can never change.
func mix(x uint64) uint64 {
	x = (x + 1) * 0x9E3779B97F4A7C15
	x = (x ^ x>>30) * 0xBF58476D1CE4E5B9
	x = (x ^ x>>27) * 0x94D049BB133111EB
	return x ^ x>>31
}
