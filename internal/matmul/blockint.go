package matmul

import (
	"context"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/operand"
	"github.com/lowp/lowp/internal/parallel"
)

// The elements of FP4, E2M3 and INT8 are small multiples of their least value, so
// a block's dot product can be summed exactly in integers, and scaled once.

// mostIntegerScale keeps the scaled sum of a block finite.
const mostIntegerScale = 0x1p100

// intOperand is an operand whose elements are counted in its least one.
type intOperand struct {
	*operand.Operand
	unit    float32 // the least element
	largest int     // element's magnitude, in units
	block   int     // elements, 16 or 32, that are packed with one scale
	offset  int     // what is added to each as it is packed
}

// asIntegers returns o with the longest block that it allows, if every code is an
// int8 in units, and if its scales hold for whole blocks and multiply their sums exactly.
func asIntegers(o *operand.Operand) (_ intOperand, ok bool) {
	unit, largest, ok := o.Integers()
	if !ok {
		return intOperand{}, false
	}
	ints := intOperand{Operand: o, unit: unit, largest: largest, block: 32}
	if !o.IsScaled() {
		return ints, true
	}
	if o.Block < o.K && o.Block%32 != 0 {
		ints.block = 16
	}
	return ints, (o.Block >= o.K || o.Block%16 == 0) && o.Scales.Type.Bits() <= 8 && o.Range.Greatest <= mostIntegerScale
}

// blockIntProduct is a pair of such operands, with the micro-kernel that takes them.
type blockIntProduct struct {
	kernel.BlockInt
	a, b intOperand
}

func newBlockIntProduct(p *Problem) (_ blockIntProduct, ok bool) {
	a, okA := asIntegers(&p.A)
	b, okB := asIntegers(&p.B)
	micro, ok := kernel.NewBlockInt(a.largest, b.largest, min(a.block, b.block))
	a.block, b.block, a.offset = micro.Block, micro.Block, micro.Offset
	return blockIntProduct{micro, a, b}, okA && okB && ok
}

// blockIntNC is the columns of B that are packed at a time. Their panels fill about a third of the second-level cache.
const blockIntNC = 256

func (b *blockIntProduct) panelShape() panelShape {
	return panelShape{kernel.BlockIntKC, blockIntNC, kernel.BlockIntMR, b.PanelBytes(kernel.BlockIntKC / b.Block)}
}

func suitsBlockInt(p *Problem) bool {
	_, ok := newBlockIntProduct(p)
	return ok
}

func suitsBlockIntSlabs(p *Problem) bool {
	if p.Share < leastSharers {
		return false
	}
	b, ok := newBlockIntProduct(p)
	return ok && p.slabCols(b.panelShape()) > 0
}

type blockIntPlan struct {
	Tiling
	blockIntProduct
}

var blockIntPlans pool[blockIntPlan]

func planBlockInt(p *Problem) packingPlan {
	b := blockIntPlans.get()
	b.Tiling = p.tiling(4)
	b.blockIntProduct, _ = newBlockIntProduct(p)
	return b
}

func (b *blockIntPlan) Release() { blockIntPlans.Put(b) }

func (b *blockIntPlan) Do(ctx context.Context, task int) { b.multiply(ctx, b.Tile(task), nil) }

func (b *blockIntPlan) multiply(ctx context.Context, t Tile, packedB *slab) {
	w := workers.get()
	defer workers.Put(w)
	if b.sum(ctx, w, t, packedB) {
		w.finish(b.Problem, t, &w.tileSums, float32(b.Factor()))
	}
}

// blockIntMacroKernel is a worker's memory for this route. It holds bytes as float32,
// since the kernel that transposes those moves any four bytes.
type blockIntMacroKernel struct {
	a, b    []float32
	columns [kernel.BlockIntNR * kernel.BlockIntPitch / 4]float32 // a panel before it is transposed
	values  [kernel.BlockIntNR * kernel.BlockIntKC]float32
}

