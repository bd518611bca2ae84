package sweep

import (
	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
)

func init() {
	functions, receivers = append(functions, gemm.ParseScaleOrder), append(receivers, new(gemm.ScaleOrder))
	recipes = append(recipes, []struct {
		recipe    recipe
		functions []any
	}{
		{groupedProduct, list(gemm.MulGrouped)},
		{checking(groupedProduct), list(gemm.CheckMulGrouped)},
		{groupRanges, list(gemm.Groups.Ranges)},
	}...)
}

// twoGroups cuts rows in two.
func (d *draw) twoGroups(rows int) gemm.Groups {
	first := int32(d.between(0, min(rows, 1000)))
	return pick(d, gemm.Groups{Ends: lowp.MatrixOf(1, 2, []int32{first, int32(rows)})}, gemm.Groups{Counts: lowp.MatrixOf(2, 1, []int32{0, first}), Align: 2})
}

func groupedProduct(d *draw) []any {
	args := product(d)
	b := args[2].(lowp.Operand)
	return list(args[0], args[1], []lowp.Operand{b, b}, d.twoGroups(args[0].(out).value.(lowp.Matrix).Rows()), args[3])
}

func groupRanges(d *draw) []any {
	rows := d.between(0, 40)
	return list(d.twoGroups(rows), 2, rows)
}
