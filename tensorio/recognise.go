package tensorio

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/container"
	"github.com/lowp/lowp/mx"
)

// A joiner turns a file's arrays into tensors.
type joiner struct {
	*File
	config func() (quantConfig, error)
	index  func() (map[string]string, error) // of the checkpoint that a lone file may be a shard of
}

// join fills f.tensors. A fault in one tensor's scales is that tensor's error,
// so that the others stay usable.
func (f *File) join() error {
	dir := f.dir()
	j := joiner{
		File:   f,
		config: sync.OnceValues(func() (quantConfig, error) { return readConfig(filepath.Join(dir, container.ConfigName)) }),
		index:  sync.OnceValues(func() (map[string]string, error) { return readIndex(filepath.Join(dir, container.IndexName)) }),
	}
	recorded := map[string]string{} // the tensor of each array of codes
	for name, r := range f.records {
		codes, _ := r.Convention.partNames(name, r.Type.IsPacked())
		recorded[codes] = name
	}
	used := map[*array]bool{}
	for _, a := range f.arrays {
		t := plainTensor(a)
		if name, ok := recorded[a.name]; ok {
			t = j.fromRecord(a, name, f.records[name])
		} else if a.container == container.Safetensors {
			t = j.recognise(a)
		} else if a.container == container.GGUF {
			t = j.fromGGML(a)
		}
		if t.scaling != nil {
			used[t.scaling.scales], used[t.scaling.global] = true, true
		}
		f.tensors = append(f.tensors, t)
	}
	f.tensors = slices.DeleteFunc(f.tensors, func(t Tensor) bool { return used[t.codes] })
	for i, t := range f.tensors {
		if _, taken := f.byName[t.name]; taken {
			return malformed("%s: duplicate tensor name %q, once codes and scales are joined", f.path, t.name)
		}
		f.byName[t.name] = i
	}
	return nil
}

// recognise returns the tensor whose codes a is, going by names and dtypes.
func (j joiner) recognise(a *array) Tensor {
	has := func(suffix string) bool { return j.stored[a.name+suffix] != nil }
	bytes, fp8 := a.dtype == "U8", a.typ.IsFloat() && a.typ.Bits() == 8 && a.typ != lowp.E8M0
	for _, c := range []Convention{GPTOSS, GPTOSSOriginal} {
		codes, scales := c.partNames("", true)
		name, ok := strings.CutSuffix(a.name, codes)
		if ok && (j.stored[name+scales] != nil || bytes && len(a.shape) > 2 && a.cols() == gptossBlockBytes) {
			return j.gptoss(a, name, c)
		}
	}
	if name, ok := strings.CutSuffix(a.name, packedSuffix); ok && strings.HasSuffix(name, "weight") && !bytes {
		t := plainTensor(a)
		t.err = t.errorf("cannot decode integer quantisation: %w", lowp.ErrUnsupported)
		return t
	} else if ok && bytes && (strings.HasSuffix(name, "weight") || j.stored[name+scaleSuffix] != nil) {
		return j.fp4(a, name, CompressedTensors)
	}
	weight := strings.HasSuffix(a.name, "weight")
	renamed := strings.TrimSuffix(a.name, "weight") + "scale" // by DeepSeek's own converter
	switch {
	case has(tileScaleSuffix) && (fp8 || weight):
		return j.fp8(a, a.name+tileScaleSuffix, DeepSeek)
	case fp8 && has(scaleSuffix):
		return j.fp8(a, a.name+scaleSuffix, ModelOpt)
	case fp8 && weight && j.stored[renamed] != nil:
		return j.fp8(a, renamed, DeepSeek)
	case (bytes && weight || a.dtype == "F4") && (has(scaleSuffix) || has(multiplierSuffix)):
		return j.fp4(a, a.name, ModelOpt)
	}
	t := plainTensor(a)
	switch {
	case weight && has(scaleSuffix) && !a.typ.IsFloat():
		t.err = t.errorf("cannot decode integer quantisation: %w", lowp.ErrUnsupported)
	case weight && (fp8 || bytes):
		t.err = j.strayScales(t, a.name+tileScaleSuffix, a.name+scaleSuffix)
		if config, _ := j.config(); t.err == nil && j.sharded && fp8 && config.Method != "" {
			t.err = broken(t, "its scales are missing, though "+container.ConfigName+" says that the checkpoint is quantised")
		}
	}
	return t
}

