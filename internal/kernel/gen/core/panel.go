package main

import (
	"fmt"
	"math/bits"

	. "github.com/mmcloughlin/avo/build"   //nolint:staticcheck // avo is made to be read like assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:staticcheck // likewise
	"github.com/mmcloughlin/avo/reg"
)

// The layout of a panel and of its constants, as declared in package kernel.
const (
	panelCols = 32

	numbersAt, plus128At, unsignedAt       = 0, 64, 80
	factorAt, scaleTypeAt, shiftAt, maskAt = 96, 100, 104, 108
	firstLevelAt                           = 112

	panelParameters = "c []float32, ldc int, a, codes, scales []byte, k, scaleRun, block int, p *byte, ahead, pace int"
	twoParameters   = "c, c2 []float32, a, codes, scales, codes2, scales2 []byte, k, scaleRun, block int, p *byte"
)

// A processor fetches ahead within each page that is being read, so memory is quickest when
// several are read at once. A kernel therefore asks for the next window of pages across them,
// a line of each in turn. Near the end of the codes it asks only for those that come soon.
const (
	page        = 4096
	windowPages = 8
	window      = windowPages * page
	soon        = 3 * page / 2
	across      = windowPages * cacheLine // bytes of codes for which it asks for a line of each page
)

// floatStep is the number of weights along K that a float kernel decodes at a time.
const floatStep = 8

// A weightKind is a stored form that the kernels for panels decode in registers.
type weightKind struct {
	name           string
	bits, wordBits int
	scaled         bool
	// decode passes to use the next floatStep weights of a pair of vectors of columns, in the order of K.
	decode func(p *panel, words Mem, scales [2]Op, use func(k int, pair [2]Op))
}

var weightKinds = []weightKind{
	{"Nibble", 4, 32, true, decodeNibbles},
	{"Int8", 8, 32, true, decodeInt8},
	{"FP8", 8, 8, true, decodeFP8Lanes},
	{"BF16", 16, 32, false, decodeBF16},
	{"F16", 16, 16, false, decodeF16},
	{"F32", 32, 32, true, decodeF32},
}

// viaBytes reports whether the weights are decoded by [panel.byteDecoder] at this width.
func (k weightKind) viaBytes(w width) bool {
	return k.name == "Int8" || k.name == "Nibble" && w.bytes < cacheLine
}

func panelKernels() {
	for _, set := range []struct {
		suffix string
		width
		rows []int
	}{{"AVX2", ymm, []int{1, 2, 4}}, {"AVX512", zmm, []int{1, 2, 4, 8, 12}}} {
		for _, kind := range weightKinds {
			function("panelDecode"+kind.name+set.suffix, "dst []float32, pitch int, codes, scales []byte, k, scaleRun int, p *byte",
				func() { newPanel(set.width, kind).decodeKernel() })
			if set.bytes == cacheLine || !kind.viaBytes(set.width) { // a second panel's sums would crowd out the scales
				function("twoPanels"+kind.name+set.suffix, twoParameters, func() { floatKernel(newPanel(set.width, kind).andAnother(), 1) })
			}
			for _, rows := range set.rows {
				function(fmt.Sprint("panel", kind.name, "x", rows, set.suffix), panelParameters, func() { floatKernel([]*panel{newPanel(set.width, kind)}, rows) })
			}
		}
	}
	panelIntKernels()
}

// A panel is a kernel's place in the codes and scales. The kernels work on a pair of vectors
// of columns at a time, which is all of a panel under AVX-512 and half of it under AVX2.
type panel struct {
	width
	weightKind
	suffix        string // of the names of its parameters
	crowded       bool   // whether the sums take half the registers or more
	paced         bool   // whether the kernel can prefetch at the caller's pace
	constants     Mem
	codes, scales cursor
	lastWindows   Op  // where the last two windows of the codes start
	ahead         Op  // what it then asks for next
	untilScales   Op  // weights left in this run
	decoded       Mem // in the frame: this run's scales, and -128 times them; then room for another panel's
}

