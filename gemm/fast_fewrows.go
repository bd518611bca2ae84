package gemm

import (
	"context"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
	scaled "github.com/lowp/lowp/internal/operand"
	"github.com/lowp/lowp/internal/parallel"
)

// When A has few rows, packing B would cost more than multiplying by it. So A is
// decoded once, exactly, and B's lines are read where they lie.
const (
	fewRows      = 16
	fewRowsDepth = 1 << 18 // the longest K, which bounds the decoded A to 16 MiB
	dotLines     = 32      // lines of B that share a pass over a part of A
	dotValues    = 4096    // of A in such a part: half the first-level cache
)

// fewRowsPlan is what the workers share.
type fewRowsPlan struct {
	direct, decoded kernel.GEMV    // for B as it is stored, and once it is float32
	directDepth     int            // how much of K the first takes
	inBytes         bool           // whether it multiplies in integers,
	whole           integerOperand // and if so A as those
	storedScales    bool           // whether it reads B's scales where they lie,
	scales          [256]float32   // and if so what their codes stand for
	group           int            // rows of A that a kernel takes at a time
	depth           int            // K, filled up with zeros to whole steps
	a               []float32      // group after group, as kernel.GEMV.Dot reads them
}

// planFewRows reports whether the product is to be summed that way, and sets p.few.
func (p *product) planFewRows() bool {
	if p.wholeRows > fewRows || !p.b.linesAreRows || p.k < 2*kernel.GEMVStep || p.k > fewRowsDepth || !kernel.HasGEMV() {
		return false
	}
	f := &p.few
	f.decoded, _ = kernel.NewGEMV(lowp.F32, nil, 0)
	f.directDepth, f.depth = 0, parallel.RoundUp(p.k, kernel.GEMVStep)
	var ok bool
	if f.direct, ok = p.b.dotter(p.k); ok {
		f.directDepth = p.k - p.k%kernel.GEMVStep
	}
	f.whole, ok = p.a.asIntegers(p.k)
	f.inBytes = ok && f.whole.block == 32 && f.direct.InBytes()
	v := &p.b.view
	if f.storedScales = v.Scales.Type.Bits() == 8 && v.BlockRows == 1 && v.BlockCols == f.direct.ScaleRun; f.storedScales {
		f.scales = convert.Widener(v.Scales.Type).Values()
		kernel.Scale(f.scales[:], f.direct.Unit)
	}
	w := fastWorkers.Get().(*fastWorker)
	defer fastWorkers.Put(w)
	if f.group = p.wholeRows; f.group > 2 {
		f.group = 4
	}
	if ordinary := p.arrangeRows(w); !ordinary && f.group == 1 {
		f.group = 2 // whose kernels scale the weights first
		p.arrangeRows(w)
	}
	return true
}

// arrangeRows fills p.few.a. It reports whether A's values, times any unscaled
// weight, stay well inside float32's range.
func (p *product) arrangeRows(w *fastWorker) (ordinary bool) {
	f, ordinary := &p.few, true
	f.a = resize(f.a, parallel.RoundUp(p.m, f.group)*f.depth)
	clear(f.a[p.m/f.group*f.group*f.depth:])
	floats := parallel.Rectangle{Rows: p.m, Cols: p.k}
	if f.inBytes {
		f.arrangeBytes(w, p.m)
		floats.Col, floats.Cols = f.directDepth, p.k-f.directDepth
	}
	for piece := range floats.Pieces(kernel.BlockIntKC) {
		k, values := span{piece.Col, piece.Cols}, w.other[:parallel.RoundUp(piece.Cols, kernel.GEMVStep)]
		w.singles.rows(values, k.len, &p.a, span{piece.Row, 1}, k)
		clear(values[k.len:])
		ordinary = ordinary && (f.group > 1 || !slices.ContainsFunc(values, extreme))
		for at := 0; at < k.len; at += kernel.GEMVStep {
			f.dotterAt(k.start+at).Arrange(f.step(piece.Row, k.start+at), (*[kernel.GEMVStep]float32)(values[at:]))
		}
	}
	return ordinary
}

// arrangeBytes fills the part of f.a that is multiplied in integers.
func (f *fewRowsPlan) arrangeBytes(w *fastWorker, rows int) {
	line := w.integers.columns[:]
	elements, scales := native.Bytes(line), line[kernel.BlockIntKC/4:]
	for piece := range (parallel.Rectangle{Rows: rows, Cols: f.directDepth}).Pieces(kernel.BlockIntKC) {
		w.integers.lines(elements, &w.singles, &f.whole, span{piece.Row, 1}, span{piece.Col, piece.Cols})
		for at := 0; at < piece.Cols; at += kernel.GEMVStep {
			f.direct.ArrangeBytes(f.step(piece.Row, piece.Col+at), (*[kernel.GEMVStep]byte)(elements[at:]), (*[2]float32)(scales[at/32:]))
		}
	}
}

