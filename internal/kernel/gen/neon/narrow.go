package main

const (
	magnitudeMask = 0x7FFFFFFF
	infinity      = 0x7F800000
)

// pack narrows four vectors of words into the first: uzp1 keeps each word's low
// byte, and uzp2 its high one.
func pack(unzip family, v [4]vec) vec {
	return unzip(b16).on(unzip(h8).on(v[0], v[1]), unzip(h8).on(v[2], v[3]))
}

// storeCodes writes 16 codes, as bytes or as nibbles.
func storeCodes(dst cursor, codes vec) {
	if dst.bits == 8 {
		dst.store(0, codes)
		return
	}
	pairs := orr.on(codes, ushr(h8, 4).of(codes))
	emit("FMOVD %s, (%v)", uzp1(b16).on(pairs, pairs).scalar(), dst.gp)
}

func narrow(bits int, scaled bool) {
	p := words("p", 8)
	limit, least, right, magic := p[0], p[1], neg32.on(p[2]), p[3]
	signBit, unsigned, nanPositive, nanNegative := p[4], p[5], p[6], p[7]
	exponent := splat(s4, infinity)
	dst, src := walk("dst", bits), walk("src", 32)
	cursors := []cursor{dst, src}
	if scaled {
		cursors = append(cursors, walk("factors", 32/16))
	}
	loop(length("src", 32), 16, func() {
		var x, sums, nans [4]vec
		for i := range x {
			x[i] = src.load(i)
		}
		if scaled {
			factor := cursors[2].broadcast(s4)
			for i := range x {
				fmul(s4).on(x[i], factor)
			}
		}
		for i := range x {
			a := fabs32.of(x[i])
			sums[i], nans[i] = a, cmhi(s4).of(a, exponent)
			scope(func() {
				e := umax(s4).on(and.of(umin(s4).on(a, limit), exponent), least)
				fadd(s4).on(a, add(s4).on(add(s4).on(ushl(s4).of(e, right), e), magic))
			})
		}
		codes, minus := pack(uzp1, sums), negative(b16).on(pack(uzp2, x))
		orr.on(codes, bic.on(and.of(minus, signBit), cmeq(b16).of(codes, unsigned)))
		storeCodes(dst, bit.to(codes, bsl.to(minus, nanNegative, nanPositive), pack(uzp1, nans)))
	}, cursors...)
}

// lookup makes the indices in vectors but, with no gather, reads the table a byte at a time.
func lookup(bits int) {
	dst, src, table := walk("dst", bits), walk("src", 32), integer("table")
	p := words("p", 2)
	right, low := neg32.on(p[0]), p[1]
	loop(length("src", 32), 16, func() {
		codes, r := newVec(), newGP()
		for i := range 4 {
			x := src.load(i)
			index := ushl(s4).on(orr.on(x, add(s4).on(and.of(x, low), low)), right)
			for lane := range 4 {
				emit("VMOV %v.S[%d], %v", index, lane, r)
				emit("MOVBU (%v)(%v), %[2]v", table, r)
				emit("VMOV %v, %v.B[%d]", r, codes, 4*i+lane)
			}
		}
		storeCodes(dst, codes)
	}, dst, src)
}

// rounder16 takes the rounding's words, and returns what emits the codes of eight
// magnitudes a of values x. That may overwrite a.
type rounder16 func(p []vec) func(x, a [2]vec) vec

func narrow16(rounder rounder16) {
	p := words("p", 7)
	limit, nanPositive, nanNegative, round := p[0], p[1], p[2], rounder(p[3:])
	exponent, signBit := splat(s4, infinity), splat(h8, 0x8000)
	dst, src := walk("dst", 16), walk("src", 32)
	loop(length("src", 16), 8, func() {
		x := [2]vec{src.load(0), src.load(1)}
		a := [2]vec{fabs32.of(x[0]), fabs32.of(x[1])}
		nans, signs := uzp1(h8).on(cmhi(s4).of(a[0], exponent), cmhi(s4).of(a[1], exponent)), uzp2(h8).of(x[0], x[1])
		codes := bit.to(umin(h8).on(round(x, a), limit), signs, signBit)
		dst.store(0, bit.to(codes, bsl.to(negative(h8).on(signs), nanNegative, nanPositive), nans))
	}, dst, src)
}

func roundBF16(p []vec) func(x, a [2]vec) vec {
	addPositive, addNegative, even, odd, low := p[0], p[1], p[2], p[3], splat(s4, 0xFFFF)
	return func(x, a [2]vec) vec {
		for i := range a {
			increment := bsl.to(negative(s4).of(x[i]), addNegative, addPositive)
			last := and.on(ushr(s4, 16).of(a[i]), even)
			sticky := and.on(add(s4).on(and.of(a[i], low), low), odd)
			orr.on(add(s4).on(add(s4).on(a[i], increment), last), sticky)
		}
		return uzp2(h8).on(a[0], a[1])
	}
}

func roundF16([]vec) func(x, a [2]vec) vec {
	return func(_, a [2]vec) vec { return singleToHalf.join(a[0], a[1]) }
}

func narrowInt8() {
	dst, src, bits, factor := walk("dst", 8), walk("src", 32), newGP(), newVec()
	emit("MOVWU %s, %v", address(parameter("factor")), bits)
	emit("VDUP %v, %v.S4", bits, factor)
	loop(length("src", 32), 16, func() {
		var n [4]vec
		for i := range n {
			n[i] = fcvtns32.on(fmul(s4).on(src.load(i), factor))
		}
		dst.store(0, clampToInt8.join(clampToInt16.join(n[0], n[1]), clampToInt16.join(n[2], n[3])))
	}, dst, src)
}
