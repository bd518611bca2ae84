package kernel

import "github.com/lowp/lowp/internal/format/native"

// An arranged row is at most [BlockIntKC] small integers of A in the form that a CPU multiplies by a panel.
// It has the elements, of one or two bytes and in the CPU's order; then for each block a word that
// its sums start from, which undoes what makes the weights unsigned; then each block's float32 scale.
const (
	arrangedStarts = 2 * BlockIntKC
	arrangedScales = arrangedStarts + 4*BlockIntKC/16
	// ArrangedPitch is the number of bytes between arranged rows: an odd number of cache lines.
	ArrangedPitch = arrangedScales + 4*BlockIntKC/16 + 64
)

// A panelArranger is [PanelFormat.ArrangeInts] for one kernel. The bias is what makes nibbles unsigned.
type panelArranger func(dst, src []byte, k, block, bias int)

// panelInts are a CPU's kernels for panels by arranged rows. Each list is in rising order of rows.
type panelInts struct {
	arrange  [Int8Weights + 1]panelArranger
	multiply [Int8Weights + 1][]panelKernel
	two      [Int8Weights + 1]twoPanelKernel // these may be nil
}

// MultipliesInts reports whether this CPU has vector kernels for [PanelFormat.MultiplyInts]. Its twin is only for tests.
func (f *PanelFormat) MultipliesInts() bool {
	return f.Kind <= Int8Weights && current.panelInts != nil
}

// ArrangedScales returns the place of an arranged row's scales, which the caller fills.
func ArrangedScales(row []byte) []float32 {
	return native.Slice[float32](row[arrangedScales:][:4*BlockIntKC/16])
}

// ArrangeInts arranges a multiple of PanelStep int8, in blocks of 16 or 32.
func (f *PanelFormat) ArrangeInts(row, elements []byte, block int) {
	if row = row[:arrangedScales]; f.MultipliesInts() {
		current.panelInts.arrange[f.Kind](row, elements, len(elements), block, f.bias)
		return
	}
	copy(row, elements)
}

// MultiplyInts multiplies arranged rows by whole numbers. It sums from +0, block after block, the exact
// dot product times the weights' scale times A's, and adds the sums to c. The last product is fused.
func (f *PanelFormat) MultiplyInts(c []float32, ldc int, a []byte, rows int, p PanelPart, block int) {
	if f.MultipliesInts() {
		f.multiplyRows(current.panelInts.multiply[f.Kind], c, ldc, a, ArrangedPitch, rows, p, block)
		return
	}
	for n := range rows * PanelCols {
		i, j := n/PanelCols, n%PanelCols
		var sum float32
		row := a[i*ArrangedPitch:]
		for b, scale := range ArrangedScales(row)[:p.K/block] {
			var dot float32
			for k := b * block; k < (b+1)*block; k++ {
				dot += float32(int8(row[k])) * f.number(p, k, j)
			}
			sum += float32(dot*f.scale(p, b*block, j)) * scale
		}
		c[i*ldc+j] += sum
	}
}
