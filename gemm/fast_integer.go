package gemm

import (
	"context"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/parallel"
)

// The elements of FP4, E2M3 and INT8 are small whole multiples of their least
// value, so a block's dot product can be summed exactly in bytes and words.

// integerPlan is what the workers share.
type integerPlan struct {
	kernel.BlockInt
	a, b integerOperand
}

// integerOperand is an operand whose elements are seen as whole numbers.
type integerOperand struct {
	*operand
	unit    float32 // the least element
	largest int     // element, in units
	block   int     // elements, 16 or 32, that are packed with one scale
	offset  int     // what is added to each as it is packed
}

// planIntegers reports whether the product can be summed that way, and sets p.integers.
func (p *product) planIntegers() bool {
	a, okA := p.a.asIntegers(p.k)
	b, okB := p.b.asIntegers(p.k)
	if !okA || !okB {
		return false
	}
	ints, ok := kernel.NewBlockInt(a.largest, b.largest, min(a.block, b.block))
	a.block, b.block, a.offset = ints.Block, ints.Block, ints.Offset
	p.integers = integerPlan{ints, a, b}
	return ok
}

// asIntegers returns the operand with the longest block that it allows, or
// reports that the integer kernels cannot take it.
func (o *operand) asIntegers(k int) (integerOperand, bool) {
	least, greatest := o.view.ElementRange()
	if greatest > 128*least {
		return integerOperand{}, false
	}
	whole := integerOperand{operand: o, unit: float32(least), largest: int(greatest / least), block: 32}
	if !o.view.IsScaled() {
		return whole, true
	}
	along := o.alongK()
	if along < k && along%32 != 0 {
		whole.block = 16
	}
	// Scales of few bits, and far from overflow, multiply a dot product exactly.
	return whole, (along >= k || along%16 == 0) && o.view.Scales.Type.Bits() <= 8 && o.extent().Greatest <= 0x1p100
}

// integerSummer is one goroutine's memory for that. It holds bytes as float32,
// since the kernel that transposes those moves any four bytes.
type integerSummer struct {
	a, b    []float32
	columns [kernel.BlockIntNR * kernel.BlockIntPitch / 4]float32 // a panel before it is transposed
	values  [kernel.BlockIntNR * kernel.BlockIntKC]float32
}

// sum is [summer.sum] into s.
func (w *integerSummer) sum(ctx context.Context, s *summer[float32], p *product, t tile) error {
	const blockCols = 256 // whose panels fill about a third of the second-level cache
	height, ints := s.prepare(t), &p.integers
	clear(s.sums)
	w.a = resize(w.a, height*kernel.BlockIntPitch/4)
	w.b = resize(w.b, min(blockCols, s.pitch)/kernel.BlockIntNR*ints.PanelBytes(kernel.BlockIntKC/ints.Block)/4)
	a, b := native.Bytes(w.a), native.Bytes(w.b)
	clear(a[t.rows.len*kernel.BlockIntPitch:])
	for at := 0; at < p.k; at += kernel.BlockIntKC {
		k := span{at, min(kernel.BlockIntKC, p.k-at)}
		blocks := parallel.Parts(k.len, ints.Block)
		for i := 0; i < t.rows.len; i += kernel.BlockIntNR {
			w.lines(a[i*kernel.BlockIntPitch:], s, &ints.a, span{t.rows.start + i, min(kernel.BlockIntNR, t.rows.len-i)}, k)
		}
		for col := 0; col < t.cols.len; col += blockCols {
			if err := ctx.Err(); err != nil {
				return err
			}
			cols := min(blockCols, t.cols.len-col)
			if s.shared != nil {
				b = native.Bytes(s.shared.run(at))[col/kernel.BlockIntNR*ints.PanelBytes(blocks):]
			} else {
				w.panels(b, s, p, span{t.cols.start + col, cols}, k)
			}
			for row := 0; row < height; row += kernel.BlockIntMR {
				ints.Multiply(s.sums[row*s.pitch+col:], s.pitch, a[row*kernel.BlockIntPitch:], b, blocks, parallel.Parts(cols, kernel.BlockIntNR))
			}
		}
	}
	return nil
}

