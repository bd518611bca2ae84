package cvt_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/internal/testing/oracle"
	"github.com/lowp/lowp/internal/testing/vectors"
)

// anyNaN, as a wanted code, stands for every NaN.
const anyNaN = math.MaxUint64

// expect converts the inputs by every path, padded so that none is left to a kernel's tail.
func expect(t *testing.T, name string, to, from lowp.Type, mode lowp.Mode, inputs, want []uint64) {
	t.Helper()
	if len(inputs) == 0 || len(inputs) != len(want) {
		t.Fatalf("%s has %d inputs and %d results", name, len(inputs), len(want))
	}
	inputs = append(slices.Clone(inputs), make([]uint64, 32)...)
	for _, to := range slices.Compact([]lowp.Type{to, to.Packed()}) {
		eachPath(func(path string, run converter) {
			for i, got := range converted(t, to, from, inputs, mode, run)[:len(want)] {
				if got != want[i] && (want[i] != anyNaN || !oracle.Decode(to, got).NaN) {
					t.Errorf("%s, %s: %v %#x to %v is %#x, want %#x", name, path, from, inputs[i], to, got, want[i])
					return
				}
			}
		})
	}
}

func typeNamed(t *testing.T, name string) lowp.Type {
	typ, err := lowp.ParseType(name)
	if err != nil {
		t.Fatal(err)
	}
	return typ
}

func asked(t *testing.T, p cvt.Profile, to, from lowp.Type, mode lowp.Mode) lowp.Mode {
	mode, err := p.Adjust(to, from, mode)
	if err != nil {
		t.Fatal(err)
	}
	return mode
}

var ocpFormats = []string{"e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz", "e2m3", "e3m2", "e2m1", "e8m0"}

func TestDecodeVectors(t *testing.T) {
	for _, name := range ocpFormats {
		var codes, want []uint64
		for _, r := range vectors.Table(t, "ocp/decode_"+name+".tsv") {
			codes, want = append(codes, r.Hex(t, "code")), append(want, r.Hex(t, "f32_bits"))
			if r["value"] == "NaN" {
				want[len(want)-1] = anyNaN
			}
		}
		expect(t, name, lowp.F32, typeNamed(t, name), lowp.Mode{}, codes, want)
		expect(t, name, lowp.F32, typeNamed(t, name).Packed(), lowp.Mode{}, codes, want)
	}
}

func TestStepVectors(t *testing.T) {
	for _, name := range append([]string{"e4m3_sat", "e5m2_sat", "e4m3fnuz_sat", "e5m2fnuz_sat"}, ocpFormats...) {
		rows := vectors.Table(t, "ocp/steps_"+name+".tsv")
		var inputs, want []uint64
		for i, r := range rows {
			first, last := r.Hex(t, "first_f32_bits"), uint64(math.MaxUint32)
			if i+1 < len(rows) {
				last = rows[i+1].Hex(t, "first_f32_bits") - 1
			}
			inputs, want = append(inputs, first, (first+last)/2, last), append(want, slices.Repeat([]uint64{r.Hex(t, "code")}, 3)...)
		}
		base, saturate := strings.CutSuffix(name, "_sat")
		to := typeNamed(t, base)
		expect(t, name, to, lowp.F32, asked(t, cvt.MLDtypes, to, lowp.F32, lowp.Mode{Saturate: saturate}), inputs, want)
	}
}

func TestFloat64Vectors(t *testing.T) {
	rows := vectors.Table(t, "ocp/round_f64.tsv")
	columns := map[string]lowp.Rounding{
		"rne": lowp.NearestEven, "rna": lowp.NearestAway, "rtz": lowp.TowardZero, "rup": lowp.Up, "rdn": lowp.Down, "rto": lowp.ToOdd,
	}
	for _, name := range append([]string{"bf16", "f16"}, ocpFormats[:7]...) {
		to := typeNamed(t, name)
		for column, rounding := range columns {
			for _, suffix := range []string{"", "_sat"} {
				var inputs, want []uint64
				for _, r := range rows {
					if r["format"] != name {
						continue
					}
					input := r.Hex(t, "f64_bits")
					switch inputs = append(inputs, input); {
					case r[column+suffix] == "nan":
						want = append(want, anyNaN)
					case r[column+suffix] != "none":
						want = append(want, r.Hex(t, column+suffix))
					case math.IsNaN(math.Float64frombits(input)):
						want = append(want, 0)
					default: // an overflow with nowhere to go
						want = append(want, r.Hex(t, column+"_sat"))
					}
				}
				expect(t, name+" "+column+suffix, to, lowp.F64, lowp.Mode{Rounding: rounding, Saturate: suffix != ""}, inputs, want)
			}
		}
	}
}

