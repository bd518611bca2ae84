package bank_test

import (
	"errors"
	"fmt"
	"math"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/testing/vectors"
	"github.com/lowp/lowp/layout/bank"
)

// checkMap compares m, its inverse and its transpose with a closed formula.
func checkMap(t *testing.T, m bank.LaneMap, rows, cols, lanes int, formula func(l, r int) (row, col int)) {
	t.Helper()
	if m.Rows() != rows || m.Cols() != cols || m.Lanes() != lanes || m.Elements() != rows*cols/lanes {
		t.Fatalf("%dx%d: got %dx%d in %d lanes of %d", rows, cols, m.Rows(), m.Cols(), m.Lanes(), m.Elements())
	}
	transposed := m.Transposed()
	for l := range lanes {
		for r := range m.Elements() {
			wantRow, wantCol := formula(l, r)
			row, col, ok := m.At(l, r)
			lane, elem, found := m.Find(wantRow, wantCol)
			tRow, tCol, _ := transposed.At(l, r)
			if !ok || !found || row != wantRow || col != wantCol || lane != l || elem != r || tRow != col || tCol != row {
				t.Fatalf("%dx%d, lane %d, element %d: at (%d, %d), want (%d, %d); found in lane %d, element %d", rows, cols, l, r, row, col, wantRow, wantCol, lane, elem)
			}
		}
	}
	for _, outside := range [][4]int{{-1, 0, -1, 0}, {0, -1, 0, -1}, {lanes, 0, rows, 0}, {0, m.Elements(), 0, cols}} {
		_, _, ok := m.At(outside[0], outside[1])
		if _, _, found := m.Find(outside[2], outside[3]); ok || found {
			t.Errorf("%dx%d: %v is inside", rows, cols, outside)
		}
	}
}

func TestLaneMapsFollowTheirFormulas(t *testing.T) {
	checkMap(t, must(bank.MFMA(32, 32)), 32, 32, 64, func(l, r int) (int, int) { return 8*(r/4) + 4*(l/32) + r%4, l % 32 })
	checkMap(t, must(bank.MFMA(16, 16)), 16, 16, 64, func(l, r int) (int, int) { return 4*(l/16) + r, l % 16 })
	checkMap(t, must(bank.MFMA(4, 64)), 4, 64, 64, func(l, r int) (int, int) { return r, l })
	checkMap(t, must(bank.MFMA(64, 4)), 64, 4, 64, func(l, r int) (int, int) { return 4*(l/4) + r, l % 4 })
	checkMap(t, bank.MMA(), 16, 8, 32, func(l, r int) (int, int) { return l/4 + 8*(r/2), 2*(l%4) + r%2 })
	for _, n := range []int{8, 24, 64, 200, 256} {
		checkMap(t, must(bank.WGMMA(n)), 64, n, 128, func(l, r int) (int, int) {
			return 16*(l/32) + l%32/4 + 8*(r/2%2), 8*(r/4) + 2*(l%4) + r%2
		})
	}
	checkMap(t, must(bank.MFMAOperand(4, 4)), 64, 4, 64, func(l, e int) (int, int) { return l, e })
	for _, size := range []int{16, 32} {
		for _, held := range []int{1, 2, 4, 8} {
			k := held * 64 / size
			checkMap(t, must(bank.MFMAOperand(size, k)), size, k, 64, func(l, e int) (int, int) { return l % size, held*(l/size) + e })
		}
	}
}

func TestLaneMapsMatchAMDsCalculator(t *testing.T) {
	check := func(file string, m bank.LaneMap, bits int, stacked bool) {
		rows := vectors.Table(t, "mfma/"+file+".tsv")
		if len(rows) != m.Rows()*m.Cols() {
			t.Errorf("%s has %d elements, the map %d", file, len(rows), m.Rows()*m.Cols())
		}
		for _, r := range rows {
			elem, wantRow, wantCol := r.Int(t, "elem"), r.Int(t, "row"), r.Int(t, "col")
			if stacked {
				wantRow += 4 * r.Int(t, "block")
			} else {
				wantCol += 4 * r.Int(t, "block")
			}
			row, col, ok := m.At(r.Int(t, "lane"), elem)
			if !ok || row != wantRow || col != wantCol || r.Int(t, "reg") != elem*bits/32 || r.Int(t, "bit") != elem*bits%32 {
				t.Fatalf("%s: %v is at (%d, %d)", file, r, row, col)
			}
		}
	}
	for _, s := range [][2]int{{32, 32}, {16, 16}, {4, 64}, {64, 4}} {
		check(fmt.Sprintf("d_%dx%d", s[0], s[1]), must(bank.MFMA(s[0], s[1])), 32, false)
	}
	check("d_4x4_16b", must(bank.MFMA(64, 4)), 32, true)
	for _, c := range []struct {
		size, k, bits int
		types         string
	}{{16, 16, 16, "f16"}, {16, 32, 8, "fp8_fp8"}, {16, 4, 32, "f32"}, {32, 16, 8, "fp8_fp8"}, {32, 2, 32, "f32"}, {32, 8, 16, "f16"}, {4, 4, 16, "16b_f16"}} {
		name, a := fmt.Sprintf("%dx%dx%d_%s", c.size, c.size, c.k, c.types), must(bank.MFMAOperand(c.size, c.k))
		check("a_"+name, a, c.bits, true)
		check("b_"+name, a.Transposed(), c.bits, false)
	}
}

func TestUnknownLaneMaps(t *testing.T) {
	for _, s := range [][2]int{{0, 0}, {-16, 260}, {32, 12}, {16, 3}, {4, 7}, {math.MaxInt, math.MaxInt}} {
		_, mfmaErr := bank.MFMA(s[0], s[1])
		_, operandErr := bank.MFMAOperand(s[0], s[1])
		_, wgmmaErr := bank.WGMMA(s[1])
		if !errors.Is(mfmaErr, lowp.ErrShape) || !errors.Is(operandErr, lowp.ErrShape) || !errors.Is(wgmmaErr, lowp.ErrShape) {
			t.Errorf("%v: got %v, %v and %v", s, mfmaErr, operandErr, wgmmaErr)
		}
	}
	var zero bank.LaneMap
	_, _, ok := zero.At(0, 0)
	if _, _, found := zero.Transposed().Find(0, 0); ok || found || zero.Rows()+zero.Cols()+zero.Lanes()+zero.Elements() != 0 {
		t.Error("the zero LaneMap is not empty")
	}
}
