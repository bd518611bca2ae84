package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"   //nolint:staticcheck // avo is made to be read like assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:staticcheck // likewise
	"github.com/mmcloughlin/avo/reg"
)

const gemvStep = 64 // weights decoded at a time

// weights is a stored form that the GEMV kernels decode in registers.
type weights struct {
	name     string
	bits     int
	scaleRun int // weights that share a scale, or 0
	step     func(d *gemvRow)
}

func gemvKernels() {
	for _, w := range []weights{
		{"Nibbles16", 4, 16, stepNibbles},
		{"Nibbles32", 4, 32, stepNibbles},
		{"NibblesInt8By32", 4, 32, stepNibblesInt8},
		{"Bytes32", 8, 32, stepBytes},
		{"Table32", 8, 32, stepTable},
		{"Integers32", 8, 32, stepInt8},
		{"BF16", 16, 0, stepBF16},
		{"F16", 16, 0, stepF16},
		{"F32", 32, 0, stepF32},
	} {
		for _, rows := range []int{1, 2, 4} {
			kernel(fmt.Sprint("gemv", w.name, "x", rows),
				"sums []float32, ldc int, x []float32, w []byte, ldw int, codes []byte, ldCodes int, scales []float32, lds, lines, steps int, p *byte",
				func() { w.gemv(rows) })
		}
	}
}

// gemvRow is the state of a pass along one row of weights.
type gemvRow struct {
	weights
	x, w, codes cursor
	scales, p   Mem
	chains      [][]reg.VecVirtual // several sums for each row of x, to hide the latency
	used        int                // vectors of this step that have been multiplied
	largest     Op                 // of the bytes seen, each ORed with p[2]; nil if none are looked at
}

func (d *gemvRow) scale(run int) Op { return ymm.lookUpScale(d.codes.Offset(run), d.scales) }

// halfScales returns one run's scale in the low half of a vector, and another's in the high half.
func (d *gemvRow) halfScales(low, high int) Op {
	both := YMM()
	VBLENDPS(U8(0xF0), d.scale(high), d.scale(low), both)
	return both
}

// use multiplies the next vector of weights.
func (d *gemvRow) use(weight Op) {
	for i, chain := range d.chains {
		VFMADD231PS(d.x.vector(8*i+d.used), weight, chain[d.used%len(chain)])
	}
	d.used++
}

// scaled multiplies the vectors that decode gives, which share a scale. For a
// single row it is cheaper to scale their sum than each of them.
func (d *gemvRow) scaled(scale func() Op, decode func(use func(Op))) {
	if len(d.chains) > 1 {
		s := scale()
		decode(func(weight Op) { d.use(op(VMULPS, s, weight)) })
		return
	}
	var sum Op
	decode(func(weight Op) {
		if x := d.x.vector(d.used); sum == nil {
			sum = op(VMULPS, x, weight)
		} else {
			VFMADD231PS(x, weight, sum)
		}
		d.used++
	})
	VFMADD231PS(scale(), sum, d.chains[0][d.used/4%2])
}

// nibbles returns the step's even codes and its odd ones, one to a byte.
func (d *gemvRow) nibbles() [2]Op {
	pairs, mask := load(d.w.Mem), splat(0x0F0F0F0F)
	return [2]Op{op3(VPAND, mask, pairs), op3(VPAND, mask, op(VPSRLW, U8(4), pairs))}
}

var interleaves = [2]func(...Op){VPUNPCKLBW, VPUNPCKHBW}

// stepNibbles looks up the two bytes of each code's BF16 value. The low half of
// each vector comes from the step's first 32 weights, and the high half from the rest.
func stepNibbles(d *gemvRow) {
	var values [2][2]Op
	for i, codes := range d.nibbles() {
		values[i] = lookUp(codes, 4, d.p, nil)
	}
	var scale Op
	for h, interleave := range interleaves {
		d.scaled(func() Op {
			if h == 0 || d.scaleRun == 16 {
				scale = d.halfScales(h, h+32/d.scaleRun)
			}
			return scale
		}, func(use func(Op)) {
			for _, value := range values {
				splitWords(op(interleave, value[1], value[0]), use)
			}
		})
	}
}

// stepNibblesInt8 multiplies in bytes. A step of x has its even elements, its odd ones,
// their scales, and what undoes the offset that makes the weights in p unsigned.
func stepNibblesInt8(d *gemvRow) {
	weights, scale := d.nibbles(), d.halfScales(0, 1)
	for i, codes := range weights {
		weights[i] = op(VPSHUFB, codes, load(d.p))
	}
	for i, chain := range d.chains {
		x := func(part int) Mem { return d.x.vector(8*i + part) }
		words := op(VPADDW, op(VPMADDUBSW, x(0), weights[0]), op(VPMADDUBSW, x(1), weights[1]))
		sum := op(VCVTDQ2PS, op(VPMADDWD, splat(0x00010001), words))
		VFMADD213PS(x(3), load(x(2)), sum)
		VFMADD231PS(scale, sum, chain[0])
	}
}

