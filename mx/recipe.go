package mx

import (
	"cmp"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/enum"
	"github.com/lowp/lowp/internal/format/ieee"
	"github.com/lowp/lowp/internal/round"
)

// Recipe is an order of float32 operations for quantising to NVFP4. The
// recipes differ in last bits, which changes codes that lie next to ties.
type Recipe uint8

// The recipes, named for the libraries whose bytes they give.
const (
	ModelOpt          Recipe = iota // NVIDIA's Model Optimizer
	TorchAO                         // torchao with a global scale
	CompressedTensors               // compressed-tensors, whose global scale divides
	SingleLevel                     // torchao without a global scale
)

var recipes = enum.New[Recipe]("recipe", "modelopt", "torchao", "compressed-tensors", "single")

// ParseRecipe returns the recipe with the name that [Recipe.String] gives, in any letter case.
func ParseRecipe(name string) (Recipe, error) { return recipes.Parse(name) }

// String returns modelopt, torchao, compressed-tensors or single.
func (r Recipe) String() string { return recipes.String(r) }

// MarshalText returns the name that String gives.
func (r Recipe) MarshalText() ([]byte, error) { return recipes.Marshal(r) }

// UnmarshalText accepts the names that [ParseRecipe] does.
func (r *Recipe) UnmarshalText(text []byte) error { return enum.Unmarshal(r, text, ParseRecipe) }

// The largest values and least scales of NVFP4's two types.
const (
	largestE2M1     = 6
	largestE4M3     = 448
	leastE4M3       = 0x1p-9
	leastNormalE4M3 = 0x1p-6
)

// nvScaler applies a recipe to one tensor.
type nvScaler struct {
	recipe Recipe
	global float32
}

// newNVScaler takes the tensor's largest magnitude. The global scale is 1 where
// the recipe's own is zero or infinite, or for TorchAO its reciprocal is: for a
// tensor of zeros, or one below about 2^-116 (2^-138 for ModelOpt).
func newNVScaler(recipe Recipe, amax float32) nvScaler {
	const span = largestE2M1 * largestE4M3
	global := amax / span
	if recipe == CompressedTensors {
		global = float32(1/amax) * span
	}
	if recipe == SingleLevel || global == 0 || !ieee.Finite(global) || recipe == TorchAO && !ieee.Finite(1/global) {
		global = 1
	}
	return nvScaler{recipe, global}
}

// divides reports whether elements are divided by their block's number, and not multiplied.
func (n nvScaler) divides() bool { return n.recipe == ModelOpt || n.recipe == CompressedTensors }

// scale writes the code of each block's scale, and replaces its largest
// magnitude by the number that its elements are multiplied or divided by.
func (n nvScaler) scale(codes []byte, blocks []float32) {
	g := n.global
	for i, amax := range blocks {
		switch n.recipe {
		case ModelOpt:
			blocks[i] = max(cmp.Or(amax/float32(largestE2M1*g), 1), leastE4M3)
		case CompressedTensors:
			blocks[i] = g * float32(amax/largestE2M1)
		default:
			blocks[i] = max(float32(amax/largestE2M1)/g, leastNormalE4M3)
		}
	}
	toE4M3.Narrow(codes, blocks)
	values := convert.Widener(lowp.E4M3)
	for i := range blocks {
		if codes[i] == 0 {
			codes[i] = eighthE4M3 // only compressed-tensors can get here, and this is its choice
		}
		switch scale := values.Value(codes[i]); n.recipe {
		case ModelOpt:
			blocks[i] = scale * g
		case CompressedTensors:
			blocks[i] = scale / g
		default:
			blocks[i] = float32(1/g) / scale
		}
	}
}

var (
	toE4M3     = saturatingNarrower(lowp.E4M3)
	eighthE4M3 = byte(round.Float64(lowp.E4M3, 0.125, lowp.Mode{}))
)
