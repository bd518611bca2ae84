package matmul

import (
	"context"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/operand"
	"github.com/lowp/lowp/internal/parallel"
)

// When A has few rows, packing B would cost more than multiplying by it. So A is
// decoded once, exactly, and B's lines, the weights, are read where they lie.
const (
	gemvRows   = 16
	gemvK      = 1 << 18 // the longest K, which bounds the decoded A to 16 MiB
	gemvLines  = 32      // of B, that share a pass over a part of A
	gemvValues = 4096    // of A in such a part: half the first-level cache
	gemvStep   = kernel.GEMVStep
)

func suitsGEMV(p *Problem) bool {
	return p.BatchRows <= gemvRows && !p.B.Prepared && p.B.KMajor && p.K >= 2*gemvStep && p.K <= gemvK && kernel.HasGEMV()
}

type gemvPlan struct {
	Tiling
	// The stored kernel reads B where it lies, up to element storedK. The rest of
	// K, or all if no kernel reads B's type, is decoded to float32 for the other.
	stored, decoded kernel.GEMV
	storedK         int
	scaleCodes      bool         // whether the stored kernel reads B's scales where they lie,
	scaleValues     [256]float32 // and if so what their codes stand for

	mr      int       // rows of A that a kernel takes at a time
	paddedK int       // K, filled up with zeros to whole steps
	a       []float32 // mr rows after mr rows, as the kernels read them
}

var gemvPlans pool[gemvPlan]

func planGEMV(_ context.Context, p *Problem) Plan {
	g, b := gemvPlans.get(), &p.B
	g.Tiling = Tiling{p, p.M, min(parallel.RoundUp(max(leastWork/p.K/p.M, 128), gemvLines), tileCols)} // small enough to share out evenly
	g.decoded, _ = kernel.NewGEMV(lowp.F32, nil, 0)
	g.storedK, g.paddedK = 0, parallel.RoundUp(p.K, gemvStep)
	var ok bool
	if g.stored, ok = storedKernel(b); ok {
		g.storedK = p.K - p.K%gemvStep
	}
	ints, inBytes := asIntegers(&p.A)
	inBytes = inBytes && ints.block == 32 && ok && g.stored.InBytes()
	if g.scaleCodes = b.Scales.Type.Bits() == 8 && b.BlockRows == 1 && b.BlockCols == g.stored.ScaleRun; g.scaleCodes {
		g.scaleValues = convert.Widener(b.Scales.Type).Values()
		kernel.Scale(g.scaleValues[:], g.stored.Unit)
	}
	if g.mr = p.BatchRows; g.mr > 2 {
		g.mr = 4
	}
	// The kernels for one row multiply by the weights before their scales, and those for two after.
	if least, greatest := b.ElementRange(); b.IsScaled() && (least < 0x1p-24 || greatest > 0x1p16) {
		g.mr = max(g.mr, 2)
	}
	if moderate := g.arrange(&ints, inBytes); !moderate {
		g.mr = 2
		g.arrange(&ints, inBytes)
	}
	return g
}

func (g *gemvPlan) Release() { gemvPlans.Put(g) }

// storedKernel returns the kernel that reads b's lines as they are stored, if there is one.
func storedKernel(b *operand.Operand) (kernel.GEMV, bool) {
	t, block := b.Codes.Type, 32
	if b.IsScaled() && b.Block < b.K {
		block = b.Block
	}
	if t.Bits() > 8 {
		return kernel.NewGEMV(t, nil, block)
	}
	k, ok := kernel.NewGEMV(t, convert.Widener(t), block)
	k.Unit *= b.Unit
	return k, ok
}

// arrange fills g.a. It reports false if A is a single row with values that,
// times an unscaled weight, could leave float32's range.
func (g *gemvPlan) arrange(ints *intOperand, inBytes bool) (moderate bool) {
	w := workers.get()
	defer workers.Put(w)
	g.a = aligned(g.a, parallel.RoundUp(g.M, g.mr)*g.paddedK)
	clear(g.a[g.M/g.mr*g.mr*g.paddedK:])
	floats := parallel.Rectangle{Rows: g.M, Cols: g.K}
	if inBytes {
		line := w.blockInt.columns[:]
		elements, scales := native.Bytes(line), line[kernel.BlockIntKC/4:]
		for r := range (parallel.Rectangle{Rows: g.M, Cols: g.storedK}).Pieces(kernel.BlockIntKC) {
			ints.pack(w, elements, span(r.Row, 1), span(r.Col, r.Cols))
			for at := 0; at < r.Cols; at += gemvStep {
				g.stored.ArrangeBytes(g.step(r.Row, r.Col+at), (*[gemvStep]byte)(elements[at:]), (*[2]float32)(scales[at/32:]))
			}
		}
		floats.Col, floats.Cols = g.storedK, g.K-g.storedK
	}
	for r := range floats.Pieces(len(w.scratch)) {
		values := w.scratch[:parallel.RoundUp(r.Cols, gemvStep)]
		w.Rows(values, r.Cols, &g.A, span(r.Row, 1), span(r.Col, r.Cols))
		clear(values[r.Cols:])
		if g.mr == 1 && slices.ContainsFunc(values, extreme) {
			return false
		}
		for at := 0; at < r.Cols; at += gemvStep {
			g.kernelAt(r.Col+at).Arrange(g.step(r.Row, r.Col+at), (*[gemvStep]float32)(values[at:]))
		}
	}
	return true
}