// strayScales notices that a file is one shard, and that a part is in another.
func (j joiner) strayScales(t Tensor, names ...string) error {
	if j.sharded {
		return nil
	}
	shardOf, _ := j.index() // a lone file needs none
	for _, name := range names {
		if shard, own := shardOf[name], filepath.Base(t.Path()); shard != "" && shard != own && shardOf[t.codes.name] == own {
			return t.errorf("%w", notFound(fmt.Sprintf("its scales are missing from this shard; %q is in %s, so open the folder", name, shard)))
		}
	}
	return nil
}

func broken(t Tensor, what string) error { return t.errorf("%w", malformed("%s", what)) }

// start returns a scaled tensor whose shape and blocks are still to be found.
func (j joiner) start(a *array, name, scales string, c Convention) Tensor {
	t := Tensor{name: name, codes: a, typ: a.typ, shape: a.shape, scaling: &scaling{convention: c, scales: j.stored[scales]}}
	if t.scaling.scales == nil {
		t.err = cmp.Or(j.strayScales(t, scales), broken(t, fmt.Sprintf("its scales, %q, are missing", scales)))
	}
	return t
}

const gptossBlockBytes = 16

func (j joiner) gptoss(a *array, name string, c Convention) Tensor {
	_, scales := c.partNames(name, true)
	t := j.start(a, name, scales, c)
	n := len(a.shape)
	if a.dtype != "U8" || n < 2 || a.cols() != gptossBlockBytes {
		t.err = broken(t, fmt.Sprintf("its blocks are %s %v, not U8 [... %d]", a.dtype, a.shape, gptossBlockBytes))
		return t
	}
	t.typ, t.shape = lowp.E2M1x2, append(slices.Clone(a.shape[:n-2]), 2*gptossBlockBytes*a.shape[n-2])
	return t.fit(mx.FP4, mx.FP4.Block())
}

func (j joiner) fp4(a *array, name string, c Convention) Tensor {
	t := j.start(a, name, name+scaleSuffix, c)
	t.typ = lowp.E2M1x2
	if n := len(a.shape); n > 0 && !a.typ.IsPacked() {
		t.shape = append(slices.Clone(a.shape[:n-1]), 2*a.cols())
	}
	global := name + multiplierSuffix
	if t.scaling.divides = c == CompressedTensors; t.scaling.divides {
		global = name + divisorSuffix
	}
	if j.stored[global] == nil && (t.err != nil || t.scaling.scales.typ != lowp.E4M3) {
		return t.fit(mx.FP4, mx.FP4.Block())
	}
	return j.withGlobal(t, global).fit(mx.NVFP4, mx.NVFP4.Block())
}

func (j joiner) fp8(a *array, scales string, c Convention) Tensor {
	t := j.start(a, a.name, scales, c)
	stored := t.scaling.scales
	formats := map[lowp.Type][2]mx.Format{lowp.E4M3: {mx.FP8, mx.ScaledE4M3}, lowp.E5M2: {mx.FP8E5M2, mx.ScaledE5M2}}
	format, ok := formats[a.typ]
	switch {
	case !ok && a.typ.Bits() == 8:
		t.err = t.errorf("cannot decode %s with scales: %w", a.dtype, lowp.ErrUnsupported)
		return t
	case !ok:
		t.err = broken(t, fmt.Sprintf("it has the scales %q, but is %s and not FP8", scales, a.dtype))
		return t
	case stored.typ == lowp.U8 || stored.typ == lowp.E8M0:
		// DeepSeek's tiles too can have powers of two for scales.
		if microscaled := t.fit(format[0], format[0].Block()); microscaled.err == nil || c != DeepSeek {
			return microscaled
		}
	}
	config, err := j.config()
	if err != nil {
		t.err = t.errorf("its block size is unknown: %w", err)
		return t
	}
	tile := mx.Block{Rows: 128, Cols: 128}
	switch {
	case c != DeepSeek || len(stored.shape) == 0: // a scalar is per tensor under any name
	case len(config.blocks()) > 0:
		return t.fit(format[1], config.blocks()...).noteBlock(config)
	default:
		return t.fit(format[1], tile)
	}
	candidates := append(config.blocks(), wholeTensor, mx.Block{Rows: 1, Cols: mx.Whole}, tile)
	if groups := stored.cols(); groups > 0 && a.cols() >= groups && a.cols()%groups == 0 {
		candidates = append(candidates, mx.Block{Rows: 1, Cols: a.cols() / groups})
	}
	if len(stored.shape) >= len(a.shape) || config.Method == CompressedTensors.String() {
		t.scaling.convention = CompressedTensors
	}
	return t.fit(format[1], candidates...).noteBlock(config)
}

