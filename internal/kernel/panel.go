package kernel

import (
	"math"
	"math/bits"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/native"
)

//go:generate go run -C gen ./core panel

// A panel is the weights of 32 of a product's output columns, kept narrow and in the
// order that kernels read: a word of each column in turn, then each one's next word along K.
// A word is [WeightKind.WordBits] of the column's codes, as they lie in a stored row.
// The scales are apart from the codes and in the same order, one for each run of weights.
//
// Each output has a vector lane to itself and meets its products in the order of K.
// So its bits depend neither on the other rows of A nor on how many a kernel takes at a time.
const (
	PanelCols = 32
	// PanelStep divides the length along K of every call.
	PanelStep = 32
)

// WeightKind is a way to decode a panel's codes in registers.
type WeightKind uint8

// The kinds. Those up to Int8Weights can also be multiplied as integers.
const (
	NibbleWeights WeightKind = iota // 4-bit codes for whole numbers of at most [MostNibble] units
	Int8Weights
	FP8Weights  // E5M2, or E4M3 with no NaN
	BF16Weights // with no scales
	F16Weights  // likewise
	F32Weights
	panelKinds
)

// MostNibble keeps the sum of 16 products with int8 inside 16 bits.
const MostNibble = 15

// WordBits returns how much of one column lies together.
func (k WeightKind) WordBits() int { return [panelKinds]int{32, 32, 8, 32, 16, 32}[k] }

func (k WeightKind) codeBits() int { return [panelKinds]int{4, 8, 8, 16, 16, 32}[k] }

// PanelScaleTypes are the types that a panel's scales can have. Those of a byte hold no NaN.
var PanelScaleTypes = [...]lowp.Type{0, lowp.E8M0, lowp.E4M3, lowp.F32}

// A PanelFormat says what a panel holds.
type PanelFormat struct {
	panelConstants
	Kind WeightKind
	// ScaleType is one of [PanelScaleTypes], and ScaleRun the weights that share a scale: a power of two from 16 to [MaxKC].
	ScaleType lowp.Type
	ScaleRun  int

	element  lowp.Type
	unit     float32 // of whole numbers, and otherwise 1
	runBytes int     // of one run's scales
	bias     int     // makes a nibble's number unsigned
}

// panelConstants is read by the assembly, at these offsets.
type panelConstants struct {
	numbers  [16]float32 // 0: each nibble's whole number,
	plus128  [16]byte    // 64: the same plus 128,
	unsigned [16]byte    // 80: and plus the bias

	factor      float32 // 96: what a decoded scale is multiplied by
	scaleType   uint32  // 100: an index of PanelScaleTypes
	shift, mask uint32  // 104, 108: see fp8Words
	firstLevel  uint32  // 112: 1 if codes that come soon are prefetched into the first-level cache, and 0 for the second
}

// NewPanelFormat describes codes of a type that suits the kind. The unit, a power of two, is
// the value of 1 for the kinds that hold whole numbers, and number gives those of nibbles.
func NewPanelFormat(kind WeightKind, element lowp.Type, unit float32, number func(code byte) int, scaleType lowp.Type, scaleRun int) PanelFormat {
	f := PanelFormat{Kind: kind, ScaleType: scaleType, ScaleRun: scaleRun, element: element, unit: 1, runBytes: PanelCols * scaleType.Bits() / 8}
	if kind <= Int8Weights {
		f.unit = unit
	}
	if prefetchesForIntel {
		f.firstLevel = 1
	}
	f.factor = f.unit
	switch kind {
	case NibbleWeights:
		for code := range byte(16) {
			f.numbers[code], f.plus128[code], f.bias = float32(number(code)), byte(number(code)+128), max(f.bias, -number(code))
		}
		for code := range byte(16) {
			f.unsigned[code] = byte(number(code) + f.bias)
		}
	case FP8Weights:
		half := fp8Words(element)
		f.shift, f.mask, f.factor = half[0], half[1], math.Float32frombits(half[3])
	}
	for PanelScaleTypes[f.scaleType] != scaleType {
		f.scaleType++
	}
	if scaleType == lowp.E4M3 { // which is decoded by way of half too
		f.factor *= math.Float32frombits(fp8Words(scaleType)[3])
	}
	return f
}

// A PanelPart is K of a panel's weights, from the start of a scale's run on. Its codes go on
// as far as the caller will read next, which tells a kernel how far ahead to ask for memory.
type PanelPart struct {
	Codes, Scales []byte
	K             int
}

