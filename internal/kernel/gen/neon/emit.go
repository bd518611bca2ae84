package main

import (
	"fmt"
	"log"
	"strings"

	"github.com/mmcloughlin/avo/gotypes"
)

// vec and gp are a vector and a general register.
type (
	vec uint32
	gp  int
)

func (v vec) String() string { return fmt.Sprint("V", uint32(v)) }
func (r gp) String() string  { return fmt.Sprint("R", int(r)) }

// scalar is the name that Go's loads and stores have for a vector register.
func (v vec) scalar() string { return fmt.Sprint("F", uint32(v)) }

// Kernels keep to R0 to R15. The linker has R16 and R17, the platform R18, the
// assembler R27 and the runtime R28.
const (
	vectorRegisters  = 32
	generalRegisters = 16
)

// function is the state of a kernel that is being emitted. Registers are handed
// out in order, and come back at the end of a scope.
type function struct {
	text      strings.Builder
	signature *gotypes.Signature
	frame     int // its size in bytes
	labels    int
	nextVec   vec
	nextGP    gp
}

var fn *function

// begin starts a kernel. Its parameters lie as they do on amd64, so avo can place them.
func begin(parameters string) {
	signature, err := gotypes.ParseSignature("func(" + parameters + ")")
	check(err)
	fn = &function{signature: signature}
}

func emit(format string, operands ...any) { fmt.Fprintf(&fn.text, "\t"+format+"\n", operands...) }

func newLabel(name string) string {
	fn.labels++
	return fmt.Sprint(name, fn.labels)
}

func place(label string) { fmt.Fprintf(&fn.text, "\n%s:\n", label) }

func newVec() vec {
	if fn.nextVec == vectorRegisters {
		log.Panic("out of vector registers")
	}
	fn.nextVec++
	return fn.nextVec - 1
}

// newVecs returns n consecutive registers.
func newVecs(n int) []vec {
	v := make([]vec, n)
	for i := range v {
		v[i] = newVec()
	}
	return v
}

func newGP() gp {
	if fn.nextGP == generalRegisters {
		log.Panic("out of general registers")
	}
	fn.nextGP++
	return fn.nextGP - 1
}

// scope frees the registers that body takes.
func scope(body func()) {
	v, r := fn.nextVec, fn.nextGP
	body()
	fn.nextVec, fn.nextGP = v, r
}

func parameter(name string) gotypes.Component { return fn.signature.Params().Lookup(name) }

// address is where a parameter, or a part of one, lies.
func address(c gotypes.Component) string {
	basic, err := c.Resolve()
	check(err)
	return basic.Addr.Asm()
}

// move copies a register, an argument or a constant to a new general register.
func move[T gp | string](from T) gp {
	r := newGP()
	emit("MOVD %v, %v", from, r)
	return r
}

func integer(name string) gp { return move(address(parameter(name))) }

// length returns the length of a slice, rounded down to a multiple of step.
func length(name string, step int) gp {
	n := move(address(parameter(name).Len()))
	if step > 1 {
		emit("AND $%d, %v", -step, n)
	}
	return n
}

// stride loads a parameter that counts elements as a number of bytes.
func stride(name string, l lanes) gp {
	r := integer(name)
	emit("LSL $%d, %v", int(l), r)
	return r
}

// cursor walks memory whose elements have the given width.
type cursor struct {
	gp
	bits int
}

func walk(name string, bits int) cursor {
	return cursor{move(address(parameter(name).Base())), bits}
}

// loop runs body once for each whole step in n, and moves the cursors along.
func loop(n gp, step int, body func(), cursors ...cursor) {
	scope(func() {
		top, done, left := newLabel("loop"), newLabel("done"), newGP()
		emit("SUBS $%d, %v, %v", step, n, left)
		emit("BLT %s", done)
		place(top)
		body()
		for _, c := range cursors {
			emit("ADD $%d, %v", step*c.bits/8, c.gp)
		}
		emit("SUBS $%d, %v", step, left)
		emit("BGE %s", top)
		place(done)
	})
}

// load returns the i-th 16 bytes from the address in r.
func (r gp) load(i int) vec { return r.loadTo(newVec(), i) }

func (r gp) loadTo(v vec, i int) vec {
	emit("FMOVQ %d(%v), %s", 16*i, r, v.scalar())
	return v
}

// loadHalf and loadWord return the 8 and the 4 bytes at an offset, at the start of a vector.
func (r gp) loadHalf(at int) vec { return r.loadPart("D", at) }
func (r gp) loadWord(at int) vec { return r.loadPart("S", at) }

func (r gp) loadPart(size string, at int) vec {
	v := newVec()
	emit("FMOV%s %d(%v), %s", size, at, r, v.scalar())
	return v
}

// frame gives the kernel room for some vectors, and returns their address.
func frame(vectors int) gp {
	fn.frame = 16 * (vectors + 1)
	r := move(fmt.Sprintf("$frame-%d(SP)", fn.frame))
	emit("ADD $15, %v", r)
	emit("AND $-16, %v", r)
	return r
}

func zero() vec { return moviZero.of() }

func zeros(n int) []vec {
	v := make([]vec, n)
	for i := range v {
		v[i] = zero()
	}
	return v
}

// clear stores n vectors of zeros, from one on.
func (r gp) clear(first, n int) {
	scope(func() {
		z := zero()
		for i := range n {
			r.store(first+i, z)
		}
	})
}

// spread returns a vector with r in every lane.
func (r gp) spread(l lanes) vec {
	v := newVec()
	emit("VDUP %v, %v.%s", r, v, l.goName())
	return v
}

func (r gp) store(i int, v vec) { emit("FMOVQ %s, %d(%v)", v.scalar(), 16*i, r) }

// broadcast returns a vector with the element at the address in r in every lane.
func (r gp) broadcast(l lanes) vec {
	v := newVec()
	emit("VLD1R (%v), [%v.%s]", r, v, l.goName())
	return v
}

// splat returns a vector with a constant in every lane.
func splat(l lanes, bits uint64) vec {
	free := fn.nextGP
	v := move(fmt.Sprintf("$%#x", bits)).spread(l)
	fn.nextGP = free
	return v
}

// words spreads each word of a parameter block over a vector.
func words(name string, n int) []vec {
	block, v := integer(name), newVecs(n)
	for _, word := range v {
		emit("VLD1R.P 4(%v), [%v.S4]", block, word)
	}
	return v
}