func extreme(x float32) bool {
	size := kernel.Larger(0, x)
	return size > 0x1p100 || size < 0x1p-90 && size != 0
}

// dotter returns the kernel that reads the operand's lines as they are stored, if there is one.
func (o *operand) dotter(k int) (kernel.GEMV, bool) {
	t, block := o.view.Codes.Type, 32
	if o.view.IsScaled() && o.alongK() < k {
		block = o.alongK()
	}
	if t.Bits() > 8 {
		return kernel.NewGEMV(t, nil, block)
	}
	d, ok := kernel.NewGEMV(t, convert.Widener(t), block)
	if t == lowp.I8 && o.view.IsScaled() {
		d.Unit = scaled.Int8Unit
	}
	return d, ok
}

// rows returns the group of A that starts at a row, from element k on.
func (f *fewRowsPlan) rows(row, k int) []float32 { return f.a[row*f.depth+k*f.group:] }

// step returns the place of a row's step that starts at element k.
func (f *fewRowsPlan) step(row, k int) *[kernel.GEMVStep]float32 {
	return (*[kernel.GEMVStep]float32)(f.rows(row-row%f.group, k)[row%f.group*kernel.GEMVStep:])
}

func (f *fewRowsPlan) dotterAt(k int) *kernel.GEMV {
	if k < f.directDepth {
		return &f.direct
	}
	return &f.decoded
}

// fewRowsShape returns the shape of a tile: small enough to share out evenly.
func (p *product) fewRowsShape() (rows, cols int) {
	return p.m, min(parallel.RoundUp(max(leastWork/p.k/p.m, 128), dotLines), tileCols)
}

// sumFewRows is [summer.sum] into s.
func sumFewRows(ctx context.Context, s *summer[float32], p *product, t tile) error {
	f := &p.few
	s.prepare(tile{span{0, parallel.RoundUp(p.m, f.group)}, t.cols})
	clear(s.sums)
	s.b = resize(s.b, dotLines*scaled.MaxRun)
	for col := 0; col < t.cols.len; col += dotLines {
		lines := span{t.cols.start + col, min(dotLines, t.cols.len-col)}
		for k := 0; k < p.k; {
			if err := ctx.Err(); err != nil {
				return err
			}
			var l kernel.Lines
			if k < f.directDepth {
				l = f.storedLines(s, &p.b.view, lines, span{k, min(dotValues/f.group, f.directDepth-k)})
			} else {
				l = decodedLines(s, &p.b, lines, span{k, min(kernel.MaxKC, p.k-k)})
			}
			for row := 0; row < p.m; row += f.group {
				f.dotterAt(k).Multiply(s.sums[row*s.pitch+col:], s.pitch, f.rows(row, k), f.group, &l)
			}
			k += l.Steps * kernel.GEMVStep
		}
	}
	return nil
}

// storedLines points at a part of B. It decodes only scales that the kernels cannot read.
func (f *fewRowsPlan) storedLines(s *summer[float32], v *scaled.View, lines, k span) kernel.Lines {
	l, run := kernel.Lines{Count: lines.len, Steps: k.len / kernel.GEMVStep, Weights: v.Codes.RowsFrom(lines.start, k.start)}, f.direct.ScaleRun
	switch {
	case run == 0:
	case f.storedScales:
		l.Codes, l.Scales = v.Scales.RowsFrom(lines.start, k.start/run), f.scales[:]
	case v.IsScaled():
		l.Codes.Data, l.ScalePitch = counting[:], k.len/run
		l.Scales = s.b[:lines.len*l.ScalePitch]
		for j := range lines.len {
			v.RunScales(l.Scales[j*l.ScalePitch:][:l.ScalePitch], lines.start+j, k.start, run, &s.Scratch)
		}
		kernel.Scale(l.Scales, f.direct.Unit)
	default:
		l.Codes.Data, l.Scales = counting[:], s.b[:k.len/run]
		kernel.Spread(l.Scales, []float32{f.direct.Unit}, len(l.Scales))
	}
	return l
}

// counting gives each run of a part a scale of its own.
var counting = func() (codes [dotValues / 16]byte) {
	for i := range codes {
		codes[i] = byte(i)
	}
	return codes
}()

// decodedLines decodes a part of B into the cache, filled up to whole steps with zeros.
func decodedLines(s *summer[float32], o *operand, lines, k span) kernel.Lines {
	pitch := parallel.RoundUp(k.len, kernel.GEMVStep)
	if pitch > k.len {
		clear(s.b[:lines.len*pitch])
	}
	s.rows(s.b, pitch, o, lines, k)
	return kernel.Lines{Count: lines.len, Steps: pitch / kernel.GEMVStep, Weights: kernel.Rows{Data: native.Bytes(s.b), Pitch: 4 * pitch}}
}
