package sweep

import (
	"github.com/lowp/lowp"
	models "github.com/lowp/lowp/checkpoint"
	"github.com/lowp/lowp/mx"
)

func init() {
	receivers = append(receivers, new(models.Float))
	functions = append(functions, models.List, models.Summarize, models.TryTensor, models.Compare)
	slowness["checkpoint.Quantize"], slowness["checkpoint.Dequantize"], slowness["checkpoint.TryTensor"] = 4, 4, 4
	slowness["checkpoint.Try"], slowness["checkpoint.Compare"] = 4, 4
	recipes = append(recipes, []struct {
		recipe    recipe
		functions []any
	}{
		{withDecoding(modelJob), list(models.Dequantize)},
		{withDecoding(tensorJob), list(models.DequantizeTensor)},
		{withTarget(modelJob), list(models.Quantize)},
		{withTarget(tensorJob), list(models.QuantizeTensor)},
		{survey, list(models.Try)},
	}...)
}

func modelJob(d *draw) []any { return jobArguments(d, false) }

func tensorJob(d *draw) []any { return jobArguments(d, true) }

// jobArguments draws a source, perhaps one of its tensors, and an output.
func jobArguments(d *draw, oneTensor bool) []any {
	src := d.open()
	args := list(src)
	if oneTensor {
		args = append(args, pick(d, src.Tensors()...))
	}
	return append(args, out{pick(d, "out.safetensors", "out.safetensors", "folder/")})
}

func survey(d *draw) []any {
	ways := models.Candidates{Formats: maybe(d, []mx.Format{usual[mx.Format](d)}), Search: d.oneIn(3)}
	return list(d.open(), ways, models.Options{})
}

// withTarget adds a format and the usual options to a job's arguments.
func withTarget(job recipe) recipe {
	return func(d *draw) []any {
		return append(job(d), models.Target{Format: usual[mx.Format](d)}, models.Options{})
	}
}

func withDecoding(job recipe) recipe {
	return func(d *draw) []any {
		return append(job(d), models.Decoding{Type: usual[lowp.Type](d)}, models.Options{})
	}
}
