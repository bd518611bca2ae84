package ascend

import (
	"math"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format/native"
)

// inputs replays the test's generator.
func (c LtCase) inputs(call ltCall) (data LtData, err error) {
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
		c.fillFloats(data.C, 0)
	}
	if isMX(c.TypeA) {
		c.fillMX(&data)
	} else {
		c.fillFloats(data.A, 1/float32(c.K))
		c.fillFloats(data.B, 1)
	}
	return data, nil
}

// fillFloats gives m random values if K is short, and the constant if it is long.
func (c LtCase) fillFloats(m lowp.Matrix, constant float32) {
	values := native.Slice[float32](m.Bytes())
	random := newTwister(c.Seed)
	bound := 1 / float32(math.Sqrt(float64(c.K)))
	for i := range values {
		if values[i] = constant; c.K < 128 {
			values[i] = random.real(-bound, bound)
		}
	}
}

func (c LtCase) fillMX(data *LtData) {
	random := newTwister(c.Seed)
	for _, codes := range [][]byte{data.A.Bytes(), data.B.Bytes()} {
		for i := range codes {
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
