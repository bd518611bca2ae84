package sweep

import (
	"github.com/lowp/lowp"
	"github.com/lowp/lowp/mx"
)

func init() {
	functions = append(functions, mx.AmaxContext)
	recipes = append(recipes, []struct {
		recipe    recipe
		functions []any
	}{
		{quantizationInto, list(mx.QuantizeIntoContext)},
		{dequantization, list(mx.DequantizeIntoContext)},
		{measurement, list(mx.MeasureContext)},
		{fnuz, list(mx.ToFNUZIntoContext)},
		{settingRows, list(mx.Matrix.SetRows)},
		{beginningWrite, list((*mx.Matrix).BeginWrite)},
		{formatTypes, list(mx.FormatOf)},
	}...)
}

func settingRows(d *draw) []any {
	table := usual[mx.Matrix](d)
	row := d.between(0, min(table.Rows(), 3))
	return list(out{table}, row, d.shaped(table.Rows()-row, table.Cols()), d.quantizeOptions(table.Format()))
}

func beginningWrite(d *draw) []any { return list(out{new(usual[mx.Matrix](d))}, float32(0.25)) }

func formatTypes(d *draw) []any {
	return list(pick(d, lowp.E4M3FNUZ, lowp.E1M2, lowp.I8), pick(d, lowp.E8M0, lowp.E4M3, lowp.F32))
}
