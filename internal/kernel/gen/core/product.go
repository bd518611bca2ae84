package main

import (
	. "github.com/mmcloughlin/avo/build"   //nolint:staticcheck // avo is made to be read like assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:staticcheck // likewise
	"github.com/mmcloughlin/avo/reg"
)

// The shape of the product kernels, as declared in package kernel.
const (
	mr       = 6
	rowPitch = 256 + 16
	unroll   = 4
	// laterPace is the bytes of later that are fetched while MR rows meet one row of a panel.
	laterPace = 8
)

// precision holds the instructions of one floating-point width.
type precision struct {
	size                     int
	broadcast, fma, add, mul func(...Op)
	start                    func() reg.VecVirtual // what a sum begins from
	transpose                func(dst, src rows)
}

var (
	single = precision{4, VBROADCASTSS, VFMADD231PS, VADDPS, VMULPS, zero, transposeSingles}
	double = precision{8, VBROADCASTSD, VFMADD231PD, VADDPD, VMULPD, negativeZero, transposeDoubles}
)

func negativeZero() reg.VecVirtual { return load(splat64(1 << 63)) }

func (p precision) lanes() int { return 32 / p.size }

// rows addresses up to eight rows a fixed number of bytes apart.
type rows struct{ first, fifth, pitch, pitch3 reg.Register }

func newRows(first, pitch reg.Register) rows {
	r := rows{first, GP64(), pitch, GP64()}
	LEAQ(Mem{Base: pitch, Index: pitch, Scale: 2}, r.pitch3)
	r.follow()
	return r
}

// follow brings the other rows along after first has moved.
func (r rows) follow() { LEAQ(Mem{Base: r.first, Index: r.pitch, Scale: 4}, r.fifth) }

func (r rows) at(i int) Mem {
	m := Mem{Base: r.first}
	if i >= 4 {
		m.Base = r.fifth
	}
	switch i % 4 {
	case 1, 2:
		return m.Idx(r.pitch, uint8(i%4))
	case 3:
		return m.Idx(r.pitch3, 1)
	}
	return m
}

// microKernel keeps a tile of six rows by two vectors in twelve registers.
func (p precision) microKernel() {
	c := walk("c", 64*8)
	out := newRows(c.Base, stride("ldc", p.size))
	first, b, kc := walk("a", 0), walk("b", 64*8), integer("kc")
	add, rest := GP64(), clone(kc)
	Load(Param("add"), add)
	ANDQ(U8(unroll-1), rest)
	// The next MR rows of A follow these, and are fetched a little at a time over the panels.
	next := cursor{Mem{Base: clone(first.Base), Disp: mr * rowPitch * p.size}, 8 * p.size}
	later := walk("later", 8*laterPace)
	loop(integer("panels"), 1, func() {
		out.follow()
		a := first.fork(8 * p.size)
		t := tile{precision: p, width: ymm, out: out}
		for i := range mr {
			PREFETCHT0(out.at(i))
			t.sums = append(t.sums, p.start(), p.start())
		}
		step := func(k int) { t.multiplyAdd(a, rows{first: b.Base}, k) }
		loop(kc, unroll, func() {
			for k := range unroll {
				step(k)
			}
			PREFETCHT1(next.Mem)
			PREFETCHT1(later.Mem)
		}, a, b, next, later)
		loop(rest, 1, func() { step(0) }, a, b)
		t.store(add)
	}, c)
}

// A tile is the outputs that a micro-kernel holds in registers.
type tile struct {
	precision
	width
	sums []Op // row after row
	out  rows // where they go
}

// vectors is the number of sums in a row.
func (t tile) vectors() int { return len(t.sums) / mr }

func (t tile) place(sum int) Mem {
	return t.out.at(sum / t.vectors()).Offset(sum % t.vectors() * t.bytes)
}

// multiplyAdd adds the product of column k of a and row k of b's panels, which is a cache line of each.
func (t tile) multiplyAdd(a cursor, b rows, k int) {
	var row []Op
	for panel := range t.vectors() * t.bytes / cacheLine {
		line := b.at(panel).Offset(k * cacheLine)
		PREFETCHT0(line.Offset(512))
		for at := 0; at < cacheLine; at += t.bytes {
			row = append(row, t.op(VMOVUPS, line.Offset(at)))
		}
	}
	for i := range mr {
		x := t.op(t.broadcast, a.Offset((i*rowPitch+k)*t.size))
		for j, y := range row {
			t.fma(y, x, t.sums[i*len(row)+j])
		}
	}
}

// store writes each sum to its place, after adding what is there unless add is zero.
func (t tile) store(add Op) {
	t.storeSums(t.width, add, func(use func(sum Op, place Mem)) {
		for i, sum := range t.sums {
			use(sum, t.place(i))
		}
	})
}