func newPanel(w width, kind weightKind) *panel {
	return &panel{width: w, weightKind: kind, constants: pointer("p"), decoded: alignedFrame(2*8*panelCols, cacheLine)}
}

// andAnother returns p and a second panel of the same format.
func (p *panel) andAnother() []*panel {
	second := *p
	second.suffix, second.decoded = "2", p.decoded.Offset(8*panelCols)
	return []*panel{p, &second}
}

func (p *panel) lanes() int { return p.bytes / 4 }
func (p *panel) pairs() int { return panelCols / p.lanes() / 2 }

func (p *panel) wide() bool { return p.bytes == cacheLine }

// rewind goes to the start of K.
func (p *panel) rewind() {
	p.codes, p.scales, p.untilScales = walk("codes"+p.suffix, p.bits*panelCols), walk("scales"+p.suffix, 0), GP64()
	XORQ(p.untilScales, p.untilScales)
	end := length("codes" + p.suffix)
	LEAQ(p.codes.Idx(end, 1).Offset(-2*window), end)
	p.lastWindows = AllocLocal(8)
	MOVQ(end, p.lastWindows)
	if p.paced {
		first := integer("ahead")
		ADDQ(p.codes.Base, first)
		p.ahead = AllocLocal(8)
		MOVQ(first, p.ahead)
	}
}

func (p *panel) word(m Mem) reg.VecVirtual { return p.op(VPBROADCASTD, m) }

func (p *panel) zeros() reg.VecVirtual {
	z := p.vector()
	VXORPS(z, z, z)
	return z
}

// scale returns the place of the scales of vector v of the columns.
func (p *panel) scale(v int) Mem { return p.decoded.Offset(v * p.bytes) }

// prefetch asks for as many later codes as a step of k weights has, from an offset on.
func (p *panel) prefetch(k, offset int) {
	near, done, size := newLabel("near"), newLabel("asked"), k*panelCols*p.bits/8
	if p.paced {
		p.prefetchAtPace(size/cacheLine, done)
	}
	here := GP64()
	LEAQ(p.codes.Offset(offset), here)
	CMPQ(here, p.lastWindows)
	JHI(LabelRef(near))
	if size < across {
		TESTQ(U32(across-1), here)
		JNZ(LabelRef(done))
	}
	line := clone(here)
	ANDQ(I32(-window), here)
	SUBQ(here, line)
	SHRQ(U8(bits.TrailingZeros(windowPages)), line)
	for i := range max(size, across) / cacheLine {
		PREFETCHT1(Mem{Base: here, Index: line, Scale: 1, Disp: window + i%windowPages*page + i/windowPages*cacheLine})
	}
	JMP(LabelRef(done))
	Label(near)
	ask := func(prefetch func(Op)) {
		for at := 0; at < size; at += cacheLine {
			prefetch(p.codes.Offset(offset + soon + at))
		}
	}
	second := newLabel("second")
	CMPL(p.constants.Offset(firstLevelAt), U8(0))
	JEQ(LabelRef(second))
	ask(PREFETCHT0)
	JMP(LabelRef(done))
	Label(second)
	ask(PREFETCHT1)
	Label(done)
}

// prefetchAtPace asks so many times and jumps to done, unless the pace is zero.
func (p *panel) prefetchAtPace(times int, done string) {
	unpaced, pace, line := newLabel("unpaced"), integer("pace"), GP64()
	TESTQ(pace, pace)
	JZ(LabelRef(unpaced))
	MOVQ(p.ahead, line)
	for range times {
		PREFETCHT1(Mem{Base: line})
		ADDQ(pace, line)
	}
	MOVQ(line, p.ahead)
	JMP(LabelRef(done))
	Label(unpaced)
}

