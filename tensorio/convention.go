package tensorio

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/enum"
	"github.com/lowp/lowp/mx"
)

// A Convention says how a file names and shapes the parts of a scaled tensor.
// Below, X is the tensor's name, such as "model.layers.0.mlp.up_proj.weight".
//
// The conventions that lowp writes have constants. It reads more, such as
// comfyui, mlx and torchao, which [Convention.String] names.
type Convention uint8

// The conventions that lowp writes.
const (
	// Native holds any format, block and shape, under ModelOpt's names. The
	// file's metadata gives the rest.
	Native Convention = iota
	// GPTOSS is MXFP4 in X_blocks and X_scales, as transformers has gpt-oss.
	GPTOSS
	// GPTOSSOriginal is the same in X.blocks and X.scales.
	GPTOSSOriginal
	// DeepSeek is FP8 in X, with a float32 for each tile in X_scale_inv.
	DeepSeek
	// ModelOpt has X, X_scale and, for NVFP4, a multiplier in X_scale_2.
	ModelOpt
	// CompressedTensors has X or, for FP4, X_packed; X_scale; and, for NVFP4, a
	// divisor in X_global_scale.
	CompressedTensors
	// GGML is GGUF's blocks, which hold scales and codes together.
	GGML
)

var conventionNames = func() enum.Names[Convention] {
	var names []string
	for _, row := range conventions {
		names = append(names, row.name)
	}
	return enum.New[Convention]("convention", names...)
}()

// ParseConvention returns the convention with the name that
// [Convention.String] gives, in any letter case.
func ParseConvention(name string) (Convention, error) { return conventionNames.Parse(name) }

// String returns native, gpt-oss, gpt-oss-original, deepseek, modelopt,
// compressed-tensors, ggml, or the name of a convention that is only read.
func (c Convention) String() string { return conventionNames.String(c) }

// MarshalText returns the name that String gives.
func (c Convention) MarshalText() ([]byte, error) { return conventionNames.Marshal(c) }

// UnmarshalText accepts the names that [ParseConvention] does.
func (c *Convention) UnmarshalText(text []byte) error {
	return enum.Unmarshal(c, text, ParseConvention)
}

// A convention is one producer's way to store quantised weights.
type convention struct {
	name  string
	forms []form // the first that matches is taken
	holds string // what lowp writes in it, for a message; empty if it is only read
	// methods are what a configuration may declare: a quant_method in lower case,
	// and after a slash the format or algorithm if it names one.
	methods  []string
	metadata metadataKeys

	// The arrays that may stand beside a weight without changing its values.
	companions   []pattern // serve it only while it is quantised, such as its input's scale
	inputFactors []pattern // multiply its input, so the model is wrong without them
	modelWide    []string  // the last parts of names that serve a quantised model as a whole
}

// metadataKeys deals with what a convention keeps in safetensors' metadata.
type metadataKeys struct {
	owns func(key, value string) bool
	// describe adds the keys that copies of the convention's tensors need. The
	// file has the plain tensors too.
	describe func(metadata map[string]string, copies []Tensor, plain []string)
}

// A form is one set of parts that a convention stores a tensor as.
type form struct {
	codes, scales, global pattern
	dtypes                []string    // of the codes; nil allows any
	formats               []mx.Format // the first that the dtypes and shapes fit is taken
	packing               packing
	swizzled              bool                    // the scales are an image in the layout 128x4
	blocks                func(*claim) []mx.Block // those to try for scales that are floats
	e8m0Tiles             bool                    // which may then be powers of two, in E8M0
	divides               bool                    // the global scale is a divisor
	globalOptional        bool

	// A form matches if its codes are there, and its scales or its global scale.
	// These hooks are for what names and dtypes cannot tell.
	alone        func(*claim) bool // the codes are enough, and missing scales are a fault
	match        func(*claim) bool // may also amend the claim, or refuse the tensor
	finish       func(*claim, Tensor) Tensor
	recordedOnly bool   // it never matches, and the file's header says that a tensor has it
	recent       bool   // the first release did not read it, though it read the convention
	unserved     string // names a scheme that lowp knows and does not decode

	writes        map[mx.Format]blockKind
	raggedRows    bool  // a row's last block may be short
	scalarShape   []int // of the scale of a whole tensor
	flatRowScales bool  // a scale for each row is [N], not [N, 1]
}

