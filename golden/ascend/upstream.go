package ascend

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/host"
	"github.com/lowp/lowp/internal/parallel"
)

// upstream computes the vendor's golden into a float32 matrix. Its float64 sums
// round at every step, so no accumulation of package gemm gives their bits.
func (c *ltCall) upstream(ctx context.Context, d lowp.Matrix) error {
	workers, err := parallel.Workers(c.Workers)
	if err != nil {
		return err
	}
	m, n, k := d.Rows(), d.Cols(), c.k()
	a, errA := upstreamValues(ctx, c.a, c.ScalesA, c.TransA, c.TransA)
	b, errB := upstreamValues(ctx, c.b, c.ScalesB, !c.TransB, c.TransB)
	scratch, err := host.Make[float64](workers * n)
	if err := cmp.Or(errA, errB, err); err != nil {
		return err
	}
	out, addend := native.Slice[float32](d.Bytes()), native.Slice[float32](c.C.Bytes())
	alpha := 1.0
	if c.Alpha != nil {
		alpha = float64(*c.Alpha)
	}
	return parallel.Run(ctx, workers, m, func(worker, i int) {
		sums := scratch[worker*n:][:n]
		sumRow(sums, a[i*k:][:k], b)
		for j, sum := range sums {
			term := 0.0
			if c.Beta != 0 {
				term = float64(c.Beta) * float64(addend[i*c.C.Stride()+j])
			}
			out[i*d.Stride()+j] = narrow(float64(alpha*sum) + term)
		}
	})
}

// sumRow multiplies a row by the matrix b, adding in the order of K. A product
// of two float32 is exact in float64, so it does not matter if the add is fused.
func sumRow(sums []float64, row, b []float32) {
	clear(sums)
	for k, x := range row {
		for j, y := range b[k*len(sums):][:len(sums)] {
			sums[j] += float64(x) * float64(y)
		}
	}
}

// narrow rounds to float32, with one NaN for all machines.
func narrow(x float64) float32 {
	if math.IsNaN(x) {
		return math.Float32frombits(uint32(format.Of(lowp.F32).NaN))
	}
	return float32(x)
}

// upstreamValues returns op(m) as the vendor's golden reads it, row by row.
func upstreamValues(ctx context.Context, m lowp.Matrix, scales []byte, kDown, transpose bool) ([]float32, error) {
	rows, cols := m.Rows(), m.Cols()
	values, err := host.Make[float32](rows * cols)
	if err != nil {
		return nil, fmt.Errorf("decoding %v: %w", m, err)
	}
	element := upstreamReader(m, scales, kDown)
	rowStep, colStep := cols, 1
	if transpose {
		rowStep, colStep = 1, rows
	}
	return values, parallel.Run(ctx, 1, rows, func(_, i int) {
		for j := range cols {
			values[i*rowStep+j*colStep] = element(i, j)
		}
	})
}

func upstreamReader(m lowp.Matrix, scales []byte, kDown bool) func(row, col int) float32 {
	data, bits, stride := m.Bytes(), m.Type().StorageBits(), m.Stride()
	if m.Type() == lowp.F32 {
		values := native.Slice[float32](data)
		return func(row, col int) float32 { return values[row*stride+col] }
	}
	elements, factors := upstreamTable(m.Type()), upstreamTable(lowp.E8M0)
	count := scaleCount(m.Cols())
	return func(row, col int) float32 {
		at := row*count + col/mxBlock
		if kDown {
			at = (row/(2*mxBlock)*m.Cols()+col)*2 + row/mxBlock%2
		}
		return elements[native.Load(data, bits, row*stride+col)] * factors[scales[at]]
	}
}

// upstreamTable returns the value that the vendor's golden gives each byte.
func upstreamTable(t lowp.Type) *[256]float32 {
	var table [256]float32
	for code := range table {
		table[code] = float32(format.Of(t).Float64(uint64(code)))
	}
	switch t {
	case lowp.E4M3: // the whole top exponent is a zero of its sign
		for code := 0x78; code <= 0x7F; code++ {
			table[code], table[code|0x80] = table[0], table[0x80]
		}
	case lowp.E8M0:
		table[0], table[0xFF] = 0, float32(math.Inf(1))
	}
	return &table
}
