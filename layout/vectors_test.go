package layout_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/testing/vectors"
	"github.com/lowp/lowp/layout"
)

// checkPair compares both directions with another implementation's files. Whole
// elements move, so the machine's byte order does not matter.
func checkPair(t *testing.T, l layout.Layout, plainFile, imageFile string) {
	t.Helper()
	plain := lowp.MatrixOfBytes(l.Type(), l.Rows(), l.Cols(), vectors.Bytes(t, plainFile))
	want := vectors.Bytes(t, imageFile)
	if got := ok(l.Pack(plain)); !bytes.Equal(got.Bytes(), want) {
		t.Errorf("%v differs from %s", l, imageFile)
	}
	if got := ok(l.Unpack(lowp.MatrixOfBytes(l.Type(), 1, l.Len(), want))); !bytes.Equal(got.Bytes(), plain.Bytes()) {
		t.Errorf("undoing %v differs from %s", l, plainFile)
	}
}

func TestAscendVectors(t *testing.T) {
	byBits := map[int]lowp.Type{4: lowp.E2M1x2, 8: lowp.U8, 16: lowp.U16, 32: lowp.U32}
	for _, row := range vectors.Table(t, "layout/cases.tsv") {
		l := ok(layout.New(ok(layout.ParseOrder(row["layout"])), byBits[row.Int(t, "bits")], row.Int(t, "rows"), row.Int(t, "cols"), layout.Options{}))
		if row["transposed"] == "1" {
			l = l.Transposed()
		}
		checkPair(t, l, "layout/"+row["name"]+".in.bin", "layout/"+row["name"]+".out.bin")
	}
}

func TestPairToFractalVectors(t *testing.T) {
	for _, c := range []struct {
		from, to   layout.Order
		rows, cols int
		in, out    string
	}{
		{layout.ScaleADN, layout.ScaleZZ, 35, 5, "scale_a_dn_b8_35x5", "scale_zz_b8_35x5"},
		{layout.ScaleBND, layout.ScaleNN, 5, 37, "scale_b_nd_b8_5x37", "scale_nn_b8_5x37"},
	} {
		from, to := scales(c.from, c.rows, c.cols), scales(c.to, c.rows, c.cols)
		src := lowp.MatrixOf(1, from.Len(), vectors.Bytes(t, "layout/"+c.in+".out.bin"))
		if got := ok(layout.Convert(to, src, from)); !bytes.Equal(got.Bytes(), vectors.Bytes(t, "layout/"+c.out+".out.bin")) {
			t.Errorf("%v to %v differs", from, to)
		}
	}
}

func TestTorchAOVectors(t *testing.T) {
	seen := 0
	for _, row := range vectors.Table(t, "mx/cases.tsv") {
		if row["kind"] == "swizzle" {
			seen++
			checkPair(t, scales(layout.Scale128x4, row.Int(t, "rows"), row.Int(t, "cols")), "mx/"+row["input"], "mx/"+row["name"]+".scales.bin")
		}
	}
	if seen == 0 {
		t.Error("no 128x4 cases")
	}
}

func TestAiterAndDeepGEMMVectors(t *testing.T) {
	const aiter, deepGEMM = "quantisers/aiter_shuffle/", "quantisers/deepgemm_scale_layout/"
	for order, image := range map[layout.Order]string{layout.Aiter16: "w_16x16", layout.Aiter32: "w_32x16", layout.AiterGateUp: "w_gate_up"} {
		for typ, cols := range map[lowp.Type]int{lowp.E2M1x2: 256, lowp.U8: 128, lowp.BF16: 64} {
			checkPair(t, shape{order: order, typ: typ, rows: 64, cols: cols}.layout(), aiter+"w.bin", aiter+image+".bin")
		}
	}
	for _, order := range []layout.Order{layout.ScaleAiter, ok(layout.ParseOrder("permute:8x2x16,2x2x4:0,3,5,2,4,1"))} {
		checkPair(t, scales(order, 256, 16), aiter+"scales.bin", aiter+"scales_shuffled.bin")
	}
	checkPair(t, scales(layout.ScaleDeepGEMM, 38, 10), deepGEMM+"scales.bin", deepGEMM+"image.bin")
}

func scales(order layout.Order, rows, cols int) layout.Layout {
	return shape{order: order, typ: lowp.U8, rows: rows, cols: cols}.layout()
}

func TestKnownOffsets(t *testing.T) {
	for _, c := range []struct {
		shape
		row, col, offset, size int
	}{
		{shape{layout.NZ, lowp.E4M3, 40, 70, layout.Options{}}, 35, 37, 2661, 4608},
		{shape{layout.ZZ, lowp.E4M3, 40, 70, layout.Options{}}, 35, 37, 3685, 4608},
		{shape{layout.ZN, lowp.E4M3, 40, 70, layout.Options{}}, 35, 37, 3747, 5120},
		{shape{layout.NN, lowp.E4M3, 40, 70, layout.Options{}}, 35, 37, 2723, 5120},
		{shape{layout.NZAcc, lowp.F32, 18, 21, layout.Options{}}, 17, 20, 788, 4096},
		{shape{layout.NZ, lowp.F32, 18, 21, layout.Options{}}, 17, 20, 652, 3072},
		{shape{layout.NZ, lowp.E2M1x2, 19, 131, layout.Options{}}, 2, 67, 2179, 3072},
		{shape{layout.NZ, lowp.E4M3, 96, 40, layout.Options{PadRows: 64}}, 0, 32, 128 * 32, 128 * 64},
	} {
		l := c.layout()
		if got, _ := l.Offset(c.row, c.col); got != c.offset || l.Size() != c.size {
			t.Errorf("%v: offset %d in %d bytes, want %d in %d", l, got, l.Size(), c.offset, c.size)
		}
	}
}

func TestND2ScaleZZ(t *testing.T) {
	src := bytes.Repeat([]byte{0xFF}, 3*32)
	for i := range 12 {
		src[i/4*32+i%4] = byte(i + 1)
	}
	want := slices.Concat([]byte{1, 2, 5, 6, 9, 10}, bytes.Repeat([]byte{1, 2}, 13), []byte{3, 4, 7, 8, 11, 12}, bytes.Repeat([]byte{3, 4}, 13))
	opt := layout.Options{RepeatFirst: true}
	for _, l := range []layout.Layout{
		shape{layout.ScaleZZ, lowp.U8, 3, 4, opt}.layout(),
		shape{layout.ScaleNN, lowp.U8, 4, 3, opt}.layout().Transposed(),
	} {
		if got := ok(l.Pack(lowp.MatrixOf(3, 4, src).WithStride(32))); !bytes.Equal(got.Bytes(), want) {
			t.Errorf("%v: got %v, want %v", l, got.Bytes(), want)
		}
	}
}

func TestCopyUbNZ2NZForScale(t *testing.T) {
	blocks := func(numbers ...byte) (data []byte) {
		for _, n := range numbers {
			data = append(data, bytes.Repeat([]byte{n}, 32)...)
		}
		return data
	}
	got := ok(layout.Convert(scales(layout.ScaleZZ, 32, 4), lowp.MatrixOf(4, 32, blocks(0, 1, 2, 3)), scales(layout.ScaleADN, 32, 4)))
	if !bytes.Equal(got.Bytes(), blocks(0, 2, 1, 3)) {
		t.Errorf("got %v", got.Bytes())
	}
}