// byBlocks takes codes that lie one to a byte, 32 at a time.
func (d *gemvRow) byBlocks(decode func(codes Mem, use func(Op))) {
	for block := range 2 {
		d.scaled(func() Op { return d.scale(block) }, func(use func(Op)) { decode(d.w.vector(block), use) })
	}
}

func stepTable(d *gemvRow) {
	d.byBlocks(func(codes Mem, use func(Op)) {
		value := lookUp(load(codes), 8, d.p, splat(0x10101010))
		for _, interleave := range interleaves {
			splitWords(op(interleave, value[1], value[0]), use)
		}
	})
}

func stepInt8(d *gemvRow) {
	d.byBlocks(func(codes Mem, use func(Op)) {
		for i := range 4 {
			use(op(VCVTDQ2PS, op(VPMOVSXBD, codes.Offset(8*i))))
		}
	})
}

// stepBytes shifts FP8 codes into halves, by the factor in p[0] and the mask in p[1].
func stepBytes(d *gemvRow) {
	d.byBlocks(func(codes Mem, use func(Op)) {
		VPMAXUB(op3(VPOR, d.p.Offset(64), load(codes)), d.largest, d.largest)
		for h := range 2 {
			halves, high := op3(VPAND, d.p.Offset(32), op(VPMULLW, d.p, op(VPMOVSXBW, codes.Offset(16*h)))), XMM()
			VEXTRACTI128(U8(1), halves, high)
			use(op(VCVTPH2PS, halves.AsX()))
			use(op(VCVTPH2PS, high))
		}
	})
}

// splitWords widens the even BF16 values of a vector, and then the odd ones.
func splitWords(v Op, use func(Op)) {
	use(op(VPSLLD, U8(16), v))
	use(op3(VPAND, splat(0xFFFF0000), v))
}

func stepBF16(d *gemvRow) {
	for i := range gemvStep / 16 {
		splitWords(load(d.w.vector(i)), d.use)
	}
}

func stepF16(d *gemvRow) {
	for i := range gemvStep / 8 {
		d.use(op(VCVTPH2PS, d.w.Offset(16*i)))
	}
}

func stepF32(d *gemvRow) {
	for i := range gemvStep / 8 {
		d.use(load(d.w.vector(i)))
	}
}

func (w weights) gemv(count int) {
	sums, line, codes, scales := walk("sums", 32), walk("w", 0), walk("codes", 0), walk("scales", 0)
	ldw, p := integer("ldw"), pointer("p")
	lines := AllocLocal(8) // the registers are all taken
	MOVQ(integer("lines"), lines)
	top := newLabel("line")
	Label(top)
	d := &gemvRow{weights: w, x: walk("x", 32*gemvStep*count), w: line.fork(gemvStep * w.bits), scales: scales.Mem, p: p}
	moving := []cursor{d.x, d.w}
	if w.scaleRun > 0 {
		d.codes = codes.fork(8 * gemvStep / w.scaleRun)
		moving = append(moving, d.codes)
		ADDQ(integer("ldCodes"), codes.Base)
		for at := 0; at < 256; at += 64 {
			PREFETCHT0(codes.Offset(at))
		}
	}
	if w.name == "Bytes32" {
		d.largest = zero()
	}
	d.chains = make([][]reg.VecVirtual, count)
	for i := range d.chains {
		for range max(4/count, 2) {
			d.chains[i] = append(d.chains[i], zero())
		}
	}
	loop(integer("steps"), 1, func() {
		for at := 0; at < gemvStep*w.bits/8; at += 64 {
			PREFETCHT0(d.w.Idx(ldw, 1).Offset(at))
		}
		w.step(d)
	}, moving...)
	d.finish(clone(sums.Base), stride("ldc", 4))
	ADDQ(U8(4), sums.Base)
	ADDQ(ldw, line.Base)
	ADDQ(stride("lds", 4), scales.Base)
	DECQ(lines)
	JG(LabelRef(top))
}

// finish adds each row's sums to its total.
func (d *gemvRow) finish(total, pitch reg.Register) {
	for _, chain := range d.chains {
		for _, other := range chain[1:] {
			VADDPS(other, chain[0], chain[0])
		}
		if d.largest != nil { // a lane with an all-ones byte becomes all ones, a NaN
			ones := splat(0xFFFFFFFF)
			clean := op(VPCMPEQD, zero(), op(VPCMPEQB, ones, d.largest))
			VPOR(op3(VPXOR, ones, clean), chain[0], chain[0])
		}
		addAcross(chain[0], Mem{Base: total})
		ADDQ(pitch, total)
	}
}

// addAcross adds all lanes of v to a float32 in memory.
func addAcross(v reg.VecVirtual, total Mem) {
	sum, other := XMM(), XMM()
	VEXTRACTF128(U8(1), v, sum)
	VADDPS(v.AsX(), sum, sum)
	VMOVHLPS(sum, sum, other)
	VADDPS(other, sum, sum)
	VMOVSHDUP(sum, other)
	VADDSS(other, sum, sum)
	VADDSS(total, sum, sum)
	VMOVSS(sum, total)
}
