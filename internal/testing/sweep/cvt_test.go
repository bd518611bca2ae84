package sweep

import (
	"github.com/lowp/lowp"
	"github.com/lowp/lowp/bf16"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/fp4"
	"github.com/lowp/lowp/internal/testing/oracle"
	"github.com/lowp/lowp/layout"
)

func init() {
	recipes = append(recipes, []struct {
		recipe    recipe
		functions []any
	}{
		{twoSlices[fp4.E2M1x2, bf16.BF16], list(cvt.SliceContext[fp4.E2M1x2, bf16.BF16])},
		{conversion, list(cvt.MatrixContext)},
		{definition, list(lowp.DefineFloat)},
		{permutation, list(layout.DefineOrder)},
		{packing, list(layout.Layout.PackIntoContext)},
		{unpacking, list(layout.Layout.UnpackIntoContext)},
		{relayout, list(layout.ConvertIntoContext)},
		{swizzling, list(layout.Swizzle.PackIntoContext, layout.Swizzle.UnpackIntoContext)},
		{padding, list(layout.Padding.PackIntoContext)},
		{unpaddingInto, list(layout.Padding.UnpackIntoContext)},
	}...)
}

// definition draws one of the floats that all tests share. They thus have their room before spoilt
// definitions use up the rest, and defining them again must still work after that.
func definition(d *draw) []any {
	spec, _ := oracle.Floats().Draw(d.t, "").Spec()
	return list(spec)
}

func permutation(d *draw) []any {
	return list(layout.Permutation{Rows: []int{-1, d.between(1, 4)}, Cols: []int{2, -1}, Axes: []int{3, 0, 2, 1}})
}
