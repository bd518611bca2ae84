package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"   //nolint:staticcheck // avo is made to be read like assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:staticcheck // likewise
	"github.com/mmcloughlin/avo/reg"
)

const vectorBytes, cacheLine = 32, 64

// prefetchDistance is how far ahead of a source a streaming kernel asks for memory.
const prefetchDistance = 1536

// kernel emits one AVX2 function around body.
func kernel(name, parameters string, body func()) { function(name+"AVX2", parameters, body) }

func function(name, parameters string, body func()) {
	TEXT(name, 0, "func("+parameters+")")
	Pragma("noescape")
	body()
	VZEROUPPER()
	RET()
}

// cursor walks a slice parameter whose elements have the given width.
type cursor struct {
	Mem
	bits int
}

func walk(parameter string, bits int) cursor {
	return cursor{Mem{Base: Load(Param(parameter).Base(), GP64())}, bits}
}

// fork returns a cursor that starts where c is, for elements of the given width.
func (c cursor) fork(bits int) cursor { return cursor{Mem{Base: clone(c.Base)}, bits} }

// vector is the i-th 32 bytes from the cursor.
func (c cursor) vector(i int) Mem { return c.Offset(32 * i) }

// prefetch asks for the lines of a later step of n elements.
func (c cursor) prefetch(n int) {
	for at := 0; at < n*c.bits/8; at += 64 {
		PREFETCHT0(c.Offset(prefetchDistance + at))
	}
}

func length(parameter string) reg.Register { return Load(Param(parameter).Len(), GP64()) }

func integer(parameter string) reg.Register { return Load(Param(parameter), GP64()) }

func pointer(parameter string) Mem { return Mem{Base: integer(parameter)} }

// stride loads a parameter that counts elements as a number of bytes.
func stride(parameter string, size int) reg.Register {
	r := integer(parameter)
	IMUL3Q(U32(size), r, r)
	return r
}

func clone(r Op) reg.Register {
	c := GP64()
	MOVQ(r, c)
	return c
}

var labels int

func newLabel(name string) string {
	labels++
	return fmt.Sprint(name, labels)
}

// loop runs body once for each whole step in n, and moves the cursors along.
func loop(n Op, step int, body func(), cursors ...cursor) {
	top, done, left := newLabel("loop"), newLabel("done"), clone(n)
	SUBQ(U32(step), left)
	JL(LabelRef(done))
	Label(top)
	body()
	for _, c := range cursors {
		if c.bits > 0 {
			ADDQ(U32(step*c.bits/8), c.Base)
		}
	}
	SUBQ(U32(step), left)
	JGE(LabelRef(top))
	Label(done)
}

// stream is loop for a kernel that reads src once, and so prefetches it. The
// parameter that is named gives the number of elements.
func stream(parameter string, step int, body func(), dst, src cursor, others ...cursor) {
	loop(length(parameter), step, func() {
		src.prefetch(step)
		body()
	}, append([]cursor{dst, src}, others...)...)
}

// into emits an instruction into a register and returns that. Operands are in
// Go's order, the reverse of Intel's.
func into[R Op](dst R, instruction func(...Op), operands ...Op) R {
	instruction(append(operands, dst)...)
	return dst
}

// width is a size of vector register, for the kernels that are alike in both.
type width struct {
	vector func() reg.VecVirtual
	bytes  int
}

var ymm, zmm = width{YMM, 32}, width{ZMM, 64}

// op emits an instruction into a new register and returns that.
func (w width) op(instruction func(...Op), operands ...Op) reg.VecVirtual {
	return into(w.vector(), instruction, operands...)
}

var op, op512 = ymm.op, zmm.op

// op3 is op for the instructions that avo gives exactly three operands.
func op3(instruction func(a, b, dst Op), a, b Op) reg.VecVirtual {
	dst := YMM()
	instruction(a, b, dst)
	return dst
}

// blend takes the bytes of set where the top bit of mask is, and of unset elsewhere.
func blend(mask, set, unset Op) reg.VecVirtual {
	dst := YMM()
	VPBLENDVB(mask, set, unset, dst)
	return dst
}

func zero() reg.VecVirtual {
	z := YMM()
	VPXOR(z, z, z)
	return z
}

var tables = map[[8]uint32]Mem{}

// table returns read-only memory that holds eight words.
func table(words [8]uint32) Mem {
	if _, ok := tables[words]; !ok {
		tables[words] = GLOBL(fmt.Sprint("table", len(tables)), 8|16) // RODATA|NOPTR
		for i, word := range words {
			DATA(4*i, U32(word))
		}
	}
	return tables[words]
}

// splat returns read-only memory with a word in every lane.
func splat(w uint32) Mem { return table([8]uint32{w, w, w, w, w, w, w, w}) }

// alignedFrame returns local memory that starts on a multiple of align.
func alignedFrame(size, align int) Mem {
	start := GP64()
	LEAQ(AllocLocal(size+align).Offset(align-1), start)
	ANDQ(I8(-align), start)
	return Mem{Base: start}
}

// words spreads each word of a parameter block over a vector in the frame, and
// returns those in order.
func words(parameter string, n int) []Mem {
	block, out := pointer(parameter), make([]Mem, n)
	frame := alignedFrame(32*n, cacheLine)
	for i := range out {
		out[i] = frame.Offset(32 * i)
		VMOVDQU(op(VPBROADCASTD, block.Offset(4*i)), out[i])
	}
	return out
}

func load(m Mem) reg.VecVirtual { return op(VMOVUPS, m) }

// loadInts is load with the instruction for integers.
func loadInts(m Mem) reg.VecVirtual {
	v := YMM()
	VMOVDQU(m, v)
	return v
}
