package ascend

import (
	"context"
	"math"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format/native"
)

// pollEvery is the number of elements drawn between looks at the context.
const pollEvery = 1 << 16

// inputs replays the test's generator.
func (c LtCase) inputs(ctx context.Context, call ltCall) (data LtData, err error) {
	if data.A, err = lowp.NewMatrix(call.a.Type(), call.a.Rows(), call.a.Stride()); err != nil {
		return data, err
	}
	if data.B, err = lowp.NewMatrix(call.b.Type(), call.b.Rows(), call.b.Stride()); err != nil {
		return data, err
	}
	if !c.NullC {
		if data.C, err = lowp.NewMatrix(lowp.F32, c.M, c.LDC); err != nil {
			return data, err
		}
		c.fillFloats(ctx, data.C, 0)
	}
	if isMX(c.TypeA) {
		c.fillMX(ctx, &data)
	} else {
		c.fillFloats(ctx, data.A, 1/float32(c.K))
		c.fillFloats(ctx, data.B, 1)
	}
	return data, ctx.Err()
}

// fillFloats gives m random values if K is short, and the constant if it is long.
func (c LtCase) fillFloats(ctx context.Context, m lowp.Matrix, constant float32) {
	values := native.Slice[float32](m.Bytes())
	random := newTwister(c.Seed)
	bound := 1 / float32(math.Sqrt(float64(c.K)))
	for i := 0; i < len(values) && (i%pollEvery != 0 || ctx.Err() == nil); i++ {
		if values[i] = constant; c.K < 128 {
			values[i] = random.real(-bound, bound)
		}
	}
}

func (c LtCase) fillMX(ctx context.Context, data *LtData) {
	random := newTwister(c.Seed)
	for _, codes := range [][]byte{data.A.Bytes(), data.B.Bytes()} {
		for i := 0; i < len(codes) && (i%pollEvery != 0 || ctx.Err() == nil); i++ {
			if c.TypeA == lowp.E2M1 {
				low := random.integer(3, 8)
				codes[i] = byte(low | random.integer(3, 8)<<4)
			} else {
				codes[i] = byte(random.integer(0x38, 0x4F))
			}
		}
	}
	scales := func(n int, zero bool) []byte {
		codes := make([]byte, n)
		for i := 0; i < n && !zero; i++ {
			codes[i] = byte(random.integer(127, 130))
		}
		return codes
	}
	// For a transposed A the test swaps M and K in the scales' size. Where that
	// leaves too few, the rest are drawn last, so that B's are still the test's.
	lines, k := transposeIf(c.TransA, c.M, c.K)
	data.ScalesA = scales(lines*scaleCount(k), c.ZeroScalesA)
	data.ScalesB = scales(c.N*scaleCount(c.K), c.ZeroScalesB)
	data.ScalesA = append(data.ScalesA, scales(max(c.M*scaleCount(c.K)-len(data.ScalesA), 0), c.ZeroScalesA)...)
}
