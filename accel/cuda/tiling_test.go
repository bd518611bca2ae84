//go:build cgo && linux && (amd64 || arm64)

package cuda

import (
	"context"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/internal/testing/prop"
	"github.com/lowp/lowp/mx"
	"pgregory.net/rapid"
)

func must[T any](x T, err error) T {
	if err != nil {
		panic(err)
	}
	return x
}

func openHopper(t testing.TB, opt Options) *backend {
	b, err := Open(opt)
	if err != nil && os.Getenv("LOWP_CUDA") == "1" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip(err)
	}
	t.Cleanup(func() { _ = b.Close() })
	if !b.(*backend).hopper {
		t.Skip("the card is not a Hopper")
	}
	return b.(*backend)
}

// heavy returns BF16 values of Student's t with four degrees, times scale.
func heavy(rows, cols int, scale float64, seed uint64) lowp.Matrix {
	x := make([]float32, rows*cols)
	parallel.Do(16, rows, func(_, row int) {
		r := rand.New(rand.NewPCG(seed, uint64(row)))
		for col := range cols {
			x[row*cols+col] = float32(scale * r.NormFloat64() / math.Sqrt((r.ExpFloat64()+r.ExpFloat64())/2))
		}
	})
	m := must(lowp.NewMatrix(lowp.BF16, rows, cols))
	return must(m, cvt.Matrix(m, lowp.MatrixOf(rows, cols, x), lowp.Mode{}, cvt.Options{}))
}

// encoder makes an operand of BF16 values.
type encoder func(lowp.Matrix) lowp.Operand

func plain(t lowp.Type) encoder {
	return func(x lowp.Matrix) lowp.Operand {
		m := must(lowp.NewMatrix(t, x.Rows(), x.Cols()))
		return must(m, cvt.Matrix(m, x, lowp.Mode{}, cvt.Options{}))
	}
}

func quantized(f mx.Format, rows, cols int) encoder {
	return func(x lowp.Matrix) lowp.Operand {
		return must(mx.Quantize(x, f, mx.Options{Block: mx.Block{Rows: rows, Cols: cols}}))
	}
}

// pair is the operands of a product, and the family of kernels that takes them.
type pair struct {
	name, family string
	a, b         encoder
	method       gemm.Method
}

// label is the pair's name as that of a subtest.
func (p pair) label() string { return strings.NewReplacer("/", "-", "*", "-").Replace(p.name) }

// weights puts B on the card. It is prepared, but for the kernels that read it as it lies.
func (p pair) weights(ctx context.Context, b *backend, w lowp.Operand) lowp.Operand {
	if families[p.family].narrow() && families[p.family].natural {
		return must(accel.Upload(ctx, b, w))
	}
	return must(accel.Prepare(ctx, b, w, gemm.Options{TransB: true, Accumulate: p.method}))
}

var pairs = []pair{
	{"bf16*mxfp4", "mxfp4", plain(lowp.BF16), quantized(mx.FP4, 1, 32), gemm.Fast},
	{"bf16*nvfp4", "nvfp4", plain(lowp.BF16), quantized(mx.NVFP4, 1, 16), gemm.Fast},
	{"bf16*mxfp8", "mxfp8", plain(lowp.BF16), quantized(mx.FP8, 1, 32), gemm.Fast},
	{"mxfp4*mxfp4", "mxfp4", quantized(mx.FP4, 1, 32), quantized(mx.FP4, 1, 32), gemm.Fast},
	{"nvfp4*nvfp4", "nvfp4", quantized(mx.NVFP4, 1, 16), quantized(mx.NVFP4, 1, 16), gemm.Fast},
	{"mxfp8*mxfp8", "mxfp8", quantized(mx.FP8, 1, 32), quantized(mx.FP8, 1, 32), gemm.Fast},
	{"dsfp8*dsfp8/fast", "fp8", quantized(mx.ScaledE4M3, 1, 128), quantized(mx.ScaledE4M3, 128, 128), gemm.Fast},
	{"rowfp8*rowfp8/fast", "fp8", quantized(mx.ScaledE4M3, 1, mx.Whole), quantized(mx.ScaledE4M3, 1, mx.Whole), gemm.Fast},
	{"f16*mxfp4", "half-mxfp4", plain(lowp.F16), quantized(mx.FP4, 1, 32), gemm.Fast},
	{"f16*nvfp4", "half-nvfp4", plain(lowp.F16), quantized(mx.NVFP4, 1, 16), gemm.Fast},
	{"f16*mxfp8", "half-mxfp8", plain(lowp.F16), quantized(mx.FP8, 1, 32), gemm.Fast},
	{"f16*dsfp8", "half-fp8", plain(lowp.F16), quantized(mx.ScaledE4M3, 128, 128), gemm.Fast},
	{"f16*rowfp8", "half-fp8", plain(lowp.F16), quantized(mx.ScaledE4M3, 1, mx.Whole), gemm.Fast},
	{"f16*mxfp4/split", "mxfp4", plain(lowp.F16), quantized(mx.FP4, 1, 32), gemm.Fast},
	{"dsfp8*dsfp8/unprepared", "half-natural", quantized(mx.ScaledE4M3, 1, 128), quantized(mx.ScaledE4M3, 128, 128), gemm.Fast},
	{"rowfp8*rowfp8/unprepared", "half-natural", quantized(mx.ScaledE4M3, 1, mx.Whole), quantized(mx.ScaledE4M3, 1, mx.Whole), gemm.Fast},
	{"f16*runfp8/unprepared", "half-natural", plain(lowp.F16), quantized(mx.ScaledE4M3, 1, 256), gemm.Fast},
	{"bf16*runfp8/unprepared", "natural", plain(lowp.BF16), quantized(mx.ScaledE4M3, 1, 256), gemm.Fast},
	{"bf16*mxfp8/unprepared", "natural", plain(lowp.BF16), quantized(mx.FP8, 1, 32), gemm.Fast},
	{"dsfp8*dsfp8", "e4m3-scaled", quantized(mx.ScaledE4M3, 1, 128), quantized(mx.ScaledE4M3, 128, 128), gemm.Fastest},
	{"rowfp8*rowfp8", "e4m3", quantized(mx.ScaledE4M3, 1, mx.Whole), quantized(mx.ScaledE4M3, 1, mx.Whole), gemm.Fastest},
	{"bf16*bf16", "bf16", plain(lowp.BF16), plain(lowp.BF16), gemm.Fast},
	{"f16*f16", "f16", plain(lowp.F16), plain(lowp.F16), gemm.Fast},
}

