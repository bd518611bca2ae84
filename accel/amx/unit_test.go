//go:build cgo && linux && amd64 && !purego

package amx

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/lowp/lowp/internal/testing/fence"
)

// smallWhole returns numbers whose sums of products are exact in any order.
func smallWhole(t *testing.T, rng *rand.Rand, n int, atEnd bool) []float32 {
	x := fence.Slice[float32](t, n, atEnd)
	for i := range x {
		x[i] = float32(rng.IntN(31) - 15)
	}
	return x
}

// pair is the word of two neighbours along K.
func pair(first, second float32) uint32 {
	return math.Float32bits(first)>>16 | math.Float32bits(second)
}

func TestPackStaysInsideItsBuffers(t *testing.T) {
	eachUnit(t, func(t *testing.T, on *backend) {
		rng := rand.New(rand.NewPCG(5, 6))
		for i := range 24 {
			alongRows, transpose, atEnd, count := i&1 != 0, i&2 != 0, i&4 != 0, 1+i/8
			rows, cols := stepDepth, count*panelLines
			if alongRows {
				rows, cols = panelLines, count*stepDepth
			}
			pitch, step := cols+3, 2*tileWords
			src := smallWhole(t, rng, (rows-1)*pitch+cols, atEnd)
			got := fence.Slice[uint32](t, (count-1)*step+tileWords, atEnd)
			want := slices.Clone(got)
			for word := range count * tileWords {
				tile, row, col := word/tileWords, word/panelLines%panelLines, word%panelLines
				if transpose {
					row, col = col, row
				}
				first, next := 2*row*pitch+tile*panelLines+col, pitch
				if alongRows {
					first, next = row*pitch+tile*stepDepth+2*col, 1
				}
				want[tile*step+word%tileWords] = pair(src[first], src[first+next])
			}
			if on.unit.pack(got, step, src, pitch, count, alongRows, transpose, new(emptySurvey)); !slices.Equal(got, want) {
				t.Errorf("%d tiles, along rows %v, transposed %v: the words differ", count, alongRows, transpose)
			}
		}
	})
}

func TestMultiplyStaysInsideItsBuffers(t *testing.T) {
	eachUnit(t, func(t *testing.T, on *backend) {
		rng := rand.New(rand.NewPCG(7, 8))
		for i := range 16 {
			add, atEnd, down, across, steps := i&1 != 0, i&2 != 0, 1+i%3, 1+i/8, []int{1, 2, 5, runSteps}[i/4]
			// panels returns packed words, and the same values two to a word.
			panels := func(blocks int) ([]uint32, []float32) {
				words := fence.Slice[uint32](t, 2*blocks*steps*tileWords, atEnd)
				values := smallWhole(t, rng, 2*len(words), atEnd)
				for j := range words {
					words[j] = pair(values[2*j], values[2*j+1])
				}
				return words, values
			}
			a, x := panels(down)
			b, y := panels(across)
			rows, cols := down*blockSide, across*blockSide
			pitch := cols + 5
			got := smallWhole(t, rng, (rows-1)*pitch+cols, atEnd)
			want := slices.Clone(got)
			for j := range rows * cols {
				row, col := j/cols, j%cols
				if !add {
					want[row*pitch+col] = 0
				}
				for k := range steps * stepDepth {
					tile, word := k/stepDepth, k%stepDepth/2
					inA := (row/panelLines*steps+tile)*tileWords + row%panelLines*panelLines + word
					inB := (col/panelLines*steps+tile)*tileWords + word*panelLines + col%panelLines
					want[row*pitch+col] += x[2*inA+k%2] * y[2*inB+k%2]
				}
			}
			if on.unit.multiply(got, pitch, a, b, a, b, down, across, steps, add); !slices.Equal(got, want) {
				t.Errorf("%d×%d blocks of %d steps, adding %v: the sums differ", down, across, steps, add)
			}
		}
	})
}
