package acceltest

import (
	"errors"
	"fmt"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/mx"
)

// mulPrepared uses prepared weights in products other than the one that they were prepared for.
func (s suite) mulPrepared(t *testing.T) {
	r := newSource(t)
	for i := range s.rounds(20, 200) {
		weights, trans := pick(r, common...)[1], r.coin()
		opt := gemm.Options{TransA: r.coin(), TransB: r.coin()}
		p, asA := r.product(r.kind(), weights, r.shape(false), pick(r, whole, spread), opt), i%3 == 0
		if asA {
			p = r.product(weights, r.kind(), p.shape, p.data, opt)
		}
		s.on(t, i, func(st *stage) {
			how, d := gemm.Options{TransB: trans}, st.blank(must(lowp.NewMatrix(p.d, p.m, p.n))(t))
			a, b := st.putWeights(p.a, asA, how), st.putWeights(p.b, !asA, how)
			what := fmt.Sprintf("(%v)·(%v) with %+v, prepared with TransB %v", a, b, opt, trans)
			if s.served(t, what, mulRequest(d, a, b, opt), s.Mul(t.Context(), d, a, b, opt)) {
				st.checkResult(s, what, st.get(d), p)
			}
		})
	}
}

func mulRequest(d lowp.Matrix, a, b lowp.Operand, opt gemm.Options) accel.Request {
	return accel.Request{
		Op: accel.OpMul, Dst: accel.EncodingOf(d), A: accel.EncodingOf(a), B: accel.EncodingOf(b),
		Mode: opt.Mode, Accumulate: opt.Accumulate, Epilogue: opt.Epilogue,
	}
}

// groups draws a way to cut rows into so many groups, some of them empty, and returns it with the number of rows.
func (r source) groups(count, most int) (g gemm.Groups, rows int) {
	switch r.IntN(5) {
	case 0:
		return g, count * most
	case 1:
		g.Stride = most
	case 2:
		g.Align = pick(r, 3, 16)
	}
	ends, counts := make([]uint64, count), make([]uint64, count)
	for i := range count {
		start, size := max(i*g.Stride, (rows+max(g.Align, 1)-1)/max(g.Align, 1)*max(g.Align, 1)), pick(r, 0, 1, most, r.IntN(most+1))
		rows = start + size
		ends[i], counts[i] = uint64(rows), uint64(size)
	}
	list := func(values []uint64) lowp.Matrix {
		shape := pick(r, [2]int{1, count}, [2]int{count, 1})
		return r.codes(pick(r, lowp.I32, lowp.I64), shape[0], shape[1], func(row, col int) uint64 { return values[row+col] })
	}
	if r.coin() {
		g.Ends = list(ends)
	} else {
		g.Counts = list(counts)
	}
	return g, max(rows, count*g.Stride) + r.IntN(3)
}

