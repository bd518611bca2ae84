package mx_test

import (
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/mx"
)

func named(t *testing.T, name string) mx.Format {
	t.Helper()
	f, err := mx.ParseFormat(name)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

// drawQuantizer returns a format and options that go together.
func drawQuantizer(rng *rand.Rand) (mx.Format, mx.Options) {
	for {
		elements := []lowp.Type{lowp.E4M3, lowp.E2M1, lowp.I8, lowp.E4M3, lowp.E2M1, smallTypes[rng.IntN(45)]} // a process has room for only so many formats
		f, err := mx.FormatOf(elements[rng.IntN(6)], []lowp.Type{lowp.E8M0, lowp.E4M3, lowp.F32}[rng.IntN(3)])
		opt := mx.Options{Recipe: mx.Recipe(rng.IntN(2) * rng.IntN(10)), Rule: mx.Rule(rng.IntN(2) * rng.IntN(4)), Block: blocks[rng.IntN(len(blocks))]}
		if err == nil {
			_, err = mx.Quantize(filled(0, 0, 0), f, opt)
		}
		if err == nil {
			return f, opt
		}
	}
}

func TestFormatsByTheirTypes(t *testing.T) {
	for name, want := range map[string]string{
		"mx-e4m3": "mxfp8", "MX_E2M1x2": "mxfp4", "nv-e2m1": "nvfp4", "mx-int8": "mxint8", "scaled-float8_e4m3fn": "scaled-e4m3",
		"mxfp4-e1m2": "mx-e1m2", "scaled-int8": "scaled-i8", "nv-e3m2": "nv-e3m2", "mx-e3m0_finite": "mx-e3m0_finite", "scaled-e4m3fnuz": "scaled-e4m3fnuz",
	} {
		f := named(t, name)
		m, err := mx.New(f, 3, 40, mx.Block{})
		if err != nil || f.String() != want || named(t, want) != f || m.Format() != f {
			t.Errorf("%s is %v, and makes %v (%v); want %s", name, f, m, err, want)
		}
	}
	for _, name := range []string{"mx-f16", "mx-e8m0", "mx-u8", "mxfp8-e2m1", "scaled-", "fp-e4m3", "mx-e4m3-"} {
		if f, err := mx.ParseFormat(name); !errors.Is(err, lowp.ErrOption) {
			t.Errorf("%s is %v, %v", name, f, err)
		}
	}
}