// A pattern makes the name of a part from the name X of its tensor:
//
//	X_scale    X with an ending
//	P.scales   X with something else in place of its last word, which is "weight"
//	_X_qdata   X with an ending, and an underscore before its last component
type pattern string

// of returns the name of the part, or "" if a tensor of that name has no such part.
func (p pattern) of(tensor string) string {
	if ending, ok := strings.CutPrefix(string(p), "X"); ok {
		return tensor + ending
	}
	if ending, ok := strings.CutPrefix(string(p), "_X"); ok {
		module, leaf := splitName(tensor)
		return module + "_" + leaf + ending
	}
	if stem, ok := strings.CutSuffix(tensor, "weight"); ok && p != "" {
		return stem + string(p[len("P."):])
	}
	return ""
}

// owner is the inverse of [pattern.of].
func (p pattern) owner(part string) (tensor string, ok bool) {
	if ending, ok := strings.CutPrefix(string(p), "X"); ok {
		return strings.CutSuffix(part, ending)
	}
	if ending, ok := strings.CutPrefix(string(p), "_X"); ok {
		stem, ended := strings.CutSuffix(part, ending)
		module, leaf := splitName(stem)
		leaf, marked := strings.CutPrefix(leaf, "_")
		return module + leaf, ended && marked
	}
	stem, ok := strings.CutSuffix(part, string(p[len("P."):]))
	return stem + "weight", ok
}

// splitName cuts a name after its last dot.
func splitName(name string) (module, leaf string) {
	i := strings.LastIndexByte(name, '.') + 1
	return name[:i], name[i:]
}

// A blockKind is a set of shapes of block.
type blockKind uint8

const (
	ownBlock blockKind = 1 << iota // the format's usual one
	perTensor
	perRow
	tiles // of any fixed size, which includes groups along a row
)

var (
	wholeTensor = mx.Block{Rows: mx.Whole, Cols: mx.Whole}
	eachRow     = mx.Block{Rows: 1, Cols: mx.Whole}
	eachColumn  = mx.Block{Rows: mx.Whole, Cols: 1}
	usualTile   = mx.Block{Rows: 128, Cols: 128}
)

func (k blockKind) has(format mx.Format, b mx.Block) bool {
	return k&ownBlock != 0 && b == format.Block() || k&perTensor != 0 && b == wholeTensor || k&perRow != 0 && b == eachRow ||
		k&tiles != 0 && b.Rows != mx.Whole && b.Cols != mx.Whole
}

func blockOr(format mx.Format, block mx.Block) mx.Block {
	if block == (mx.Block{}) {
		return format.Block()
	}
	return block
}

// formFor returns the form in which the convention writes a format with the
// given block, or a [lowp.ErrUnsupported]. The zero block is the format's own.
func (c Convention) formFor(format mx.Format, block mx.Block, divides bool) (*form, error) {
	if c == Native {
		forms := conventions[c].forms
		return &forms[slices.IndexFunc(forms, func(f form) bool { return f.divides == divides })], nil
	}
	if int(c) >= len(conventions) || conventions[c].holds == "" {
		written := []string{Native.String()}
		for _, row := range conventions {
			if row.holds != "" {
				written = append(written, row.name)
			}
		}
		return nil, fmt.Errorf("%w: lowp does not write the convention %v, only %s", lowp.ErrUnsupported, c, strings.Join(written, ", "))
	}
	row, block := &conventions[c], blockOr(format, block)
	for i := range row.forms {
		if row.forms[i].writes[format].has(format, block) {
			return &row.forms[i], nil
		}
	}
	return nil, fmt.Errorf("%w: the convention %v holds %s, not %v in blocks of %v", lowp.ErrUnsupported, c, row.holds, format, block)
}
