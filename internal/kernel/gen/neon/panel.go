package main

import "fmt"

// The layout of a panel and of its constants, as declared in package kernel.
const (
	panelCols   = 32
	lineVectors = panelCols / 4 // in a line of words

	plus128At                              = 64
	factorAt, scaleTypeAt, shiftAt, maskAt = 96, 100, 104, 108

	panelParameters = "c []float32, ldc int, a, codes, scales []byte, k, scaleRun, block int, p *byte, ahead, pace int"
)

// floatStep is the number of weights along K that a float kernel decodes at a time.
const floatStep = 8

// A kernel's frame holds these, counted in vectors.
const (
	frameScales    = 0                         // of the current run
	frameSelectors = frameScales + lineVectors // four, for byteAt
	frameTotals    = frameSelectors + 4        // of an integer kernel
)

// A weightKind is a stored form that the kernels for panels decode in registers.
type weightKind struct {
	name           string
	bits, wordBits int
	scaled         bool
	// decoder loads its constants and returns a function. That passes to use the next floatStep
	// weights of the vectors of columns v and v+1, each in the order of K.
	decoder func(p *panel) func(v int, use user)
}

type user func(k, v int, weights vec)

var weightKinds = []weightKind{
	{"Nibble", 4, 32, true, decodeNibbles},
	{"Int8", 8, 32, true, decodeInt8},
	{"FP8", 8, 8, true, decodeFP8},
	{"BF16", 16, 32, false, decodeBF16},
	{"F16", 16, 16, false, decodeF16},
	{"F32", 32, 32, true, decodeF32},
}

func panelKernels() {
	for _, kind := range weightKinds {
		define("panelDecode"+kind.name+"NEON", "dst []float32, pitch int, codes, scales []byte, k, scaleRun int, p *byte",
			func() { newPanel(kind, 0).decodeKernel() })
		for _, rows := range []int{1, 2, 4} {
			define(fmt.Sprint("panel", kind.name, "x", rows, "NEON"), panelParameters, func() { newPanel(kind, 0).floatKernel(rows) })
		}
	}
	panelIntKernels()
}

// A panel is a kernel's place in the codes and scales.
type panel struct {
	weightKind
	constants, frame gp
	codes, scales    cursor
	untilScales      gp // weights left in this run
	scaleRun         gp
	scaleType        gp
}

func newPanel(kind weightKind, totals int) *panel {
	p := &panel{weightKind: kind, constants: integer("p"), frame: frame(frameTotals + totals), scaleRun: integer("scaleRun"), scaleType: newGP()}
	emit("MOVWU %d(%v), %v", scaleTypeAt, p.constants, p.scaleType)
	return p
}

// rewind goes to the start of K.
func (p *panel) rewind() {
	p.codes, p.scales, p.untilScales = walk("codes", p.bits*panelCols), walk("scales", 0), move("$0")
}

// word spreads one of the constants over a vector.
func (p *panel) word(at int) vec { return dupFirst.on(p.constants.loadWord(at)) }

func (p *panel) scale(v int) vec { return p.frame.load(frameScales + v) }

// at returns the offset of vector v of the columns in the words that come i-th along K.
func (p *panel) at(i, v int) int { return (i*panelCols + 4*v) * p.wordBits / 8 }

func (p *panel) line(i, v int) vec { return p.codes.load(p.at(i, v) / 16) }

// nextScales decodes the scales of some vectors of columns if a run starts here, and counts step
// weights as used. The type of the scales costs a branch, which is always predicted.
func (p *panel) nextScales(step string, first, vectors int) {
	done := newLabel("scaled")
	emit("SUBS %s, %v", step, p.untilScales)
	emit("BGE %s", done)
	emit("ADD %v, %v", p.scaleRun, p.untilScales)
	scope(func() {
		factor := p.word(factorAt)
		keep := func(v int, scale vec) { p.frame.store(frameScales+v, fmul(s4).on(scale, factor)) }
		// Eight scales of a byte each become 16 bits, whose halves then become float32.
		bytes := func(extend instruction, constant uint64, fix instruction, widen halves) func() {
			return func() {
				operand := splat(h8, constant)
				for v := first; v < first+vectors; v += 2 {
					scope(func() {
						x := fix.on(extend.on(p.scales.loadHalf(4*v)), operand)
						keep(v, widen[0].of(x))
						keep(v+1, widen[1].on(x))
					})
				}
				emit("ADD $%d, %v", panelCols, p.scales.gp)
			}
		}
		for i, decode := range []func(){
			bytes(ushll7, 1<<6, umax(h8), bf16ToSingle), // E8M0, whose code 0 is a subnormal
			bytes(sshll7, 0xBFFF, and, halfToSingle),    // E4M3
			func() {
				for v := first; v < first+vectors; v++ {
					scope(func() { keep(v, p.scales.load(v)) })
				}
				emit("ADD $%d, %v", 4*panelCols, p.scales.gp)
			},
		} {
			other := newLabel("other")
			emit("CMP $%d, %v", i+1, p.scaleType)
			emit("BNE %s", other)
			scope(decode)
			emit("B %s", done)
			place(other)
		}
		for v := first; v < first+vectors; v++ {
			p.frame.store(frameScales+v, factor)
		}
	})
	place(done)
}

// eachOfPair makes a decoder of one that takes a single vector of columns.
func eachOfPair(decode func(v int, use user)) func(int, user) {
	return func(first int, use user) {
		for v := first; v < first+2; v++ {
			scope(func() { decode(v, use) })
		}
	}
}

func decodeF32(p *panel) func(int, user) {
	return eachOfPair(func(v int, use user) {
		scale := p.scale(v)
		for k := range floatStep {
			scope(func() { use(k, v, fmul(s4).on(p.line(k, v), scale)) })
		}
	})
}

