package gemm

import (
	"slices"

	"github.com/lowp/lowp"
)

// ChipModel is one row of the table of chips: the unit that an instruction uses for some types of input.
type ChipModel struct {
	Name        string // for [Chip.Name]
	Instruction string
	// Types are the element types of A and B. Those of 8 bits or fewer may be mixed.
	// F32 stands for TF32: the unit ignores the low 13 bits, unless its step is [StepFused].
	Types []lowp.Type
	Unit  Unit
	// Confirmed is true if the model gives every bit of outputs captured on the chip,
	// and false if it rests on publications alone.
	Confirmed bool
}

// ChipModels returns the table of chips. Of the rows with one name, a product uses the first that fits its operands.
func ChipModels() []ChipModel {
	models := make([]ChipModel, len(chipModels))
	for i, m := range chipModels {
		models[i] = m.clone()
	}
	return models
}

// clone returns a copy through which a caller cannot change the table.
func (m ChipModel) clone() ChipModel {
	m.Types = slices.Clone(m.Types)
	return m
}

// chipAliases are other names for the rows of a chip.
var chipAliases = map[string]string{
	"a2": "a100", "l40s": "ada", "h100-wgmma": "h100", "h200": "h100", "h200-mma": "h100-mma", "b200-tcgen05": "b200",
}

var chipModels = func() []ChipModel {
	const confirmed, published = true, false
	var (
		f16    = []lowp.Type{lowp.F16}
		bf16   = []lowp.Type{lowp.BF16}
		bits16 = []lowp.Type{lowp.F16, lowp.BF16}
		f32    = []lowp.Type{lowp.F32}
		fp8    = []lowp.Type{lowp.E4M3, lowp.E5M2}
		fnuz   = []lowp.Type{lowp.E4M3FNUZ, lowp.E5M2FNUZ}
		fp4    = []lowp.Type{lowp.E2M1}
		narrow = []lowp.Type{lowp.E4M3, lowp.E5M2, lowp.E2M3, lowp.E3M2, lowp.E2M1}

		ampere16 = Unit{StepAligned, 8, 24, 23, -132}
		ampere32 = Unit{StepAligned, 4, 24, 23, -132}
		hopper16 = Unit{StepAligned, 16, 25, 23, -133}
		hopper32 = Unit{StepAligned, 8, 25, 23, -133}
		viaHalf  = Unit{StepViaHalf, 32, 25, 23, -133}
		f8f6f4   = Unit{StepAligned, 32, 25, 23, -133}
		mxf8f6f4 = Unit{StepScaled, 32, 25, 23, -133}
		fma      = Unit{Step: StepFused, Products: 1}
		mxf4     = Unit{StepGrouped, 64, 35, 23, -139}
	)
	blackwell := func(name, instruction string) []ChipModel {
		return []ChipModel{
			{name, instruction, bits16, hopper16, published},
			{name, instruction, f32, hopper32, published},
			{name, instruction + " kind::mxf4, kind::mxf4nvf4", fp4, mxf4, published},
			{name, instruction + " kind::mxf8f6f4", narrow, mxf8f6f4, published},
			{name, instruction + " kind::f8f6f4", narrow, f8f6f4, published},
			{name + "-mxf8f6f4", instruction + " kind::mxf8f6f4", narrow, mxf8f6f4, published},
		}
	}
	return slices.Concat([]ChipModel{
		{"v100", "mma.sync", f16, Unit{StepAligned, 4, 23, 23, 0}, confirmed},
		{"a100", "mma.sync", bits16, ampere16, confirmed},
		{"a100", "mma.sync", f32, ampere32, confirmed},
		{"ada", "mma.sync", bits16, ampere16, confirmed},
		{"ada", "mma.sync", f32, ampere32, confirmed},
		{"ada", "mma.sync", fp8, Unit{StepAligned, 16, 13, 13, -132}, confirmed},
		{"turing", "mma.sync", f16, Unit{StepAligned, 8, 24, 23, 0}, published},
		{"h100", "wgmma", bits16, hopper16, confirmed},
		{"h100", "wgmma", f32, hopper32, published}, // the TF32 captures are of mma.sync
		{"h100", "wgmma", fp8, Unit{StepAligned, 32, 13, 13, -133}, confirmed},
		{"h100-mma", "mma.sync", bits16, hopper16, confirmed},
		{"h100-mma", "mma.sync", f32, hopper32, confirmed},
		{"h100-mma", "mma.sync", fp8, viaHalf, confirmed},
		{"b200-mma", "mma.sync", bits16, hopper16, confirmed},
		{"b200-mma", "mma.sync", f32, hopper32, confirmed},
		{"b200-mma", "mma.sync", fp8, viaHalf, confirmed},
	}, blackwell("b200", "tcgen05.mma"), blackwell("rtx-blackwell", "mma.sync"), []ChipModel{
		{"mi300", "v_mfma", bits16, Unit{Step: StepCDNA, Products: 8}, published},
		{"mi300", "v_mfma", f32, Unit{Step: StepCDNA, Products: 4}, published},
		{"mi300", "v_mfma", fnuz, Unit{Step: StepCDNASplit, Products: 16}, published},
		{"mi300-k4", "v_mfma k4", bits16, Unit{Step: StepCDNA, Products: 4}, published},
		{"mi300-f32", "v_mfma f32", f32, fma, published},
		{"mi100", "v_mfma", f16, Unit{Step: StepFused, Products: 4}, published},
		{"mi100", "v_mfma", bf16, Unit{Step: StepFused, Products: 2}, published},
		{"mi100", "v_mfma", f32, fma, published},
		{"mi200", "v_mfma", bits16, Unit{Step: StepPairwise, Products: 4}, published},
		{"mi200", "v_mfma", f32, fma, published},
		{"mi200-pairs", "v_mfma bf16 without _1k", bf16, Unit{Step: StepPairwise, Products: 2}, published},
	})
}()

// takes reports whether the row's instruction has a form for these element types.
func (m ChipModel) takes(a, b lowp.Type) bool {
	return slices.Contains(m.Types, a) && slices.Contains(m.Types, b) && (a == b || max(a.Bits(), b.Bits()) <= 8)
}

// chipNames returns each name of the table once, in order.
func chipNames() []string {
	var names []string
	for _, m := range chipModels {
		names = append(names, m.Name)
	}
	return slices.Compact(names)
}
