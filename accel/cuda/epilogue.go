//go:build cgo && linux && (amd64 || arm64)

package cuda

// #include "params.h"
import "C"

import (
	"math"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel/cuda/internal/driver"
)

// fusesInLayer reports whether these kernels can write D themselves.
func (p *product) fusesInLayer() bool {
	if !p.nearest() || p.c.typ == lowp.F64 || p.bias.typ == lowp.F64 || p.cshuffle && (!p.c.absent() || !p.bias.absent()) {
		return false
	}
	fits := func(alpha float64) bool {
		return alpha == 0 || math.Abs(alpha) >= 0x1p-126 && math.Abs(alpha) <= 0x1p127/(1<<maxFold)
	}
	return fits(p.alpha) && !slices.ContainsFunc(p.alphas, func(alpha float64) bool { return !fits(alpha) })
}

// layerEpilogue describes the product to the kernel, and returns what must be queued after it.
func (c *call) layerEpilogue(params *C.LayerParams, p *product) (finish func()) {
	params.m, params.n, params.a = C.int32_t(p.m), C.int32_t(p.n), c.operandParams(p.a)
	params.steady[0] = flag[C.int32_t](p.a.steady())
	params.steady[1] = flag[C.int32_t](p.steadyWeights())
	if !p.fusesInLayer() {
		sums := c.scratch(lowp.F32, p.m, p.n)
		params.out = C.Epilogue{d: c.view(sums), plain: 1}
		return func() {
			c.gate.open() // the kernel has dealt with whatever closed it
			c.finish(p, sums)
		}
	}
	d := p.d
	if !d.aligned() || d.width()%alignment != 0 {
		if d = c.scratch(d.typ, p.m, p.n); p.members != nil { // rows in no group stay as they are
			c.copyMatrix(d, p.d)
		}
	}
	e := C.Epilogue{d: c.view(d), c: c.view(c.inPairs(p.c)), bias: c.columnTerms(p.bias, p.n), beta: C.float(p.beta)}
	rowScales := e.row_scales[:0]
	if !p.rowScale.absent() {
		rowScales = append(rowScales, c.rowFactors(p.rowScale))
	}
	if p.colScale.rows*p.colScale.cols == 1 {
		rowScales = append(rowScales, c.rowFactors(p.colScale))
	} else {
		e.col_scale = c.columnTerms(p.colScale, p.n)
	}
	e.plain = flag[C.int32_t](len(rowScales) == 0 && e.col_scale.data == 0 && e.c.data == 0 && e.bias.data == 0)
	params.out = e
	return func() { c.copyMatrix(p.d, d) }
}

// inPairs returns m, or a copy of it, such that the epilogue can load its elements two at a time.
func (c *call) inPairs(m matrix) matrix {
	if m.absent() || wide(m.typ) && m.aligned() && m.cols%2 == 0 {
		return m
	}
	twin := c.scratch(lowp.F32, m.rows, m.cols)
	c.zero(twin)
	c.convert(twin, m, lowp.Mode{})
	return twin
}

// columnTerms returns n values as a row, or a row of them for each group.
func (c *call) columnTerms(v matrix, n int) C.View {
	if !v.absent() && v.cols != n { // a column
		row := c.scratch(lowp.F32, 1, n+n%2)
		c.zero(row)
		c.convert(matrix{Rows: driver.Rows{At: row.At, Pitch: 4}, typ: lowp.F32, rows: n, cols: 1}, v, lowp.Mode{})
		v = row
	}
	if v = c.inPairs(v); v.rows == 1 {
		v.Pitch = 0
	}
	return c.view(v)
}

// rowFactors returns a row, a column or a single value as a float32 for each row of D.
func (c *call) rowFactors(v matrix) C.View {
	if v.typ != lowp.F32 {
		twin := c.scratch(lowp.F32, v.rows, v.cols)
		c.convert(twin, v, lowp.Mode{})
		v = twin
	}
	if v.rows == 1 {
		v.Pitch = 4 * min(v.cols-1, 1)
	}
	return c.view(v)
}