// stepsOf returns the number of steps in which a family goes along K.
func stepsOf(family string, k int) int {
	if strings.HasSuffix(family, "f16") {
		k *= 2
	}
	return parallel.Parts(k, 128)
}

// TestKernelsExist needs no card.
func TestKernelsExist(t *testing.T) {
	for _, f := range families {
		ptx := must(f.module.read())
		for _, size := range f.tiles {
			if kernel := (tiling{family: f, tile: size}).kernel(); !strings.Contains(ptx, entryMark+kernel+"(") {
				t.Errorf("%s lacks %s", f.module, kernel)
			}
		}
	}
	ptx := must(portable.extract("finish"))
	if strings.Count(ptx, entryMark) != 1 || !strings.HasPrefix(ptx, ".version 8.0\n") {
		t.Errorf("the PTX of one kernel has %d kernels, or is not of version 8.0", strings.Count(ptx, entryMark))
	}
}

// TestTilingsCanRun needs no card. Blocks wait for each other, so all must be on the card at once.
func TestTilingsCanRun(t *testing.T) {
	names := slices.Sorted(maps.Keys(families))
	prop.Check(t, func(t *rapid.T) {
		q := problem{
			family: families[rapid.SampledFrom(names).Draw(t, "family")], groups: rapid.SampledFrom([]int{0, 0, 1, maxGroups}).Draw(t, "groups"),
			rows: rapid.IntRange(1, 5000).Draw(t, "rows"), n: rapid.IntRange(1, 50000).Draw(t, "n"), steps: rapid.IntRange(1, 200).Draw(t, "steps"),
		}
		multiprocessors := rapid.SampledFrom([]int{4, 114, 132}).Draw(t, "multiprocessors")
		for x := range q.tilings(multiprocessors) {
			if cost := q.cost(x); x.blocks < 1 || x.blocks > multiprocessors || x.blocks%x.cluster != 0 || x.stages < 2 || !(cost > 0) || math.IsInf(cost, 0) {
				t.Fatalf("%v costs %v", x, cost)
			}
		}
	})
}

// withExtremeScale gives x's first block, if it has blocks, a scale that the kernels must sum again.
func withExtremeScale(x lowp.Operand) lowp.Operand {
	if m, scaled := x.(mx.Matrix); scaled && m.Scales().Type() == lowp.F32 {
		must(lowp.Elements[float32](m.Scales()))[0] = float32(math.Inf(1))
	} else if scaled {
		m.Scales().Bytes()[0] = 0
	}
	return x
}

// TestTilings runs every kernel in every way of sharing out a ragged product, with a whole epilogue or none,
// and now and then an extreme scale.
func TestTilings(t *testing.T) {
	const m, n, k = 300, 840, 1440
	x, w := heavy(m, k, 1, 1), heavy(n, k, 0.02, 2)
	for _, pair := range pairs {
		t.Run(pair.label(), func(t *testing.T) {
			b, ctx := openHopper(t, Options{NoCuBLAS: true}), t.Context()
			hostA, hostB := pair.a(x), pair.b(w)
			bare := gemm.Options{TransB: true, Accumulate: pair.method}
			whole := bare
			whole.Beta, whole.C, whole.Bias, whole.RowScale, whole.ColScale = 0.5, heavy(m, n, 1, 3), heavy(1, n, 1, 4), heavy(m, 1, 1, 5), heavy(1, n, 1, 6)
			weights, extreme := pair.weights(ctx, b, hostB), withExtremeScale(pair.a(x))
			q := problem{family: families[pair.family], rows: m, n: n, steps: stepsOf(pair.family, k)}
			all := slices.Concat(slices.Collect(q.tilings(b.device.Multiprocessors)), slices.Collect(q.tilings(4)))
			for i, forced := range all {
				opt, typ := whole, []lowp.Type{lowp.BF16, lowp.F32, lowp.F16}[i%3]
				if i%2 == 0 && !strings.HasSuffix(pair.family, "f16") {
					opt = bare
				}
				a := hostA
				if i%5 == 1 {
					a = extreme
				}
				b.forced = &forced
				d := must(lowp.NewMatrix(typ, m, n))
				must(0, b.Mul(ctx, d, a, weights, opt))
				report := must(gemm.CompareBound(ctx, d, a, hostB, opt, b.Accumulator(pair.method)))
				if report.Outside > 0 || b.route != map[bool]string{true: "narrow", false: "direct"}[q.narrow()] {
					t.Errorf("%v into %v took %s: %+v", forced, typ, b.route, report)
				}
			}
		})
	}
}

func (t tiling) String() string {
	return fmt.Sprintf("%s\t%d\t%d\t%d\t%d\t%v\t%v\t%d", t.kernel(), t.blocks, t.cluster, t.stages, t.band, t.share, t.once, t.patches)
}
