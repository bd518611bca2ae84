package golden

import (
	"math"
	"math/bits"
	"strings"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/fp4"
	"github.com/lowp/lowp/fp8"
)

// checkCauses requires exactly the given kinds, and some words in their details.
func checkCauses(t *testing.T, r Report, wantKinds, wantWords string) {
	t.Helper()
	var kinds []string
	for _, cause := range r.Causes {
		kinds = append(kinds, string(cause.Kind))
	}
	if r.Pass || strings.Join(kinds, " ") != wantKinds || !strings.Contains(r.String(), wantWords) {
		t.Errorf("want %q with %q, got %v", wantKinds, wantWords, r)
	}
}

// Each fault is named, and no longer named once one element contradicts it.
func TestCausesOfInjectedFaults(t *testing.T) {
	const rows, cols = 48, 40
	want := scattered(rows * cols)
	at := func(row, col int) float32 { return want[row*cols+col] }
	onBits := func(change func(uint32) uint32) func(row, col int) float32 {
		return func(row, col int) float32 { return math.Float32frombits(change(math.Float32bits(at(row, col)))) }
	}
	offWhere := func(wrong func(row, col int) bool) func(row, col int) float32 {
		return func(row, col int) float32 {
			if wrong(row, col) {
				return at(row, col) + 10
			}
			return at(row, col)
		}
	}
	for _, c := range []struct {
		kinds, words string
		tolerance    Tolerance
		got          func(row, col int) float32
	}{
		{"swapped-bytes", "", nil, onBits(bits.ReverseBytes32)},
		{"transpose", "got holds the 40x48", nil, func(r, c int) float32 { i := r*cols + c; return at(i%rows, i/rows) }},
		{"transpose", "want holds the 40x48", nil, func(r, c int) float32 { return want[c*rows+r] }},
		{"layout", "got is in the layout nz", nil, func(r, c int) float32 { i := r*cols + c; return at(i/8%rows, i/8/rows*8+i%8) }},
		{"factor", "times 2^-3", nil, func(r, c int) float32 { return at(r, c) / 8 }},
		{"factor", "times -2^0", nil, func(r, c int) float32 { return -at(r, c) }},
		{"factor", "FNUZ", MERE{}, func(r, c int) float32 { return at(r, c) * 1.99999 }},
		{"", "", nil, func(r, c int) float32 { return at(r, c) * 1.99999 }},
		{"", "", Close{Atol: 1e-3}, func(r, c int) float32 { return 1e-9 * at(rows-1-r, c) }},
		{"rounding", "got were truncated", nil, onBits(func(b uint32) uint32 { return b &^ 1 })},
		{"rounding", "further from zero", nil, onBits(func(b uint32) uint32 { return b | 1 })},
		{"rounding", "order of summation", nil, onBits(func(b uint32) uint32 { return b ^ 1 })},
		{"edge-tile", "from row 32 on, the last tile of 32 rows", nil, offWhere(func(r, _ int) bool { return r >= 32 })},
		{"edge-tile", "from column 32 on", nil, offWhere(func(_, c int) bool { return c >= 32 })},
		{"line", "in column 35", nil, offWhere(func(_, c int) bool { return c == 35 })},
		{"", "rows 32 to 33, columns 0 to 39", nil, offWhere(func(r, _ int) bool { return r == 32 || r == 33 })},
		{"edge-tile", "from row 32 or column 32 on", nil, offWhere(func(r, c int) bool { return r >= 32 || c >= 32 })},
		{"", "", nil, offWhere(func(r, c int) bool { return r == 47 || c == 39 })},
		{"line", "in row 3", nil, offWhere(func(r, _ int) bool { return r == 3 })},
		{"line", "in column 5", nil, offWhere(func(_, c int) bool { return c == 5 })},
		{"", "", nil, offWhere(func(r, c int) bool { return r == 47 && c == 1 })}, // could be chance
		{"constant edge-tile", "0x00000000 (0)", nil, func(r, c int) float32 {
			if c >= 32 {
				return 0
			}
			return at(r, c)
		}},
	} {
		got := make([]float32, rows*cols)
		for i := range got {
			got[i] = c.got(i/cols, i%cols)
		}
		gotMatrix, wantMatrix := lowp.MatrixOf(rows, cols, got), lowp.MatrixOf(rows, cols, want)
		checkCauses(t, mustCompare(t, gotMatrix, wantMatrix, c.tolerance), c.kinds, c.words)
		got[20*cols+20] = 1000
		checkCauses(t, mustCompare(t, gotMatrix, wantMatrix, c.tolerance), "", "")
	}
}

func TestCausesInNarrowTypes(t *testing.T) {
	packed := func(cols int, bytes ...fp4.E2M1x2) lowp.Matrix { return lowp.MatrixOf(1, cols, bytes) }
	e4m3 := rowOf[fp8.E4M3]
	for _, c := range []struct {
		kinds, words string
		got, want    lowp.Matrix
	}{
		{"swapped-nibbles", "", packed(4, 0x2F, 0x51), packed(4, 0xF2, 0x15)},
		{"swapped-nibbles", "", packed(3, 0x2F, 0x50), packed(3, 0xF2, 0x05)},
		{"", "", packed(3, 0x22, 0x03), packed(3, 0x22, 0x06)},
		{"swapped-nibbles", "", rowOf[uint8](0x2F, 0x51), rowOf[uint8](0xF2, 0x15)},
		{"", "", e4m3(0x48, 0x00), e4m3(0x38, 0x00)}, // one failure shows no factor
		{"factor", "2^2", e4m3(0x48, 0x7E, 0x00), e4m3(0x38, 0x78, 0x00)},
		{"factor", "2^1", rowOf[fp8.E8M0](128, 3), rowOf[fp8.E8M0](127, 2)},
		{"encoding", "", e4m3(0x80, 0xFF, 0x38), e4m3(0x00, 0x7F, 0x38)},
		{"saturation", "got saturates", e4m3(0x7E, 0xFE, 0x38), e4m3(0x7F, 0xFF, 0x38)},
		{"saturation", "want saturates", rowOf[fp8.E5M2](0xFC), rowOf[fp8.E5M2](0xFB)},
		{"", "", rowOf[fp8.E5M2](0x7C), rowOf[fp8.E5M2](0xFB)},
		{"flush", "got flushes", e4m3(0x00, 0x80, 0x08), e4m3(0x07, 0x82, 0x08)},
		{"flush", "want flushes", e4m3(0x07, 0x08), e4m3(0x00, 0x08)},
		{"rounding", "", e4m3(0x01, 0x02), e4m3(0x00, 0x02)}, // want keeps a subnormal
		{"rounding", "another rounding", e4m3(0x00, 0x00, 0x00, 0x03), e4m3(0x01, 0x01, 0x01, 0x03)},
		{"", "", e4m3(0x00, 0x38), e4m3(0x08, 0x38)},
	} {
		checkCauses(t, mustCompare(t, c.got, c.want, nil), c.kinds, c.words)
	}
}