// lines packs at most a panel's worth of lines as rows of bytes, each an element
// plus the offset, filled up to a whole block with zeros; and their scales.
func (w *integerSummer) lines(dst []byte, s *summer[float32], o *integerOperand, lines, k span) {
	blocks, offset := parallel.Parts(k.len, o.block), o.offset
	if codes := &o.view.Codes; codes.Type.IsPacked() && o.linesAreRows && k.len%kernel.PackStep == 0 {
		var table [16]byte
		for code, values := 0, convert.Widener(codes.Type); code < len(table); code++ {
			table[code] = byte(int(values.Value(byte(code))/o.unit) + offset)
		}
		kernel.ExpandNibbles(kernel.Rows{Data: dst, Pitch: kernel.BlockIntPitch}, codes.RowsFrom(lines.start, k.start), lines.len, k.len, &table)
	} else {
		s.rows(w.values[:], kernel.BlockIntKC, o.unscaled(), lines, k)
		for i := range lines.len {
			row := dst[i*kernel.BlockIntPitch:][:blocks*o.block]
			kernel.NarrowInt8(row, w.values[i*kernel.BlockIntKC:][:k.len], o.wholeFactor())
			clear(row[k.len:])
			kernel.AddToBytes(row, offset)
		}
	}
	for i := range lines.len {
		o.blockScales(native.Slice[float32](dst[i*kernel.BlockIntPitch+kernel.BlockIntKC:])[:blocks], lines.start+i, k.start)
	}
}

// wholeFactor returns what turns the unscaled operand's values into whole numbers.
func (o *integerOperand) wholeFactor() float32 {
	if o.view.Codes.Type == lowp.I8 {
		return 1
	}
	return 1 / o.unit
}

// panels packs lines of B as consecutive panels.
func (w *integerSummer) panels(dst []byte, s *summer[float32], p *product, lines, k span) {
	size := p.integers.PanelBytes(parallel.Parts(k.len, p.integers.Block))
	for j := 0; j < lines.len; j += kernel.BlockIntNR {
		w.panel(dst[j/kernel.BlockIntNR*size:], s, &p.integers, span{lines.start + j, min(kernel.BlockIntNR, lines.len-j)}, k)
	}
}

// panel packs at most a panel's worth of B's lines.
func (w *integerSummer) panel(dst []byte, s *summer[float32], ints *integerPlan, lines, k span) {
	const pitch = kernel.BlockIntPitch / 4
	blocks := parallel.Parts(k.len, ints.Block)
	w.lines(native.Bytes(w.columns[:]), s, &ints.b, lines, k)
	clear(w.columns[lines.len*pitch:])
	kernel.Transpose(native.Slice[float32](dst), kernel.BlockIntNR, w.columns[:], pitch, kernel.BlockIntNR, blocks*ints.Block/4)
	kernel.Transpose(ints.PanelScales(dst, blocks), kernel.BlockIntScalePitch, w.columns[kernel.BlockIntKC/4:], pitch, kernel.BlockIntNR, blocks)
	ints.FinishPanel(dst, blocks)
}

// blockScales fills dst with the operand's unit times the scale of each block of a line, from
// element k on. The scales have at most 8 bits, or there are none.
func (o *integerOperand) blockScales(dst []float32, line, k int) {
	v, unit, block := &o.view, o.unit, o.block
	if !v.IsScaled() {
		for i := range dst {
			dst[i] = unit
		}
		return
	}
	values := convert.Widener(v.Scales.Type)
	if o.linesAreRows && v.BlockCols == block {
		for i, code := range v.Scales.From(line/v.BlockRows, k/block)[:len(dst)] {
			dst[i] = values.Value(code) * unit
		}
		return
	}
	for i := range dst {
		row, col := k+i*block, line
		if o.linesAreRows {
			row, col = col, row
		}
		dst[i] = values.Value(v.Scales.From(row/v.BlockRows, col/v.BlockCols)[0]) * unit
	}
}
