package golden_test

import (
	"cmp"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/internal/files/byteorder"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/round"
	"github.com/lowp/lowp/layout"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

// This file is a stand-in for a user's kernel. It reads a case's files as raw
// buffers, and computes in float32 through steps that a bug can replace. It knows
// nothing of how a check finds causes. To add bugs, list them in a file of your own
// and pass the list to runBugs; bugs_test.go has examples.

// A buffer is one matrix of a case's file, as it lies in memory. It is indexed by line (a
// row of A or D, or a column of B) and by k (or block, or column of D), whichever way it is stored.
type buffer struct {
	Type         lowp.Type
	Lines, Depth int // without the padding
	Data         []byte
	KDown        bool          // the file's rows are the k
	Layout       layout.Layout // with the padding counted as elements
	Base         int           // where the matrix starts in a stack
}

// Offset returns the place of an element, which may be padding. Beyond that, a row-major row runs on into the next.
func (b *buffer) Offset(line, k int) int {
	if b.KDown {
		line, k = k, line
	}
	if offset, ok := b.Layout.Offset(line, k); ok {
		return offset
	}
	return line*b.Layout.Cols() + k
}

// CodeAt returns the code at an offset, or 0 outside the buffer.
func (b *buffer) CodeAt(offset int) uint64 {
	if offset += b.Base; offset < 0 || offset*b.Type.StorageBits() >= 8*len(b.Data) {
		return 0
	}
	return native.Load(b.Data, b.Type.StorageBits(), offset)
}

func (b *buffer) Code(line, k int) uint64    { return b.CodeAt(b.Offset(line, k)) }
func (b *buffer) ValueAt(offset int) float32 { return decodeAs(b.Type, b.CodeAt(offset)) }
func (b *buffer) Value(line, k int) float32  { return b.ValueAt(b.Offset(line, k)) }

func decodeAs(t lowp.Type, code uint64) float32 { return float32(format.Of(t).Float64(code)) }

// roundAs returns x rounded to a type, to nearest.
func roundAs(t lowp.Type, x float32) float32 {
	return decodeAs(t, round.Float64(t, float64(x), lowp.Mode{}))
}

// A kernelOperand is A or one B.
type kernelOperand struct {
	IsA           bool
	Codes, Scales *buffer  // Scales is nil if it is plain
	Block         mx.Block // lines × k
	Global        float32  // a factor, also where the file holds a divisor
}

// A standIn computes a case. Each step is right until a bug replaces it; a bug may keep the old one and call it.
type standIn struct {
	golden.Matmul
	A                                      *kernelOperand
	B                                      []*kernelOperand // one for each group
	C, Bias, RowScale, ColScale, ZeroPoint *buffer          // nil if absent. A vector's line is its group.
	Out                                    *buffer          // starts as zeros

	Group   func(row int) int                           // -1 for a row in no group
	Ks      func(row, col int) []int                    // the k to sum, in order
	Element func(o *kernelOperand, line, k int) float32 // without its scale
	Scale   func(o *kernelOperand, line, k int) float32
	Product func(row, col, k int) float32
	Sum     func(products []float32) float64 // a float32, but in an integer product
	Finish  func(sum float64, row, col int) float64
	Round   func(x float64) uint64
	Store   func(row, col int, code uint64)
}

func newStandIn(t testing.TB, dir string) *standIn {
	manifest := succeeded(golden.ReadMatmulManifest(dir))
	k := &standIn{Matmul: manifest.Parameters}
	open := func(name string, kDown bool, matrix int) *buffer {
		f, err := manifest.File(name)
		if err != nil {
			return nil
		}
		l := succeeded(layout.New(f.Layout, f.Type.Packed(), f.Rows, f.Cols, layout.Options{C0: f.C0, PadRows: f.PadRows, PadCols: f.PadCols}))
		rows, cols := l.Padded()
		b := &buffer{Type: f.Type.Packed(), Lines: f.Rows, Depth: f.Cols, KDown: kDown, Base: matrix * l.Len()}
		b.Layout = succeeded(layout.New(f.Layout, b.Type, rows, cols, layout.Options{C0: f.C0}))
		b.Data = succeeded(tensorio.LoadRaw(filepath.Join(dir, name), b.Type, l.Len()*max(f.Batch, 1))).Bytes()
		if kDown {
			b.Lines, b.Depth = b.Depth, b.Lines
		}
		return b
	}
	operand := func(name string, o golden.MatmulOperand, matrix int) *kernelOperand {
		kDown := o.Transpose == (name == "a")
		scalesDown := kDown && !o.ScaleLayout.IsScale() || slices.Contains([]layout.Order{layout.ScaleBND, layout.ScaleBDN, layout.ScaleNN}, o.ScaleLayout)
		own := &kernelOperand{name == "a", open(name+".bin", kDown, matrix), open(name+"_scales.bin", scalesDown, matrix), o.Block, 1}
		if global := open(name+"_global.bin", false, matrix); global != nil && o.Recipe.GlobalDivides() {
			own.Global = 1 / global.ValueAt(0)
		} else if global != nil {
			own.Global = global.ValueAt(0)
		}
		return own
	}
	k.A, k.B = operand("a", k.Matmul.A, 0), []*kernelOperand{operand("b", k.Matmul.B, 0)}
	for g := 1; k.Groups != nil && g < len(k.Groups.Counts); g++ {
		k.B = append(k.B, operand("b", k.Matmul.B, g))
	}
	k.C, k.Bias, k.ZeroPoint = open("c.bin", false, 0), open("bias.bin", false, 0), open("zero_point.bin", false, 0)
	k.RowScale, k.ColScale, k.Out = open("row_scale.bin", false, 0), open("col_scale.bin", false, 0), open("golden.bin", false, 0)
	clear(k.Out.Data)
	k.setRightSteps(open("row_groups.bin", false, 0))
	return k
}

func (k *standIn) setRightSteps(rowGroups *buffer) {
	k.Group = func(row int) int {
		if rowGroups == nil {
			return 0
		}
		return int(rowGroups.ValueAt(row))
	}
	all := upTo(k.K)
	k.Ks = func(int, int) []int { return all }
	k.Element = func(o *kernelOperand, line, i int) float32 { return o.Codes.Value(line, i) }
	k.Scale = func(o *kernelOperand, line, i int) float32 {
		if o.Scales == nil {
			return 1
		}
		return o.Scales.Value(line/o.Block.Rows, i/o.Block.Cols)
	}
	// A line is decoded once, since that takes most of the time.
	type place struct {
		o    *kernelOperand
		line int
	}
	rows := map[place][]float32{}
	value := func(o *kernelOperand, line, i int) float32 { return k.Element(o, line, i) * k.Scale(o, line, i) }
	var last [2]struct {
		place
		values []float32
	}
	cached := func(side int, o *kernelOperand, line, i int) float32 {
		if at := (place{o, line}); last[side].place != at {
			if rows[at] == nil {
				for i := range k.K {
					rows[at] = append(rows[at], value(o, line, i))
				}
			}
			last[side].place, last[side].values = at, rows[at]
		}
		if i < 0 || i >= k.K {
			return value(o, line, i)
		}
		return last[side].values[i]
	}
	k.Product = func(row, col, i int) float32 { return cached(0, k.A, row, i) * cached(1, k.B[k.Group(row)], col, i) }
	k.Sum = func(products []float32) (sum float64) {
		for _, p := range products {
			if sum += float64(p); k.Accumulate != gemm.Int32 {
				sum = float64(float32(sum))
			}
		}
		return sum
	}
	k.Finish = k.finish
	k.Round = func(x float64) uint64 {
		return round.Float64(k.OutType, x, lowp.Mode{Rounding: k.Rounding, Saturate: k.Saturate || k.OutType == lowp.I8})
	}
	k.Store = func(row, col int, code uint64) { k.StoreAt(k.Out.Offset(row, col), code) }
}

// StoreAt writes an output at an offset, unless that is outside the buffer.
func (k *standIn) StoreAt(offset int, code uint64) {
	if bits := k.Out.Type.StorageBits(); offset >= 0 && offset*bits < 8*len(k.Out.Data) {
		native.Store(k.Out.Data, bits, offset, code)
	}
}

// valueOr returns an element of a buffer that may be absent.
func valueOr(b *buffer, line, i int, absent float32) float32 {
	if b == nil {
		return absent
	}
	return b.Value(line, i)
}

func (k *standIn) finish(sum float64, row, col int) float64 {
	group := k.Group(row)
	bias := valueOr(k.Bias, group, col, 0)
	if k.BiasType == lowp.I32 {
		sum, bias = sum+float64(bias), 0
	}
	if k.OutType == lowp.I32 {
		return sum
	}
	first, second := valueOr(k.RowScale, 0, row, 1), valueOr(k.ColScale, group, col, 1)
	if k.Epilogue == gemm.ColumnFirst {
		first, second = second, first
	}
	factor := *k.Alpha * k.A.Global * k.B[group].Global
	for _, o := range []golden.MatmulOperand{k.Matmul.A, k.Matmul.B} {
		if o.Format == mx.INT8 {
			factor /= 64
		}
	}
	x := float32(float32(float32(float32(sum)*factor)*first)*second) + float32(k.Beta*valueOr(k.C, row, col, 0)) + bias
	if k.ZeroPoint != nil {
		return math.RoundToEven(float64(x)) + float64(k.ZeroPoint.Value(group, col))
	}
	return float64(x)
}

func upTo(n int) []int {
	indices := make([]int, n)
	for i := range indices {
		indices[i] = i
	}
	return indices
}

// run computes the result, writes it beside the case, and checks it as lowp check does.
func (k *standIn) run(t testing.TB, dir string) golden.CheckReport {
	var products []float32
	for row := range k.M {
		for col := 0; col < k.N && k.Group(row) >= 0; col++ {
			products = products[:0]
			for _, i := range k.Ks(row, col) {
				products = append(products, k.Product(row, col, i))
			}
			k.Store(row, col, k.Round(k.Finish(k.Sum(products), row, col)))
		}
	}
	path := filepath.Join(dir, "got.bin")
	data := slices.Clone(k.Out.Data)
	byteorder.Swap(data, k.Out.Type.RowBytes(1), false)
	if err := os.WriteFile(path, data, 0o666); err != nil {
		t.Fatal(err)
	}
	return succeeded(golden.CheckCase(t.Context(), dir, path, golden.CheckOptions{}))
}

// A bug is a fault planted in the stand-in kernel.
type bug struct {
	name  string
	on    golden.Matmul // its fills, if zero, are a probe
	plant func(k *standIn)
	want  []golden.CauseKind // any of these is the right name for it; with none, any cause is wrong
	words string             // that the cause must hold, such as the place
}

// runBugs requires that each bug fails its check and gets no wrong cause, and that the right kernel
// passes on the same case. It returns the names of those that get no cause, although they want one.
func runBugs(t *testing.T, bugs []bug) (unnamed []string) {
	dirs := map[golden.Matmul]string{}
	for _, b := range bugs {
		b.on.A.Fill, b.on.B.Fill = cmp.Or(b.on.A.Fill, golden.Probe(0)), cmp.Or(b.on.B.Fill, golden.Probe(0))
		dir, written := dirs[b.on]
		if !written {
			dir = t.TempDir()
			succeeded(b.on.Write(t.Context(), dir))
			if dirs[b.on] = dir; !newStandIn(t, dir).run(t, dir).Pass {
				t.Errorf("%s: the kernel fails without the bug", b.name)
			}
		}
		k := newStandIn(t, dir)
		b.plant(k)
		switch r := k.run(t, dir); {
		case r.Pass:
			t.Errorf("%s: passes", b.name)
		case len(r.Causes) == 0:
			if t.Logf("%s: no cause: %s", b.name, r.Detail); b.want != nil {
				unnamed = append(unnamed, b.name)
			}
		case len(r.Causes) > 1 || !slices.Contains(b.want, r.Causes[0].Kind) || !strings.Contains(r.Causes[0].Detail, b.words):
			t.Errorf("%s: WRONG CAUSE %+v, want %v with %q", b.name, r.Causes, b.want, b.words)
		default:
			t.Logf("%s: %s: %s", b.name, r.Causes[0].Kind, r.Causes[0].Detail)
		}
	}
	return unnamed
}