// nextScales decodes the scales if a run starts here, and counts step weights as used.
// The type of the scales costs a branch that is always predicted, where a kernel for each would quadruple the code.
func (p *panel) nextScales(step Op, negatives bool) {
	done, factor := newLabel("scaled"), func() Op { return p.word(p.constants.Offset(factorAt)) }
	SUBQ(step, p.untilScales)
	JGE(LabelRef(done))
	ADDQ(integer("scaleRun"), p.untilScales)
	PREFETCHT0(p.scales.Offset(page / 8))
	keep := func(v int, scale Op) {
		VMOVUPS(scale, p.scale(v))
		if negatives {
			VMOVUPS(p.op(VMULPS, scale, p.everyLane(0xC3000000)), p.scale(v).Offset(4*panelCols))
		}
	}
	for _, form := range []struct {
		index, size int
		decode      func(m Mem) [2]Op
	}{
		{1, 1, func(m Mem) [2]Op { // E8M0, whose code 0 is a subnormal float32
			return pairOf(func(v int) Op {
				return p.op(VPMAXUD, p.everyLane(1<<22), p.op(VPSLLD, U8(23), p.op(VPMOVZXBD, m.Offset(v*p.lanes()))))
			})
		}},
		{2, 1, func(m Mem) [2]Op { return p.fp8(m, p.everyLane(0x00800080), p.everyLane(0xBFFFBFFF)) }},
		{3, 4, func(m Mem) [2]Op { return pairOf(func(v int) Op { return p.op(VMOVUPS, m.Offset(v*p.bytes)) }) }},
	} {
		other := newLabel("other")
		CMPL(p.constants.Offset(scaleTypeAt), U8(form.index))
		JNE(LabelRef(other))
		for pair := range p.pairs() {
			for v, scale := range form.decode(p.scales.Offset(2 * pair * p.lanes() * form.size)) {
				keep(2*pair+v, p.op(VMULPS, factor(), scale))
			}
		}
		ADDQ(U32(panelCols*form.size), p.scales.Base)
		JMP(LabelRef(done))
		Label(other)
	}
	for v := range 2 * p.pairs() {
		keep(v, factor())
	}
	Label(done)
}

func pairOf(f func(v int) Op) [2]Op { return [2]Op{f(0), f(1)} }

func (p *panel) times(values, scales [2]Op) [2]Op {
	return pairOf(func(v int) Op { return p.op(VMULPS, scales[v], values[v]) })
}

// line returns the place of vector v of the words that come i-th along K.
func (p *panel) line(words Mem, i, v int) Mem {
	return words.Offset((i*panelCols + v*p.lanes()) * p.wordBits / 8)
}

// fp8 shifts a pair of vectors of codes into halves, and widens those.
func (p *panel) fp8(codes Mem, shift, mask Op) [2]Op {
	halves := p.op(VANDPS, mask, p.op(VPMULLW, shift, p.op(VPMOVSXBW, codes)))
	low, high := halves.AsX(), XMM()
	if p.wide() {
		low, high = halves.AsY(), YMM()
		VEXTRACTI64X4(U8(1), halves, high)
	} else {
		VEXTRACTI128(U8(1), halves, high)
	}
	return [2]Op{p.op(VCVTPH2PS, low), p.op(VCVTPH2PS, high)}
}

func decodeFP8Lanes(p *panel, words Mem, scales [2]Op, use func(int, [2]Op)) {
	shift, mask := p.word(p.constants.Offset(shiftAt)), p.word(p.constants.Offset(maskAt))
	for k := range floatStep {
		use(k, p.times(p.fp8(p.line(words, k, 0), shift, mask), scales))
	}
}

func decodeF32(p *panel, words Mem, scales [2]Op, use func(int, [2]Op)) {
	for k := range floatStep {
		use(k, pairOf(func(v int) Op { return p.op(VMULPS, p.line(words, k, v), scales[v]) }))
	}
}

func decodeF16(p *panel, words Mem, _ [2]Op, use func(int, [2]Op)) {
	for k := range floatStep {
		use(k, pairOf(func(v int) Op { return p.op(VCVTPH2PS, p.line(words, k, v)) }))
	}
}

