package main

import (
	. "github.com/mmcloughlin/avo/build"   //nolint:staticcheck // avo is made to be read like assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:staticcheck // likewise
	"github.com/mmcloughlin/avo/reg"
)

// The set "chip" is the AVX2 form of kernel.ChipSteps.
//
// A step takes two passes over its products. The first finds each output's largest exponent in 16-bit lanes. The second
// multiplies in float32, which is exact, scales by the alignment unit and lets the truncating conversion do the cut.

// The layout of the panels, as declared in the kernel package.
const (
	chipRows, chipCols, chipKC = 4, 16, 128
	chipBias                   = 256

	aRow       = chipKC * 4
	aExponents = chipRows * aRow
	bExponents = chipKC * chipCols * 4
)

// A tile is eight vectors: vector v holds half v%2 of row v/2.
const tileVectors = 2 * chipRows

// A chipFrame holds what outlives a pass. Each Mem is on the stack, since the inner loops need the registers.
type chipFrame struct {
	a, b, step, k reg.Register

	acc, top, scale, sum, bad Mem // a tile each; bad has the sign bit set in lanes to skip

	lowest, highest, scaleBase, resultMask, rebias, reciprocal Mem // a constant in every lane
}

func chipSteps() {
	TEXT("chipStepsAVX2", 0, "func(acc *float32, stride int, a, b *float32, step *int32, k0, k1 int) uint64")
	Pragma("noescape")
	f := newChipFrame()
	f.eachOutput(func(v int, out Mem) {
		VMOVUPS(load(out), at(f.acc, v))
		VMOVDQU(zero(), at(f.bad, v))
	})
	end := integer("k1")

	Label("step")
	f.largestExponents()
	for v := range tileVectors {
		f.align(v)
	}
	left := GP32()
	MOVL(f.products(), left)
	Label("run")
	f.addRun(0, "upper")
	f.addRun(2, "lower")
	run := GP64()
	MOVLQSX(f.run(), run)
	ADDQ(run, f.k)
	SUBL(run.As32(), left)
	JG(LabelRef("run"))
	for v := range tileVectors {
		f.normalise(v)
	}
	CMPQ(f.k, end)
	JL(LabelRef("step"))

	f.store()
	VZEROUPPER()
	RET()
}

func newChipFrame() *chipFrame {
	f := &chipFrame{a: integer("a"), b: integer("b"), step: integer("step"), k: integer("k0")}
	const tiles, constants = 5, 6
	next := alignedFrame(32*(tiles*tileVectors+constants), 32) // so that no vector straddles two cache lines
	take := func(n int) Mem {
		m := next
		next = at(next, n)
		return m
	}
	splat := func(src Op) Mem {
		r, x, m := GP32(), YMM(), take(1)
		MOVL(src, r)
		VMOVD(r, x.AsX())
		VPBROADCASTD(x.AsX(), x)
		VMOVDQU(x, m)
		return m
	}
	f.acc, f.top, f.scale, f.sum, f.bad = take(tileVectors), take(tileVectors), take(tileVectors), take(tileVectors), take(tileVectors)
	f.lowest, f.highest, f.scaleBase, f.resultMask = splat(f.field(2)), splat(f.field(3)), splat(f.field(4)), splat(f.field(5))
	f.rebias, f.reciprocal = splat(U32(2*chipBias-127)), splat(U32(254<<23))
	return f
}

func at(m Mem, v int) Mem { return m.Offset(32 * v) }

func (f *chipFrame) field(i int) Mem { return Mem{Base: f.step, Disp: 4 * i} }
func (f *chipFrame) products() Mem   { return f.field(0) }
func (f *chipFrame) run() Mem        { return f.field(1) }

// eachOutput visits the caller's tile.
func (f *chipFrame) eachOutput(visit func(v int, out Mem)) {
	p, stride := integer("acc"), integer("stride")
	for v := range tileVectors {
		if v > 0 && v%2 == 0 {
			LEAQ(Mem{Base: p, Index: stride, Scale: 4}, p)
		}
		visit(v, at(Mem{Base: p}, v%2))
	}
}

// loop emits body for count products from f.k on. One k takes 4 bytes of A's panel and 2^shift bytes of B's.
func (f *chipFrame) loop(label string, count Mem, shift int, body func(a, b Mem)) {
	a, b, n := GP64(), GP64(), GP32()
	LEAQ(Mem{Base: f.a, Index: f.k, Scale: 4}, a)
	MOVQ(f.k, b)
	SHLQ(U8(shift), b)
	ADDQ(f.b, b)
	MOVL(count, n)
	Label(label)
	for i := range unroll {
		body(Mem{Base: a, Disp: 4 * i}, Mem{Base: b, Disp: i << shift})
	}
	ADDQ(U8(4*unroll), a)
	ADDQ(U32(unroll<<shift), b)
	SUBL(U8(unroll), n)
	JG(LabelRef(label))
}

