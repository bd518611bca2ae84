package mx_test

import (
	"cmp"
	"math"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/testing/oracle"
	"github.com/lowp/lowp/internal/testing/vectors"
	"github.com/lowp/lowp/mx"
)

// vectorOptions returns the format and options that a row of the table of cases stands for.
func vectorOptions(t *testing.T, r vectors.Row) (f mx.Format, opt mx.Options) {
	f = map[string]mx.Format{
		"mx e4m3": mx.FP8, "mx e5m2": mx.FP8E5M2, "mx e2m3": mx.FP6E2M3, "mx e3m2": mx.FP6E3M2, "mx e2m1": mx.FP4, "mx int8": mx.INT8,
		"nvfp4 e2m1": mx.NVFP4, "fp8 e4m3": mx.ScaledE4M3, "fp8 e5m2": mx.ScaledE5M2,
	}[r["kind"]+" "+r["elem"]]
	opt.Block = mx.Block{Rows: r.Int(t, "block_rows"), Cols: r.Int(t, "block_cols")}
	var err error
	switch r["kind"] {
	case "mx":
		opt.Rule, err = mx.ParseRule(r["rule"])
	case "nvfp4":
		opt.Recipe, err = mx.ParseRecipe(cmp.Or(map[string]string{"ct": "compressed-tensors"}[r["rule"]], r["rule"]))
	}
	if err != nil {
		t.Fatal(err)
	}
	return f, opt
}

func transpose(m lowp.Matrix) lowp.Matrix {
	out, _ := oracle.Matrix(m.Type(), m.Cols(), m.Rows(), 1, func(i, j int) uint64 { return oracle.Code(m, j, i) })
	return out
}

func TestQuantizeVectors(t *testing.T) {
	for _, r := range vectors.Table(t, "mx/cases.tsv") {
		if r["kind"] == "swizzle" {
			continue // a layout
		}
		t.Run(r["name"], func(t *testing.T) {
			f, opt := vectorOptions(t, r)
			rows, cols := r.Int(t, "rows"), r.Int(t, "cols")
			src := lowp.MatrixOf(rows, cols, vectors.Values[float32](t, "mx/"+r["input"]))
			codes := lowp.MatrixOfBytes(f.Element(), rows, cols, vectors.Bytes(t, "mx/"+r["name"]+".codes.bin"))
			rows, cols = opt.Block.ScaleShape(rows, cols)
			scales := lowp.MatrixOfBytes(f.Scale(), rows, cols, vectors.Bytes(t, "mx/"+r["name"]+".scales.bin"))
			if f.Scale() == lowp.F32 {
				scales = lowp.MatrixOf(rows, cols, vectors.Values[float32](t, "mx/"+r["name"]+".scales.bin"))
			}
			want, across := mx.Wrap(codes, scales, opt.Block), opt
			if r["global_bits"] != "-" {
				want = want.WithGlobal(math.Float32frombits(uint32(r.Hex(t, "global_bits"))))
			}
			across.Block = mx.Block{Rows: opt.Block.Cols, Cols: opt.Block.Rows}
			kernel.Each(func(*kernel.CPU) {
				sameQuantized(t, quantized(t, src, f, opt), want)
				q := quantized(t, transpose(src), f, across)
				global, _ := q.Global()
				sameQuantized(t, mx.Wrap(transpose(q.Codes()), transpose(q.Scales()), opt.Block).WithGlobal(global), want)
			})
		})
	}
}

// sameQuantized compares all but the codes under a NaN scale, which mean nothing.
func sameQuantized(t *testing.T, got, want mx.Matrix) {
	t.Helper()
	gotGlobal, _ := got.Global()
	if wantGlobal, _ := want.Global(); gotGlobal != wantGlobal {
		t.Fatalf("the global scale is %x, want %x", gotGlobal, wantGlobal)
	}
	for n := range got.Rows() * got.Cols() {
		i, j := n/got.Cols(), n%got.Cols()
		scale := func(m mx.Matrix) uint64 { return oracle.Code(m.Scales(), i/got.Block().Rows, j/got.Block().Cols) }
		code := func(m mx.Matrix) uint64 { return oracle.Code(m.Codes(), i, j) }
		if scale(got) != scale(want) || scale(want) != 0xFF && code(got) != code(want) {
			t.Fatalf("%v: (%d, %d) is %#x at scale %#x, want %#x at %#x", kernel.Current(), i, j, code(got), scale(got), code(want), scale(want))
		}
	}
}

func TestInt8DecodeVector(t *testing.T) {
	for _, r := range vectors.Table(t, "ocp/decode_int8.tsv") {
		q := mx.Wrap(lowp.MatrixOf(1, 1, []int8{int8(r.Hex(t, "code"))}), lowp.MatrixOfBytes(lowp.E8M0, 1, 1, []byte{127}), mx.INT8.Block())
		if got := math.Float32bits(dequantized(t, q)[0]); uint64(got) != r.Hex(t, "f32_bits") {
			t.Errorf("%v: got %#x", r, got)
		}
	}
}
