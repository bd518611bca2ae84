package sweep

import (
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/golden/ascend"
)

func init() {
	receivers = append(receivers, new(golden.Box), new(golden.CheckReport))
	recipes = append(recipes, []struct {
		recipe    recipe
		functions []any
	}{
		{comparisonWithOptions, list(golden.CompareContext, golden.ErrorMapContext)},
		{oneOf(goldenFolder), list(golden.File.ReadContext)},
		{goldenResult, list(golden.File.ReadResultContext)},
		{tcvt, list(ascend.TCVTContext)},
	}...)
}
