package tensorio

import (
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/enum"
	"github.com/lowp/lowp/mx"
)

// A Convention says how a file names and shapes the parts of a scaled tensor.
// Below, X is the tensor's name, such as "model.layers.0.mlp.up_proj.weight".
type Convention uint8

// The conventions.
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
	// GGML is GGUF's blocks, which hold scales and codes together. It is read only.
	GGML
)

var conventions = enum.New[Convention]("convention",
	"native", "gpt-oss", "gpt-oss-original", "deepseek", "modelopt", "compressed-tensors", "ggml")

// ParseConvention returns the convention with the name that
// [Convention.String] gives, in any letter case.
func ParseConvention(name string) (Convention, error) { return conventions.Parse(name) }

// String returns native, gpt-oss, gpt-oss-original, deepseek, modelopt,
// compressed-tensors or ggml.
func (c Convention) String() string { return conventions.String(c) }

// MarshalText returns the name that String gives.
func (c Convention) MarshalText() ([]byte, error) { return conventions.Marshal(c) }

// UnmarshalText accepts the names that [ParseConvention] does.
func (c *Convention) UnmarshalText(text []byte) error {
	return enum.Unmarshal(c, text, ParseConvention)
}

// The endings of the names of a scaled tensor's parts.
const (
	scaleSuffix      = "_scale"
	tileScaleSuffix  = "_scale_inv"
	multiplierSuffix = "_scale_2"
	divisorSuffix    = "_global_scale"
	packedSuffix     = "_packed"
)

// partNames returns the names of a tensor's codes and scales.
func (c Convention) partNames(name string, fp4 bool) (codes, scales string) {
	switch {
	case c == GPTOSS:
		return name + "_blocks", name + "_scales"
	case c == GPTOSSOriginal:
		return name + ".blocks", name + ".scales"
	case c == DeepSeek:
		return name, name + tileScaleSuffix
	case c == CompressedTensors && fp4:
		return name + packedSuffix, name + scaleSuffix
	}
	return name, name + scaleSuffix
}

func (c Convention) isGPTOSS() bool { return c == GPTOSS || c == GPTOSSOriginal }

// checkFormat returns a [lowp.ErrUnsupported] unless the convention has a place for
// a format with the given block. The zero block is the format's own.
func (c Convention) checkFormat(format mx.Format, block mx.Block) error {
	block = blockOr(format, block)
	standard, fp8 := block == format.Block(), format == mx.ScaledE4M3
	perRow := block == mx.Block{Rows: 1, Cols: mx.Whole}
	tiles := block.Rows != mx.Whole && block.Cols != mx.Whole
	microscaled := standard && (format == mx.FP4 || format == mx.FP8 || format == mx.NVFP4)
	var ok bool
	var holds string
	switch c {
	case Native:
		return nil
	case GPTOSS, GPTOSSOriginal:
		ok, holds = format == mx.FP4 && standard, "MXFP4 along rows"
	case DeepSeek:
		ok, holds = fp8 && tiles, "E4M3 with a float32 scale per tile"
	case ModelOpt:
		ok = microscaled || fp8 && (block == wholeTensor || perRow)
		holds = "NVFP4, MXFP4 and MXFP8 along rows, and E4M3 with a scale per tensor or row"
	case CompressedTensors:
		ok = microscaled || fp8 && (block == wholeTensor || perRow || tiles)
		holds = "NVFP4, MXFP4 and MXFP8 along rows, and E4M3 with a scale per tensor, row, group or tile"
	default:
		return fmt.Errorf("lowp does not write the convention %v: %w", c, lowp.ErrUnsupported)
	}
	if !ok {
		return fmt.Errorf("%w: the convention %v holds %s, not %v in blocks of %v", lowp.ErrUnsupported, c, holds, format, block)
	}
	return nil
}

var wholeTensor = mx.Block{Rows: mx.Whole, Cols: mx.Whole}

func blockOr(format mx.Format, block mx.Block) mx.Block {
	if block == (mx.Block{}) {
		return format.Block()
	}
	return block
}