// largestExponents sets top to each output's largest product exponent, or 0 if every product is zero.
func (f *chipFrame) largestExponents() {
	var top [chipRows]reg.VecVirtual
	for i := range top {
		top[i] = zero()
	}
	f.loop("exponents", f.products(), 5, func(a, b Mem) {
		eb := loadInts(b.Offset(bExponents))
		for i := range top {
			e := op(VPBROADCASTD, a.Offset(aExponents+i*aRow))
			VPADDW(eb, e, e)
			VPMAXSW(e, top[i], top[i])
		}
	})
	for i, t := range top {
		wide := op(VPMOVZXWD, t.AsX())
		VMOVDQU(wide, at(f.top, 2*i))
		VEXTRACTI128(U8(1), t, t.AsX())
		VPMOVZXWD(t.AsX(), wide)
		VMOVDQU(wide, at(f.top, 2*i+1))
	}
}

// markBad skips the lanes of vector v whose sign bit is set in x.
func (f *chipFrame) markBad(v int, x reg.VecVirtual) {
	VPOR(at(f.bad, v), x, x)
	VMOVDQU(x, at(f.bad, v))
}

// align brings in the accumulator's exponent, checks the range, and sets scale and the first term of sum.
func (f *chipFrame) align(v int) {
	c, e, isZero, top := loadInts(at(f.acc, v)), YMM(), YMM(), YMM()
	VPADDD(c, c, e)
	VPCMPEQD(zero(), e, isZero)
	VPSRLD(U8(24), e, e)
	VPADDD(f.rebias, e, e)
	VPANDN(e, isZero, e)
	VPMAXSD(at(f.top, v), e, top)

	bad := op(VPSUBD, f.lowest, top)
	VPSIGND(top, bad, bad) // a step of zeros is not too low
	VPOR(op(VPCMPGTD, f.highest, top), bad, bad)
	f.markBad(v, bad)

	scale := loadInts(f.scaleBase)
	VPMAXSD(f.lowest, top, top)
	VPSUBD(top, scale, scale)
	VPSLLD(U8(23), scale, scale)
	VMOVDQU(scale, at(f.scale, v))
	VMULPS(scale, c, c)
	VCVTTPS2DQ(c, c)
	VMOVDQU(c, at(f.sum, v))
}

// addRun adds one run of aligned products to the sums of two rows.
func (f *chipFrame) addRun(row int, label string) {
	var scale, part [4]reg.VecVirtual
	for v := range part {
		scale[v], part[v] = loadInts(at(f.scale, 2*row+v)), zero()
	}
	f.loop(label, f.run(), 6, func(a, b Mem) {
		halves := []reg.VecVirtual{loadInts(b), loadInts(at(b, 1))}
		for i := range 2 {
			x := op(VBROADCASTSS, a.Offset((row+i)*aRow))
			for h, y := range halves {
				p, v := op(VMULPS, x, y), 2*i+h
				VMULPS(scale[v], p, p)
				VCVTTPS2DQ(p, p)
				VPADDD(p, part[v], part[v])
			}
		}
	})
	for v, p := range part {
		old := loadInts(at(f.sum, 2*row+v))
		sum := op(VPADDD, old, p)
		VMOVDQU(sum, at(f.sum, 2*row+v))
		// The addition overflowed if the sum's sign differs from both terms'.
		VPXOR(sum, old, old)
		VPXOR(sum, p, p)
		VPAND(old, p, p)
		f.markBad(2*row+v, p)
	}
}

// normalise cuts the sum to the result's width and undoes the scale.
func (f *chipFrame) normalise(v int) {
	sum, d, back := loadInts(at(f.sum, v)), YMM(), YMM()
	// The conversion rounds to nearest: step back one float32 where it rounded away from zero.
	VCVTDQ2PS(sum, d)
	VCVTTPS2DQ(d, back)
	VPABSD(sum, sum)
	VPABSD(back, back)
	VPSUBD(back, sum, sum)
	VPSRAD(U8(31), sum, sum)
	VPADDD(sum, d, d)
	VPAND(f.resultMask, d, d)
	unit := loadInts(f.reciprocal)
	VPSUBD(at(f.scale, v), unit, unit)
	VMULPS(unit, d, d)
	VMOVUPS(d, at(f.acc, v))
}

// store writes the lanes that were not skipped, and returns the others as a mask.
func (f *chipFrame) store() {
	skipped := GP64()
	XORQ(skipped, skipped)
	f.eachOutput(func(v int, out Mem) {
		bad, d, lanes := loadInts(at(f.bad, v)), loadInts(at(f.acc, v)), GP64()
		VBLENDVPS(bad, out, d, d)
		VMOVUPS(d, out)
		VMOVMSKPS(bad, lanes.As32())
		SHLQ(U8(8*v), lanes)
		ORQ(lanes, skipped)
	})
	Store(skipped, ReturnIndex(0))
}
