package tensorio

import (
	"encoding/binary"
	"math"
	"slices"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/mx"
)

// This file has the short hooks of the conventions' forms. Those that read a
// marker have a file for each convention.

func always(*claim) bool { return true }

func isWeight(c *claim) bool { return strings.HasSuffix(c.name, "weight") }

// isWeightOrF4 keeps any other array of bytes from being taken for FP4.
func isWeightOrF4(c *claim) bool { return isWeight(c) || c.codeArray.dtype == "F4" }

func looksLikeBlocks(c *claim) bool {
	a := c.codeArray
	return a.dtype == "U8" && len(a.shape) > 2 && a.cols() == gptossBlockBytes
}

// hasE8M0Scales tells FP4 in bytes of I8 from integers, whose scales are wider.
func hasE8M0Scales(c *claim) bool { return c.scaleArray.typ == lowp.E8M0 }

func hasFloatScales(c *claim) bool { return c.scaleArray != nil && c.scaleArray.typ.Bits() > 8 }

// keepModes refuses MLX's integers, and leaves only the formats of the given modes, if there are any.
func (c *claim) keepModes(modes ...string) bool {
	if hasFloatScales(c) {
		return c.refuse("cannot decode MLX's affine integer quantisation")
	}
	if kept := slices.DeleteFunc(slices.Clone(c.formats), func(f mx.Format) bool { return !slices.Contains(modes, f.String()) }); len(kept) > 0 {
		c.formats = kept
	}
	return true
}

func keepDeclaredModes(c *claim) bool {
	var modes []string
	for _, method := range c.settings().Methods {
		modes = append(modes, strings.TrimPrefix(method, "mlx/"))
	}
	return c.keepModes(modes...)
}

func only(blocks ...mx.Block) func(*claim) []mx.Block {
	return func(*claim) []mx.Block { return blocks }
}

// tileBlocks is for names that stand for tiles, whose size the shapes leave open.
func tileBlocks(c *claim) []mx.Block {
	declared := c.settings().Blocks
	switch {
	case len(c.scaleArray.shape) == 0: // a scalar is per tensor under any name
		return []mx.Block{wholeTensor}
	case len(declared) > 0:
		return declared
	}
	return []mx.Block{usualTile, wholeTensor}
}

// usualBlocks is for names that any block can have.
func usualBlocks(c *claim) []mx.Block {
	blocks := append(slices.Clone(c.settings().Blocks), wholeTensor, eachRow, usualTile)
	if groups, cols := c.scaleArray.cols(), c.codeArray.cols(); groups > 0 && cols >= groups && cols%groups == 0 {
		blocks = append(blocks, mx.Block{Rows: 1, Cols: cols / groups})
	}
	return blocks
}

// reshapeScales takes the stored scales to have another shape of as many elements.
func (c *claim) reshapeScales(shape ...int) {
	reshaped := *c.scaleArray
	reshaped.shape, c.scaleArray = shape, &reshaped
}

// squeezeTiles takes ModelOpt's grid of [rows, 1, columns, 1] for a matrix.
func squeezeTiles(c *claim) bool {
	if s := c.scaleArray.shape; len(c.codeArray.shape) == 2 && len(s) == 4 && s[1] == 1 && s[3] == 1 {
		c.reshapeScales(s[0], s[2])
		c.blocks = tileBlocks
	}
	return true
}

// isCompressedTensorsFP8 tells its FP8 from ModelOpt's, which has the same names
// and values, and drops the axes that one block spans.
func isCompressedTensorsFP8(c *claim) bool {
	rank, scaleRank := len(c.codeArray.shape), len(c.scaleArray.shape)
	return hasFloatScales(c) && scaleRank <= max(rank, 1) && (scaleRank >= rank || c.settings().declares("compressed-tensors"))
}