func decodeBF16(p *panel, words Mem, _ [2]Op, use func(int, [2]Op)) {
	top := p.everyLane(0xFFFF0000)
	for i := range floatStep / 2 {
		both := pairOf(func(v int) Op { return p.op(VMOVUPS, p.line(words, i, v)) })
		use(2*i, pairOf(func(v int) Op { return p.op(VPSLLD, U8(16), both[v]) }))
		use(2*i+1, pairOf(func(v int) Op { return p.op(VANDPS, top, both[v]) }))
	}
}

// selector returns the shuffle that widens byte i of each word.
func (p *panel) selector(i int) Op {
	var words [8]uint32
	for lane := range words {
		words[lane] = 0x80808000 | uint32(lane%4*4+i)
	}
	switch {
	case p.wide():
		return p.everyRow(table(words))
	case p.crowded:
		return table(words)
	default:
		return load(table(words))
	}
}

// byteDecoder returns a function that gives the selected byte of each word, less 128 and times its scale, with one rounding.
// The scales are places in the frame. Reading them there for every vector would make loads the bound, so they go
// to registers if the sums leave room.
func (p *panel) byteDecoder(scales [2]Op) func(selector Op, words [2]Op) [2]Op {
	negatives := pairOf(func(v int) Op { return scales[v].(Mem).Offset(4 * panelCols) })
	if !p.crowded {
		scales, negatives = p.loadPair(scales), p.loadPair(negatives)
	}
	return func(selector Op, words [2]Op) [2]Op {
		return pairOf(func(v int) Op {
			x := p.op(VPSHUFB, selector, words[v])
			VCVTDQ2PS(x, x)
			if p.crowded {
				return into(p.op(VMOVUPS, negatives[v]), VFMADD231PS, scales[v], x)
			}
			return into(x, VFMADD213PS, negatives[v], scales[v])
		})
	}
}

func (p *panel) loadPair(places [2]Op) [2]Op {
	return pairOf(func(v int) Op { return p.op(VMOVUPS, places[v]) })
}

func decodeInt8(p *panel, words Mem, scales [2]Op, use func(int, [2]Op)) {
	decode := p.byteDecoder(scales)
	for i := range floatStep / 4 {
		unsigned := pairOf(func(v int) Op { return p.op(VXORPS, p.line(words, i, v), p.everyLane(0x80808080)) })
		for k := range 4 {
			use(4*i+k, decode(p.selector(k), unsigned))
		}
	}
}

// nibble looks up the low or the high nibble of each byte.
func (p *panel) nibble(bytes Mem, high int, mask, table Op) Op {
	var codes Op = bytes
	if high == 1 && p.wide() {
		codes = p.op(VPSRLW, U8(4), bytes)
	} else if high == 1 {
		codes = p.op(VPSRLW, U8(4), load(bytes))
	}
	return p.op(VPSHUFB, p.op(VANDPS, codes, mask), table)
}

func decodeNibbles(p *panel, words Mem, scales [2]Op, use func(int, [2]Op)) {
	if p.wide() { // where one instruction looks up the low four bits of each lane
		numbers, codes := p.op(VMOVUPS, p.constants.Offset(numbersAt)), pairOf(func(v int) Op { return p.op(VMOVUPS, p.line(words, 0, v)) })
		for k := range floatStep {
			use(k, p.times(pairOf(func(v int) Op {
				index := codes[v]
				if k > 0 {
					index = p.op(VPSRLD, U8(4*k), index)
				}
				return p.op(VPERMPS, numbers, index)
			}), scales))
		}
		return
	}
	mask, numbers := p.everyLane(0x0F0F0F0F), p.everyRow(p.constants.Offset(plus128At))
	var bytes [2][2]Op
	for high := range bytes {
		bytes[high] = pairOf(func(v int) Op { return p.nibble(p.line(words, 0, v), high, mask, numbers) })
	}
	decode := p.byteDecoder(scales)
	for i := range floatStep / 2 {
		selector := p.selector(i)
		use(2*i, decode(selector, bytes[0]))
		use(2*i+1, decode(selector, bytes[1]))
	}
}