// noteBlock makes a copy of t record a block that came from the configuration,
// which need not travel with the copy.
func (t Tensor) noteBlock(config quantConfig) Tensor {
	_, scales := t.Convention().partNames(t.name, false)
	t.recorded = t.err == nil && slices.Contains(config.blocks(), t.Block()) && scales == t.scaling.scales.name
	t.recorded = t.recorded && t.entry().Check() == nil
	return t
}

// withGlobal attaches NVFP4's global scale: one value, or one for each index of
// the outermost dimension of a stack.
func (j joiner) withGlobal(t Tensor, name string) Tensor {
	global := j.stored[name]
	if global == nil {
		t.err = cmp.Or(t.err, j.strayScales(t, name), broken(t, fmt.Sprintf("its global scale, %q, is missing", name)))
		return t
	}
	rows, cols := flatten(global.shape)
	count := int64(rows) * int64(cols)
	perExpert := len(t.shape) > 2 && count > 1 && count == int64(t.shape[0])
	if global.typ != lowp.F32 || count != 1 && !perExpert {
		t.err = broken(t, fmt.Sprintf("its global scale, %q, is %s %v, not one F32 or one per expert", name, global.dtype, global.shape))
		return t
	}
	t.scaling.global, t.scaling.globalRows = global, max(t.Rows()/int(count), 1)
	return t
}

// fit finishes a scaled tensor with the first block that explains the shape of its scales.
func (t Tensor) fit(format mx.Format, candidates ...mx.Block) Tensor {
	s := *t.scaling
	t.scaling, s.format, s.grid = &s, format, gridOf(t.shape, candidates[0])
	if t.err != nil {
		return t
	}
	typ, want := s.scales.typ, format.Scale()
	if typ == lowp.U8 && want != lowp.E4M3 {
		typ = lowp.E8M0
	}
	if widens := want == lowp.F32 && (typ == lowp.BF16 || typ == lowp.F16 || typ == lowp.E8M0); typ != want && !widens {
		t.err = broken(t, fmt.Sprintf("its scales, %q, are %s, but %v has scales of %v", s.scales.name, s.scales.dtype, format, want))
		return t
	}
	s.scaleType = typ
	for _, block := range candidates {
		shape := scaleShape(t.shape, block)
		if block == wholeTensor && !slices.ContainsFunc(s.scales.shape, func(d int) bool { return d != 1 }) {
			s.grid = wholeGrid(t.shape)
			return t
		}
		// A dimension that one block spans may be left out.
		for _, size := range []int{block.Cols, block.Rows} {
			if n := len(shape); size != mx.Whole || n <= len(s.scales.shape) || shape[n-1] != 1 {
				break
			}
			shape = shape[:len(shape)-1]
		}
		if slices.Equal(shape, s.scales.shape) {
			s.grid = gridOf(t.shape, block)
			return t
		}
	}
	t.err = broken(t, fmt.Sprintf("its scales, %q, have shape %v, which does not fit %v of shape %v in blocks of %s",
		s.scales.name, s.scales.shape, format, t.shape, strings.Trim(fmt.Sprint(candidates), "[]")))
	return t
}

// fromGGML returns a GGUF tensor, which is scaled if it is made of FP4 blocks.
func (j joiner) fromGGML(a *array) Tensor {
	format, ok := map[string]mx.Format{ggmlMXFP4: mx.FP4, ggmlNVFP4: mx.NVFP4}[a.dtype]
	if !ok {
		return plainTensor(a)
	}
	t := Tensor{name: a.name, codes: a, typ: lowp.E2M1x2, shape: a.shape, scaling: &scaling{
		convention: GGML, format: format, scaleType: format.Scale(), grid: gridOf(a.shape, format.Block()),
	}}
	if stem, ok := strings.CutSuffix(a.name, ".weight"); ok && format == mx.NVFP4 && j.stored[stem+".scale"] != nil {
		return j.withGlobal(t, stem+".scale")
	}
	return t
}