func TestStochasticVectors(t *testing.T) {
	cuts := map[string]cvt.Cut{"floor": cvt.CutFloor, "half": cvt.CutHalfUp, "nearest_even": cvt.CutHalfEven, "nearest_odd": cvt.CutHalfOdd}
	for _, r := range vectors.Table(t, "ocp/round_stochastic.tsv") {
		for column, cut := range cuts {
			noise := &cvt.Noise{Bits: []uint32{uint32(r.Int(t, "r"))}, Width: r.Int(t, "nbits"), Cut: cut}
			got := converted(t, typeNamed(t, r["format"]), lowp.F64, []uint64{r.Hex(t, "f64_bits")},
				lowp.Mode{Rounding: lowp.Stochastic, Saturate: true}, with(cvt.Options{Noise: noise}))
			if got[0] != r.Hex(t, column) {
				t.Errorf("%v: %s gives %#x", r, column, got[0])
			}
		}
	}
}

func codesOf[T uint8 | uint32](t *testing.T, name string) (codes []uint64) {
	for _, code := range vectors.Values[T](t, name) {
		codes = append(codes, uint64(code))
	}
	return codes
}

func counting(n int, shift int) []uint64 {
	codes := make([]uint64, n)
	for i := range codes {
		codes[i] = uint64(i) << shift
	}
	return codes
}

func TestAscendVectors(t *testing.T) {
	every, edges := counting(1<<16, 0), codesOf[uint32](t, "ascend/hif8_edges_in.f32.bin")
	on := lowp.Mode{Saturate: true}
	for name, c := range map[string]struct {
		to, from lowp.Type
		mode     lowp.Mode
		inputs   []uint64
	}{
		"hif8_from_f16":       {lowp.HiF8, lowp.F16, lowp.Mode{}, every},
		"hif8_from_f16_sat":   {lowp.HiF8, lowp.F16, on, every},
		"hif8_from_bf16":      {lowp.HiF8, lowp.BF16, lowp.Mode{}, every},
		"hif8_from_bf16_sat":  {lowp.HiF8, lowp.BF16, on, every},
		"hif8_edges_away":     {lowp.HiF8, lowp.F32, lowp.Mode{}, edges},
		"hif8_edges_away_sat": {lowp.HiF8, lowp.F32, on, edges},
		"hif8_hybrid":         {lowp.HiF8, lowp.F32, lowp.Mode{Rounding: lowp.Hybrid}, codesOf[uint32](t, "ascend/hif8_hybrid_in.f32.bin")},
		"e1m2_from_bf16":      {lowp.E1M2, lowp.BF16, on, every},
		"e2m1_from_bf16":      {lowp.E2M1, lowp.BF16, on, every},
	} {
		expect(t, name, c.to, c.from, asked(t, cvt.Ascend, c.to, c.from, c.mode), c.inputs, codesOf[uint8](t, "ascend/"+name+".bin"))
	}
	values := codesOf[uint32](t, "ascend/hif8_decode.f32.bin")
	values[0x80] = anyNaN
	expect(t, "hif8_decode", lowp.F32, lowp.HiF8, asked(t, cvt.Ascend, lowp.F32, lowp.HiF8, on), every[:256], values)
}

func TestH100Vectors(t *testing.T) {
	for _, to := range []lowp.Type{lowp.E4M3, lowp.E5M2} {
		mode, err := cvt.CUDA.Mode(to, lowp.F32)
		if err != nil {
			t.Fatal(err)
		}
		name := "tensorcore/h100/cuda_satfinite_" + to.String() + "_from_bf16.bin"
		expect(t, name, to, lowp.F32, mode, counting(1<<16, 16), codesOf[uint8](t, name))
	}
}
