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
		{asymmetricQuantization, list(mx.QuantizeAsymmetric)},
		{asymmetricMatrix, list(mx.Asymmetric.Dequantize)},
		{rotation, list(mx.Hadamard)},
	}...)
}

func asymmetricQuantization(d *draw) []any {
	return list(d.anyMatrix(), orZero(mx.FormatOf(pick(d, lowp.U8, lowp.I8, lowp.U4), lowp.F32)), mx.Options{})
}

func asymmetricMatrix(d *draw) []any {
	rows, cols := d.shape()
	block := d.block(mx.FP8)
	r, c := block.ScaleShape(rows, cols)
	return list(mx.Asymmetric{Codes: d.matrix(lowp.U8, rows, cols), Scales: d.matrix(lowp.F32, r, c), ZeroPoints: d.matrix(lowp.U8, r, c), Block: block})
}

func rotation(d *draw) []any {
	return list(d.matrix(pick(d, lowp.F32, lowp.BF16), d.between(0, 3), 16*d.between(0, 3)))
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
