package ascend_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/golden/ascend"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/testing/prop"
	"github.com/lowp/lowp/internal/testing/vectors"
)

type fataler interface {
	Helper()
	Fatal(...any)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t fataler, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// swapped turns little-endian bytes into the machine's order, or back.
func swapped(t lowp.Type, data []byte) []byte {
	out := native.Bytes(make([]uint64, len(data)/8+1))[:len(data)]
	size := max(t.StorageBits()/8, 1)
	for i := range len(data) / size {
		var code uint64
		for j := range size {
			code |= uint64(data[i*size+j]) << (8 * j)
		}
		native.Store(out, 8*size, i, code)
	}
	return out
}

func fileBytes(m lowp.Matrix) []byte { return swapped(m.Type(), m.Bytes()) }

func vectorMatrix(t *testing.T, name string, typ lowp.Type, rows, cols int) lowp.Matrix {
	return lowp.MatrixOfBytes(typ, rows, cols, swapped(typ, vectors.Bytes(t, name)))
}

func codeAt(m lowp.Matrix, row, col int) uint64 { return must(m.Code(row, col)) }

// probes returns source codes: all of them for a narrow type, and for a wide one
// every exponent or width crossed with ties at every bit, and their neighbours.
func probes(t lowp.Type) []uint64 {
	step := uint64(13) // with the ties added below
	if t.Bits() <= 8 || os.Getenv("LOWP_LONG") == "1" {
		step = 1
	}
	var codes []uint64
	for code := uint64(0); t.Bits() <= 16 && code <= mask(t); code += step {
		codes = append(codes, code)
	}
	random := rand.New(rand.NewPCG(1, 2))
	around := func(base uint64, bits int) {
		codes = append(codes, base-1, base, base+1)
		for bit := range bits {
			tie := base | (random.Uint64()<<1|1)<<bit&(1<<bits-1)
			codes = append(codes, tie-1, tie, tie+1, base|(1<<bits-1)>>bit<<bit)
		}
	}
	if mant, wide := map[lowp.Type]int{lowp.F32: 23, lowp.F16: 10, lowp.BF16: 7}[t]; wide {
		for high := range uint64(1) << (t.Bits() - mant) {
			if e := high & 0xFF; step == 1 || t == lowp.F16 || e < 2 || e > 252 || e >= 100 && e <= 160 || e >= 189 && e <= 192 {
				around(high<<mant, mant)
			}
		}
	}
	for bits := 0; !t.IsFloat() && bits < t.Bits(); bits++ {
		around(1<<bits, bits)
		around(^uint64(0)<<bits<<1, bits+1)
	}
	for i := range codes {
		codes[i] &= mask(t)
	}
	return codes[:len(codes)&^1]
}

var tcvtRoundings = []lowp.Rounding{lowp.DefaultRounding, lowp.NearestEven, lowp.NearestAway, lowp.Down, lowp.Up, lowp.TowardZero, lowp.ToOdd}

func TestTCVTAgainstOracle(t *testing.T) {
	for from, targets := range devicePairs {
		codes := probes(from)
		src := must(lowp.NewMatrix(from, 1, len(codes)))
		for i, code := range codes {
			native.Store(src.Bytes(), from.StorageBits(), i, code)
		}
		for _, to := range targets {
			t.Run(from.String()+"_"+to.String(), func(t *testing.T) {
				for _, r := range tcvtRoundings {
					checkMode(t, to, src, codes, r)
				}
			})
		}
	}
}

func checkMode(t *testing.T, to lowp.Type, src lowp.Matrix, codes []uint64, r lowp.Rounding) {
	convert := func(saturate *bool) []byte {
		dst := must(lowp.NewMatrix(to, 1, len(codes)))
		check(t, ascend.TCVT(dst, src, ascend.TCVTOptions{Rounding: r, Saturate: saturate}))
		return dst.Bytes()
	}
	for _, saturate := range []bool{false, true} {
		out := convert(&saturate)
		for i, code := range codes {
			got, want := native.Load(out, to.StorageBits(), i), tcvtOracle(to, src.Type(), code, r, saturate)
			if !agrees(to, got, want) {
				t.Errorf("%v, saturate %v: %#x gives %#x, want %#x", r, saturate, code, got, want)
				break
			}
		}
		if saturate == saturatesByDefault(to, src.Type()) && !bytes.Equal(convert(nil), out) {
			t.Errorf("%v: the default saturation is not %v", r, saturate)
		}
	}
}

func TestTCVTHasNoOtherPair(t *testing.T) {
	for _, from := range lowp.Types() {
		for _, to := range lowp.Types() {
			err := ascend.TCVT(must(lowp.NewMatrix(to, 1, 2)), must(lowp.NewMatrix(from, 1, 2)), ascend.TCVTOptions{})
			if exists := slices.Contains(devicePairs[from.Packed()], to.Packed()); exists != (err == nil) || !exists && !errors.Is(err, lowp.ErrUnsupported) {
				t.Errorf("%v to %v: %v", from, to, err)
			}
		}
	}
}

// randomTile returns a matrix with a gap after each row, all of random bits.
func randomTile(t *rapid.T, typ lowp.Type, rows, cols int) (tile, whole lowp.Matrix) {
	whole = must(lowp.NewMatrix(typ, rows, cols+cols%2+2*rapid.IntRange(0, 2).Draw(t, "gap")))
	random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
	for i, data := 0, whole.Bytes(); i < len(data); i++ {
		data[i] = byte(random.Uint32())
	}
	return whole.Sub(0, 0, rows, cols), whole
}

func TestTCVTValidRegion(t *testing.T) {
	pairs := [][2]lowp.Type{
		{lowp.F32, lowp.F16}, {lowp.F16, lowp.I8}, {lowp.BF16, lowp.E2M1x2}, {lowp.BF16, lowp.E1M2x2}, {lowp.BF16, lowp.E2M1}, {lowp.E1M2x2, lowp.BF16},
	}
	prop.Check(t, func(t *rapid.T) {
		pair := rapid.SampledFrom(pairs).Draw(t, "pair")
		from, to := pair[0], pair[1]
		rows, cols := rapid.IntRange(1, 5).Draw(t, "rows"), rapid.IntRange(1, 70).Draw(t, "cols")
		valid := ascend.Region{Rows: rapid.IntRange(0, rows).Draw(t, "valid rows"), Cols: rapid.IntRange(0, cols).Draw(t, "valid cols")}
		src, _ := randomTile(t, from, rows, cols)
		dst, whole := randomTile(t, to, rows, cols)
		before := slices.Clone(whole.Bytes())
		check(t, ascend.TCVT(dst, src, ascend.TCVTOptions{Rounding: lowp.NearestEven, Valid: &valid}))
		converted, cleared := valid.Cols, 0
		if to.Bits() == 4 {
			converted, cleared = valid.Cols/2*2, cols
		}
		for i := range rows * whole.Cols() {
			row, col := i/whole.Cols(), i%whole.Cols()
			want := native.Load(before, to.StorageBits(), i)
			if row < valid.Rows && col < converted {
				want = tcvtOracle(to, from, codeAt(src, row, col), lowp.NearestEven, saturatesByDefault(to, from))
			} else if row < valid.Rows && col < cleared {
				want = 0
			}
			if got := native.Load(whole.Bytes(), to.StorageBits(), i); got != want {
				t.Fatalf("(%d, %d) is %#x, want %#x", row, col, got, want)
			}
		}
	})
}

func TestTCVTRefuses(t *testing.T) {
	floats := []float32{1.5, 2.5, 3.5, 4.5, 5.5}
	src, dst := lowp.MatrixOf(2, 2, floats), lowp.MatrixOf(2, 2, make([]int32, 4))
	for name, c := range map[string]struct {
		dst, src lowp.Matrix
		opt      ascend.TCVTOptions
		want     error
	}{
		"no dst":          {lowp.Matrix{}, src, ascend.TCVTOptions{}, lowp.ErrType},
		"short src":       {dst, lowp.MatrixOf(2, 2, floats[:3]), ascend.TCVTOptions{}, lowp.ErrShape},
		"other shape":     {dst.Sub(0, 0, 1, 2), src, ascend.TCVTOptions{}, lowp.ErrShape},
		"overlap":         {lowp.MatrixOf(2, 2, floats[1:]), src, ascend.TCVTOptions{}, lowp.ErrOverlap},
		"wide region":     {dst, src, ascend.TCVTOptions{Valid: &ascend.Region{Rows: 1, Cols: 3}}, lowp.ErrShape},
		"negative region": {dst, src, ascend.TCVTOptions{Valid: &ascend.Region{Rows: -1, Cols: 1}}, lowp.ErrShape},
		"stochastic":      {dst, src, ascend.TCVTOptions{Rounding: lowp.Stochastic}, lowp.ErrUnsupported},
		"hybrid":          {must(lowp.NewMatrix(lowp.HiF8, 2, 2)), src, ascend.TCVTOptions{Rounding: lowp.Hybrid}, lowp.ErrUnsupported},
		"unknown mode":    {dst, src, ascend.TCVTOptions{Rounding: 99}, lowp.ErrOption},
		"workers":         {dst, src, ascend.TCVTOptions{Workers: -1}, lowp.ErrOption},
	} {
		if err := ascend.TCVT(c.dst, c.src, c.opt); !errors.Is(err, c.want) {
			t.Errorf("%s: %v, want %v", name, err, c.want)
		}
	}
	if floats[1] != 2.5 || codeAt(dst, 0, 0) != 0 {
		t.Error("a refused call wrote")
	}
}

func TestTCVTVectors(t *testing.T) {
	rows := vectors.Table(t, "ascend/tcvt/cases.tsv")
	if len(rows) != 88 {
		t.Fatalf("%d cases, want 88", len(rows))
	}
	for _, row := range rows {
		dir := "ascend/tcvt/" + row["dir"] + "/"
		src := vectorMatrix(t, dir+"x1_gm.bin", must(lowp.ParseType(row["src"])), row.Int(t, "rows"), row.Int(t, "cols"))
		dst := must(lowp.NewMatrix(must(lowp.ParseType(row["dst"])), src.Rows(), src.Cols()))
		valid := ascend.Region{Rows: row.Int(t, "valid_rows"), Cols: row.Int(t, "valid_cols")}
		check(t, ascend.TCVT(dst, src, ascend.TCVTOptions{Rounding: lowp.NearestEven, Valid: &valid}))
		if !bytes.Equal(fileBytes(dst), vectors.Bytes(t, dir+row["golden"])) {
			t.Errorf("%s differs", row["dir"])
		}
	}
}