// ScaleBytes returns the size of the scales of the first k weights of a panel.
func (f *PanelFormat) ScaleBytes(k int) int {
	return (k + f.ScaleRun - 1) >> bits.TrailingZeros(uint(f.ScaleRun)) * f.runBytes
}

func (f *PanelFormat) partBytes(k int) int { return k * PanelCols * f.Kind.codeBits() / 8 }

// CodesAfter returns those of the part that the caller will read next, if there is one.
func (f *PanelFormat) CodesAfter(p PanelPart) []byte {
	size := f.partBytes(p.K)
	return p.Codes[min(size, len(p.Codes)):min(2*size, len(p.Codes))]
}

// prefetchesForIntel lets the kernels see the codes that follow a part, for which they then ask in several pages at once.
// That makes memory a quarter faster on a Xeon, and a tenth slower on Zen. It also has the last codes
// brought into the first-level cache, which gains a Xeon a twentieth and would cost Zen 4 up to a third.
var prefetchesForIntel bool

// holding is the bounds check for the assembly.
func (f *PanelFormat) holding(p PanelPart) (codes, scales []byte) {
	if codes = p.Codes[:f.partBytes(p.K)]; prefetchesForIntel {
		codes = p.Codes[:max(len(codes), len(p.Codes))]
	}
	return codes, p.Scales[:f.ScaleBytes(p.K)]
}

// A panelKernel adds to c, whose rows are ldc apart, the products of some rows of a and k weights of a panel.
// An integer kernel scales its sums after each block; the others ignore that argument.
// Unless pace is zero, it may prefetch from codes[ahead] on, and moves on by pace bytes for each cache line that it reads.
type panelKernel struct {
	rows int
	run  func(c []float32, ldc int, a, codes, scales []byte, k, scaleRun, block int, p *byte, ahead, pace int)
}

// A twoPanelKernel is the panelKernel for one row, on two panels at once.
type twoPanelKernel func(c, c2 []float32, a, codes, scales, codes2, scales2 []byte, k, scaleRun, block int, p *byte)

type panelDecoder func(dst []float32, pitch int, codes, scales []byte, k, scaleRun int, p *byte)

// panelFloats are a CPU's kernels for panels by rows of float32. Each list is in rising order of rows.
type panelFloats struct {
	decode   [panelKinds]panelDecoder
	multiply [panelKinds][]panelKernel
	two      [panelKinds]twoPanelKernel // these may be nil
	// stagedRows is the number of rows from which it pays to decode the weights once, for the float32
	// micro-kernel. The kinds of 16 bits, which take little decoding, have their own.
	stagedRows, stagedRows16 int
}

// fitting returns the kernel that suits so many rows best: the least that takes them all, or else the largest.
func fitting(kernels []panelKernel, rows int) *panelKernel {
	for i := range kernels {
		if kernels[i].rows >= rows {
			return &kernels[i]
		}
	}
	return &kernels[len(kernels)-1]
}

// MostPanelRows is the most rows that any kernel takes. Both A and C must have room for so many more than they hold.
const MostPanelRows = 12

// multiplyRows covers the rows with as few kernels as it can. If that is several, each prefetches its
// share of the codes that follow. Left to the first, memory would hold that one up and idle during the rest.
func (f *PanelFormat) multiplyRows(kernels []panelKernel, c []float32, ldc int, a []byte, pitch, rows int, p PanelPart, block int) {
	codes, scales := f.holding(p)
	const line, leastAhead = 64, 6 << 10
	lines := f.partBytes(p.K) / line
	for row, ahead := 0, max(lines*line, leastAhead); row < rows; {
		k, pace := fitting(kernels, rows-row), 0
		if k.rows < rows {
			pace = (line*k.rows + rows - 1) / rows
		}
		k.run(c[row*ldc:][:(k.rows-1)*ldc+PanelCols], ldc, a[row*pitch:][:k.rows*pitch], codes, scales, p.K, f.ScaleRun, block, f.constants(), ahead, pace)
		row, ahead = row+k.rows, ahead+lines*pace
	}
}

func (f *PanelFormat) constants() *byte { return &native.Bytes(f.numbers[:])[0] }

