package main

// byteKernels pack the operands of integer products.
func byteKernels() {
	define("interleaveQuadsNEON", "dst []int32, panelPitch int, src []byte, pitch, kc, cols int", interleaveQuads)
	define("expandNibblesNEON", "dst []byte, ldd int, src []byte, lds, rows, cols int, table *[16]byte", expandNibbles)
}

func interleaveQuads() {
	dst, src, pitch, panelPitch := walk("dst", 64*8), walk("src", 0), integer("pitch"), stride("panelPitch", s4)
	loop(integer("kc"), 1, func() {
		to, rows := move(dst.gp), make([]cursor, 4)
		for i := range rows {
			rows[i] = cursor{move(src.gp), 8}
			emit("ADD %v, %v", pitch, src.gp)
		}
		loop(integer("cols"), 16, func() {
			w, x, y, z := rows[0].load(0), rows[1].load(0), rows[2].load(0), rows[3].load(0)
			for i, zip := range []family{zip1, zip2} {
				upper, lower := zip(b16).of(w, x), zip(b16).of(y, z)
				to.store(2*i, zip1(h8).of(upper, lower))
				to.store(2*i+1, zip2(h8).of(upper, lower))
			}
			emit("ADD %v, %v", panelPitch, to)
		}, rows...)
	}, dst)
}

func expandNibbles() {
	dstRow, srcRow, ldd, lds := walk("dst", 0), walk("src", 0), integer("ldd"), integer("lds")
	values, mask := integer("table").load(0), splat(b16, 0x0F)
	loop(integer("rows"), 1, func() {
		dst, src := cursor{move(dstRow.gp), 8}, cursor{move(srcRow.gp), 4}
		loop(integer("cols"), 32, func() {
			pairs := src.load(0)
			low, high := tbl1.of(values, and.of(pairs, mask)), tbl1.of(values, ushr(b16, 4).on(pairs))
			dst.store(0, zip1(b16).of(low, high))
			dst.store(1, zip2(b16).of(low, high))
		}, dst, src)
		emit("ADD %v, %v", ldd, dstRow.gp)
		emit("ADD %v, %v", lds, srcRow.gp)
	})
}
