package golden_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"math/big"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/testing/prop"
	"github.com/lowp/lowp/layout"
	"github.com/lowp/lowp/mx"
)

type matmulOperand = golden.MatmulOperand

func succeeded[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A caseFolder reads a written case as a harness would: from the manifest and the bytes.
type caseFolder struct {
	dir string
	golden.MatmulManifest
}

func readCase(dir string) (c caseFolder, err error) {
	c.dir = dir
	c.MatmulManifest, err = golden.ReadMatmulManifest(dir)
	return c, err
}

// values returns a file's element (row, col), or nil if there is no such file.
func (c caseFolder) values(name string) func(row, col int) float64 {
	for _, f := range c.Files {
		if f.Name != name {
			continue
		}
		data := succeeded(os.ReadFile(filepath.Join(c.dir, name)))
		l := succeeded(layout.New(f.Layout, f.Type, f.Rows, f.Cols, layout.Options{C0: f.C0, PadRows: f.PadRows, PadCols: f.PadCols}))
		if len(data) != l.Size() || int64(len(data)) != f.Bytes || fmt.Sprintf("%x", sha256.Sum256(data)) != f.SHA256 {
			panic(name + " is not as the manifest says")
		}
		read := succeeded(f.Read(c.dir))
		return func(row, col int) float64 {
			offset, inside := l.Offset(row, col)
			if !inside {
				panic(fmt.Sprintf("%s has no (%d, %d)", name, row, col))
			}
			bits, code := f.Type.Packed().StorageBits(), uint64(0)
			for i := range bits {
				code |= uint64(data[(offset*bits+i)/8]>>((offset*bits+i)%8)&1) << i
			}
			if succeeded(read.Code(row, col)) != code {
				panic(fmt.Sprintf("File.Read has another (%d, %d) of %s", row, col, name))
			}
			return format.Of(f.Type).Float64(code)
		}
	}
	return nil
}

// operand returns the true value of A(x, k) or B(k, x).
func (c caseFolder) operand(name string, o matmulOperand) func(x, k int) *big.Rat {
	codes, scales, global := c.values(name+".bin"), c.values(name+"_scales.bin"), c.values(name+"_global.bin")
	at := func(m func(int, int) float64, kAcross bool, x, k int) *big.Rat {
		if !kAcross {
			x, k = k, x
		}
		return new(big.Rat).SetFloat64(m(x, k))
	}
	codesAcross := (name == "a") != o.Transpose
	scalesAcross := codesAcross
	if o.ScaleLayout.IsScale() {
		scalesAcross = name == "a" || o.ScaleLayout == layout.Scale128x4
	}
	return func(x, k int) *big.Rat {
		v := at(codes, codesAcross, x, k)
		if scales != nil {
			v.Mul(v, at(scales, scalesAcross, x/o.Block.Rows, k/o.Block.Cols))
		}
		if o.Format == mx.INT8 {
			v.Mul(v, big.NewRat(1, 64))
		}
		if global != nil && o.Recipe == mx.CompressedTensors {
			v.Quo(v, at(global, true, 0, 0))
		} else if global != nil {
			v.Mul(v, at(global, true, 0, 0))
		}
		return v
	}
}

// check recomputes a float32 golden from the files with rational numbers.
func (c caseFolder) check() error {
	p := c.Parameters
	a, b := c.operand("a", p.A), c.operand("b", p.B)
	d, addend, bias := c.values("golden.bin"), c.values("c.bin"), c.values("bias.bin")
	rat := func(x float64) *big.Rat { return new(big.Rat).SetFloat64(x) }
	for i := range p.M {
		for j := range p.N {
			sum := new(big.Rat)
			for k := range p.K {
				sum.Add(sum, new(big.Rat).Mul(a(i, k), b(j, k)))
			}
			sum.Mul(sum, rat(float64(*p.Alpha)))
			if p.Beta != 0 {
				sum.Add(sum, rat(float64(p.Beta)*addend(i, j)))
			}
			if p.Bias {
				sum.Add(sum, rat(bias(0, j)))
			}
			if want, _ := sum.Float32(); float64(want) != d(i, j) {
				return fmt.Errorf("D(%d, %d) is %v, but the files give %v", i, j, d(i, j), want)
			}
		}
	}
	return nil
}

func drawMatmulOperand(t *rapid.T, scaleOrders ...layout.Order) (o matmulOperand) {
	o.Transpose = rapid.Bool().Draw(t, "transpose")
	o.Layout = rapid.SampledFrom([]layout.Order{layout.ND, layout.DN, layout.NZ, layout.ZN, layout.ZZ, layout.NN}).Draw(t, "layout")
	if rapid.IntRange(0, 2).Draw(t, "plain") == 2 {
		o.Type = rapid.SampledFrom([]lowp.Type{lowp.F32, lowp.F16, lowp.BF16, lowp.E4M3FNUZ, lowp.HiF8, lowp.E2M3, lowp.E2M1, lowp.E1M2x2}).Draw(t, "type")
		return o
	}
	o.Format = rapid.SampledFrom(mx.Formats()).Draw(t, "format")
	o.Block = rapid.SampledFrom([]mx.Block{{}, {}, {Rows: 2, Cols: 16}, {Rows: 1, Cols: mx.Whole}}).Draw(t, "block")
	if o.Format.Scale().Bits() != 8 {
		scaleOrders = nil
	}
	o.ScaleLayout = rapid.SampledFrom(append(scaleOrders, layout.ND, layout.DN)).Draw(t, "scaleLayout")
	if o.Format == mx.NVFP4 {
		o.Recipe = rapid.SampledFrom([]mx.Recipe{mx.ModelOpt, mx.CompressedTensors, mx.SingleLevel}).Draw(t, "recipe")
	}
	return o
}

func TestMatmulFilesGiveTheGolden(t *testing.T) {
	root, count := t.TempDir(), 0
	prop.Check(t, func(t *rapid.T) {
		m := golden.Matmul{
			M: rapid.IntRange(0, 4).Draw(t, "m"), N: rapid.IntRange(0, 5).Draw(t, "n"), K: rapid.SampledFrom([]int{97, 33, 160, 64, 1, 0}).Draw(t, "k"),
			A:    drawMatmulOperand(t, layout.ScaleAND, layout.ScaleADN, layout.ScaleZZ, layout.Scale128x4),
			B:    drawMatmulOperand(t, layout.ScaleBND, layout.ScaleBDN, layout.ScaleNN, layout.Scale128x4),
			Seed: rapid.Uint64().Draw(t, "seed"), PadK: 64 * rapid.IntRange(0, 2).Draw(t, "padK"), Bias: rapid.Bool().Draw(t, "bias"),
			Alpha:     rapid.SampledFrom([]*float32{nil, new(float32(-0.3))}).Draw(t, "alpha"),
			Beta:      rapid.SampledFrom([]float32{0, 0.7}).Draw(t, "beta"),
			OutLayout: rapid.SampledFrom([]layout.Order{layout.ND, layout.NZAcc}).Draw(t, "outLayout"),
		}
		count++
		dir := filepath.Join(root, fmt.Sprint(count))
		manifest := succeeded(m.Write(t.Context(), dir))
		c := succeeded(readCase(dir))
		if !reflect.DeepEqual(c.MatmulManifest, manifest) {
			t.Fatalf("the manifest reads back as\n%+v, not\n%+v", c.MatmulManifest, manifest)
		}
		if err := c.check(); err != nil {
			t.Fatal(err)
		}
		again := c.Parameters
		again.A.Transpose, again.B.Transpose = !m.A.Transpose, !m.B.Transpose
		if !bytes.Equal(succeeded(m.Golden(t.Context())).Bytes(), succeeded(again.Golden(t.Context())).Bytes()) {
			t.Fatal("the manifest's parameters with other transposes give another D")
		}
	})
}

// The sums are of manifest.json, which has every other file's. They hold on every
// machine and for good: if one changes, so must the manifest's version.
// A float64 C shows the last bit of a fill, which a fused multiply-add would change.
func TestMatmulBytesNeverChange(t *testing.T) {
	fill := func(text string) golden.Fill { return succeeded(golden.ParseFill(text)) }
	for _, c := range []struct {
		golden.Matmul
		sum string
	}{
		{golden.Matmul{Name: "float64 fills", A: matmulOperand{Type: lowp.F32, Fill: fill("uniform:-0.3:0.7")},
			B: matmulOperand{Type: lowp.F32, Fill: fill("normal:0.1:0.3")}, Beta: 0.7, CFill: fill("normal:0.1:0.3"), OutType: lowp.F64},
			"f4fbade7968794313aeb4d77d035d4f517a31d80615ab194aa2b7d5983de4e6d"},
		{golden.Matmul{Name: "float64 uniform", A: matmulOperand{Type: lowp.F16, Fill: fill("identity")},
			B: matmulOperand{Type: lowp.BF16, Fill: fill("spread")}, Beta: 1, CFill: fill("uniform:-0.3:0.4"), OutType: lowp.F64},
			"7a4a54b32d0685d2a369611245041473250afd7593c8d2b16d4544196aecf319"},
		{golden.Matmul{Name: "ascend", A: matmulOperand{Format: mx.FP8, Layout: layout.NZ, ScaleLayout: layout.ScaleZZ},
			B:    matmulOperand{Format: mx.FP4, Rule: mx.RCeil, Layout: layout.ZN, C0: 32, ScaleLayout: layout.ScaleNN},
			PadK: 64, Bias: true, OutLayout: layout.NZAcc},
			"ec7b31802ddfd3202d1c39104df56486ece977100755f86d6e7e5cb7f7ef9962"},
		{golden.Matmul{Name: "nvfp4", A: matmulOperand{Format: mx.NVFP4, ScaleLayout: layout.Scale128x4},
			B:     matmulOperand{Format: mx.NVFP4, Recipe: mx.CompressedTensors, Transpose: true, ScaleLayout: layout.Scale128x4},
			Alpha: new(float32(0.1)), OutType: lowp.BF16, Rounding: lowp.Stochastic},
			"794a791e4078b9eb45ba8450b113d84fda8e0d05428fe1d3bedfffd07bd09380"},
		{golden.Matmul{Name: "float scales", A: matmulOperand{Format: mx.ScaledE4M3, Block: mx.Block{Rows: 1, Cols: mx.Whole}},
			B: matmulOperand{Format: mx.ScaledE5M2, Fill: fill("integer:-9:9")}, Bias: true, Epilogue: gemm.CShuffle, OutType: lowp.F16},
			"d4a1bd5f06dd6ed5792e34ed1f395ef1d0be36723a06f9b659066d152b05865b"},
		{golden.Matmul{Name: "overflow", A: matmulOperand{Type: lowp.E5M2, Fill: fill("codes")},
			B: matmulOperand{Type: lowp.HiF8, Fill: fill("constant:0.002")}, OutType: lowp.E4M3},
			"9ee06a983b86ff20e121620455e0f8c877f45742d3749bb03090a8956566582c"},
		{golden.Matmul{Name: "chip", A: matmulOperand{Type: lowp.E4M3}, B: matmulOperand{Type: lowp.E4M3, Transpose: true},
			Accumulate: gemm.Chip{Name: "h100", Promote: 128}, Alpha: new(float32(0.3)), Beta: 0.7, Bias: true},
			"a133a2ac9de0666c369805dd89165c78a47296ead931b05ca689b812de4353e6"},
	} {
		c.M, c.N, c.K, c.Seed = 19, 35, 161, math.MaxUint64-1
		dir := filepath.Join(t.TempDir(), "case")
		if _, err := c.Write(t.Context(), dir); err != nil {
			t.Errorf("%s: %v", c.Name, err)
			continue
		}
		if sum := fmt.Sprintf("%x", sha256.Sum256(succeeded(os.ReadFile(filepath.Join(dir, "manifest.json"))))); sum != c.sum {
			t.Errorf("%s: the manifest's SHA-256 is %s, want %s", c.Name, sum, c.sum)
		}
	}
}

func TestMatmulInputsDiffer(t *testing.T) {
	o := matmulOperand{Format: mx.FP8}
	m := golden.Matmul{M: 8, N: 8, K: 256, A: o, B: o}
	m.B.Transpose = true
	seen := map[string]bool{}
	for m.Seed = range 2 {
		a, b, _, err := m.Inputs()
		if err != nil {
			t.Fatal(err)
		}
		for _, operand := range []lowp.Operand{a, b} {
			q := operand.(mx.Matrix)
			seen[string(q.Codes().Bytes())] = true
			for scale := byte(127 - 8 - 1 - 4); scale <= 127-8-1+4; scale++ {
				if !bytes.Contains(q.Scales().Bytes(), []byte{scale}) {
					t.Errorf("no block has scale %d: %v", scale, q.Scales().Bytes())
				}
			}
		}
	}
	if len(seen) != 4 {
		t.Error("two seeds or two operands gave the same codes")
	}
}

func TestMatmulRefuses(t *testing.T) {
	root := t.TempDir()
	valid := golden.Matmul{Name: "x", M: 2, N: 2, K: 32, A: matmulOperand{Type: lowp.BF16}, B: matmulOperand{Format: mx.FP8}}
	for _, c := range []struct {
		change func(m *golden.Matmul)
		want   error
	}{
		{func(m *golden.Matmul) { m.Accumulate = gemm.Fast }, lowp.ErrOption},
		{func(m *golden.Matmul) { m.Accumulate = gemm.Fastest }, lowp.ErrOption},
		{func(m *golden.Matmul) { m.K = -1 }, lowp.ErrShape},
		{func(m *golden.Matmul) { m.M, m.N = 1<<20, 1<<20 }, lowp.ErrShape},
		{func(m *golden.Matmul) { m.PadK = 1 << 30 }, lowp.ErrShape},
		{func(m *golden.Matmul) { m.Beta = float32(math.NaN()) }, lowp.ErrOption},
		{func(m *golden.Matmul) { m.A = matmulOperand{} }, lowp.ErrType},
		{func(m *golden.Matmul) { m.A.Format = mx.FP8 }, lowp.ErrType},
		{func(m *golden.Matmul) { m.A.Type = 99 }, lowp.ErrType},
		{func(m *golden.Matmul) { m.A.Type = lowp.I64 }, lowp.ErrType},
		{func(m *golden.Matmul) { m.OutType = lowp.I32 }, lowp.ErrType},
		{func(m *golden.Matmul) { m.A.Rule = mx.Ceil }, lowp.ErrOption},
		{func(m *golden.Matmul) { m.A.ScaleLayout = layout.ScaleZZ }, lowp.ErrOption},
		{func(m *golden.Matmul) { m.B.ScaleLayout = layout.ScaleZZ }, lowp.ErrOption},
		{func(m *golden.Matmul) { m.B.Layout = layout.ScaleNN }, lowp.ErrOption},
		{func(m *golden.Matmul) { m.B.Block = mx.Block{Rows: -1} }, lowp.ErrShape},
		{func(m *golden.Matmul) { m.OutLayout = layout.Scale128x4 }, lowp.ErrOption},
		{func(m *golden.Matmul) { m.Rounding = 99 }, lowp.ErrOption},
		{func(m *golden.Matmul) { m.Name = "../x" }, lowp.ErrOption},
		{func(m *golden.Matmul) { m.Name = "x." }, lowp.ErrOption}, // x, on Windows
		{func(m *golden.Matmul) { m.Name = "NUL" }, lowp.ErrOption},
		{func(m *golden.Matmul) { m.Name = "manifest.json" }, lowp.ErrOption},
		{func(m *golden.Matmul) { m.Name = "X" }, lowp.ErrOption},
	} {
		m := valid
		m.Name = "y"
		c.change(&m)
		if _, err := golden.WriteMatmuls(t.Context(), filepath.Join(root, "out"), []golden.Matmul{valid, m}); !errors.Is(err, c.want) {
			t.Errorf("%+v: got %v, want %v", m, err, c.want)
		}
	}
	var none context.Context
	if _, err := golden.WriteMatmuls(none, filepath.Join(root, "out"), nil); !errors.Is(err, lowp.ErrOption) {
		t.Errorf("a nil context: %v", err)
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := valid.Write(cancelled, filepath.Join(root, "out")); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: %v", err)
	}
	if left := succeeded(os.ReadDir(root)); len(left) != 0 {
		t.Errorf("failures left %v", left)
	}
}

func TestPingPongCases(t *testing.T) {
	var names []string
	for _, m := range succeeded(golden.PingPongCases(lowp.E4M3FNUZ)) {
		names = append(names, m.Name)
		typ := map[bool]lowp.Type{true: lowp.BF16, false: lowp.E4M3FNUZ}[strings.HasPrefix(m.Name, "bf16")]
		if m.A.Type != typ || m.B.Type != typ || m.A.Transpose || !m.B.Transpose || m.B.Fill.String() != "uniform:-0.5:0.5" {
			t.Errorf("%+v", m)
		}
	}
	if len(names) != 24 || names[0] != "bf16_16x4096x4096" || names[15] != "fp8_1001x4096x4096" || names[20] != "fp8_256x2304x16384" {
		t.Errorf("the cases are %v", names)
	}
	if _, err := golden.PingPongCases(lowp.E5M2); !errors.Is(err, lowp.ErrType) {
		t.Errorf("E5M2: %v", err)
	}
}

// checkFastPasses compares fast with the case's exact golden, under the ping-pong test's tolerance.
func checkFastPasses(t *testing.T, m golden.Matmul) {
	t.Run(fmt.Sprintf("%v_%dx%dx%d", m.A.Type, m.M, m.N, m.K), func(t *testing.T) {
		a, b, opt, err := m.Inputs()
		want, got := succeeded(lowp.NewMatrix(lowp.F32, m.M, m.N)), succeeded(lowp.NewMatrix(lowp.F32, m.M, m.N))
		err = errors.Join(err, gemm.Mul(t.Context(), want, a, b, opt))
		opt.Accumulate = gemm.Fast
		if err := errors.Join(err, gemm.Mul(t.Context(), got, a, b, opt)); err != nil {
			t.Fatal(err)
		}
		if r := succeeded(golden.Compare(got, want, golden.CompareOptions{Tolerance: succeeded(golden.PingPongTolerance(m.A.Type))})); !r.Pass {
			t.Error(r)
		}
	})
}

// These keep a case's M and K, but only 48 of its columns.
func TestFastPassesNarrowPingPong(t *testing.T) {
	for _, fp8 := range []lowp.Type{lowp.E4M3, lowp.E4M3FNUZ} {
		for _, m := range succeeded(golden.PingPongCases(fp8)) {
			if m.M == 100 && fp8 == lowp.E4M3 || m.M == 300 && m.A.Type == fp8 {
				m.N = 48
				checkFastPasses(t, m)
			}
		}
	}
}

func TestFastPassesPingPong(t *testing.T) {
	prop.Long(t)
	for _, fp8 := range []lowp.Type{lowp.E4M3, lowp.E4M3FNUZ} {
		for _, m := range succeeded(golden.PingPongCases(fp8)) {
			if fp8 == lowp.E4M3 || m.A.Type == fp8 {
				checkFastPasses(t, m)
			}
		}
	}
}
