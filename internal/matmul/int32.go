package matmul

import (
	"context"
	"math"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/operand"
	"github.com/lowp/lowp/internal/parallel"
)

// The int32 route sums plain integers of at most 8 bits exactly.
//
// A micro-kernel of bytes fixes which operands are signed, so one of the other
// kind is packed with an offset of 128. To undo that, it gets one more line, of zeros
// with the offset. If z is that line, the true sum is S(i,j) − S(z,j) − S(i,z) + S(z,z).

// safeK is a number of products whose sum always fits an int32.
const safeK = 1 << 15

type int32Plan struct {
	Tiling
	micro *kernel.Int32Kernel
	a, b  wordPacking
	long  bool // whether a sum could leave int32, so that parts of K are added up in int64
}

// wordPacking says how an operand's elements go into a micro-kernel's words.
type wordPacking struct {
	*operand.Operand
	as        lowp.Type // what an element is converted to,
	zeroLines int       // and 1 if its sign bit is then flipped
}

var int32Plans pool[int32Plan]

// packedAs returns the packing of o for a kernel whose words hold the given type.
func packedAs(o *operand.Operand, t lowp.Type) wordPacking {
	switch {
	case t == lowp.U8 && format.Of(o.Codes.Type).Signed:
		return wordPacking{o, lowp.I8, 1}
	case t == lowp.I8 && o.Codes.Type == lowp.U8:
		return wordPacking{o, lowp.U8, 1}
	}
	return wordPacking{o, t, 0}
}

func planInt32(_ context.Context, p *Problem) Plan { return PlanInt32(p, &kernel.Current().Int32) }

// PlanInt32 plans an integer product on a micro-kernel, which may be a back end's.
func PlanInt32(p *Problem, micro *kernel.Int32Kernel) Plan {
	s := int32Plans.get()
	*s = int32Plan{Tiling: p.tiling(4), micro: micro, a: packedAs(&p.A, micro.A), b: packedAs(&p.B, micro.B)}
	largest, bias := float64(p.K)*p.A.Range.Greatest*p.B.Range.Greatest, 0.0
	for j := 0; j < p.N && p.SumBias.Present(); j++ {
		bias = max(bias, math.Abs(p.SumBias.element(j, 0)))
	}
	if s.long = largest+bias > math.MaxInt32; s.long {
		s.Tiling = p.tiling(4 + 8)
	}
	return s
}

func (s *int32Plan) Release() { int32Plans.Put(s) }

// int32Worker is one goroutine's memory on this route.
type int32Worker struct {
	tileSums[int32]
	operand.Packer[float32]
	epilogue
	a, b   []int32
	totals []int64 // for a long plan

	lines           [colAlignment * kernel.RowPitch]int32 // a panel before it is transposed
	values          [colAlignment * operand.MaxRun]float32
	sumBias, addend [tileCols]int32
	floats          [tileCols]float32
}

var int32Workers pool[int32Worker]

func (s *int32Plan) Do(ctx context.Context, task int) {
	w, t := int32Workers.get(), s.Tile(task)
	defer int32Workers.Put(w)
	n := t.Cols.Len
	for j := range n {
		w.sumBias[j] = int32(s.SumBias.element(t.Cols.Start+j, 0))
	}
	w.begin(s.Problem, t.Cols)
	if !s.long {
		if s.sum(ctx, w, t, span(0, s.K), w.sumBias[:n]) {
			for i := range t.Rows.Len {
				storeIntegers(s.Problem, w, t.Rows.Start+i, t.Cols.Start, w.row(t, i), lowp.I32)
			}
		}
		return
	}
	w.totals = w.totals[:0]
	for i := range t.Rows.Len * n {
		w.totals = append(w.totals, int64(w.sumBias[i%n]))
	}
	clear(w.sumBias[:n])
	for k := range span(0, s.K).Parts(safeK) {
		if !s.sum(ctx, w, t, k, w.sumBias[:n]) {
			return
		}
		for i := range w.totals {
			w.totals[i] += int64(w.sums[i/n*w.pitch+i%n])
		}
	}
	for i := range t.Rows.Len {
		storeIntegers(s.Problem, w, t.Rows.Start+i, t.Cols.Start, w.totals[i*n:][:n], lowp.I64)
	}
}

