package matmul

import (
	"math"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
)

// An epilogue takes float32 sums to D, a row of a tile at a time. Each step is one
// float32 operation, and none is fused with another. It is one goroutine's memory.
type epilogue struct {
	rounding                           convert.Plan
	bias, colScale, zeroPoint, scratch [tileCols]float32
}

// Finish writes a tile of D from its sums, whose rows are pitch apart, and their
// factor. It leaves in the sums the results before their rounding to D's type.
func Finish(p *Problem, t Tile, sums []float32, pitch int, factor float32) {
	w := workers.get()
	defer workers.Put(w)
	w.finish(p, t, &tileSums[float32]{sums, pitch}, factor)
}

func (e *epilogue) finish(p *Problem, t Tile, sums *tileSums[float32], factor float32) {
	e.begin(p, t.Cols)
	for i := range t.Rows.Len {
		e.finishRow(p, t.Rows.Start+i, t.Cols.Start, sums.row(t, i), factor)
	}
}

// sumsAreResults reports whether the epilogue would only copy float32 sums, and fix their NaNs.
func (p *Problem) sumsAreResults() bool {
	terms := p.C.Present() || p.Bias.Present() || p.RowScale.Present() || p.ColScale.Present()
	return p.D.Type == lowp.F32 && p.Mode == lowp.Mode{} && !terms && float32(p.Factor()) == 1
}

// begin prepares for the rows of a tile.
func (e *epilogue) begin(p *Problem, cols Span) {
	e.rounding = convert.NewPlan(p.D.Type, lowp.F32, p.Mode)
	loadVector(&p.Bias, e.bias[:], cols)
	loadVector(&p.ColScale, e.colScale[:], cols)
	loadVector(&p.ZeroPoint, e.zeroPoint[:], cols)
	for j := 0; j < cols.Len && p.PackedScale; j++ {
		e.colScale[j] = math.Float32frombits(math.Float32bits(e.colScale[j]) &^ (1<<13 - 1))
	}
}

// finishRow writes a row of D, from col on.
func (e *epilogue) finishRow(p *Problem, row, col int, x []float32, factor float32) {
	if factor != 1 {
		kernel.Scale(x, factor)
	}
	if p.ColScale.Present() && p.ColumnFirst {
		kernel.Mul(x, e.colScale[:])
	}
	if p.RowScale.Present() {
		kernel.Scale(x, float32(p.RowScale.element(row, 1)))
	}
	if p.ColScale.Present() && !p.ColumnFirst {
		kernel.Mul(x, e.colScale[:])
	}
	if p.RoundsTwice() && convert.FitsFloat32(p.D.Type) {
		kernel.FixNaNs(x)
		codes, widening := native.Bytes(e.scratch[:]), convert.NewPlan(lowp.F32, p.D.Type, lowp.Mode{})
		e.rounding.Run(codes, native.Bytes(x), len(x), p.index(row, col))
		widening.Run(native.Bytes(x), codes, len(x), 0)
	}
	if p.C.Present() {
		kernel.Add(x, e.betaTimesC(p, row, col, len(x)))
	}
	if p.Bias.Present() {
		kernel.Add(x, e.bias[:])
	}
	if p.ZeroPoint.Present() {
		e.addZeroPoints(p, x, p.index(row, col))
	}
	if p.D.Type == lowp.F32 && p.Mode == (lowp.Mode{}) {
		kernel.CopyFixingNaNs(native.Slice[float32](p.D.From(row, col)), x)
	} else {
		kernel.FixNaNs(x)
		p.D.Store(&e.rounding, row, col, native.Bytes(x), len(x), p.index(row, col))
	}
}

// addZeroPoints rounds x to whole numbers first, so that a tie does not depend on its zero point.
func (e *epilogue) addZeroPoints(p *Problem, x []float32, index uint64) {
	whole := e.scratch[:len(x)]
	plan := convert.NewPlan(lowp.F32, lowp.F32, lowp.Mode{Rounding: p.Mode.Rounding, Quirks: lowp.Integral, Seed: p.Mode.Seed, Offset: p.Mode.Offset})
	plan.Run(native.Bytes(whole), native.Bytes(x), len(x), index)
	for j, r := range whole {
		if p.PackedScale && p.D.Type.Bits() <= 8 {
			r = min(max(r, -256), 255)
		}
		x[j] = r + e.zeroPoint[j]
	}
}

// betaTimesC rounds C to float32 and multiplies it. Only where a float64 lies outside
// float32's normal range does beta come first, since it may bring the value back.
func (e *epilogue) betaTimesC(p *Problem, row, col, n int) []float32 {
	terms := e.scratch[:n]
	loadRow(&p.C, terms, row, col)
	kernel.Scale(terms, p.Beta)
	if p.C.Type == lowp.F64 {
		for j, c := range native.Slice[float64](p.C.From(row, col))[:n] {
			if size := math.Abs(c); size > math.MaxFloat32 || size < 0x1p-126 {
				terms[j] = float32(float64(p.Beta) * c)
			}
		}
	}
	return terms
}
