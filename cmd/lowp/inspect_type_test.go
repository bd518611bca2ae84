package main

import (
	"math"
	"strconv"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format"
)

func TestParseCode(t *testing.T) {
	for _, c := range []struct {
		typ        lowp.Type
		text, want string
	}{
		{lowp.E4M3, "0.3", "0 0101 010"},
		{lowp.E4M3, "1.0625", "0 0111 000"},
		{lowp.E4M3, "1.06250000000000000000000000000000000000000000000000001", "0 0111 001"},
		{lowp.E4M3, "-1e-999999999", "1 0000 000"},
		{lowp.E5M2, "1e999999999", "0 11111 00"},
		{lowp.E2M1, "0xF", "1 11 1"},
		{lowp.E2M1, "0x1.8p1", "0 10 1"},
		{lowp.I8, "-2", "11111110"},
	} {
		if got, _, err := parseCode(c.typ, c.text, lowp.Mode{}); err != nil || binaryCode(format.Of(c.typ), got) != c.want {
			t.Errorf("%v %s: got %s, %v; want %s", c.typ, c.text, binaryCode(format.Of(c.typ), got), err, c.want)
		}
	}
	if got, _, _ := parseCode(lowp.U64, "18446744073709551614", lowp.Mode{}); got != math.MaxUint64-1 {
		t.Errorf("got %d", got)
	}
	for _, text := range []string{"", "0x10", "1,5", "1/2"} {
		if _, _, err := parseCode(lowp.E2M1, text, lowp.Mode{}); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

// FuzzParseCode takes strconv as the oracle.
func FuzzParseCode(f *testing.F) {
	for _, seed := range []string{"0.1", "-1e-46", "16777217.000000000000001", "0x1.8p1", "inf", "0e5", "1e400"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, _, err := parseCode(lowp.F32, text, lowp.Mode{})
		want, wantErr := strconv.ParseFloat(text, 32)
		if wantErr == nil && len(text) < 700 && !math.IsNaN(want) && (err != nil || got != uint64(math.Float32bits(float32(want)))) {
			t.Fatalf("%q gave %#x, %v; want %v", text, got, err, want)
		}
	})
}
