package layout_test

import (
	"bytes"
	"errors"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/testing/oracle"
	"github.com/lowp/lowp/internal/testing/prop"
	"github.com/lowp/lowp/layout"
)

// permuted is numpy's x.reshape(dims).transpose(axes).ravel().
func permuted(x []uint64, dims, axes []int) []uint64 {
	out, index := make([]uint64, len(x)), make([]int, len(dims))
	for i := range out {
		left, from := i, 0
		for _, axis := range slices.Backward(axes) {
			index[axis], left = left%dims[axis], left/dims[axis]
		}
		for axis, n := range dims {
			from = from*n + index[axis]
		}
		out[i] = x[from]
	}
	return out
}

// randomSide returns the dimensions of one side as they are given and as they
// turn out, and a size that they hold.
func randomSide(rng *rand.Rand, even bool) (given, actual []int, size, padded int) {
	padded = 1
	for range 1 + rng.IntN(4) {
		actual = append(actual, []int{1, 2, 2, 3, 4, 8}[rng.IntN(6)])
		padded *= actual[len(actual)-1]
	}
	if even && padded%2 == 1 {
		actual[0], padded = 2*actual[0], 2*padded
	}
	given, size = slices.Clone(actual), padded
	if i := rng.IntN(len(given)+2) - 2; i <= 0 && i != -1 {
		given[0], size = -1, padded-rng.IntN(padded/actual[0])
	} else if i > 0 {
		given[i] = -1
	}
	return given, actual, size, padded
}

func TestPermutationsEqualNumpysRule(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 150 {
		typ := []lowp.Type{lowp.I4x2, lowp.E2M1, lowp.U8, lowp.U8, lowp.BF16, lowp.F32}[rng.IntN(6)]
		givenRows, rowDims, rows, paddedRows := randomSide(rng, false)
		givenCols, colDims, cols, paddedCols := randomSide(rng, typ.Bits() == 4)
		p := layout.Permutation{Rows: givenRows, Cols: givenCols, Axes: rng.Perm(len(rowDims) + len(colDims))}
		if typ == lowp.U8 {
			p.Fill = uint8(rng.Uint32())
		}
		order := ok(layout.DefineOrder(p))
		if again := ok(layout.ParseOrder(string(ok(order.MarshalText())))); again != order {
			t.Fatalf("%v is parsed as %v", order, again)
		}
		const batch = 2
		l := ok(layout.New(order, typ, rows, cols, layout.Options{Batch: batch}))
		src, _ := oracle.Matrix(typ, batch*rows, cols, 2, func(int, int) uint64 { return rng.Uint64() >> (64 - typ.Bits()) })
		var want []uint64
		for b := range batch {
			x := slices.Repeat([]uint64{uint64(p.Fill)}, paddedRows*paddedCols)
			for i := range rows * cols {
				x[i/cols*paddedCols+i%cols] = oracle.Code(src, b*rows+i/cols, i%cols)
			}
			want = append(want, permuted(x, slices.Concat(rowDims, colDims), p.Axes)...)
		}
		wantImage, _ := oracle.Matrix(typ.Packed(), 1, len(want), 0, func(_, i int) uint64 { return want[i] })
		image := noise(typ.Packed(), 1, l.Len(), 1)
		if err := l.PackInto(image, src); err != nil || !bytes.Equal(image.Bytes(), wantImage.Bytes()) {
			t.Fatalf("%v is wrong (%v)", l, err)
		}
		checkWayBack(t, l, image, src)
	}
}

// checkWayBack unpacks an image, and converts it to another order and back.
func checkWayBack(t rapid.TB, l layout.Layout, image, src lowp.Matrix) {
	t.Helper()
	back, mask := ok(l.Unpack(image)), uint64(1)<<src.Type().Bits()-1
	for i := range src.Rows() * src.Cols() {
		row, col := i/src.Cols(), i%src.Cols()
		at, _ := l.Offset(row, col)
		if r, c, _ := l.Element(at); r != row || c != col || oracle.Code(back, row, col) != oracle.Code(src, row, col)&mask {
			t.Fatalf("%v loses element (%d, %d)", l, row, col)
		}
	}
	other := ok(layout.New(layout.ZN, l.Type(), l.Rows(), l.Cols(), layout.Options{Batch: l.Batch()}))
	if again := ok(layout.Convert(l, ok(layout.Convert(other, image, l)), other)); !bytes.Equal(again.Bytes(), image.Bytes()) {
		t.Fatalf("%v does not come back from %v", l, other)
	}
}

func TestPackedFP6IsALittleEndianStream(t *testing.T) {
	prop.Check(t, func(t *rapid.T) {
		rows, cols := rapid.IntRange(1, 3).Draw(t, "rows"), rapid.IntRange(1, 70).Draw(t, "cols")
		src, padded := noise(lowp.E3M2, rows, cols, 1), (cols+3)/4*4 // with noise in the unused bits
		stream := new(big.Int)
		for i, code := range src.Bytes() {
			stream.Or(stream, new(big.Int).Lsh(big.NewInt(int64(code&63)), uint(6*(i/cols*padded+i%cols))))
		}
		want := stream.FillBytes(make([]byte, rows*padded*6/8))
		slices.Reverse(want)
		l := ok(layout.New(layout.PackedFP6, lowp.E3M2, rows, cols, layout.Options{}))
		image := ok(l.Pack(src))
		if image.Type() != lowp.U8 || image.Rows() != rows || l.Size() != len(want) || !bytes.Equal(image.Bytes(), want) {
			t.Fatalf("%v is %v, %x; want %x", l, image, image.Bytes(), want)
		}
		checkWayBack(t, l, image, src)
	})
}

func TestBadPermutationsNameTheCause(t *testing.T) {
	for text, cause := range map[string]string{
		"permute:": "as in", "permute:-1x16:0,1": "as in", "permute:-1,-1:0,1:fill=256": "as in", "permute:-1,-1:0,0": "each once",
		"permute:-1,-1:0,1,2": "each once", "permute:-1x-1,4:0,1,2": "one -1", "permute:0,4:0,1": "at least 1",
		"permute:65536x65536,4:0,1,2": "multiply", "permute:2x2x2x2x2,2x2x2x2:0,1,2,3,4,5,6,7,8": "8 in all",
	} {
		if _, err := layout.ParseOrder(text); !errors.Is(err, lowp.ErrOption) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s gives %v, want %q in it", text, err, cause)
		}
	}
	for cause, s := range map[string]shape{
		"a multiple of 32": {order: layout.AiterGateUp, typ: lowp.U8, rows: 48, cols: 16},
		"is for 6":         {order: ok(layout.ParseOrder("permute:2x3,-1:1,0,2")), typ: lowp.U8, rows: 5, cols: 16},
		"whole bytes":      {order: ok(layout.ParseOrder("permute:-1,3:1,0")), typ: lowp.I4, rows: 4, cols: 3},
		"6-bit":            {order: layout.PackedFP6, typ: lowp.E4M3, rows: 4, cols: 4},
		"no code of":       {order: ok(layout.ParseOrder("permute:-1,-1:1,0:fill=127")), typ: lowp.F16, rows: 4, cols: 4},
	} {
		if _, err := layout.New(s.order, s.typ, s.rows, s.cols, s.opt); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%v gives %v, want %q in it", s.order, err, cause)
		}
	}
}