// eachStep emits a loop over K that decodes some pairs of each panel, and moves other cursors along.
func eachStep(panels []*panel, pairs []int, use func(panel, pair, k int, weights [2]Op), others ...cursor) {
	for _, p := range panels {
		p.rewind()
		others = append(others, p.codes)
	}
	loop(integer("k"), floatStep, func() {
		for i, p := range panels {
			p.step(pairs, func(pair, k int, weights [2]Op) { use(i, pair, k, weights) })
		}
	}, others...)
}

func (p *panel) step(pairs []int, use func(pair, k int, weights [2]Op)) {
	if pairs[0] == 0 {
		p.prefetch(floatStep, 0)
	}
	if p.scaled {
		p.nextScales(U8(floatStep), p.viaBytes(p.width))
	}
	for _, pair := range pairs {
		words, scales := p.line(p.codes.Mem, 0, 2*pair), pairOf(func(v int) Op { return p.scale(2*pair + v) })
		if p.name == "F32" || p.wide() && p.scaled && !p.viaBytes(p.width) {
			scales = p.loadPair(scales)
		}
		p.decode(p, words, scales, func(k int, weights [2]Op) { use(pair, k, weights) })
	}
}

func (p *panel) allPairs() []int { return []int{0, 1}[:p.pairs()] }

func (p *panel) decodeKernel() {
	const halfBytes = 4 * panelCols / 2
	left := walk("dst", 8*halfBytes)
	right := cursor{Mem{Base: stride("pitch", 4)}, left.bits}
	ADDQ(left.Base, right.Base)
	eachStep([]*panel{p}, p.allPairs(), func(_, pair, k int, weights [2]Op) {
		for v, x := range weights {
			at := (2*pair + v) * p.bytes
			VMOVUPS(x, []cursor{left, right}[at/halfBytes].Offset(k*halfBytes+at%halfBytes))
		}
	}, left, right)
}

// floatKernel keeps its sums in registers. If AVX2 has too few for them all, it takes half the columns at a time.
// It takes several rows of one panel, or one row of several.
func floatKernel(panels []*panel, rows int) {
	p := panels[0]
	p.paced = rows > 1
	passes := [][]int{p.allPairs()}
	if !p.wide() && rows > 2 {
		passes = [][]int{{0}, {1}}
	}
	for _, pairs := range passes {
		sums, first := make([][]Op, rows*len(panels)), 2*pairs[0]
		for i := range sums {
			for range 2 * len(pairs) {
				sums[i] = append(sums[i], p.zeros())
			}
		}
		for _, p := range panels {
			p.crowded = len(sums)*len(sums[0]) >= p.bytes/4
		}
		a := walk("a", 32)
		eachStep(panels, pairs, func(panel, pair, k int, weights [2]Op) {
			for row := range rows {
				x := p.op(VBROADCASTSS, a.Offset(4*(row*rowPitch+k)))
				for v, weight := range weights {
					VFMADD231PS(weight, x, sums[panel+row][2*pair+v-first])
				}
			}
		}, a)
		eachOutputRow(panels, rows, func(i int, c Mem) {
			for v, sum := range sums[i] {
				p.addTo(c.Offset((first+v)*p.bytes), sum)
			}
		})
	}
}

// eachOutputRow passes the place of the sums of each row of one panel, or of each panel's only row.
func eachOutputRow(panels []*panel, rows int, use func(i int, c Mem)) {
	for i, p := range panels {
		c := walk("c"+p.suffix, 0)
		use(i, c.Mem)
		if rows > 1 {
			ldc := stride("ldc", 4)
			for row := 1; row < rows; row++ {
				ADDQ(ldc, c.Base)
				use(row, c.Mem)
			}
		}
	}
}

func (p *panel) addTo(place Mem, x Op) { VMOVUPS(p.op(VADDPS, place, x), place) }