// sum is [macroKernel.sum] in integers, into w's sums.
func (b *blockIntProduct) sum(ctx context.Context, w *worker, t Tile, packedB *slab) bool {
	const mr, nr, nc = kernel.BlockIntMR, kernel.BlockIntNR, blockIntNC
	m, height := &w.blockInt, w.resize(t, mr, nr)
	clear(w.sums)
	m.a, m.b = aligned(m.a, height*kernel.BlockIntPitch/4), aligned(m.b, min(nc, w.pitch)/nr*b.panelShape().bytes/4)
	a, panels := native.Bytes(m.a), native.Bytes(m.b)
	clear(a[t.Rows.Len*kernel.BlockIntPitch:])
	for k := range span(0, b.a.K).Parts(kernel.BlockIntKC) {
		blocks := parallel.Parts(k.Len, b.Block)
		for rows := range t.Rows.Parts(nr) {
			b.a.pack(w, a[(rows.Start-t.Rows.Start)*kernel.BlockIntPitch:], rows, k)
		}
		for cols := range t.Cols.Parts(nc) {
			if ctx.Err() != nil {
				return false
			}
			col := cols.Start - t.Cols.Start
			if packedB != nil {
				panels = packedB.piece(k, cols)
			} else {
				b.packB(w, panels, cols, k)
			}
			for row := 0; row < height; row += mr {
				b.Multiply(w.sums[row*w.pitch+col:], w.pitch, a[row*kernel.BlockIntPitch:], panels, blocks, parallel.Parts(cols.Len, nr))
			}
		}
	}
	return true
}

// packB packs columns of op(B) as consecutive panels.
func (b *blockIntProduct) packB(w *worker, dst []byte, cols, k Span) {
	const nr, pitch = kernel.BlockIntNR, kernel.BlockIntPitch / 4
	blocks, columns := parallel.Parts(k.Len, b.Block), w.blockInt.columns[:]
	for lines := range cols.Parts(nr) {
		b.b.pack(w, native.Bytes(columns), lines, k)
		clear(columns[lines.Len*pitch:])
		kernel.Transpose(native.Slice[float32](dst), nr, columns, pitch, nr, blocks*b.Block/4)
		kernel.Transpose(b.PanelScales(dst, blocks), kernel.BlockIntScalePitch, columns[kernel.BlockIntKC/4:], pitch, nr, blocks)
		b.FinishPanel(dst, blocks)
		dst = dst[b.PanelBytes(blocks):]
	}
}

// pack writes at most NR lines as rows of bytes, each an element plus the offset,
// filled up to a whole block with zeros; and after each row its blocks' scales.
func (o *intOperand) pack(w *worker, dst []byte, lines, k Span) {
	const pitch, kc = kernel.BlockIntPitch, kernel.BlockIntKC
	blocks := parallel.Parts(k.Len, o.block)
	if o.Codes.Type.IsPacked() && o.KMajor && k.Len%kernel.PackStep == 0 {
		var table [16]byte
		for code, values := 0, convert.Widener(o.Codes.Type); code < len(table); code++ {
			table[code] = byte(int(values.Value(byte(code))/o.unit) + o.offset)
		}
		kernel.ExpandNibbles(kernel.Rows{Data: dst, Pitch: pitch}, o.Codes.RowsFrom(o.First+lines.Start, k.Start), lines.Len, k.Len, &table)
	} else if o.Codes.Type == lowp.I8 && o.KMajor {
		for i := range lines.Len {
			row := dst[i*pitch:][:blocks*o.block]
			clear(row[copy(row, o.Codes.From(o.First+lines.Start+i, k.Start)[:k.Len]):])
			kernel.AddToBytes(row, o.offset)
		}
	} else {
		values := w.blockInt.values[:]
		w.Rows(values, kc, o.Unscaled(), lines, k)
		for i := range lines.Len {
			row := dst[i*pitch:][:blocks*o.block]
			kernel.NarrowInt8(row, values[i*kc:][:k.Len], o.Unit/o.unit)
			clear(row[k.Len:])
			kernel.AddToBytes(row, o.offset)
		}
	}
	for i := range lines.Len {
		o.blockScales(native.Slice[float32](dst[i*pitch+kc:])[:blocks], lines.Start+i, k.Start)
	}
}

// blockScales fills dst with the unit times the scale of each block of a line, from element k on.
func (o *intOperand) blockScales(dst []float32, line, k int) {
	if !o.IsScaled() {
		for i := range dst {
			dst[i] = o.unit
		}
		return
	}
	values, unit := convert.Widener(o.Scales.Type), o.unit
	if o.KMajor && o.BlockCols == o.block {
		for i, code := range o.Scales.From((o.First+line)/o.BlockRows, k/o.block)[:len(dst)] {
			dst[i] = values.Value(code) * unit
		}
		return
	}
	for i := range dst {
		dst[i] = values.Value(byte(o.ScaleCode(line, k+i*o.block))) * unit
	}
}