// storeSums is [tile.store] for sums in any order. Float32 sums that add to nothing have their NaNs fixed.
func (p precision) storeSums(w width, add Op, eachSum func(use func(sum Op, place Mem))) {
	fresh, store := newLabel("fresh"), newLabel("store")
	TESTQ(add, add)
	JZ(LabelRef(fresh))
	eachSum(func(sum Op, place Mem) { p.add(place, sum, sum) })
	JMP(LabelRef(store))
	Label(fresh)
	if p.size == 4 {
		nan := w.op(VBROADCASTSS, splat(0x7FC00000))
		eachSum(func(sum Op, _ Mem) { w.replaceNaNs(sum, nan) })
	}
	Label(store)
	eachSum(func(sum Op, place Mem) { VMOVUPS(sum, place) })
}

// replaceNaNs puts the lanes of with in place of the float32 NaNs of x.
func (w width) replaceNaNs(x, with Op) {
	if w.bytes == zmm.bytes {
		VMOVAPS(with, mask512(VCMPPS, unordered, x, x), x)
		return
	}
	VBLENDVPS(op(VCMPPS, unordered, x, x), with, x, x)
}

// takePanels runs body, which multiplies n panels, for as long as so many are left.
func takePanels(left Op, n int, body func()) {
	top, done := newLabel("panels"), newLabel("done")
	Label(top)
	CMPQ(left, U8(n))
	JL(LabelRef(done))
	body()
	SUBQ(U8(n), left)
	JMP(LabelRef(top))
	Label(done)
}

// transposeBand turns a band as high as a vector is long, a square at a time.
func (p precision) transposeBand() {
	from := walk("src", 8*p.size)
	dst, src := newRows(walk("dst", 0).Base, stride("ldd", p.size)), newRows(from.Base, stride("lds", p.size))
	loop(integer("cols"), p.lanes(), func() {
		dst.follow()
		src.follow()
		p.transpose(dst, src)
		LEAQ(Mem{Base: dst.first, Index: dst.pitch, Scale: uint8(p.lanes())}, dst.first)
	}, from)
}

// halves joins 16 bytes from each of two rows, which does the step across lanes.
func halves(low, high Mem, offset int) Op {
	v := YMM()
	VMOVUPS(low.Offset(offset), v.AsX())
	VINSERTF128(U8(1), high.Offset(offset), v, v)
	return v
}

func transposeSingles(dst, src rows) {
	for h := range 2 {
		var v [4]Op
		for i := range v {
			v[i] = halves(src.at(i), src.at(i+4), 16*h)
		}
		for j, interleave := range []func(...Op){VPUNPCKLDQ, VPUNPCKHDQ} {
			upper, lower := op(interleave, v[1], v[0]), op(interleave, v[3], v[2])
			VMOVUPS(op(VPUNPCKLQDQ, lower, upper), dst.at(4*h+2*j))
			VMOVUPS(op(VPUNPCKHQDQ, lower, upper), dst.at(4*h+2*j+1))
		}
	}
}

func transposeDoubles(dst, src rows) {
	for h := range 2 {
		even, odd := halves(src.at(0), src.at(2), 16*h), halves(src.at(1), src.at(3), 16*h)
		VMOVUPS(op(VPUNPCKLQDQ, odd, even), dst.at(2*h))
		VMOVUPS(op(VPUNPCKHQDQ, odd, even), dst.at(2*h+1))
	}
}

func (p precision) scaleRuns(w width) {
	x, factors, run := walk("x", 8*p.size), walk("factors", 8*p.size), integer("run")
	loop(length("factors"), 1, func() {
		factor := w.op(p.broadcast, factors.Mem)
		loop(run, 16, func() {
			for at := 0; at < 16*p.size; at += w.bytes {
				VMOVUPS(w.op(p.mul, x.Offset(at), factor), x.Offset(at))
			}
		}, x)
	}, factors)
}

func survey() {
	s, x := pointer("s"), walk("x", 64)
	one, abs := load(splat64(1)), load(splat64(1<<63-1))
	var state [4]Op
	for i := range state {
		state[i] = load(s.Offset(32 * i))
	}
	loop(length("x"), 8, func() {
		for i := range 2 {
			squares, quantum := state[i], state[2+i]
			a := op3(VPAND, x.vector(i), abs)
			VADDPD(op(VMULPD, a, a), squares, squares)
			last := op(VSUBPD, op3(VPAND, a, op(VPSUBQ, one, a)), a)
			VMINPD(quantum, op(VPSUBQ, one, last), quantum) // a NaN in the second place loses
		}
	}, x)
	for i := range state {
		VMOVUPS(state[i], s.Offset(32*i))
	}
}