// mulGrouped tries every way of giving groups, on all kinds of operands, data and epilogues.
func (s suite) mulGrouped(t *testing.T) {
	grouped, ok := s.Backend.(accel.Grouper)
	if !ok {
		t.Skip("the back end has no grouped product")
	}
	r := newSource(t)
	for i := range s.rounds(42, 250) {
		pair, size := common[i%len(common)], r.shape(s.Thorough && i%4 == 0)
		count := pick(r, 1, 2, 5, s.rounds(3, 35))
		if i%10 == 9 {
			pair[0] = r.kind()
		}
		groups, rows := r.groups(count, pick(r, 2, 9, 1+s.rounds(60, 600)/count))
		size.m, size.n = rows, min(size.n, 8+2000/count)
		opt := gemm.Options{TransA: r.IntN(10) == 0, TransB: r.IntN(5) > 0, Accumulate: gemm.Method(r.IntN(2))}
		p := r.product(pair[0], pair[1], size, pick(r, whole, data(r.IntN(int(dataKinds)))), opt)
		if p.d = pick(r, lowp.F32, lowp.BF16, lowp.BF16, lowp.F16, lowp.E4M3); r.coin() {
			r.epilogue(&p)
		}
		weights := []lowp.Operand{p.b}
		for len(weights) < count {
			weights = append(weights, r.product(plainKind(lowp.BF16), pair[1], shape{0, size.n, size.k}, p.data, opt).b)
		}
		if r.IntN(3) == 0 {
			p.opt.Bias = r.values(lowp.BF16, count, p.n, func(int, int) float64 { return float64(r.IntN(9)) })
			p.opt.ColScale = r.values(lowp.F32, count, p.n, func(int, int) float64 { return pick(r, -1, 0.5, 3) })
		}
		s.on(t, r.Int(), func(st *stage) { st.checkGrouped(s, grouped, p, weights, groups) })
	}
	s.on(t, 1, func(st *stage) {
		p := r.product(plainKind(lowp.BF16), scaledKind(mx.FP4), shape{4, 8, 32}, normal, gemm.Options{TransB: true})
		before := poisoned(t, lowp.F32, 4, 8)
		for _, ends := range [][]int32{{3, 2}, {2, 5}, {-1, 2}} {
			d, groups := st.put(before), gemm.Groups{Ends: st.put(lowp.MatrixOf(1, 2, ends))}
			err := grouped.MulGrouped(t.Context(), d, p.a, []lowp.Operand{p.b, p.b}, groups, p.opt)
			if err == nil { // a back end whose calls do not wait may report it with the next that does
				_, err = accel.Download(t.Context(), s.Backend, d)
			}
			if !errors.Is(err, lowp.ErrShape) && !errors.Is(err, lowp.ErrUnsupported) {
				t.Errorf("the ends %v for 4 rows give %v", ends, err)
			}
			st.equal("the output of bad groups", d, before)
		}
	})
}

// checkGrouped checks each group's rows as those of a product of all of A, and that no other row was written.
func (st *stage) checkGrouped(s suite, grouped accel.Grouper, p product, weights []lowp.Operand, groups gemm.Groups) {
	t, opt, placed := st.t, p.opt, groups
	t.Helper()
	rest := poisoned(t, p.d, p.m, p.n)
	a, b, d := st.putOperand(p.a), make([]lowp.Operand, len(weights)), st.put(rest)
	for g := range b {
		b[g] = st.putWeights(weights[g], p.prepare, opt)
	}
	opt.C, opt.Bias, opt.RowScale, opt.ColScale = st.put(opt.C), st.put(opt.Bias), st.put(opt.RowScale), st.put(opt.ColScale)
	if p.k%64 != 0 { // otherwise the list stays on the host
		placed.Ends, placed.Counts = st.put(groups.Ends), st.put(groups.Counts)
	}
	ranges := must(groups.Ranges(len(b), p.m))(t)
	what := fmt.Sprintf("%v = (%v)·(%v) in groups %v of %+v, data %d, %s, %+v", d, p.a, b[0], ranges, groups, p.data, st.name, p.opt)
	if !s.served(t, what, mulRequest(d, a, b[0], opt), grouped.MulGrouped(t.Context(), d, a, b, placed, opt)) {
		return
	}
	got := st.get(d)
	for g, r := range ranges {
		if r[0] == r[1] {
			continue
		}
		own := p
		for _, v := range []*lowp.Matrix{&own.opt.Bias, &own.opt.ColScale} {
			if v.Rows() == len(b) && v.Cols() == p.n {
				*v = v.Sub(g, 0, 1, p.n)
			}
		}
		// A cannot be cut at every row, so the rows of the other groups are filled in from the exact product.
		all, exact := must(lowp.NewMatrix(p.d, p.m, p.n))(t), own.opt
		own.b, exact.Accumulate = weights[g], gemm.Exact
		noError(t, gemm.Mul(t.Context(), all, own.a, own.b, exact))
		for _, to := range []lowp.Matrix{all, rest} {
			noError(t, accel.CPU().Copy(t.Context(), to.Sub(r[0], 0, r[1]-r[0], p.n), got.Sub(r[0], 0, r[1]-r[0], p.n)))
		}
		st.checkResult(s, fmt.Sprintf("group %d of %s", g, what), all, own)
	}
	st.equal("the rows in no group of "+what, got, rest)
}
