package main

import "strings"

// The shape of the product kernels, as declared in package kernel.
const (
	mr           = 6
	rowPitch     = 256 + 16
	panelVectors = 4
)

// microKernel keeps a tile of six rows by four vectors in 24 registers.
func microKernel(l lanes) {
	c, ldc, first, b := walk("c", 64*8), stride("ldc", l), walk("a", 0), walk("b", 64*8)
	kc, adding := integer("kc"), newGP()
	emit("MOVBU %s, %v", address(parameter("add")), adding)
	var start uint64 // +0 for float32 and -0 for float64
	if l == d2 {
		start = 1 << 63
	}
	loop(integer("panels"), 1, func() {
		var tile [mr][panelVectors]vec
		for i := range tile {
			for j := range tile[i] {
				tile[i][j] = splat(l, start)
			}
		}
		a := cursor{move(first.gp), l.bits()}
		loop(kc, 1, func() { multiplyAdd(l, &tile, a, b) }, a, b)

		each := func(do func(row gp, j int, sum vec)) {
			row := move(c.gp)
			for _, sums := range tile {
				for j, sum := range sums {
					scope(func() { do(row, j, sum) })
				}
				emit("ADD %v, %v", ldc, row)
			}
		}
		fresh, store := newLabel("fresh"), newLabel("store")
		emit("CBZ %v, %s", adding, fresh)
		each(func(row gp, j int, sum vec) { fadd(l).on(sum, row.load(j)) })
		emit("B %s", store)
		place(fresh)
		if l == s4 {
			nan := splat(s4, 0x7FC00000)
			each(func(_ gp, _ int, sum vec) { bif.to(sum, nan, fcmeq(s4).of(sum, sum)) })
		}
		place(store)
		each(gp.store)
	}, c)
}

// multiplyAdd adds the product of a column of a and a row of b to the tile.
func multiplyAdd(l lanes, tile *[mr][panelVectors]vec, a, b cursor) {
	row, x := [panelVectors]vec{b.load(0), b.load(1), b.load(2), b.load(3)}, newVecs(2)
	for i := range tile {
		emit("FMOV%s %d(%v), %s", strings.ToUpper(l.letter()), i*rowPitch*l.size(), a.gp, x[i%2].scalar())
		for j, sum := range tile[i] {
			fmlaFirst(l).to(sum, row[j], x[i%2])
		}
	}
}

// transposeBand turns a band as high as two vectors are long, two squares at a time.
func transposeBand(l lanes) {
	n, dst, ldd, lds := l.count(), walk("dst", 0), stride("ldd", l), stride("lds", l)
	src := walk("src", l.bits())
	loop(integer("cols"), n, func() {
		row, rows := move(src.gp), make([]vec, 2*n)
		for i := range rows {
			rows[i] = row.load(0)
			emit("ADD %v, %v", lds, row)
		}
		left, right := transpose(l, rows[:n]), transpose(l, rows[n:])
		for i := range n {
			dst.store(0, left[i])
			dst.store(1, right[i])
			emit("ADD %v, %v", ldd, dst.gp)
		}
	}, src)
}

// transpose turns a square by interleaving its two halves, once for each bit of an index.
func transpose(l lanes, rows []vec) []vec {
	half := len(rows) / 2
	for bit := 1; bit < len(rows); bit *= 2 {
		var next []vec
		for i := range half {
			next = append(next, zip1(l).of(rows[i], rows[half+i]), zip2(l).of(rows[i], rows[half+i]))
		}
		rows = next
	}
	return rows
}

func scaleRuns(l lanes) {
	x, factors, run := walk("x", l.bits()), walk("factors", l.bits()), integer("run")
	loop(length("factors", 1), 1, func() {
		factor := factors.broadcast(l)
		loop(run, 16, func() {
			for i := range 16 / l.count() {
				x.store(i, fmul(l).on(x.load(i), factor))
			}
		}, x)
	}, factors)
}
