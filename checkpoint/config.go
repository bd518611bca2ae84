package checkpoint

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/config"
	"github.com/lowp/lowp/tensorio"
)

const quantizationKey = "quantization_config"

// Where producers describe a quantisation: in members of files that hold other
// settings too, and in files of their own.
var (
	quantizationMembers = map[string][]string{
		config.Model:   {quantizationKey, "quantization", "compression_config", "expert_dtype"},
		config.Mistral: {quantizationKey, "quantization"},
	}
	quantizationFiles = append([]string{config.ModelSlim, "quantization_map.json", "recipe.yaml"}, config.Quantization...)
)

// withoutQuantization returns the source's files of settings that mention a
// quantisation, with that taken out. One that is nil is to be left out.
func (s source) withoutQuantization() (map[string]object, error) {
	files := map[string]object{}
	for _, name := range quantizationFiles {
		files[name] = nil
	}
	for name, keys := range quantizationMembers {
		o, err := readObject(filepath.Join(s.Folder(), name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		if removeEverywhere(o, keys) {
			files[name] = o
		}
	}
	return files, nil
}

// removeEverywhere is remove for a model's settings and those of its parts, such as text_config.
func removeEverywhere(o object, keys []string) bool {
	removed := remove(o, keys)
	for name := range o {
		if strings.HasSuffix(name, "_config") {
			if part := o.Object(name); removeEverywhere(part, keys) {
				o[name], removed = config.Encode(part), true
			}
		}
	}
	return removed
}

// remove deletes members, and reports whether there were any.
func remove(o object, keys []string) bool {
	n := len(o)
	for _, key := range keys {
		delete(o, key)
	}
	return len(o) < n
}

// setQuantization puts a quantization_config in the config.json of files.
func (s source) setQuantization(files map[string]object, quantization object) {
	if files[config.Model] == nil {
		files[config.Model] = maps.Clone(s.model.config)
	}
	files[config.Model][quantizationKey] = quantization.InOrder(memberOrder)
}

// memberOrder puts first what a reader looks for first.
var memberOrder = strings.Fields(`quant_method fmt activation_scheme weight_block_size modules_to_not_convert
	quant_algo group_size format quantization_status config_groups ignore`)

// skipLists has, for each quant_method, the member that lists the modules which are not quantised.
var skipLists = map[string]string{
	"compressed-tensors": "ignore", "modelopt": "ignore", "fp8": "modules_to_not_convert", "mxfp4": "modules_to_not_convert",
	"fbgemm_fp8": "modules_to_not_convert", "quark": "exclude",
}

func (d decoder) configs(steps []*step) (_ map[string]object, warnings []string, err error) {
	if !slices.ContainsFunc(steps, (*step).staysQuantized) {
		files, err := d.src.withoutQuantization()
		return files, nil, err
	}
	var decoded []string
	for _, s := range steps {
		if module, _ := moduleOf(s.Tensor); s.converted() && isQuantized(s.Tensor) {
			if s.role == stack {
				module = s.kernelName()
			}
			decoded = append(decoded, module)
		}
	}
	quantization := maps.Clone(d.src.model.quantization)
	key, known := skipLists[quantization.Text("quant_method")]
	switch {
	case d.src.model.isNative():
		return nil, nil, nil
	case !known && len(decoded) > 0 || quantization != nil && slices.ContainsFunc(steps, (*step).staysNative):
		warnings = []string{keptConfig}
	}
	if !known || len(decoded) == 0 {
		return nil, warnings, nil
	}
	warnings = append(warnings, partedKernels(steps)...)
	quantization[key] = config.Encode(append(quantization.Texts(key), slices.Compact(decoded)...))
	files := map[string]object{}
	if key == "ignore" {
		files[config.ModelOpt] = nil // config.json now says more than it does
	}
	d.src.setQuantization(files, quantization)
	return files, warnings, nil
}

// partedKernels warns of a layer that is decoded while one that engines fuse with it is not.
func partedKernels(steps []*step) []string {
	staying := map[string]string{}
	for _, s := range steps {
		if s.staysQuantized() {
			staying[s.kernelName()] = s.Name()
		}
	}
	for _, s := range steps {
		if other := staying[s.kernelName()]; s.converted() && other != "" {
			return []string{fmt.Sprintf("engines fuse %s, which is decoded, with %s, which is not, so they will not load the two rightly", s.Name(), other)}
		}
	}
	return nil
}

const keptConfig = "some tensors keep their old quantisation, so the configuration is left as it was, and no longer describes the others"

func (q *quantizer) configs(steps []*step) (_ map[string]object, warnings []string, err error) {
	old := slices.IndexFunc(steps, (*step).staysQuantized)
	if old >= 0 && q.describe == nil && q.src.model.quantization != nil && !q.src.model.isNative() {
		return nil, []string{keptConfig}, nil
	}
	if old >= 0 && q.describe == nil && steps[old].Convention() != tensorio.Native {
		return nil, nil, nil
	}
	files, err := q.src.withoutQuantization()
	switch {
	case err != nil || q.describe == nil && q.src.model.kind == "":
		return files, nil, err
	case q.describe == nil:
		// transformers passes over a quant_method that it does not know, and would load
		// the codes without their scales. A configuration with none stops it.
		q.src.setQuantization(files, object{"producer": config.Encode("lowp"), "convention": config.Encode(q.Convention)})
		return files, []string{"only lowp reads the native convention; for transformers or vLLM, choose compressed-tensors"}, nil
	case q.src.model.config == nil:
		if slices.ContainsFunc(steps, func(s *step) bool { return s.role == linear }) {
			warnings = []string{"the folder has no " + config.Model + ", so nothing tells a loader of the quantisation"}
		}
		return files, warnings, nil
	}
	quantization := object{}
	if old >= 0 {
		native := slices.IndexFunc(steps, (*step).staysNative) // which an earlier pass can leave under a loader's configuration
		if old = max(old, native); native >= 0 || q.src.model.quantization.Text("quant_method") != q.method {
			return nil, nil, fmt.Errorf("%v: %w: it would keep its old quantisation, which no configuration of %v can describe; dequantise the model first",
				steps[old].Tensor, lowp.ErrUnsupported, q.Convention)
		}
		quantization = maps.Clone(q.src.model.quantization)
	}
	quantization["quant_method"] = config.Encode(q.method)
	if warnings, err = q.describe(q, steps, quantization, files); err != nil {
		return nil, nil, fmt.Errorf("%v: %w", q.src, err)
	}
	q.src.setQuantization(files, quantization)
	return files, warnings, nil
}
