//go:build cgo && linux && (amd64 || arm64)

package cuda

// #include "params.h"
import "C"

import (
	"math"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel/cuda/internal/driver"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/internal/round"
)

// rounder describes a type and a mode to the general kernels. Whatever has a
// fixed result is worked out here, by the CPU's own routine.
func rounder(to, from lowp.Type, mode lowp.Mode) C.Rounder {
	f, cpu := format.Of(to), round.New(to, from, mode)
	quirk := func(q lowp.Quirks) C.uint8_t { return flag[C.uint8_t](mode.Quirks&q != 0) }
	r := C.Rounder{
		sign: C.uint64_t(f.Sign), max: C.uint64_t(f.Max), inf: C.uint64_t(f.Inf), seed: C.uint64_t(mode.Seed), offset: C.uint64_t(mode.Offset),
		kind: kind(f), mant: C.int32_t(f.Mant), emin: C.int32_t(f.Emin), emax: C.int32_t(f.Emax),
		rounding: C.int32_t(round.Resolve(to, from, mode.Rounding)), source_mant: C.int32_t(format.Of(from).Mant),
		noise_width: 32, saturate: flag[C.uint8_t](mode.Saturate), integral: quirk(lowp.Integral),
		magnitude: quirk(lowp.E8M0Magnitude), subnormal_up: quirk(lowp.E8M0SubnormalUp),
	}
	for class := range r.special {
		for sign := range r.special[class] {
			code, flags := cpu.Round(format.Number{Class: format.Class(class), Neg: sign == 1, Significand: format.Significand{Hi: 1 << 63}, Exp: math.MaxInt16}, 0)
			r.special[class][sign] = C.Rounded{code: C.uint64_t(code), flags: C.uint32_t(flags)}
		}
	}
	for i := range r.binade_code {
		code, mant := format.TaperedBinade(C.TAPERED_LEAST + i)
		r.binade_code[i], r.binade_mant[i] = C.uint8_t(code), C.uint8_t(mant)
	}
	return r
}

// kind chooses the general kernels' routine. They tell IEEE-like formats apart only by -0.
func kind(f *format.Format) C.int32_t {
	switch {
	case f.Integer():
		return C.SIGNED_INTEGER
	case f.Coding == format.Tapered:
		return C.TAPERED
	case f.Coding == format.Powers:
		return C.EXPONENT
	case !f.HasNegZero:
		return C.FNUZ
	}
	return C.IEEE
}

// blocksPerMultiprocessor limits the grid of a kernel whose threads loop.
const blocksPerMultiprocessor = 32

// sink returns dst as a general kernel's output, and that kernel's launch.
func (c *call) sink(kernel string, dst matrix, from lowp.Type, mode lowp.Mode) (C.Sink, driver.Launch) {
	blocks := min(parallel.Parts(dst.rows*parallel.Parts(dst.cols, 2), C.ELEMENT_THREADS), blocksPerMultiprocessor*c.device.Multiprocessors)
	return C.Sink{dst: c.view(dst), rounder: rounder(dst.typ, from, mode), rows: C.int64_t(dst.rows), cols: C.int64_t(dst.cols), shares_byte: flag[C.int32_t](dst.sharesByte)},
		driver.Launch{Kernel: kernel, Blocks: blocks, Threads: C.ELEMENT_THREADS}
}

// vectorizes reports whether the vector kernels can round in this way.
func vectorizes(to, from lowp.Type, mode lowp.Mode) bool {
	return round.Resolve(to, from, mode.Rounding) == lowp.NearestEven && mode.Quirks&lowp.Integral == 0 && to != from &&
		(wide(to) && from.Bits() <= 8 || wide(from) && to != lowp.F64 && format.Of(to).IEEELike())
}

// narrow describes a type and a mode to the vector kernels.
func narrow(to lowp.Type, mode lowp.Mode) C.Narrow {
	f := format.Of(to)
	limit := f.Float64(f.Max)
	if overflows := !mode.Saturate && f.NaN != 0; overflows && wide(to) {
		limit = math.Inf(1)
	} else if overflows {
		limit += math.Ldexp(1, f.Emax-f.Mant)
	}
	least := f.Emin + 127 // as float32's exponent field
	n := C.Narrow{
		limit: C.float(limit), least: C.uint32_t(least << 23), sign_shift: C.uint32_t(8 - f.Bits),
		magic_step: C.uint32_t(1<<23 + 1<<f.Mant), magic_base: C.uint32_t((23-f.Mant)<<23 + (-least<<f.Mant)&0xFF),
	}
	if f.HasNegZero {
		n.signed_zero = 0x80808080
	}
	return n
}

var storageNames = [...]string{C.NIBBLE: "nibble", C.BYTE: "byte", C.F16: "f16", C.BF16: "bf16", C.F32: "f32"}

// vector returns the arguments and the launch of a vector kernel, for matrices
// that are aligned and whose rows hold a multiple of 32 elements. Only the scales and the blocks of scaled count.
func (c *call) vector(family string, dst, src matrix, scaled operand, mode lowp.Mode) (C.VectorParams, driver.Launch) {
	rowShift, _ := shift(scaled.blockRows, dst.rows)
	colShift, _ := shift(scaled.blockCols, dst.cols+1)
	scales := scaled.scales
	if dst.dense() && src.dense() && (scales.absent() || scales.dense() && scaled.blockRows == 1 && dst.cols%(1<<colShift) == 0 && scaled.blockCols == 1<<colShift) {
		dst, src = dst.flat(), src.flat()
	} else {
		colShift, _ = shift(scaled.blockCols, dst.cols)
	}
	spans := parallel.Parts(dst.cols, C.SPAN)
	p := C.VectorParams{
		dst: c.view(dst), src: c.view(src), scales: c.view(scales), row_shift: rowShift, col_shift: colShift, narrow: narrow(dst.typ, mode),
		rows: C.uint32_t(dst.rows), spans: C.uint32_t(spans), cols: C.int64_t(dst.cols),
	}
	cpu := round.New(dst.typ, src.typ, mode)
	for sign := range p.nan {
		code, _ := cpu.Round(format.Number{Class: format.NaN, Neg: sign == 1}, 0)
		p.nan[sign] = C.uint32_t(code)
	}
	return p, driver.Launch{Kernel: family + "_" + storageNames[p.src.storage], Blocks: parallel.Parts(dst.rows*spans, C.ELEMENT_THREADS/32), Threads: C.ELEMENT_THREADS}
}
