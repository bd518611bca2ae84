package bank

import (
	"fmt"
	"slices"

	"github.com/lowp/lowp"
)

// A LaneMap says which lane holds each element of a matrix instruction's tile, and where in the lane's fragment.
//
// An accumulator has one float32 to a register, so a lane's element e is its register e. An operand packs
// elements of w bits from the low end: element e is in register e·w/32, at bit e·w%32.
//
// The zero LaneMap is empty.
type LaneMap struct {
	lane, elem digits
}

// A digit is one place of a lane or element number, written in mixed radix from the lowest place.
// One unit of it moves by step along the rows or along the columns.
type digit struct {
	radix int
	axis  axis
	step  int
}

type digits []digit

type axis int

const (
	down axis = iota
	across
)

// MFMA returns the accumulator map of AMD's 32×32, 16×16, 4×64 or 64×4 tile. It does not depend on K or on the
// input type (FP64 excepted). The last two are the 16 blocks of the 4x4x4 instruction, side by side or stacked.
func MFMA(rows, cols int) (LaneMap, error) {
	four := digit{4, down, 1}
	switch [2]int{rows, cols} {
	case [2]int{32, 32}:
		return LaneMap{digits{{32, across, 1}, {2, down, 4}}, digits{four, {4, down, 8}}}, nil
	case [2]int{16, 16}, [2]int{4, 64}, [2]int{64, 4}:
		return LaneMap{digits{{cols, across, 1}, {rows / 4, down, 4}}, digits{four}}, nil
	}
	return LaneMap{}, fmt.Errorf("%w: MFMA tile %dx%d: want 32x32, 16x16, 4x64 or 64x4", lowp.ErrShape, rows, cols)
}

// MFMAOperand returns the map of operand A, size×k, of gfx942's size×size×k instruction. Operand B, k×size, has
// its [LaneMap.Transposed]. The 4x4x4 instruction has 16 blocks, which the map stacks into 64×4.
func MFMAOperand(size, k int) (LaneMap, error) {
	if size == 4 && k == 4 {
		size = waveLanes
	} else if size != 16 && size != 32 || !slices.Contains([]int{64 / size, 128 / size, 256 / size, 512 / size}, k) {
		return LaneMap{}, fmt.Errorf("%w: MFMA %dx%dx%d: want 32x32 with K of 2, 4, 8 or 16, 16x16 with K of 4, 8, 16 or 32, or 4x4x4",
			lowp.ErrShape, size, size, k)
	}
	held := size * k / waveLanes
	return LaneMap{digits{{size, down, 1}, {waveLanes / size, across, held}}, digits{{held, across, 1}}}, nil
}

// MMA returns the accumulator map of NVIDIA's mma.m16n8 instructions, over the 32 lanes of a warp.
func MMA() LaneMap { return tensorCoreMap(1, 8) }

// WGMMA returns the accumulator map of NVIDIA's wgmma.m64nN instructions, over the 128 lanes of a warpgroup.
// n is a multiple of 8 up to 256.
func WGMMA(n int) (LaneMap, error) {
	if n < 8 || n > 256 || n%8 != 0 {
		return LaneMap{}, fmt.Errorf("%w: wgmma N = %d: want a multiple of 8 from 8 to 256", lowp.ErrShape, n)
	}
	return tensorCoreMap(4, n), nil
}

// tensorCoreMap repeats the 16×8 tile: down for each warp, and across in each lane's later registers.
func tensorCoreMap(warps, cols int) LaneMap {
	return LaneMap{
		lane: digits{{4, across, 2}, {8, down, 1}, {warps, down, 16}},
		elem: digits{{2, across, 1}, {2, down, 8}, {cols / 8, across, 8}},
	}
}

// Rows returns the number of rows of the tile.
func (m LaneMap) Rows() int { return m.extent(down) }

// Cols returns the number of columns of the tile.
func (m LaneMap) Cols() int { return m.extent(across) }

// Lanes returns the number of lanes that share the tile.
func (m LaneMap) Lanes() int { return m.lane.count() }

// Elements returns the number of elements that each lane holds.
func (m LaneMap) Elements() int { return m.elem.count() }

// At returns the place in the tile of a lane's element; ok is false if there is no such lane or element.
func (m LaneMap) At(lane, elem int) (row, col int, ok bool) {
	if lane < 0 || lane >= m.Lanes() || elem < 0 || elem >= m.Elements() {
		return 0, 0, false
	}
	l, e := m.lane.place(lane), m.elem.place(elem)
	return l[down] + e[down], l[across] + e[across], true
}

// Find is the inverse of [LaneMap.At]; ok is false outside the tile.
func (m LaneMap) Find(row, col int) (lane, elem int, ok bool) {
	if row < 0 || row >= m.Rows() || col < 0 || col >= m.Cols() {
		return 0, 0, false
	}
	place := [2]int{down: row, across: col}
	return m.lane.number(place), m.elem.number(place), true
}

// Transposed returns the map with rows and columns exchanged, as when a kernel exchanges A and B.
func (m LaneMap) Transposed() LaneMap {
	return LaneMap{m.lane.transpose(), m.elem.transpose()}
}

// extent relies on the last element of the last lane being the tile's far corner.
func (m LaneMap) extent(a axis) int {
	if m.Lanes() == 0 {
		return 0
	}
	return m.lane.place(m.Lanes() - 1)[a] + m.elem.place(m.Elements() - 1)[a] + 1
}

func (ds digits) count() int {
	n := min(len(ds), 1)
	for _, d := range ds {
		n *= d.radix
	}
	return n
}

func (ds digits) place(number int) (place [2]int) {
	for _, d := range ds {
		place[d.axis] += number % d.radix * d.step
		number /= d.radix
	}
	return place
}

func (ds digits) number(place [2]int) (number int) {
	for _, d := range slices.Backward(ds) {
		number = number*d.radix + place[d.axis]/d.step%d.radix
	}
	return number
}

func (ds digits) transpose() digits {
	ds = slices.Clone(ds)
	for i := range ds {
		ds[i].axis = across - ds[i].axis
	}
	return ds
}
