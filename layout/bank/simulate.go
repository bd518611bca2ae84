package bank

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/lowp/lowp"
)

// Simulate moves real values through the tile and returns what the lanes would write to the output, in a matrix
// of the tile's shape. Row 64·wave + lane of registers holds that lane's accumulator registers, already cast to
// c.Type. Where a wave stores several MFMA tiles, their registers follow each other.
//
// Each access takes adjacent bytes from its placed address, as the hardware does, so a placement that tears
// accesses apart gives the wrong values that it would give on a GPU.
func (c CShuffle) Simulate(registers lowp.Matrix, p Placement) (lowp.Matrix, error) {
	g, err := c.geometry()
	if err != nil {
		return lowp.Matrix{}, err
	}
	dst, err := lowp.NewMatrix(c.Type, g.rows, g.cols)
	if err == nil {
		err = c.SimulateInto(dst, registers, p)
	}
	if err != nil {
		return lowp.Matrix{}, err
	}
	return dst, nil
}

// SimulateInto is [CShuffle.Simulate] into dst, which does not overlap registers.
func (c CShuffle) SimulateInto(dst, registers lowp.Matrix, p Placement) error {
	g, err := c.geometry()
	if err != nil {
		return err
	}
	if err := cmp.Or(g.checkMatrix("registers", registers, g.waves*waveLanes, g.registers()), g.checkMatrix("dst", dst, g.rows, g.cols)); err != nil {
		return err
	}
	if dst.Overlaps(registers) {
		return fmt.Errorf("%w: dst (%v) and registers (%v)", lowp.ErrOverlap, dst, registers)
	}
	size, err := g.tile().size(p)
	if err != nil {
		return err
	}
	stores, loads := g.storeAccesses(), g.loadAccesses()
	for _, a := range slices.Concat(stores, loads) {
		// This overwrites each plain address with its placed one.
		if err := c.Target.checkAccess(g.tile().place(a.Addresses[:0], a, p)); err != nil {
			return fmt.Errorf("%v: %w", p, err)
		}
	}
	lds := make([]byte, size+16) // a torn access may run past the tile's end
	from, to := g.memoryOf(registers), g.memoryOf(dst)
	for i, a := range stores {
		wave, register := i/g.registers(), i%g.registers()
		for lane, address := range a.Addresses {
			copy(lds[address:], from(wave*waveLanes+lane, register)[:a.Bytes])
		}
	}
	for i, a := range loads {
		for lane, address := range a.Addresses {
			copy(to(g.loaded(i/g.loads, lane, i%g.loads)), lds[address:][:a.Bytes])
		}
	}
	return nil
}

// memoryOf returns a function that gives the memory of m from one of its elements on.
func (g *geometry) memoryOf(m lowp.Matrix) func(row, col int) []byte {
	memory, stride := m.Bytes(), m.Stride()
	return func(row, col int) []byte { return memory[(row*stride+col)*g.element:] }
}

func (g *geometry) checkMatrix(name string, m lowp.Matrix, rows, cols int) error {
	if err := m.CheckHost(); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if m.Type() != g.Type {
		return fmt.Errorf("%w: %s is %v, but the output type is %v", lowp.ErrType, name, m, g.Type)
	}
	if m.Rows() != rows || m.Cols() != cols {
		return fmt.Errorf("%w: %s is %v, not %dx%d", lowp.ErrShape, name, m, rows, cols)
	}
	return nil
}

// Verify proves that every element comes out of [CShuffle.Simulate] in row order under the placement, or names
// the first that does not. It numbers every byte of the tile, and sends the numbers through a byte at a time.
func (c CShuffle) Verify(p Placement) error {
	g, err := c.geometry()
	if err != nil {
		return err
	}
	registers, err := lowp.NewMatrix(c.Type, g.waves*waveLanes, g.registers())
	if err != nil {
		return err
	}
	for shift := 0; g.tile().bytes()>>shift > 0; shift += 8 {
		label := func(offset int) byte { return byte((offset + 1) >> shift) } // no byte's number is that of unwritten memory
		g.accumulate(registers, label)
		out, err := c.Simulate(registers, p)
		if err != nil {
			return err
		}
		for offset, got := range out.Bytes() {
			if i := offset / g.element; got != label(offset) {
				return fmt.Errorf("%w: under %v, element (%d, %d) comes out wrong", lowp.ErrValue, p, i/g.cols, i%g.cols)
			}
		}
	}
	return nil
}

// accumulate puts each element of a tile, whose bytes label gives, in the register where the matrix unit leaves
// it. It goes from element to register, the opposite way to the stores that it helps to check.
func (g *geometry) accumulate(registers lowp.Matrix, label func(offset int) byte) {
	memory := registers.Bytes()
	perThread, perTile := g.registers(), g.mfma.Elements()
	for at := range g.MFMARows * g.MFMACols { // a place in the instruction's tile, and then each copy of that tile
		lane, element, _ := g.mfma.Find(at/g.MFMACols, at%g.MFMACols)
		for band := range g.rows / g.MFMARows {
			for across := range g.cols / g.MFMACols {
				wave, register := band%g.WaveRows*g.WaveCols+across, band/g.WaveRows*perTile+element
				i := (band*g.MFMARows+at/g.MFMACols)*g.cols + across*g.MFMACols + at%g.MFMACols
				for b := range g.element {
					memory[((wave*waveLanes+lane)*perThread+register)*g.element+b] = label(i*g.element + b)
				}
			}
		}
	}
}
