package main

import (
	"fmt"
	"strings"
	"testing"
)

// bankCounts names the JSON fields apart from the command's own types, so that renaming one fails a test.
type bankCounts struct {
	Predicted         bool
	Conflicts, Cycles int
	PeakShare         float64 `json:"peak_share"`
	Fix               struct{ Swizzle, Padding string }
}

func writeLanes(t *testing.T, path string, lanes int, address func(lane int) int) {
	t.Helper()
	var text []byte
	for l := range lanes {
		text = fmt.Appendln(text, address(l))
	}
	writeFile(t, path, text)
}

func TestBanksAddresses(t *testing.T) {
	t.Chdir(t.TempDir())
	writeLanes(t, "operand", 64, func(l int) int { return 128*(l%16) + 16*(l/16) })
	writeLanes(t, "column", 32, func(l int) int { return 128 * l })
	writeLanes(t, "five", 5, func(l int) int { return 128 * l })
	for line, want := range map[string]string{
		"--target gfx942 --read 16 --addresses operand":                           "{true 24 32 0.25 {<2,5,2> none}}",
		"--target gfx942 --read 16 --addresses operand --swizzle 3,4,3":           "{true 0 8 1 {<2,5,2> none}}",
		"--target gfx942 --write 16 --addresses operand":                          "{true 56 64 0.125 {<3,4,3> none}}",
		"--target nvidia --read 4 --addresses column --row-bytes 128":             "{false 31 32 0.03125 {<5,2,5> 4/1}}",
		"--target nvidia --read 4 --addresses column --row-bytes 128 --padding 8": "{false 1 2 0.5 {<5,2,5> 4/1}}",
		"--target gfx942 --read 4 --addresses five":                               "{true 4 6 0.3333333333333333 {<3,2,5> none}}",
	} {
		if got := fmt.Sprint(runJSON[bankCounts](t, strings.Fields("banks "+line)...)); got != want {
			t.Errorf("%s: got %s, want %s", line, got, want)
		}
	}
}

func TestBanksDrawsLanes(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "lanes", []byte("0: 0\n1: 128\n2: 32\n20: 32\n"))
	out := mustRun(t, "banks", "--target", "gfx942", "--read", "16", "--addresses", "lanes")
	for _, want := range []string{"Predictions for gfx942", "by 4 of 64 lanes", `
phase 1 of 8, lanes 0-3, 20-23: 2-way
bank    0-3   4-7  8-11 12-15 16-19 20-23 24-27 28-31
          0     .    2+     .     .     .     .     .
          1     .     .     .     .     .     .     .
`} {
		if !strings.Contains(out, want) {
			t.Errorf("no %q in\n%s", want, out)
		}
	}
}

func TestBanksConfigurations(t *testing.T) {
	type counts struct {
		Predicted      bool
		Configurations []struct {
			Stores, Loads struct{ Conflicts int }
			Fix           struct{ Swizzle, Padding string }
		}
	}
	if got := runJSON[counts](t, "banks"); len(got.Configurations) != 72 || !got.Predicted {
		t.Errorf("%d configurations, predicted: %v", len(got.Configurations), got.Predicted)
	}
	for line, want := range map[string]string{
		"fp32_32x32x4_2x2":                                      "[{{0} {304} {none none}}]",
		"fp32_32x32x4_2x2 --wave-raked":                         "[{{0} {128} {none none}}]",
		"fp32_32x32x4_2x2 --padding none":                       "[{{0} {0} {none none}}]",
		"--target gfx942 bench_lds_fp32_16x16x4_4x1":            "[{{32} {0} {<1,6,-2>+<1,6,2> none}}]",
		"--target gfx942 --mfma 64x4 --waves 1x4":               "[{{224} {0} {<3,3,4> 8/4}}]",
		"--target gfx942 --mfma 16x16 --out-type f32":           "[{{32} {0} {<1,6,3> 64/4}}]",
		"--target gfx942 --mfma 64x4 --waves 1x4 --padding 8/4": "[{{0} {0} {<3,3,4> 8/4}}]",
	} {
		if got := fmt.Sprint(runJSON[counts](t, strings.Fields("banks "+line)...).Configurations); got != want {
			t.Errorf("%s: got %s, want %s", line, got, want)
		}
	}
	out := strings.Join(strings.Fields(mustRun(t, "banks", "fp16_16x16x16_2x2")), " ")
	for _, want := range []string{"Predictions for gfx950", "32x32 padding 4/4 32, 16* 96 42% 32, 0 <1,5,3> 32/4", "inferred"} {
		if !strings.Contains(out, want) {
			t.Errorf("no %q in %s", want, out)
		}
	}
}

func TestBanksRefusals(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "odd", []byte("0\n4\n"))
	writeFile(t, "typo", []byte("0\n1b\n"))
	for line, want := range map[string]string{
		"--target mi100":                                       "gfx942, gfx950, nvidia",
		"--target nvidia":                                      "give --addresses",
		"--target gfx942 bf16_16x16x64_2x2":                    "only on gfx950",
		"nonesuch":                                             "no configuration",
		"--read 4":                                             "--read needs --addresses",
		"--waves 2x2":                                          "--waves needs --mfma",
		"--mfma 8x8":                                           "want 32x32",
		"--mfma 16x16 fp32_16x16x4_2x2":                        "either --mfma",
		"--mfma 32x32 --swizzle 1,2,3":                         "tears apart",
		"--addresses odd --read 4":                             "needs --target",
		"--addresses odd --read 4 --wave-raked":                "takes no configuration",
		"--target nvidia --addresses odd":                      "one of --read",
		"--target nvidia --read 5 --addresses x":               "5 bytes a lane",
		"--target nvidia --read 4 --addresses x":               "banks: x: ",
		"--target nvidia --read 8 --addresses odd":             "odd: bad value: lane 1: address 4 is not a multiple of 8",
		"--target nvidia --read 4 --addresses typo":            "typo: bad value: line 2",
		"--target nvidia --read 4 --addresses odd --padding 4": "needs --row-bytes",
	} {
		mustFail(t, want, strings.Fields("banks "+line)...)
	}
}
