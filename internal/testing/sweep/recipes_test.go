package sweep

import (
	"fmt"
	"path"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/golden/ascend"
	"github.com/lowp/lowp/layout"
	"github.com/lowp/lowp/layout/bank"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

// A recipe draws those arguments of a call that have to fit each other, in order.
// Each goes to the next parameter of its type, and the other parameters get usual values.
type recipe func(*draw) []any

// out marks an argument that a successful call may write.
type out struct{ value any }

func list(args ...any) []any { return args }

// oneOf is the recipe for a single argument.
func oneOf[T any](values ...T) recipe { return func(d *draw) []any { return list(pick(d, values...)) } }

// allocating is r for the form that returns its result.
func allocating(r recipe) recipe {
	return func(d *draw) []any {
		return slices.DeleteFunc(r(d), func(x any) bool { _, ok := x.(out); return ok })
	}
}

// checking is r for a call that only looks at the output.
func checking(r recipe) recipe {
	return func(d *draw) []any {
		args := r(d)
		for i, x := range args {
			if o, ok := x.(out); ok {
				args[i] = o.value
			}
		}
		return args
	}
}

func swapIf(swap bool, a, b int) (int, int) {
	if swap {
		return b, a
	}
	return a, b
}

func element(d *draw) []any {
	m := d.anyMatrix()
	return list(m, d.between(0, max(m.Rows()-1, 0)), d.between(0, max(m.Cols()-1, 0)))
}

func typed(t lowp.Type) recipe {
	return func(d *draw) []any { return list(d.matrix(t, d.size(), d.size())) }
}

func twoSlices[D, S lowp.Element](d *draw) []any {
	n := 2 * d.size()
	length := func(t lowp.Type) int { return t.RowBytes(n) / t.RowBytes(1) }
	return list(out{sliceOf[D](d, length(lowp.TypeOf[D]()))}, sliceOf[S](d, length(lowp.TypeOf[S]())))
}

func conversion(d *draw) []any {
	src, mode := d.anyMatrix(), usual[lowp.Mode](d)
	opt := cvt.Options{Workers: d.between(0, 3), Counts: usual[*cvt.Counts](d)}
	if d.oneIn(5) {
		mode.Rounding = lowp.Stochastic
		opt.Noise = &cvt.Noise{Bits: sliceOf[uint32](d, src.Rows()*src.Cols()), Cut: usual[cvt.Cut](d)}
	}
	return list(out{pick(d, d.shaped(src.Rows(), src.Cols()), d.floats(src.Rows(), src.Cols()), src)}, src, mode, opt)
}

func copying(d *draw) []any {
	src := d.anyMatrix()
	return list(out{d.matrix(src.Type(), src.Rows(), src.Cols())}, src)
}

func (d *draw) quantizeOptions(f mx.Format) mx.Options {
	opt := mx.Options{Workers: d.between(0, 3)}
	switch {
	case f == mx.NVFP4:
		opt.Recipe = usual[mx.Recipe](d)
	case f.Scale() == lowp.E8M0:
		opt.Rule = usual[mx.Rule](d)
	}
	return opt
}

func quantization(d *draw) []any {
	f, src := usual[mx.Format](d), d.anyMatrix()
	return list(src, f, d.quantizeOptions(f))
}

func quantizationInto(d *draw) []any {
	dst := usual[mx.Matrix](d)
	return list(out{&dst}, d.shaped(dst.Rows(), dst.Cols()), d.quantizeOptions(dst.Format()))
}

func dequantization(d *draw) []any {
	src := usual[mx.Matrix](d)
	return list(out{d.shaped(src.Rows(), src.Cols())}, src)
}

func measurement(d *draw) []any {
	q := usual[mx.Matrix](d)
	return list(q, d.shaped(q.Rows(), q.Cols()))
}

func fnuz(d *draw) []any {
	rows, cols := d.shape()
	src := d.scaled(pick(d, mx.FP8, mx.ScaledE4M3), rows, cols)
	scales := src.Scales()
	dst := mx.Wrap(d.matrix(lowp.E4M3FNUZ, rows, cols), d.matrix(scales.Type(), scales.Rows(), scales.Cols()), src.Block())
	return list(out{&dst}, src)
}

// productShape returns M, N and K. Where one is huge the others are zero, so that every matrix is empty.
func (d *draw) productShape() (m, n, k int) {
	size := [3]int{d.size(), d.size(), d.size()}
	if d.oneIn(16) {
		size = [3]int{}
		size[d.between(0, 2)] = d.huge()
	}
	return size[0], size[1], size[2]
}

func product(d *draw) []any {
	m, n, k := d.productShape()
	dst := d.floats(m, n)
	opt := gemm.Options{
		TransA: d.oneIn(2), TransB: d.oneIn(2), Alpha: maybe(d, new(float32(-2))), Accumulate: d.accumulation(),
		Epilogue: usual[gemm.Epilogue](d), Mode: usual[lowp.Mode](d), Workers: d.between(0, 3),
	}
	if d.oneIn(3) {
		opt.Beta, opt.C = pick[float32](d, 1, 0.5), pick(d, d.floats(m, n), dst)
	}
	if d.oneIn(3) && max(m, n) < maxArena {
		opt.Bias = maybe(d, d.floats(swapIf(d.oneIn(2), 1, n)))
		opt.RowScale, opt.ColScale = maybe(d, d.matrix(lowp.F32, m, 1)), maybe(d, d.matrix(lowp.BF16, 1, pick(d, n, 1)))
	}
	operand := d.operand
	if _, ok := opt.Accumulate.(gemm.Chip); ok && !d.oneIn(4) {
		model := pick(d, gemm.ChipModels()...)
		t := pick(d, model.Types...)
		opt.Accumulate, operand = d.chip(model), func(rows, cols int) lowp.Operand { return d.matrix(t, rows, cols) }
	}
	a, b := operand(swapIf(opt.TransA, m, k)), operand(swapIf(opt.TransB, k, n))
	if p, err := gemm.Prepare(b, opt.TransB); err == nil && d.oneIn(6) {
		b, opt.TransB = p, false
	}
	return list(out{dst}, a, b, opt)
}

func bounds(d *draw) []any {
	args := product(d)
	dst := args[0].(out).value.(lowp.Matrix)
	end := func() out { return out{d.matrix(lowp.F64, dst.Rows(), dst.Cols())} }
	return append(list(end(), end()), args[1:]...)
}

func identification(d *draw) []any {
	return append(checking(product)(d), gemm.IdentifyOptions{Samples: d.between(1, 8)})
}

func (d *draw) image(l layout.Layout) lowp.Matrix { return d.dense(l.Type().Packed(), 1, l.Len()) }

func (d *draw) unpacked(l layout.Layout) lowp.Matrix {
	return d.matrix(l.Type(), l.Batch()*l.Rows(), l.Cols())
}

func newLayout(d *draw) []any {
	rows, cols := d.shape()
	return list(rows, cols, maybe(d, usual[layout.Options](d)))
}

func packing(d *draw) []any {
	l := usual[layout.Layout](d)
	l = pick(d, l, l.Transposed())
	return list(l, out{d.image(l)}, d.unpacked(l))
}

func unpacking(d *draw) []any {
	l := usual[layout.Layout](d)
	l = pick(d, l, l.Transposed())
	return list(l, out{d.unpacked(l)}, d.image(l))
}

func relayout(d *draw) []any {
	from := usual[layout.Layout](d)
	to := d.layout(from.Type(), from.Rows(), from.Cols())
	return list(out{d.image(to)}, to, d.image(from), from)
}

func newSwizzle(d *draw) []any { return list(d.between(0, 3), d.between(0, 6), pick(d, 3, -3, 4)) }

func swizzling(d *draw) []any {
	t, rows, cols := usual[lowp.Type](d), pick(d, 8, 16, 0), pick(d, 256, 128)
	return list(out{d.matrix(t, rows, cols)}, d.matrix(t, rows, cols))
}

// padded returns a padding, a tile, and its image.
func (d *draw) padded() (p layout.Padding, tile, image lowp.Matrix) {
	p, tile = layout.Padding{Bytes: 8 * d.between(0, 3), Rows: d.between(0, 4)}, d.anyMatrix()
	t := tile.Type()
	return p, tile, d.dense(t, 1, orZero(p.Size(tile.Rows(), t.RowBytes(tile.Cols())))*8/t.StorageBits())
}

func padding(d *draw) []any {
	p, tile, image := d.padded()
	return list(p, out{image}, tile)
}

func unpadding(d *draw) []any {
	p, tile, image := d.padded()
	return list(p, image, tile.Rows(), tile.Cols())
}

func unpaddingInto(d *draw) []any {
	p, tile, image := d.padded()
	return list(p, out{tile}, image)
}

func mfma(d *draw) []any {
	return pick(d, list(16, 16), list(32, 32), list(32, 8), list(4, 4), list(4, 64))
}

func configName(d *draw) []any { return list(pick(d, orZero(bank.Suite(bank.GFX942))...).Name) }

func simulation(d *draw) []any {
	c := usual[bank.CShuffle](d)
	p := orZero(c.Pattern())
	rows, cols, lanes := p.Rows, p.RowBytes/c.Type.RowBytes(1), 64*c.WaveRows*c.WaveCols
	return list(c, out{d.matrix(c.Type, rows, cols)}, d.matrix(c.Type, lanes, rows*cols/lanes))
}

func comparison(d *draw) []any {
	got := d.anyMatrix()
	return list(got, pick(d, d.matrix(got.Type(), got.Rows(), got.Cols()), got, d.shaped(got.Rows(), got.Cols())))
}

func comparisonWithOptions(d *draw) []any {
	opt := golden.CompareOptions{Tolerance: usual[golden.Tolerance](d), Worst: d.size()}
	if d.oneIn(3) {
		opt.GotLayout = usual[layout.Layout](d)
		return list(d.image(opt.GotLayout), d.unpacked(opt.GotLayout), opt)
	}
	return append(comparison(d), opt)
}

func (d *draw) matmulCase() golden.Matmul {
	operand := func() golden.MatmulOperand {
		o := golden.MatmulOperand{Fill: maybe(d, usual[golden.Fill](d)), Transpose: d.oneIn(2), Layout: pick(d, layout.ND, layout.NZ, layout.DN)}
		if d.oneIn(2) {
			o.Type = pick(d, factorTypes...)
		} else {
			o.Format, o.ScaleLayout = usual[mx.Format](d), maybe(d, usual[layout.Order](d))
		}
		return o
	}
	c := golden.Matmul{
		Name: fmt.Sprint("case", d.size()), A: operand(), B: operand(), PadK: maybe(d, 64), Beta: maybe[float32](d, 2), Bias: d.oneIn(2),
		OutType: maybe(d, lowp.BF16), OutLayout: maybe(d, layout.NZAcc),
	}
	c.M, c.N, c.K = d.productShape()
	return c
}

func folder(d *draw) []any { return list(out{pick(d, "out", "new/out", ".")}) }

func matmulFolders(d *draw) []any { return append(folder(d), []golden.Matmul{d.matmulCase()}) }

func tcvt(d *draw) []any {
	rows, cols := d.shape()
	opt := ascend.TCVTOptions{
		Saturate: maybe(d, new(true)), Valid: maybe(d, &ascend.Region{Rows: rows / 2, Cols: d.between(0, cols)}), Counts: usual[*cvt.Counts](d),
	}
	dst := d.matrix(pick(d, lowp.F32, lowp.E2M1x2, lowp.F16, lowp.E4M3, lowp.I32, lowp.HiF8), rows, cols)
	return list(out{dst}, d.matrix(pick(d, lowp.BF16, lowp.F32), rows, cols), opt)
}

// mxScales returns enough scales for so many lines along K, in the line form or the pair form.
func (d *draw) mxScales(lines, k int) []byte {
	l := orZero(layout.New(layout.ScaleAND, lowp.E8M0, lines, k/32+min(k%32, 1), layout.Options{}))
	return d.buffer(l.Size(), 1)
}

func ascendMatmul(d *draw) []any {
	m, n, k := d.productShape()
	t := pick(d, lowp.E4M3, lowp.E2M1x2, lowp.E5M2)
	operand := func(rows, cols, lines int) ascend.MatmulOperand {
		o := ascend.MatmulOperand{Layout: maybe(d, layout.NZ), Transpose: d.oneIn(2), Scales: d.mxScales(lines, k)}
		rows, cols = swapIf(o.Transpose, rows, cols)
		if o.Codes = d.matrix(t, rows, cols); o.Layout == layout.NZ {
			o.Codes = d.image(orZero(layout.New(layout.NZ, t, rows, cols, layout.Options{})))
		}
		return o
	}
	opt, dst := ascend.MatmulOptions{M: m, N: n, K: k, Bias: maybe(d, d.matrix(lowp.F32, 1, n))}, d.matrix(lowp.F32, m, n)
	if d.oneIn(2) {
		opt.OutLayout = pick(d, layout.NZAcc, layout.NZ)
		dst = d.image(orZero(layout.New(opt.OutLayout, lowp.F32, m, n, layout.Options{})))
	}
	return list(out{dst}, operand(m, k, m), operand(k, n, n), opt)
}

func ltMatmul(d *draw) []any {
	m, n, k := d.productShape()
	t, dst := pick(d, lowp.F32, lowp.E4M3, lowp.E2M1x2), d.matrix(lowp.F32, m, n)
	opt := ascend.LtOptions{TransA: d.oneIn(2), TransB: d.oneIn(2), Reference: usual[ascend.Reference](d)}
	if t != lowp.F32 {
		k = max(k&^31, min(k, 1)*32)
		opt.ScalesA, opt.ScalesB = d.mxScales(m, k), d.mxScales(n, k)
	}
	if d.oneIn(2) {
		opt.Beta, opt.C = 2, pick(d, d.matrix(lowp.F32, m, n), dst)
	}
	operand := func(rows, cols int) lowp.Matrix { return d.matrix(t, rows, cols) }
	return list(out{dst}, operand(swapIf(opt.TransA, m, k)), operand(swapIf(opt.TransB, k, n)), opt)
}

func (d *draw) ltCase() ascend.LtCase {
	t := pick(d, lowp.F32, lowp.E4M3, lowp.E2M1x2)
	c := ascend.LtCase{Name: "case", TypeA: t, TypeB: t, TransA: d.oneIn(2), TransB: d.oneIn(2), Beta: maybe[float32](d, 1)}
	if c.M, c.N, c.K = d.productShape(); t != lowp.F32 {
		c.K, c.TypeD = pick(d, 32, 96), maybe(d, lowp.BF16)
	}
	return c
}

func ltCase(d *draw) []any { return list(d.ltCase()) }

func ltFolders(d *draw) []any { return append(folder(d), []ascend.LtCase{d.ltCase()}) }

func ltCaseFile(*draw) []any { return list(&reader{Text: "M,N,K,alpha,lda\n1,2,32,0.5,\n4,4,4,1,8\n"}) }

func saving(d *draw) []any {
	m := usual[lowp.Operand](d)
	return list(out{pick(d, "out.safetensors", "out.npy", "out.bin")}, "w", m, maybe(d, []int{1, m.Rows(), m.Cols()}))
}

func creation(d *draw) []any {
	contents := tensorio.Contents{Entries: []tensorio.Entry{d.entry()}, ScalesPath: pick(d, "", "", "scales.npy")}
	return list(out{pick(d, "out.safetensors", "out.npy", "out.bin")}, contents)
}

func rawOpening(*draw) []any { return list(rawFile, lowp.F16, []int{3, 5}) }

func tensorName(d *draw) []any { return list(pick(d, "", "f32", "w0")) }

func manifestFile(d *draw) []any {
	return list(golden.MatmulManifest{Files: slices.Clone(d.files.golden.Files)}, usual[golden.File](d).Name)
}

func goldenResult(d *draw) []any {
	f := usual[golden.File](d)
	return list(f, path.Join(goldenFolder, f.Name))
}

func loading(d *draw) []any { return list(checkpoint, pick(d, "f32", "w0")) }

func band(d *draw) []any { return list(d.between(0, 2), d.between(0, 3)) }

func index(d *draw) []any { return list([]int{d.between(0, 1)}) }

func retyping(d *draw) []any {
	t := d.tensor()
	return list(t, pick(d, t.Type(), lowp.U8, lowp.E2M1x2))
}

func reading(d *draw) []any {
	t := d.tensor()
	return list(t, out{d.dense(t.Type(), t.Rows(), t.Cols())})
}

func decoding(d *draw) []any {
	t := d.tensor()
	return list(t, out{d.shaped(t.Rows(), t.Cols())})
}

// like returns a matrix of a format with no gaps between its rows.
func (d *draw) like(f mx.Format, block mx.Block, rows, cols int) mx.Matrix {
	r, c := block.ScaleShape(rows, cols)
	return mx.Wrap(d.dense(f.Element(), rows, cols), d.dense(f.Scale(), r, c), block)
}

func readingScaled(d *draw) []any {
	t := d.tensor()
	if t.Format() == 0 {
		t = d.files.tensors[slices.IndexFunc(d.files.tensors, func(t tensorio.Tensor) bool { return t.Format() == mx.NVFP4 })]
	}
	return list(t, out{new(d.like(t.Format(), t.Block(), t.Rows(), t.Cols()))})
}

func writing(d *draw) []any {
	e := d.entry()
	row := maybe(d, e.Shape[0]/2)
	if e.Format != 0 {
		return list(d.create(e), e.Name, row, d.like(e.Format, e.Block, e.Shape[0]-row, e.Shape[1]))
	}
	return list(d.create(e), e.Name, row, d.matrix(e.Type, e.Shape[0]-row, e.Shape[1]))
}

func copyingTensor(d *draw) []any {
	t := d.tensor()
	return list(d.create(d.entry(), t), t.Name())
}

func committing(d *draw) []any {
	e := d.entry()
	w := d.create(e)
	if !d.oneIn(3) {
		_ = writeZeros(w, e) // it is for Commit to notice a failure
	}
	return list(w)
}