func extreme(x float32) bool {
	size := kernel.Larger(0, x)
	return size > 0x1p100 || size < 0x1p-90 && size != 0
}

// rows returns the rows of A that a kernel takes together, from element k on, and their
// number. A last one or two take the kernel for two, whose bits are those of the kernel for four.
func (g *gemvPlan) rows(first, k int) (a []float32, count int) {
	if count = g.mr; count == 4 && g.M-first <= 2 {
		count = 2
	}
	return g.a[first*g.paddedK+k*count:], count
}

// step returns the place of a row's step that starts at element k.
func (g *gemvPlan) step(row, k int) *[gemvStep]float32 {
	a, _ := g.rows(row-row%g.mr, k)
	return (*[gemvStep]float32)(a[row%g.mr*gemvStep:])
}

func (g *gemvPlan) kernelAt(k int) *kernel.GEMV {
	if k < g.storedK {
		return &g.stored
	}
	return &g.decoded
}

func (g *gemvPlan) Do(ctx context.Context, task int) {
	w, t := workers.get(), g.Tile(task)
	defer workers.Put(w)
	w.resize(t, g.mr, colAlignment)
	clear(w.sums)
	w.b = aligned(w.b, gemvLines*operand.MaxRun)
	for lines := range t.Cols.Parts(gemvLines) {
		for k := 0; k < g.K; {
			if ctx.Err() != nil {
				return
			}
			var l kernel.Lines
			if k < g.storedK {
				l = g.storedLines(w, g.B.Stored(lines, span(0, g.storedK).Part(k, gemvValues/g.mr)))
			} else {
				l = g.decodedLines(w, lines, span(0, g.K).Part(k, kernel.MaxKC))
			}
			for row := 0; row < g.M; row += g.mr {
				a, count := g.rows(row, k)
				g.kernelAt(k).Multiply(w.sums[row*w.pitch+lines.Start-t.Cols.Start:], w.pitch, a, count, &l)
			}
			k += l.Steps * gemvStep
		}
	}
	w.finish(g.Problem, t, &w.tileSums, float32(g.Factor()))
}

// storedLines points at a part of B. It decodes only scales that the kernels cannot read.
func (g *gemvPlan) storedLines(w *worker, r parallel.Rectangle) kernel.Lines {
	l, run := kernel.Lines{Count: r.Rows, Steps: r.Cols / gemvStep, Weights: g.B.Codes.RowsFrom(r.Row, r.Col)}, g.stored.ScaleRun
	switch {
	case run == 0:
	case g.scaleCodes:
		l.Codes, l.Scales = g.B.Scales.RowsFrom(r.Row, r.Col/run), g.scaleValues[:]
	case g.B.IsScaled():
		l.Codes.Data, l.ScalePitch = counting[:], r.Cols/run
		l.Scales = w.b[:r.Rows*l.ScalePitch]
		for j := range r.Rows {
			g.B.RunScales(l.Scales[j*l.ScalePitch:][:l.ScalePitch], r.Row+j, r.Col, run, &w.Scratch)
		}
		kernel.Scale(l.Scales, g.stored.Unit)
	default:
		l.Codes.Data, l.Scales = counting[:], w.b[:r.Cols/run]
		kernel.Spread(l.Scales, []float32{g.stored.Unit}, len(l.Scales))
	}
	return l
}

// counting gives each run of a part a scale of its own.
var counting = func() (codes [gemvValues / 16]byte) {
	for i := range codes {
		codes[i] = byte(i)
	}
	return codes
}()

// decodedLines decodes a part of B into the cache, filled up to whole steps with zeros.
func (g *gemvPlan) decodedLines(w *worker, lines, k Span) kernel.Lines {
	pitch := parallel.RoundUp(k.Len, gemvStep)
	if pitch > k.Len {
		clear(w.b[:lines.Len*pitch])
	}
	w.Rows(w.b, pitch, &g.B, lines, k)
	return kernel.Lines{Count: lines.Len, Steps: pitch / gemvStep, Weights: kernel.Rows{Data: native.Bytes(w.b), Pitch: 4 * pitch}}
}
