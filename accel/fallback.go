package accel

import (
	"cmp"
	"context"
	"errors"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/mx"
)

// WithFallback returns b, except that whatever b does not support runs on the
// CPU, through host copies of any matrices in b's memory. Each time, notify is
// first called with b's refusal, on the caller's goroutine. It may be nil.
//
// The result is a [Grouper]. It has none of b's other optional interfaces, such as [Timer]; keep b for those.
// A [Prepared] cannot leave its back end, so the refusal of a product with one stands.
// If b is nil, as after a failed Open, the result is [CPU] and notify is never called.
func WithFallback(b Backend, notify func(*UnsupportedError)) Backend {
	if b == nil {
		return CPU()
	}
	return fallback{b, notify}
}

type fallback struct {
	Backend
	notify func(*UnsupportedError)
}

func (fallback) Supports(Request) error { return nil }

// detour is one call's trip through host memory. It keeps its first error.
type detour struct {
	ctx     context.Context
	backend Backend
	refusal error
	err     error
}

// orElse returns err, unless that is a refusal. Then it calls onCPU.
func (f fallback) orElse(ctx context.Context, err error, onCPU func(*detour)) error {
	refusal, ok := errors.AsType[*UnsupportedError](err)
	if !ok {
		return err
	}
	if f.notify != nil {
		f.notify(refusal)
	}
	d := &detour{ctx: ctx, backend: f.Backend, refusal: err}
	onCPU(d)
	return d.err
}

// fetch returns m in host memory.
func (d *detour) fetch(m lowp.Matrix) lowp.Matrix {
	if h, _ := m.Handle(); h != nil && d.err == nil {
		m, d.err = Download(d.ctx, d.backend, m)
	}
	return m
}

func (d *detour) fetchScaled(m mx.Matrix) mx.Matrix {
	return withGlobalOf(mx.Wrap(d.fetch(m.Codes()), d.fetch(m.Scales()), m.Block()), m)
}

func (d *detour) fetchOperand(x lowp.Operand) lowp.Operand {
	switch x := direct(x).(type) {
	case lowp.Matrix:
		return d.fetch(x)
	case mx.Matrix:
		return d.fetchScaled(x)
	case Prepared:
		d.err = cmp.Or(d.err, d.refusal)
	}
	return x
}

// fill has compute write m, or a stand-in that is then copied to m.
func (d *detour) fill(m lowp.Matrix, compute func(host lowp.Matrix) error) error {
	if d.err != nil {
		return d.err
	}
	if h, _ := m.Handle(); h == nil {
		return compute(m)
	}
	host, err := lowp.NewMatrix(m.Type(), m.Rows(), m.Cols())
	if err == nil {
		err = compute(host)
	}
	if err != nil {
		return err
	}
	return d.backend.Copy(d.ctx, m, host)
}

func (f fallback) Convert(ctx context.Context, dst, src lowp.Matrix, mode lowp.Mode, opt cvt.Options) error {
	return f.orElse(ctx, f.Backend.Convert(ctx, dst, src, mode, opt), func(d *detour) {
		src := d.fetch(src)
		d.err = d.fill(dst, func(dst lowp.Matrix) error { return CPU().Convert(ctx, dst, src, mode, opt) })
	})
}

func (f fallback) Quantize(ctx context.Context, dst *mx.Matrix, src lowp.Matrix, opt mx.Options) error {
	return f.orElse(ctx, f.Backend.Quantize(ctx, dst, src, opt), func(d *detour) {
		src := d.fetch(src)
		if dst.CheckHost() == nil { // as it is, since a view knows its parent
			d.err = cmp.Or(d.err, CPU().Quantize(ctx, dst, src, opt))
			return
		}
		// The result is made apart, so that a view that cannot take its global scale is left as it is.
		codes, errCodes := lowp.NewMatrix(dst.Codes().Type(), dst.Rows(), dst.Cols())
		scales, errScales := lowp.NewMatrix(dst.Scales().Type(), dst.Scales().Rows(), dst.Scales().Cols())
		host := mx.Wrap(codes, scales, dst.Block())
		if d.err = cmp.Or(d.err, errCodes, errScales); d.err == nil {
			d.err = CPU().Quantize(ctx, &host, src, opt)
		}
		if d.err == nil {
			d.err = dst.BeginWrite(host.Global())
		}
		if d.err == nil {
			d.err = cmp.Or(f.Copy(ctx, dst.Codes(), codes), f.Copy(ctx, dst.Scales(), scales))
		}
	})
}

func (f fallback) Dequantize(ctx context.Context, dst lowp.Matrix, src mx.Matrix, opt mx.DequantizeOptions) error {
	return f.orElse(ctx, f.Backend.Dequantize(ctx, dst, src, opt), func(d *detour) {
		src := d.fetchScaled(src)
		d.err = d.fill(dst, func(dst lowp.Matrix) error { return CPU().Dequantize(ctx, dst, src, opt) })
	})
}

func (f fallback) Mul(ctx context.Context, dst lowp.Matrix, a, b lowp.Operand, opt gemm.Options) error {
	return f.orElse(ctx, f.Backend.Mul(ctx, dst, a, b, opt), func(d *detour) {
		a, b, opt := d.fetchOperand(a), d.fetchOperand(b), d.fetchOptions(opt)
		d.err = d.fill(dst, func(dst lowp.Matrix) error { return gemm.Mul(ctx, dst, a, b, opt) })
	})
}

func (f fallback) MulGrouped(ctx context.Context, dst lowp.Matrix, a lowp.Operand, b []lowp.Operand, groups gemm.Groups, opt gemm.Options) error {
	var err error
	if grouper, ok := f.Backend.(Grouper); ok {
		err = grouper.MulGrouped(ctx, dst, a, b, groups, opt)
	} else if err = gemm.CheckMulGrouped(dst, a, b, groups, opt); err == nil {
		request := Request{Op: OpMul, Dst: EncodingOf(dst), A: EncodingOf(a), B: EncodingOf(b[0]), Mode: opt.Mode, Accumulate: opt.Accumulate, Epilogue: opt.Epilogue}
		err = &UnsupportedError{Backend: f.Name(), Request: request, Reason: "it has no grouped product"}
	}
	return f.orElse(ctx, err, func(d *detour) {
		a, weights, opt := d.fetchOperand(a), make([]lowp.Operand, len(b)), d.fetchOptions(opt)
		for g := range b {
			weights[g] = d.fetchOperand(b[g])
		}
		groups.Ends, groups.Counts = d.fetch(groups.Ends), d.fetch(groups.Counts)
		host := d.fetch(dst) // for the rows that are in no group
		if d.err == nil {
			d.err = gemm.MulGrouped(ctx, host, a, weights, groups, opt)
		}
		if h, _ := dst.Handle(); h != nil && d.err == nil {
			d.err = f.Copy(ctx, dst, host)
		}
	})
}

func (d *detour) fetchOptions(opt gemm.Options) gemm.Options {
	if opt.Beta != 0 { // otherwise C is never read
		opt.C = d.fetch(opt.C)
	}
	for _, vector := range []*lowp.Matrix{&opt.Bias, &opt.RowScale, &opt.ColScale, &opt.ZeroPoint} {
		*vector = d.fetch(*vector)
	}
	return opt
}
