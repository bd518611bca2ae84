package bank

import (
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/layout"
)

// A CShuffle is the shared-memory step of Composable Kernel's epilogue, for row-major output. Each wave stores its
// accumulator registers into a tile one element at a time, and the waves then load the tile along its rows.
type CShuffle struct {
	Target             Target    // GFX942 or GFX950
	Type               lowp.Type // of the output, which the tile holds: 1, 2 or 4 bytes an element
	MFMARows, MFMACols int       // as for [MFMA]
	WaveRows, WaveCols int       // how the waves are laid out; 16 waves at most

	// BlockRows is the height of the workgroup's block of the output. A tall block may go through the tile
	// several MFMA tiles at a time. Zero, which also stands for a double-buffered tile, means one at a time.
	BlockRows int

	// WaveRaked makes the lanes of one load cover adjacent rows. Otherwise each lane's loads do (thread-raked).
	WaveRaked bool
}

const maxWaves = 16 // in a workgroup of 1024 threads

// A geometry is a valid CShuffle with the sizes that follow from it.
type geometry struct {
	CShuffle
	mfma       LaneMap
	element    int // bytes
	waves      int
	repeats    int // MFMA tiles that each wave stores
	rows, cols int
	vector     int // elements that a lane takes in one load
	loads      int // for each wave
}

func (c CShuffle) check() error {
	if err := targets.Check(c.Target); err != nil {
		return err
	}
	switch width := c.Type.Bits(); {
	case c.Target == NVIDIA:
		return fmt.Errorf("%w: CShuffle has waves of 64 lanes, so it does not apply to %v", lowp.ErrUnsupported, c.Target)
	case !c.Type.Valid() || width != 8 && width != 16 && width != 32:
		return fmt.Errorf("%w: CShuffle output %v: want a type of 1, 2 or 4 bytes", lowp.ErrType, c.Type)
	case c.WaveRows < 1 || c.WaveCols < 1 || c.WaveRows > maxWaves/c.WaveCols:
		return fmt.Errorf("%w: %dx%d waves: want 1 to %d in all", lowp.ErrShape, c.WaveRows, c.WaveCols, maxWaves)
	}
	return nil
}

func (c CShuffle) geometry() (geometry, error) {
	if err := c.check(); err != nil {
		return geometry{}, err
	}
	mfma, err := MFMA(c.MFMARows, c.MFMACols)
	if err != nil {
		return geometry{}, err
	}
	g := geometry{CShuffle: c, mfma: mfma, element: c.Type.RowBytes(1), waves: c.WaveRows * c.WaveCols}
	g.rows, g.cols = c.MFMARows*c.WaveRows, c.MFMACols*c.WaveCols
	if c.BlockRows < 0 || c.BlockRows%g.rows != 0 {
		return geometry{}, fmt.Errorf("%w: a block of %d rows is not a multiple of the %d that the waves cover", lowp.ErrShape, c.BlockRows, g.rows)
	}
	widest := min(g.cols, 16/g.element)
	g.repeats = min(mfma.Elements()/widest, c.BlockRows/g.rows)
	if g.repeats < 1 || c.BlockRows%(g.repeats*g.rows) != 0 || g.repeats*g.rows*g.cols*g.element > c.ldsBytes() {
		g.repeats = 1
	}
	g.rows *= g.repeats
	g.vector = min(widest, g.registers())
	g.loads = g.registers() / g.vector
	if g.cols%g.vector != 0 || waveLanes%(g.cols/g.vector) != 0 || g.registers()%g.vector != 0 {
		return geometry{}, fmt.Errorf("%w: loads of %d elements by %d lanes do not cover whole rows of the %dx%d tile",
			lowp.ErrShape, g.vector, waveLanes, g.rows, g.cols)
	}
	return g, nil
}

func (c CShuffle) ldsBytes() int {
	if c.Target == GFX950 {
		return 160 << 10
	}
	return 64 << 10
}

// registers returns the number of elements that each lane stores.
func (g *geometry) registers() int { return g.repeats * g.mfma.Elements() }

func (g *geometry) tile() tile { return tile{g.rows, g.cols * g.element} }

// stored returns the place in the tile of a lane's register.
func (g *geometry) stored(wave, lane, register int) (row, col int) {
	repeat := register / g.mfma.Elements()
	row, col, _ = g.mfma.At(lane, register%g.mfma.Elements())
	return (repeat*g.WaveRows+wave/g.WaveCols)*g.MFMARows + row, wave%g.WaveCols*g.MFMACols + col
}

// loaded returns the place in the tile of the first element that a lane takes in one of its loads.
func (g *geometry) loaded(wave, lane, load int) (row, col int) {
	perRow := g.cols / g.vector
	rowsPerLoad := waveLanes / perRow
	col = lane % perRow * g.vector
	if g.WaveRaked {
		return (wave*g.loads+load)*rowsPerLoad + lane/perRow, col
	}
	return (wave*rowsPerLoad+lane/perRow)*g.loads + load, col
}

// accesses returns count instructions like a for each wave in turn.
func (g *geometry) accesses(a Access, count int, place func(wave, lane, i int) (row, col int)) []Access {
	accesses := make([]Access, 0, g.waves*count)
	for wave := range g.waves {
		for i := range count {
			a.Addresses = make([]int, waveLanes)
			for lane := range a.Addresses {
				row, col := place(wave, lane, i)
				a.Addresses[lane] = (row*g.cols + col) * g.element
			}
			accesses = append(accesses, a)
		}
	}
	return accesses
}

func (g *geometry) storeAccesses() []Access {
	return g.accesses(Access{Write: true, Bytes: g.element}, g.registers(), g.stored)
}

func (g *geometry) loadAccesses() []Access {
	return g.accesses(Access{Bytes: g.vector * g.element}, g.loads, g.loaded)
}

// Pattern returns the stores of every wave and then their loads.
func (c CShuffle) Pattern() (Pattern, error) {
	g, err := c.geometry()
	if err != nil {
		return Pattern{}, err
	}
	return Pattern{Accesses: append(g.storeAccesses(), g.loadAccesses()...), Rows: g.rows, RowBytes: g.tile().rowBytes}, nil
}

// Placement returns Composable Kernel's own: plain on gfx942, and on gfx950 a gap of one word after
// each 256 bytes or each row, whichever is longer. That gap misaligns loads of 8 and 16 bytes.
func (c CShuffle) Placement() (Placement, error) {
	g, err := c.geometry()
	if err != nil || c.Target != GFX950 {
		return Placement{}, err
	}
	return Placement{Padding: layout.Padding{Bytes: wordBytes, Rows: max(1, wordBytes*maxBanks/g.tile().rowBytes)}}, nil
}

// Count returns the predicted cost of the stores and of the loads under a placement, summed over the waves.
func (c CShuffle) Count(p Placement) (stores, loads Cost, err error) {
	pattern, err := c.Pattern()
	if err != nil {
		return Cost{}, Cost{}, err
	}
	placed, err := pattern.Place(p)
	if err != nil {
		return Cost{}, Cost{}, err
	}
	for _, a := range placed {
		cost, err := c.Target.Count(a)
		switch {
		case err != nil:
			return Cost{}, Cost{}, fmt.Errorf("%v: %w", p, err)
		case a.Write:
			stores = stores.Add(cost)
		default:
			loads = loads.Add(cost)
		}
	}
	return stores, loads, nil
}