func decodeBF16(p *panel) func(int, user) {
	low := zero()
	return eachOfPair(func(v int, use user) {
		for i := range floatStep / 2 {
			scope(func() {
				both := p.line(i, v)
				use(2*i, v, trn1(h8).of(low, both))
				use(2*i+1, v, trn2(h8).to(both, low, both))
			})
		}
	})
}

func decodeF16(p *panel) func(int, user) {
	return func(v int, use user) {
		for k := range floatStep {
			scope(func() {
				x := p.line(k, v)
				use(k, v, halfToSingle[0].of(x))
				use(k, v+1, halfToSingle[1].on(x))
			})
		}
	}
}

// decodeFP8 shifts the codes into halves, and widens those.
func decodeFP8(p *panel) func(int, user) {
	shift, mask := p.word(shiftAt), p.word(maskAt)
	return func(v int, use user) {
		left, right := p.scale(v), p.scale(v+1)
		for k := range floatStep {
			scope(func() {
				x := and.on(mul(h8).on(sxtl.on(p.codes.loadHalf(p.at(k, v))), shift), mask)
				use(k, v, fmul(s4).on(halfToSingle[0].of(x), left))
				use(k, v+1, fmul(s4).on(halfToSingle[1].on(x), right))
			})
		}
	}
}

// byteAt returns a function that gives signed byte i of each word, times a scale. Its table
// lookup moves that byte to the top of its word, and leaves zeros below.
func (p *panel) byteAt() func(i int, words, scale vec) vec {
	for i := range 4 {
		scope(func() {
			low := uint64(i)<<24 | uint64(4+i)<<56 | 0x0080808000808080
			p.frame.store(frameSelectors+i, zip1(d2).on(splat(d2, low), splat(d2, low+0x0800000008000000)))
		})
	}
	return func(i int, words, scale vec) vec {
		x := p.frame.load(frameSelectors + i)
		return fmul(s4).on(topByteToSingle.on(tbl1.to(x, words, x)), scale)
	}
}

func decodeInt8(p *panel) func(int, user) {
	byteAt := p.byteAt()
	return eachOfPair(func(v int, use user) {
		scale := p.scale(v)
		for i := range floatStep / 4 {
			scope(func() {
				words := p.line(i, v)
				for k := range 4 {
					scope(func() { use(4*i+k, v, byteAt(k, words, scale)) })
				}
			})
		}
	})
}

// nibbles returns a function that turns the low and the high nibbles of some bytes into signed bytes.
func (p *panel) nibbles() func(bytes vec) [2]vec {
	numbers, mask := p.constants.load(plus128At/16), splat(b16, 0x0F)
	scope(func() { eor.on(numbers, splat(b16, 0x80)) })
	return func(bytes vec) [2]vec {
		low, high := and.of(bytes, mask), ushr(b16, 4).on(bytes)
		return [2]vec{tbl1.to(low, numbers, low), tbl1.to(high, numbers, high)}
	}
}

func decodeNibbles(p *panel) func(int, user) {
	byteAt, split := p.byteAt(), p.nibbles()
	return eachOfPair(func(v int, use user) {
		scale, bytes := p.scale(v), split(p.line(0, v))
		for k := range floatStep {
			scope(func() { use(k, v, byteAt(k/2, bytes[k%2], scale)) })
		}
	})
}

// eachStep emits a loop over K that decodes some vectors of columns. Each turn begins with
// step, which returns what takes the weights.
func (p *panel) eachStep(first, vectors int, step func() user, others ...cursor) {
	scope(func() {
		p.rewind()
		decode := p.decoder(p)
		loop(integer("k"), floatStep, func() {
			if p.scaled {
				p.nextScales(fmt.Sprint("$", floatStep), first, vectors)
			}
			use := step()
			for v := first; v < first+vectors; v += 2 {
				scope(func() { decode(v, use) })
			}
		}, append(others, p.codes)...)
	})
}

func (p *panel) decodeKernel() {
	const half = lineVectors / 2
	left, right := walk("dst", 128*half), cursor{stride("pitch", s4), 128 * half}
	emit("ADD %v, %v", left.gp, right.gp)
	p.eachStep(0, lineVectors, func() user {
		return func(k, v int, x vec) { []cursor{left, right}[v/half].store(k*half+v%half, x) }
	}, left, right)
}

// sumsTogether is the most sums that a kernel for panels holds in registers.
const sumsTogether = 16

// floatKernel takes as many columns at a time as it has registers for.
func (p *panel) floatKernel(rows int) {
	vectors := min(lineVectors, sumsTogether/rows)
	for first := 0; first < lineVectors; first += vectors {
		scope(func() {
			sums, a := zeros(rows*vectors), walk("a", 32)
			p.eachStep(first, vectors, func() user {
				var x []vec
				for row := range rows {
					x = append(x, a.load(row*rowPitch/4), a.load(row*rowPitch/4+1))
				}
				return func(k, v int, weights vec) {
					for row := range rows {
						fmlaLane(k%4).to(sums[row*vectors+v-first], weights, x[2*row+k/4])
					}
				}
			}, a)
			addToC(walk("c", 0).gp, rows, first, vectors, func(i int) vec { return sums[i] })
		})
	}
}

// addToC adds some sums, which are numbered row after row, to the rows of c from a vector on.
func addToC(c gp, rows, first, vectors int, sum func(i int) vec) {
	scope(func() {
		row, ldc := move(c), stride("ldc", s4)
		for i := range rows {
			for v := range vectors {
				scope(func() { row.store(first+v, fadd(s4).on(row.load(first+v), sum(i*vectors+v))) })
			}
			emit("ADD %v, %v", ldc, row)
		}
	})
}
