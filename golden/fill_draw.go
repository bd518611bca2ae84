package golden

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/ieee"
	"github.com/lowp/lowp/internal/host"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/mx"
)

// A drawer makes one input's values, row by row. Goldens depend on every step,
// so none can change. Its arithmetic is the same on every machine: integers, and
// single IEEE operations that a conversion keeps the compiler from fusing.
type drawer struct {
	Fill
	bits    *rand.ChaCha8
	element *format.Format
	block   mx.Block
	powers  []float64 // spread's factor for each block in the current rows
}

// newDrawer gives each input of a case, by its name, a stream of its own.
func newDrawer(f Fill, seed uint64, name string, element lowp.Type, block mx.Block) *drawer {
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], seed)
	copy(key[8:], name)
	return &drawer{Fill: f, bits: rand.NewChaCha8(key), element: format.Of(element), block: block}
}

// matrix rounds the values to t, to nearest and saturating.
func (d *drawer) matrix(ctx context.Context, t lowp.Type, rows, cols int) (lowp.Matrix, error) {
	m, err := lowp.NewMatrix(t, rows, cols)
	if err != nil || rows == 0 || cols == 0 {
		return m, err
	}
	if d.kind == fillSpread {
		if d.powers, err = host.Make[float64](parallel.Parts(cols, d.block.Cols)); err != nil {
			return lowp.Matrix{}, fmt.Errorf("drawing %v: %w", m, err)
		}
	}
	const pieceCols = 1 << 14
	values := make([]float64, min(cols, pieceCols))
	_, progress := parallel.Begin(ctx, int64(rows)*int64(cols))
	for r := range (parallel.Rectangle{Rows: rows, Cols: cols}).Pieces(pieceCols) {
		d.piece(values[:r.Cols], r.Row, r.Col)
		err := cvt.Matrix(m.Sub(r.Row, r.Col, 1, r.Cols), lowp.MatrixOf(1, r.Cols, values), lowp.Mode{Saturate: true}, cvt.Options{Workers: 1})
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return lowp.Matrix{}, err
		}
		progress.Add(int64(r.Cols))
	}
	return m, nil
}

// piece draws the values of a row from a column on.
func (d *drawer) piece(values []float64, row, col int) {
	if d.kind == fillSpread && col == 0 && row%d.block.Rows == 0 {
		for i := range d.powers {
			d.powers[i] = power(int(d.integer()))
		}
	}
	for i := range values {
		values[i] = d.value(row, col+i)
	}
}

func (d *drawer) value(row, col int) float64 {
	switch d.kind {
	case fillUniform:
		return d.uniform(d.args[0], d.args[1])
	case fillNormal:
		var sum int64
		for range 12 {
			sum += int64(d.bits.Uint64() >> 16)
		}
		return d.args[0] + float64(d.args[1]*float64(float64(sum-6<<48)*0x1p-48))
	case fillInteger:
		return float64(d.integer())
	case fillSpread:
		return d.uniform(-1, 1) * d.powers[col/d.block.Cols]
	case fillIdentity:
		if row == col {
			return 1
		}
		return 0
	case fillCodes:
		for {
			if x := d.element.Float64(d.bits.Uint64()); ieee.Finite(x) {
				return x
			}
		}
	}
	return d.args[0]
}

func (d *drawer) uniform(low, high float64) float64 {
	return low + float64((high-low)*float64(float64(d.bits.Uint64()>>11)*0x1p-53))
}

// integer draws from the fill's range, whose 2^25 values at most leave no bias to speak of.
func (d *drawer) integer() int64 {
	low, high := int64(d.args[0]), int64(d.args[1])
	return low + int64(d.bits.Uint64()%uint64(high-low+1))
}