// isFbgemmExperts matches Llama 4's experts, which are [E, K, N] with a scale
// for each column. Those of down_proj are declared as [E, N, 1].
func isFbgemmExperts(c *claim) bool {
	shape, settings := c.codeArray.shape, c.settings()
	module, leaf := splitName(c.name)
	if len(shape) != 3 || leaf != "gate_up_proj" && leaf != "down_proj" {
		return false
	}
	experts, k, n := shape[0], shape[1], shape[2]
	down := leaf == "down_proj" && slices.Equal(c.scaleArray.shape, []int{experts, n, 1})
	if !settings.declares("fbgemm_fp8") {
		if len(settings.Methods) > 0 || !strings.HasSuffix(module, "feed_forward.experts.") || !down && !slices.Equal(c.scaleArray.shape, []int{experts, 1, n}) {
			return false
		}
		if down && k == n {
			return c.refuse("its scales, %q, belong to its columns under fbgemm_fp8 and otherwise to its rows, and no configuration says which", c.scaleArray.name)
		}
	}
	if down {
		c.reshapeScales(experts, 1, n)
	}
	return true
}

// splitFusedQKV matches MiMo's attention weight, which is a piece for each
// key-value head, each with tiles of its own. It is read as a stack.
func splitFusedQKV(c *claim) bool {
	if !strings.HasSuffix(c.name, ".qkv_proj.weight") || len(c.codeArray.shape) != 2 || len(c.scaleArray.shape) != 2 {
		return false
	}
	settings, rows, scaleRows := c.settings(), c.codeArray.shape[0], c.scaleArray.shape[0]
	pieces := settings.KVHeads
	if !strings.HasPrefix(settings.Model, "mimo_v2") || pieces < 1 || rows%pieces != 0 || scaleRows != pieces*parallel.Parts(rows/pieces, tileBlocks(c)[0].Rows) {
		return false
	}
	c.shape = []int{pieces, rows / pieces, c.codeArray.cols()}
	c.reshapeScales(pieces, scaleRows/pieces, c.scaleArray.cols())
	return true
}

func joinFusedQKV(c *claim, t Tensor) Tensor {
	t.shape = c.codeArray.shape
	return t
}

// msModelSlim multiplies MXFP4 by a second scale, a float32.
const dualScale pattern = "X_dual_scale"

const dualScaleBlock = 512 // elements

func hasDualScale(c *claim) bool {
	dual := c.part(dualScale, c.name)
	c.more = append(c.more, dual)
	return dual != nil || c.settings().labels[c.name] == "w4a4_mxfp4_dualscale"
}

func applyDualScale(c *claim, t Tensor) Tensor {
	dual, cols := c.part(dualScale, c.name), t.Cols()
	if dual == nil {
		t.err = c.missing(t, "its second scales, %q, are missing", dualScale)
		return t
	}
	want := scaleShape(t.shape, mx.Block{Rows: 1, Cols: dualScaleBlock})
	if dual.typ != lowp.F32 || !slices.Equal(dual.shape, append(want, 1)) && !slices.Equal(dual.shape, want) {
		t.err = broken(t, "its second scales, %q, are %s %v, not F32 %v", dual.name, dual.dtype, dual.shape, append(want, 1))
		return t
	}
	perRow := parallel.Parts(cols, dualScaleBlock)
	return t.decodedBy("mxfp4 with a second scale", t.shape, view{dual.data, 4 * perRow, 4 * cols, func(dst, scales []byte, first int64) error {
		values, err := t.band(int(first), len(dst)/(4*cols)).Decode(lowp.F32, mx.DequantizeOptions{Workers: 1})
		if err != nil {
			return err
		}
		elements, err := lowp.Elements[float32](values)
		for i, value := range elements {
			scale := math.Float32frombits(binary.LittleEndian.Uint32(scales[4*(i/cols*perRow+i%cols/dualScaleBlock):]))
			binary.LittleEndian.PutUint32(dst[4*i:], math.Float32bits(value*scale))
		}
		return err
	}})
}
