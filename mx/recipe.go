package mx

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/enum"
	"github.com/lowp/lowp/internal/kernel"
)

// Recipe names a library's quantiser: its float32 operations, in their order,
// and what it does with ties, zeros and special values. Recipes differ mostly in
// last bits, which changes codes that lie next to ties.
//
// Each serves the formats that its library has, and gives [lowp.ErrOption] for
// others. The zero Recipe serves every format: it is OCP's for E8M0 scales, and
// Model Optimizer's for the rest.
type Recipe uint8

// The recipes, named for the libraries whose bytes they give.
const (
	ModelOpt          Recipe = iota // NVIDIA's Model Optimizer
	TorchAO                         // torchao's NVFP4 with a global scale
	CompressedTensors               // compressed-tensors: NVFP4, and MX by a rule of its own
	SingleLevel                     // torchao's NVFP4 without a global scale
	TransformerEngine               // NVFP4, and FP8 with float32 scales
	FlashInfer                      // NVFP4
	DeepGEMM                        // FP8 and FP4, with float32 or E8M0 scales
	Aiter                           // AMD's aiter: FP8 and INT8 with float32 scales
	Ascend                          // TQUANT for MX and INT8, and DynamicBlockQuant for FP8
	AscendSwiGLU                    // what SwigluGroupQuant does after its activation
)

var recipes = enum.New[Recipe]("recipe", "modelopt", "torchao", "compressed-tensors", "single",
	"transformer-engine", "flashinfer", "deepgemm", "aiter", "ascend", "ascend-swiglu")

// ParseRecipe returns the recipe with the name that [Recipe.String] gives, in
// any letter case. It also knows te and transformerengine.
func ParseRecipe(name string) (Recipe, error) {
	if lower := strings.ToLower(strings.TrimSpace(name)); lower == "te" || lower == "transformerengine" {
		return TransformerEngine, nil
	}
	return recipes.Parse(name)
}

// String returns the recipe's name, such as "modelopt" or "compressed-tensors".
func (r Recipe) String() string { return recipes.String(r) }

// MarshalText returns the name that String gives.
func (r Recipe) MarshalText() ([]byte, error) { return recipes.Marshal(r) }

// UnmarshalText accepts the names that [ParseRecipe] does.
func (r *Recipe) UnmarshalText(text []byte) error { return enum.Unmarshal(r, text, ParseRecipe) }

// GlobalDivides reports whether values are divided by the global scale that the
// recipe gives NVFP4, and not multiplied.
func (r Recipe) GlobalDivides() bool {
	m, err := findMethod(r, NVFP4.Element(), NVFP4.Scale())
	return err == nil && m.globalDivides
}

// A method is how one recipe quantises to one type of scale.
type method struct {
	recipe   Recipe
	scales   lowp.Type
	elements []lowp.Type // those that it serves, or nil for all
	rules    []Rule      // those that it takes besides the zero one

	// global returns the global scale, from the tensor's largest magnitude and
	// the largest product of an element and a scale. It is nil if there is none.
	global        func(amax, span float32) float32
	globalDivides bool

	// One of these three gives the scales, and the factors that the elements are multiplied by.
	twoLevel *twoLevel
	power    func(s *scaler) (rule Rule, mant int)            // Even rounds to mant fraction bits
	scale    func(s *scaler, scales []byte, blocks []float32) // as [scaler.chooseScales]
	divides  bool                                             // the elements are divided by the factor instead

	rounding       lowp.Rounding // of the elements, unless the caller names another
	tiesTowardZero bool          // replaces that rounding, and never gives -0
	plusZero       bool          // a scaled element of exactly -0 is written as +0
	specials       specials
}

func (m *method) scaling() kernel.Scaling {
	return kernel.Scaling{Divides: m.divides, PlusZero: m.plusZero}
}

// specials says what becomes of a block with a NaN or an infinity.
type specials uint8

const (
	refuseSpecials   specials = iota
	specialsToNaN             // the NaN scale, and codes of zero
	saturateInfinity          // an infinity is scaled as 2^128; a NaN gives the NaN scale and codes of all ones
)

var (
	fp4Only   = []lowp.Type{lowp.E2M1x2}
	e4m3Only  = []lowp.Type{lowp.E4M3}
	int8Only  = []lowp.Type{lowp.I8}
	ocpFP8    = []lowp.Type{lowp.E4M3, lowp.E5M2}
	rceilOnly = []Rule{RCeil}
)

