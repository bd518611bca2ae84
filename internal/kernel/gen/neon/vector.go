package main

func arithmetic(operation family) {
	elementwise(func(acc, x vec) vec { return operation(s4).on(acc, x) })
}

func keepLarger() {
	elementwise(func(acc, x vec) vec { return umax(s4).on(acc, fabs32.on(x)) })
}

func elementwise(combine func(acc, x vec) vec) {
	acc, x := walk("acc", 32), walk("x", 32)
	loop(length("acc", 16), 16, func() {
		for i := range 4 {
			acc.store(i, combine(acc.load(i), x.load(i)))
		}
	}, acc, x)
}

func largest() {
	dst, src, run := walk("dst", 32), walk("src", 32), integer("run")
	loop(length("dst", 1), 1, func() {
		top := splat(s4, 0)
		loop(run, 16, func() {
			pair := func(i int) vec { return umax(s4).on(fabs32.on(src.load(i)), fabs32.on(src.load(i+1))) }
			umax(s4).on(top, umax(s4).on(pair(0), pair(2)))
		}, src)
		emit("FMOVS %s, (%v)", umaxv32.on(top).scalar(), dst.gp)
	}, dst)
}

// update holds the n vectors that a parameter points to in registers around body.
func update(parameter string, n int, body func(state []vec)) {
	memory, state := integer(parameter), make([]vec, n)
	for i := range state {
		state[i] = memory.load(i)
	}
	body(state)
	for i, v := range state {
		memory.store(i, v)
	}
}

func errorSums() {
	x, y, limit, one := walk("x", 32), walk("y", 32), walk("limit", 32), splat(d2, 0x3FF0000000000000)
	update("sums", 6, func(sums []vec) {
		signal, noise, clipped := sums[:2], sums[2:4], sums[4:]
		loop(length("x", 4), 4, func() {
			before, after, reach := x.load(0), y.load(0), limit.load(0)
			for i, widen := range singleToDouble {
				want := widen.of(before)
				diff := fsub(d2).of(want, widen.of(after))
				fadd(d2).on(signal[i], fmul(d2).of(want, want))
				fadd(d2).on(noise[i], fmul(d2).on(diff, diff))
				fadd(d2).on(clipped[i], and.on(fcmgt(d2).on(fabs64.on(want), widen.of(reach)), one))
			}
		}, x, y, limit)
	})
}

func survey() {
	x, one := walk("x", 64), splat(d2, 1)
	update("s", 8, func(state []vec) {
		loop(length("x", 8), 8, func() {
			for i := range 4 {
				squares, quantum, a := state[i], state[4+i], fabs64.on(x.load(i))
				fadd(d2).on(squares, fmul(d2).of(a, a))
				below := sub(d2).on(fsub(d2).on(a, and.on(sub(d2).of(a, one), a)), one)
				bit.to(quantum, below, fcmgt(d2).of(quantum, below)) // false of a NaN
			}
		}, x)
	})
}
