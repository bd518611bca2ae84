package layout_test

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/testing/prop"
	"github.com/lowp/lowp/layout"
)

func ok[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func noise(t lowp.Type, rows, cols int, seed byte) lowp.Matrix {
	m := ok(lowp.NewMatrix(t, rows, cols))
	ok(rand.NewChaCha8([32]byte{seed}).Read(m.Bytes()))
	return m
}

// A shape is the arguments of layout.New.
type shape struct {
	order      layout.Order
	typ        lowp.Type
	rows, cols int
	opt        layout.Options
}

func (s shape) layout() layout.Layout { return ok(layout.New(s.order, s.typ, s.rows, s.cols, s.opt)) }

// formula is the oracle: each order's size and offsets as its vendor writes
// them, with none of the package's tables.
func (s shape) formula() (length int, offset func(r, c int) int) {
	up := func(x, a int) int { return (x + a - 1) / a * a }
	bits := s.typ.Packed().StorageBits()
	c0 := cmp.Or(s.opt.C0, 256/bits)
	R, C := up(s.rows, max(s.opt.PadRows, 1)), up(s.cols, max(s.opt.PadCols, 1))
	switch s.order {
	case layout.NZAcc:
		c0 = 16
	case layout.ScaleZZ, layout.ScaleNN:
		c0 = 2
	}
	switch s.order {
	case layout.ND:
		ld := up(max(C, s.opt.Stride), max(8/bits, 1))
		return R * ld, func(r, c int) int { return r*ld + c }
	case layout.DN:
		ld := up(max(R, s.opt.Stride), max(8/bits, 1))
		return C * ld, func(r, c int) int { return c*ld + r }
	case layout.NZ, layout.NZAcc:
		R, C = up(R, 16), up(C, c0)
		return R * C, func(r, c int) int { return c/c0*R*c0 + r*c0 + c%c0 }
	case layout.ZZ, layout.ScaleZZ:
		R, C = up(R, 16), up(C, c0)
		return R * C, func(r, c int) int { return r/16*16*C + c/c0*16*c0 + r%16*c0 + c%c0 }
	case layout.ZN:
		R, C = up(R, c0), up(C, 16)
		return R * C, func(r, c int) int { return r/c0*C*c0 + c*c0 + r%c0 }
	case layout.NN, layout.ScaleNN:
		R, C = up(R, c0), up(C, 16)
		return R * C, func(r, c int) int { return c/16*16*R + r/c0*16*c0 + c%16*c0 + r%c0 }
	case layout.ScaleAND:
		return R * up(C, 2), func(x, g int) int { return x*up(C, 2) + g }
	case layout.ScaleBDN:
		return C * up(R, 2), func(g, x int) int { return x*up(R, 2) + g }
	case layout.ScaleADN:
		return R * up(C, 2), func(x, g int) int { return g/2*2*R + 2*x + g%2 }
	case layout.ScaleAiter:
		R, C = up(R, 256), up(C, 8)
		return R * C, func(r, c int) int { return r/32*32*C + c/8*256 + c%4*64 + r%16*4 + c%8/4*2 + r%32/16 }
	case layout.ScaleAiterGfx1250:
		R, C = up(R, 32), up(C, 4)
		return R * C, func(r, c int) int { return r/32*32*C + c/4*128 + r%32*4 + c%4 }
	case layout.ScaleDeepGEMM:
		R, C = up(R, 4), up(C, 4)
		return R * C, func(r, c int) int { return c/4*4*R + 4*r + c%4 }
	case layout.Aiter16, layout.Aiter32, layout.AiterGateUp:
		L, w := 16, 128/bits
		if s.order == layout.Aiter32 {
			L = 32
		}
		R, C = up(R, L), up(C, w)
		return R * C, func(r, c int) int {
			band := r / L
			if s.order == layout.AiterGateUp {
				band = r%(R/2)/L*2 + r/(R/2)
			}
			return band*L*C + c/w*w*L + r%L*w + c%w
		}
	case layout.FlashInfer16, layout.FlashInfer32:
		n := 2
		if s.order == layout.FlashInfer32 {
			n = 4
		}
		R, C = up(R, 8*n), up(C, max(8/bits, 1))
		return R * C, func(r, c int) int { return (r/(8*n)*8*n+r%n*8+r%(8*n)/n)*C + c }
	case layout.ScaleBND:
		return C * up(R, 2), func(g, x int) int { return g/2*2*C + 2*x + g%2 }
	}
	R, C = up(R, 128), up(C, 4)
	return R * C, func(r, c int) int { return 512*(r/128*(C/4)+c/4) + 16*(r%32) + 4*(r%128/32) + c%4 }
}

// each visits every element: its place in the plain matrix and in the image.
func (s shape) each(transposed bool, visit func(row, col, offset int)) (length int) {
	length, offset := s.formula()
	batch := max(s.opt.Batch, 1)
	for b := range batch {
		for r := range s.rows {
			for c := range s.cols {
				if transposed {
					visit(b*s.cols+c, r, b*length+offset(r, c))
				} else {
					visit(b*s.rows+r, c, b*length+offset(r, c))
				}
			}
		}
	}
	return batch * length
}

var types = []lowp.Type{lowp.E2M1x2, lowp.E2M1, lowp.E4M3, lowp.BF16, lowp.F32, lowp.F64}

func drawShape(t *rapid.T, typ lowp.Type, rows, cols, batch int) shape {
	s := shape{typ: typ, rows: rows, cols: cols, opt: layout.Options{Batch: batch}}
	s.order = rapid.SampledFrom(layout.Orders()).Filter(func(o layout.Order) bool {
		return (typ.Bits() == 8 || !o.IsScale()) && o != layout.PackedFP6
	}).Draw(t, "order")
	s.opt.PadRows = rapid.SampledFrom([]int{0, 0, 64, 3}).Draw(t, "padRows")
	s.opt.PadCols = rapid.SampledFrom([]int{0, 0, 64, 3}).Draw(t, "padCols")
	switch s.order {
	case layout.NZ, layout.ZN, layout.ZZ, layout.NN:
		s.opt.C0 = rapid.SampledFrom([]int{0, 0, 0, 2, 6, 16, 32}).Draw(t, "c0")
	case layout.AiterGateUp:
		s.opt.PadRows = 32
	case layout.ND, layout.DN:
		s.opt.Stride = rapid.SampledFrom([]int{0, 192, 201}).Draw(t, "stride")
	}
	return s
}

func drawShapes(t *rapid.T) (a, b shape) {
	typ := rapid.SampledFrom(types).Draw(t, "type")
	size := rapid.OneOf(rapid.IntRange(0, 140), rapid.SampledFrom([]int{16, 32, 64, 65, 128}))
	rows, cols, batch := size.Draw(t, "rows"), size.Draw(t, "cols"), rapid.IntRange(0, 2).Draw(t, "batch")
	return drawShape(t, typ, rows, cols, batch), drawShape(t, typ, rows, cols, batch)
}

// checkMoves packs a strided view over old data, and unpacks an image whose
// padding is noise into another view. Every byte of both buffers must be right.
func (s shape) checkMoves(transposed bool, margin int) error {
	l := s.layout()
	if transposed {
		l = l.Transposed()
	}
	rows, cols, bits := l.Batch()*l.Rows(), l.Cols(), s.typ.Packed().StorageBits()
	parent := noise(s.typ, rows+margin, cols+2*margin, 1)
	plain, image := parent.Sub(margin, margin, rows, cols), noise(s.typ.Packed(), 1, l.Len(), 2)
	dirty := noise(s.typ.Packed(), 1, l.Len(), 3)
	wantImage, wantParent, stride := make([]byte, l.Size()), bytes.Clone(parent.Bytes()), parent.Stride()
	plainBits, dirtyBytes, mask := s.typ.StorageBits(), dirty.Bytes(), ^uint64(0)>>(64-bits)
	if s.order == layout.ScaleAiter || s.order == layout.ScaleAiterGfx1250 {
		wantImage = bytes.Repeat([]byte{127}, l.Size())
	}
	s.each(transposed, func(row, col, offset int) {
		i := (row+margin)*stride + col + margin
		native.Store(wantImage, bits, offset, native.Load(wantParent, plainBits, i)&mask)
		native.Store(wantParent, plainBits, i, native.Load(dirtyBytes, bits, offset))
	})
	if err := l.PackInto(image, plain); err != nil || !bytes.Equal(image.Bytes(), wantImage) {
		return fmt.Errorf("PackInto is wrong for %v with %+v (error: %w)", l, s.opt, err)
	}
	if err := l.UnpackInto(plain, dirty); err != nil || !bytes.Equal(parent.Bytes(), wantParent) {
		return fmt.Errorf("UnpackInto is wrong for %v with %+v (error: %w)", l, s.opt, err)
	}
	return nil
}

func TestMovesFollowTheFormulas(t *testing.T) {
	prop.Check(t, func(t *rapid.T) {
		a, b := drawShapes(t)
		margin := 2 * rapid.IntRange(0, 1).Draw(t, "margin")
		if err := cmp.Or(a.checkMoves(false, margin), a.checkMoves(true, margin), b.checkMoves(false, 0), b.checkMoves(true, 0)); err != nil {
			t.Fatal(err)
		}
	})
}

// These shapes span several blocks each way, with ragged last ones.
func TestMovesAcrossBlocks(t *testing.T) {
	for _, typ := range []lowp.Type{lowp.E2M1x2, lowp.U8, lowp.F16, lowp.F32} {
		long := 8*4200/typ.Bits() + 1
		for _, order := range layout.Orders() {
			if order >= layout.ScaleAND && typ != lowp.U8 || order == layout.PackedFP6 || order == layout.AiterGateUp {
				continue
			}
			wide, tall := shape{order: order, typ: typ, rows: 131, cols: long}, shape{order: order, typ: typ, rows: long, cols: 131}
			if err := cmp.Or(wide.checkMoves(false, 0), tall.checkMoves(true, 2)); err != nil {
				t.Error(err)
			}
		}
	}
}

// An output of 4 MiB is streamed where it is aligned.
func TestMovesThatStream(t *testing.T) {
	for _, order := range []layout.Order{layout.DN, layout.NZ, layout.NZAcc, layout.ZN, layout.ZZ, layout.NN} {
		s := shape{order: order, typ: lowp.F32, rows: 1040, cols: 1040}
		if err := s.checkMoves(false, 0); err != nil {
			t.Error(err)
		}
	}
}

func TestOffsetAndElement(t *testing.T) {
	prop.Check(t, func(t *rapid.T) {
		s, _ := drawShapes(t)
		l, transposed := s.layout(), rapid.Bool().Draw(t, "transposed")
		if transposed {
			l = l.Transposed()
		}
		elements := 0
		length := s.each(transposed, func(row, col, want int) {
			elements++
			got, inside := l.Offset(row, col)
			r, c, found := l.Element(want)
			if got != want || !inside || r != row || c != col || !found {
				t.Fatalf("%v: (%d, %d) is at %d, want %d, which holds (%d, %d)", l, row, col, got, want, r, c)
			}
		})
		for offset := -1; offset <= length; offset++ {
			if _, _, found := l.Element(offset); found {
				elements--
			}
		}
		rows, cols := l.Padded()
		if elements != 0 || l.Len() != length || l.Batch()*rows*cols != length || l.Size()*8 != length*s.typ.Packed().StorageBits() {
			t.Fatalf("%v: Len %d, want %d; Size %d; padded to %dx%d; %d elements unaccounted for", l, l.Len(), length, l.Size(), rows, cols, elements)
		}
		for _, at := range [][2]int{{-1, 0}, {0, -1}, {l.Batch() * l.Rows(), 0}, {0, l.Cols()}} {
			if _, inside := l.Offset(at[0], at[1]); inside {
				t.Fatalf("%v has an element %v", l, at)
			}
		}
	})
}

func TestConvertAndRoundTrip(t *testing.T) {
	prop.Check(t, func(t *rapid.T) {
		a, b := drawShapes(t)
		from, to := a.layout(), b.layout()
		image := noise(a.typ.Packed(), 1, from.Len(), 4)
		plain := ok(from.Unpack(image))
		converted := ok(layout.Convert(to, image, from))
		if !bytes.Equal(converted.Bytes(), ok(to.Pack(plain)).Bytes()) {
			t.Fatalf("%v to %v differs from unpacking and packing", from, to)
		}
		if back := ok(to.Unpack(converted)); back.Type() != a.typ || !bytes.Equal(back.Bytes(), plain.Bytes()) {
			t.Fatalf("%v does not round-trip", to)
		}
	})
}

func TestRepeatFirstKeepsTheZerosThatWereAskedFor(t *testing.T) {
	scales := []uint8{1, 2, 3, 4, 5, 6}
	for pad, zeroLines := range map[int]int{0: 0, 4: 1, 16: 13} {
		want := slices.Concat(scales, make([]uint8, 2*zeroLines), slices.Repeat(scales[:2], 13-zeroLines))
		zz := ok(layout.New(layout.ScaleZZ, lowp.U8, 3, 2, layout.Options{RepeatFirst: true, PadRows: pad}))
		nn := ok(layout.New(layout.ScaleNN, lowp.U8, 2, 3, layout.Options{RepeatFirst: true, PadCols: pad}))
		for _, l := range []layout.Layout{zz, nn.Transposed()} {
			if got := ok(l.Pack(lowp.MatrixOf(3, 2, scales))).Bytes(); !slices.Equal(got, want) {
				t.Errorf("%v padded to %d: got %v, want %v", l, pad, got, want)
			}
		}
	}
}