// Stages reports whether so many rows are multiplied faster on this CPU by Decode and the
// float32 micro-kernel than by [PanelFormat.MultiplyFloats]. The bits are the same.
func (f *PanelFormat) Stages(rows int) bool {
	k := current.panelFloats
	return k == nil || rows >= k.stagedRows && (f.Kind.codeBits() != 16 || rows >= k.stagedRows16)
}

// MultiplyFloats multiplies rows of a, which are RowPitch apart, by at most MaxKC weights, each rounded
// to float32 with its scale. It sums from +0 with fused multiply-adds, and adds the sums to c.
func (f *PanelFormat) MultiplyFloats(c []float32, ldc int, a []float32, rows int, p PanelPart) {
	if current.panelFloats != nil {
		f.multiplyRows(current.panelFloats.multiply[f.Kind], c, ldc, native.Bytes(a), 4*RowPitch, rows, p, 0)
		return
	}
	for n := range rows * PanelCols {
		i, j := n/PanelCols, n%PanelCols
		var sum float32
		for k, x := range a[i*RowPitch:][:p.K] {
			sum += x * f.weight(p, k, j)
		}
		c[i*ldc+j] += sum
	}
}

// MultiplyByTwo is MultiplyInts, or MultiplyFloats if block is zero, for one row and parts of two panels that are equally long.
// One panel leaves too few sums to hide the latency of adding to them, and memory serves two streams faster than one.
func (f *PanelFormat) MultiplyByTwo(c, c2, a []float32, p, p2 *PanelPart, block int) {
	var two twoPanelKernel
	row := native.Bytes(a)
	if block == 0 && current.panelFloats != nil {
		two, row = current.panelFloats.two[f.Kind], row[:4*p.K]
	} else if block > 0 && f.MultipliesInts() {
		two, row = current.panelInts.two[f.Kind], row[:ArrangedPitch]
	}
	switch {
	case two != nil:
		codes, scales := f.holding(*p)
		codes2, scales2 := f.holding(PanelPart{p2.Codes, p2.Scales, p.K})
		two(c[:PanelCols], c2[:PanelCols], row, codes, scales, codes2, scales2, p.K, f.ScaleRun, block, f.constants())
	case block == 0:
		f.MultiplyFloats(c, PanelCols, a, 1, *p)
		f.MultiplyFloats(c2, PanelCols, a, 1, *p2)
	default:
		f.MultiplyInts(c, PanelCols, row, 1, *p, block)
		f.MultiplyInts(c2, PanelCols, row, 1, *p2, block)
	}
}

// Decode writes the weights, with their scales, as two of the float32 micro-kernel's panels, which start pitch apart.
// The sign of a zero and the bits of a NaN are the machine's.
func (f *PanelFormat) Decode(dst []float32, pitch int, p PanelPart) {
	const half = PanelCols / 2
	dst = dst[:pitch+p.K*half]
	if codes, scales := f.holding(p); current.panelFloats != nil {
		current.panelFloats.decode[f.Kind](dst, pitch, codes, scales, p.K, f.ScaleRun, f.constants())
		return
	}
	for j := range PanelCols {
		var scale float32
		for k := range p.K {
			if k%16 == 0 {
				scale = f.scale(p, k, j)
			}
			dst[j/half*pitch+k*half+j%half] = f.number(p, k, j) * scale
		}
	}
}

// number returns element k of a column, in units.
func (f *PanelFormat) number(p PanelPart, k, col int) float32 {
	perWord := f.Kind.WordBits() / f.Kind.codeBits()
	switch code := native.Load(p.Codes, f.Kind.codeBits(), (k/perWord*PanelCols+col)*perWord+k%perWord); f.Kind {
	case NibbleWeights:
		return f.numbers[code]
	case Int8Weights:
		return float32(int8(code))
	case BF16Weights:
		return math.Float32frombits(uint32(code) << 16)
	case F32Weights:
		return math.Float32frombits(uint32(code))
	default:
		return float32(format.Of(f.element).Float64(code))
	}
}

// scale returns the unit times the scale of element k of a column.
func (f *PanelFormat) scale(p PanelPart, k, col int) float32 {
	if f.ScaleType == 0 {
		return f.unit
	}
	code := native.Load(p.Scales, f.ScaleType.Bits(), k/f.ScaleRun*PanelCols+col)
	return float32(format.Of(f.ScaleType).Float64(code)) * f.unit
}

func (f *PanelFormat) weight(p PanelPart, k, col int) float32 {
	return f.number(p, k, col) * f.scale(p, k, col)
}
