package mx

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/parallel"
)

const (
	hadamardRun = 16
	// hadamardSigns has a bit for each element of a run that TransformerEngine negates.
	hadamardSigns = 1<<3 | 1<<5 | 1<<6 | 1<<7 | 1<<8 | 1<<9 | 1<<10 | 1<<12 | 1<<14 | 1<<15
)

// Hadamard returns src after TransformerEngine's random Hadamard transform, which
// spreads outliers before NVFP4. Each run of 16 along a row is multiplied on the
// right by H[i][j] = s[i] · (-1)^popcount(i AND j) / 4, with that library's fixed
// signs s. The sums are float64's, rounded to float32 and then to src's type,
// which is float32, half or BF16. Rows must be a multiple of 16 long.
//
// H is orthogonal, so the product of two matrices is the same after both are transformed along K.
func Hadamard(ctx context.Context, src lowp.Matrix) (lowp.Matrix, error) {
	if err := cmp.Or(parallel.CheckContext(ctx), src.CheckHost()); err != nil {
		return lowp.Matrix{}, fmt.Errorf("mx: %w", err)
	}
	switch t := src.Type(); {
	case t != lowp.F32 && t != lowp.F16 && t != lowp.BF16:
		return lowp.Matrix{}, fmt.Errorf("mx: %w: the Hadamard transform takes f32, f16 or bf16, not %v", lowp.ErrType, t)
	case src.Cols()%hadamardRun != 0:
		return lowp.Matrix{}, fmt.Errorf("mx: %w: the Hadamard transform takes runs of %d, and rows have %d elements", lowp.ErrShape, hadamardRun, src.Cols())
	}
	dst, err := lowp.NewMatrix(src.Type(), src.Rows(), src.Cols())
	if err != nil {
		return lowp.Matrix{}, fmt.Errorf("mx: %w", err)
	}
	from, to, plan := convert.GridOf(src), convert.GridOf(dst), convert.NewPlan(src.Type(), lowp.F32, lowp.Mode{})
	var values [piece]float32
	err = eachPiece(ctx, &from, piece, func(p parallel.Rectangle) {
		from.Float32s(values[:p.Cols], p.Row, p.Col)
		for at := 0; at < p.Cols; at += hadamardRun {
			transformRun((*[hadamardRun]float32)(values[at:]))
		}
		to.Store(&plan, p.Row, p.Col, native.Bytes(values[:]), p.Cols, 0)
	})
	if err != nil {
		return lowp.Matrix{}, err
	}
	return dst, nil
}

// transformRun is the fast Walsh-Hadamard transform, after the signs.
func transformRun(run *[hadamardRun]float32) {
	var x [hadamardRun]float64
	for i, value := range run {
		if x[i] = float64(value); hadamardSigns>>i&1 == 1 {
			x[i] = -x[i]
		}
	}
	for distance := 1; distance < hadamardRun; distance *= 2 {
		for i := range x {
			if i&distance == 0 {
				x[i], x[i+distance] = x[i]+x[i+distance], x[i]-x[i+distance]
			}
		}
	}
	for i, sum := range x {
		// A matrix product starts from +0, so it never sums to -0.
		if run[i] = float32((sum + 0) / 4); math.IsNaN(sum) {
			run[i] = float32(math.NaN())
		}
	}
}
