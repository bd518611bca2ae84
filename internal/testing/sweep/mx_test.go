package sweep

import "github.com/lowp/lowp/mx"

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
	}...)
}