// sum is [macroKernel.sum] over a part of K, with the bias added.
func (s *int32Plan) sum(ctx context.Context, w *int32Worker, t Tile, part Span, bias []int32) bool {
	micro, rows, cols := s.micro, t.Rows.Len, t.Cols.Len
	height := w.resize(Tile{span(0, rows+s.a.zeroLines), span(0, cols+s.b.zeroLines)}, micro.MR, micro.NR)
	w.a, w.b = aligned(w.a, height*kernel.RowPitch), aligned(w.b, micro.NC*micro.KC)
	if part.Len == 0 {
		clear(w.sums)
	}
	perWord := 32 / micro.A.Bits()
	for k := range part.Parts(micro.KC * perWord) {
		words := parallel.RoundUp(parallel.Parts(k.Len, perWord), micro.KStep)
		for i := 0; i < height; i += colAlignment {
			s.a.pack(w, w.a[i*kernel.RowPitch:], min(colAlignment, height-i), t.Rows.Part(i, colAlignment), k, words)
		}
		for block := range span(0, cols+s.b.zeroLines).Parts(micro.NC) {
			if ctx.Err() != nil {
				return false
			}
			for j := s.b.interleave(w.b, t.Cols.Part(block.Start, block.Len), k, words); j < block.Len; j += micro.NR {
				s.b.pack(w, w.lines[:], micro.NR, t.Cols.Part(block.Start+j, micro.NR), k, words)
				kernel.Transpose(asFloats(w.b[j*words:]), micro.NR, asFloats(w.lines[:]), kernel.RowPitch, micro.NR, words)
			}
			for i := 0; i < height; i += micro.MR {
				micro.Multiply(w.sums[i*w.pitch+block.Start:], w.pitch, w.a[i*kernel.RowPitch:], w.b, words, parallel.Parts(block.Len, micro.NR), k.Start > part.Start)
			}
		}
	}
	for i := 0; i < rows+s.a.zeroLines && s.b.zeroLines > 0; i++ {
		for j, sums := 0, w.sums[i*w.pitch:]; j < cols; j++ {
			sums[j] -= sums[cols]
		}
	}
	addend := w.addend[:copy(w.addend[:], bias)]
	for j := 0; j < cols && s.a.zeroLines > 0; j++ {
		addend[j] -= w.sums[rows*w.pitch+j]
	}
	for i := 0; i < rows && (s.a.zeroLines > 0 || s.SumBias.Present()); i++ {
		kernel.AddInt32(w.row(t, i), addend)
	}
	return true
}

// asFloats lets the kernel that transposes float32 move words.
func asFloats(words []int32) []float32 { return native.Slice[float32](native.Bytes(words)) }

// pack writes count rows of words: some lines, of which there may be none, and then lines of zeros.
func (o *wordPacking) pack(w *int32Worker, dst []int32, count int, lines, k Span, words int) {
	asStored := o.KMajor && !o.Codes.Type.IsPacked()
	from := lowp.F32
	if asStored {
		from = o.Codes.Type
	} else if lines.Len > 0 {
		w.Rows(w.values[:], k.Len, o.Operand, lines, k)
	}
	plan := convert.NewPlan(o.as, from, lowp.Mode{})
	for i := range count {
		row, filled := dst[i*kernel.RowPitch:][:words], 0
		if i < lines.Len {
			src := native.Bytes(w.values[i*k.Len:])
			if asStored {
				src = o.Codes.From(o.First+lines.Start+i, k.Start)
			}
			if filled = o.as.RowBytes(k.Len); from == o.as {
				copy(native.Bytes(row), src[:filled])
			} else {
				plan.Run(native.Bytes(row), src, k.Len, 0)
			}
		}
		if clear(native.Bytes(row)[filled:]); o.zeroLines > 0 {
			kernel.FlipSignBits(row)
		}
	}
}

// interleave packs as many whole panels as it can straight from bytes that are stored K×N, and returns their columns.
func (o *wordPacking) interleave(dst []int32, cols, k Span, words int) int {
	done := cols.Len - cols.Len%kernel.InterleaveCols
	if o.KMajor || o.Codes.Type != o.as || k.Len != 4*words || done <= 0 {
		return 0
	}
	if kernel.InterleaveQuads(dst, o.Codes.RowsFrom(k.Start, o.First+cols.Start), words, done); o.zeroLines > 0 {
		kernel.FlipSignBits(dst[:done*words])
	}
	return done
}

// storeIntegers takes a row of exact sums, of the given type, to D.
func storeIntegers[T int32 | int64](p *Problem, w *int32Worker, row, col int, sums []T, t lowp.Type) {
	switch {
	case !p.RawSum:
		x := w.floats[:len(sums)]
		for j, sum := range sums {
			x[j] = float32(float64(sum))
		}
		w.finishRow(p, row, col, x, float32(p.Factor()))
	case p.D.Type == t:
		copy(p.D.From(row, col), native.Bytes(sums))
	default:
		plan := convert.NewPlan(p.D.Type, t, p.Mode)
		p.D.Store(&plan, row, col, native.Bytes(sums), len(sums), 0)
	}
}