// methods has every quantiser. docs/vendors.md gives their formulas.
var methods = []method{
	{recipe: ModelOpt, scales: lowp.E8M0, rules: []Rule{Ceil, RCeil, Even}, power: (*scaler).byRule, specials: specialsToNaN},
	{recipe: ModelOpt, scales: lowp.E4M3, global: globalFactor, twoLevel: modelOptScales, divides: true, plusZero: true},
	{recipe: ModelOpt, scales: lowp.F32, scale: (*scaler).quotientOrOne, divides: true},

	{recipe: TorchAO, scales: lowp.E4M3, elements: fp4Only, global: invertibleGlobalFactor, twoLevel: torchAOScales},
	{recipe: SingleLevel, scales: lowp.E4M3, twoLevel: torchAOScales},

	{recipe: CompressedTensors, scales: lowp.E4M3, elements: fp4Only, global: globalDivisor, globalDivides: true,
		twoLevel: compressedTensorsScales, divides: true, plusZero: true},
	{recipe: CompressedTensors, scales: lowp.E8M0, elements: []lowp.Type{lowp.E4M3, lowp.E2M3, lowp.E2M1x2},
		power: (*scaler).compressedTensorsMX, plusZero: true},

	{recipe: TransformerEngine, scales: lowp.E4M3, elements: fp4Only, global: cappedGlobalDivisor, globalDivides: true,
		twoLevel: transformerEngineScales, plusZero: true},
	{recipe: TransformerEngine, scales: lowp.F32, elements: ocpFP8, rules: rceilOnly, scale: (*scaler).transformerEngineFP8},

	{recipe: FlashInfer, scales: lowp.E4M3, elements: fp4Only, global: cappedGlobalDivisor, globalDivides: true,
		twoLevel: flashInferScales, plusZero: true},

	{recipe: DeepGEMM, scales: lowp.F32, elements: e4m3Only, rules: rceilOnly, scale: (*scaler).deepGEMM},
	{recipe: DeepGEMM, scales: lowp.E8M0, elements: e4m3Only, rules: rceilOnly, scale: (*scaler).deepGEMM},
	{recipe: DeepGEMM, scales: lowp.F32, elements: fp4Only, rules: rceilOnly, scale: (*scaler).deepGEMM, tiesTowardZero: true},
	{recipe: DeepGEMM, scales: lowp.E8M0, elements: fp4Only, rules: rceilOnly, scale: (*scaler).deepGEMM, tiesTowardZero: true},

	{recipe: Aiter, scales: lowp.F32, elements: []lowp.Type{lowp.E4M3FNUZ, lowp.E4M3}, scale: (*scaler).quotientOrOne, divides: true},
	{recipe: Aiter, scales: lowp.F32, elements: int8Only, scale: (*scaler).quotientOrOne, divides: true, rounding: lowp.TowardZero},

	{recipe: Ascend, scales: lowp.E8M0, elements: []lowp.Type{lowp.E4M3, lowp.E5M2, lowp.E2M1x2, lowp.E1M2x2}, rules: rceilOnly,
		power: (*scaler).byRule, specials: saturateInfinity},
	{recipe: Ascend, scales: lowp.F32, elements: []lowp.Type{lowp.E4M3, lowp.E5M2, lowp.HiF8}, scale: (*scaler).quotient, divides: true},
	{recipe: Ascend, scales: lowp.F32, elements: int8Only, scale: (*scaler).tquant},

	{recipe: AscendSwiGLU, scales: lowp.F32, elements: ocpFP8, rules: rceilOnly, scale: (*scaler).swiGLU},
	{recipe: AscendSwiGLU, scales: lowp.E8M0, elements: ocpFP8, rules: rceilOnly, scale: (*scaler).swiGLU},
}

// findMethod returns the recipe's row for a pair of types, or an error that lists the formats it serves.
func findMethod(r Recipe, element, scales lowp.Type) (*method, error) {
	for i := range methods {
		if m := &methods[i]; m.recipe == r && m.scales == scales && (m.elements == nil || slices.Contains(m.elements, element.Packed())) {
			return m, nil
		}
	}
	if err := recipes.Check(r); err != nil {
		return nil, err
	}
	var served []string
	for _, m := range methods {
		if m.recipe != r {
			continue
		}
		if m.elements == nil {
			m.elements = fp4Only
		}
		for _, t := range m.elements {
			served = append(served, describe(t, m.scales).name)
		}
	}
	return nil, fmt.Errorf("%w: %s has no recipe %v, which serves %s",
		lowp.ErrOption, describe(element, scales).name, r, strings.Join(served, ", "))
}
