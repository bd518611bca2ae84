//go:build cgo && linux && (amd64 || arm64)

package cuda

// #include "params.h"
import "C"

import (
	"errors"
	"math"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel/cuda/internal/driver"
	"github.com/lowp/lowp/internal/parallel"
)

// sum is A·Bᵀ for operands on the card, with no size zero.
type sum struct {
	a, b    operand
	m, n, k int
	fastest bool // the FP8 units may be used
}

// output is where a route may write alpha·sum + bias itself, if d is present.
// Then d is wide and aligned, and the bias is float32, padded to whole tiles.
type output struct {
	d, bias matrix
	alpha   float32
}

// A route is one way to compute a product. It suits certain types, layouts and sizes.
type route struct {
	name  string
	suits func(*call, *product) bool
	run   func(*call, *product)
	// A route that checks the values closes the gate if it cannot hold them exactly, and the next one
	// runs. The host must wait to see that, so a [Queue] avoids such routes where it can.
	checks bool
}

// routes are tried in order, the fastest first. The last takes everything.
var routes = []route{
	{"skinny", suitsSkinny, summing((*call).skinny), true},
	{"skinny-large", suitsSkinnyLarge, summing((*call).skinnyLarge), true},
	{"cublaslt", suitsBLAS, summing((*call).cuBLAS), false},
	{"direct", suitsDirect, (*call).direct, false},
	{"int8", suitsInt8, summing((*call).int8), true},
	{"fp8", suitsFP8, summing((*call).fp8), true},
	{"decoding", suitsDecoding, summing((*call).decoding), true},
	{"f16", suitsF16, summing((*call).f16), true},
	{"narrow", suitsNarrow, (*call).narrow, false},
	{"bf16", suitsBF16, summing((*call).bf16), true},
	{"f64", func(*call, *product) bool { return true }, summing((*call).f64), false},
}

// summing makes a route of kernels that apply at most alpha and a bias. They return the bare sums unless they wrote out.d.
func summing(run func(*call, sum, output) matrix) func(*call, *product) {
	return func(c *call, p *product) {
		var out output
		if p.fuses() {
			out = output{d: p.d, alpha: float32(p.alpha)}
			if !p.bias.absent() {
				out.bias = c.scratch(lowp.F32, 1, parallel.RoundUp(p.n, C.TILE_N))
				c.zero(out.bias)
				c.convert(out.bias.columns(0, p.n), p.bias, lowp.Mode{})
			}
		}
		if sums := run(c, p.sum, out); !sums.absent() && !c.gate.refused() {
			c.finish(p, sums)
		}
	}
}

// rewrites reports whether a product is one for the routes that rewrite both operands and check their values.
// They are faster than the narrow kernels only if they can spread that work over several waves of their one tile.
func rewrites(c *call, p *product) bool {
	const minSide = 2560
	return c.hopper && !c.queues && min(p.m, p.n) >= minSide && (p.fuses() || !p.fusesInLayer())
}

// is reports whether x has rows along K that stream, and one of the given types.
func (x operand) is(types ...lowp.Type) bool {
	return !x.transposed && x.streams() && slices.Contains(types, x.typ)
}

// ready reports whether a matrix unit for type t can read x as it lies.
func (x operand) ready(t lowp.Type) bool {
	return x.typ == t && x.natural() && !x.transposed && x.scales.absent() && x.aligned() && x.width()%alignment == 0
}

// orSums returns out, or if that has no matrix, an output for float32 sums.
func (c *call) orSums(out output, s sum) (_ output, sums matrix) {
	if !out.d.absent() {
		return out, matrix{}
	}
	sums = c.scratch(lowp.F32, s.m, s.n)
	return output{d: sums, alpha: 1}, sums
}

func (c *call) outputParams(out output) C.Output {
	return C.Output{d: c.view(out.d), bias: C.uint64_t(out.bias.At), alpha: C.float(out.alpha)}
}

// maxSkinnyRows is where decoding the weights once for every 16 rows stops paying.
const maxSkinnyRows = 4 * C.SKINNY_M

func suitsSkinny(c *call, s *product) bool {
	most := 2 * C.SKINNY_M
	if s.b.typ == lowp.E4M3 { // which the narrow kernels need not repack
		most = C.SKINNY_M
	}
	if c.hopper && (c.queues || s.m > most || !s.fuses()) { // those are then better
		return false
	}
	return s.m <= maxSkinnyRows && s.n >= C.SKINNY_N && s.a.ready(lowp.BF16) && s.b.is(lowp.E4M3, lowp.E2M1x2)
}

func (c *call) skinny(s sum, out output) matrix {
	return c.launchSkinny("skinny_"+s.b.typ.Unpacked().String(), s, out)
}

func suitsSkinnyLarge(c *call, s *product) bool {
	return s.b.typ == lowp.E2M1x2 && suitsSkinny(c, s)
}

func (c *call) skinnyLarge(s sum, out output) matrix {
	return c.launchSkinny("skinny_e2m1_large", s, out)
}

func (c *call) launchSkinny(kernel string, s sum, out output) matrix {
	out, sums := c.orSums(out, s)
	launch(c, portable, driver.Launch{
		Kernel: kernel, Blocks: parallel.Parts(s.n, C.SKINNY_N), Layers: parallel.Parts(s.m, C.SKINNY_M),
		Threads: C.SKINNY_THREADS, Shared: C.SKINNY_SHARED,
	}, C.SkinnyParams{x: c.operandParams(s.a), w: c.operandParams(s.b), out: c.outputParams(out), gate: c.gate.params()})
	return sums
}

var blasTypes = map[lowp.Type]driver.DataType{
	lowp.F32: driver.F32, lowp.F16: driver.F16, lowp.BF16: driver.BF16, lowp.E4M3: driver.E4M3, lowp.E5M2: driver.E5M2,
}

func suitsBLAS(c *call, s *product) bool {
	plain := func(x operand) bool { return x.natural() && x.scales.absent() && x.aligned() }
	fp8 := func(x operand) bool { return x.ready(lowp.E4M3) || x.ready(lowp.E5M2) }
	sixteen := s.a.typ == s.b.typ && (s.a.typ == lowp.BF16 || s.a.typ == lowp.F16)
	simple := s.bias.absent() && s.alpha != 0 // a BLAS skips the sum, NaNs and all, when alpha is zero
	if !s.fuses() || s.ragged() {
		simple = !suitsDirect(c, s)
	}
	return plain(s.a) && plain(s.b) && (sixteen || s.fastest && fp8(s.a) && fp8(s.b)) && simple && c.blas() != nil
}

func (c *call) cuBLAS(s sum, out output) matrix {
	dense := func(m matrix, transposed bool) driver.Dense {
		return driver.Dense{At: m.At, Type: blasTypes[m.typ], Rows: m.rows, Cols: m.cols, Stride: m.Pitch / m.typ.RowBytes(1), Transposed: transposed}
	}
	out, sums := c.orSums(out, s)
	space := c.borrow(driver.Workspace)
	c.do(func() error {
		c.watch.queued = true
		err := c.blas().Mul(dense(out.d, false), dense(s.a.matrix, s.a.transposed), dense(s.b.matrix, !s.b.transposed), out.alpha, space)
		if errors.Is(err, driver.ErrNoAlgorithm) {
			c.gate.refuse()
			return nil
		}
		return err
	})
	return sums
}

// maxInt8Depth keeps a sum of products of at most 96 × 96 inside an int32.
const maxInt8Depth = math.MaxInt32 / (96 * 96)

func suitsInt8(c *call, s *product) bool {
	return rewrites(c, s) && s.a.is(lowp.E2M1x2) && s.b.is(lowp.E2M1x2) && s.k <= maxInt8Depth
}

func (c *call) int8(s sum, out output) matrix {
	a, b := c.normalize(s, C.TO_I8, C.TO_I8)
	return c.wgmma("mul_i8", s, a, b, out)
}

func suitsFP8(c *call, s *product) bool {
	fits := func(x operand) bool { return x.ready(lowp.E4M3) || x.is(lowp.E2M1x2) }
	return rewrites(c, s) && s.fastest && fits(s.a) && fits(s.b)
}

func (c *call) fp8(s sum, out output) matrix {
	a, b := c.normalize(s, C.TO_E4M3, C.TO_E4M3)
	return c.wgmma("mul_e4m3", s, a, b, out)
}

func suitsDecoding(c *call, s *product) bool {
	return rewrites(c, s) && s.a.is(lowp.E4M3) && s.b.is(lowp.E4M3, lowp.E2M1x2)
}

func (c *call) decoding(s sum, out output) matrix {
	a, b := c.normalize(s, C.TO_MULTIPLIERS, C.TO_F16_SHUFFLED)
	return c.wgmma("mul_decoding", s, a, b, out)
}

// fits16 reports whether x's values usually fit 16 bits. Those of float32 data or scales do not.
func (x operand) fits16() bool { return x.typ.Bits() <= 16 && x.scales.typ.Bits() <= 8 }

func suitsF16(c *call, s *product) bool {
	if s.a.typ != lowp.F16 && s.b.typ != lowp.F16 || !s.a.fits16() || !s.b.fits16() {
		return false
	}
	// The narrow kernels take a row of halves as two if they do not know the weights' range.
	return !suitsNarrow(c, s) || !c.queues && s.b.is(lowp.E4M3, lowp.E2M1x2) && c.f16Time(s.sum) < c.narrowTiling(s).time
}

// f16Time estimates the time of that route on Hopper, as [problem.cost] does.
func (c *call) f16Time(s sum) float64 {
	const stepTime = 1.37 // µs for a tile to go 128 elements along K
	waves := parallel.Parts(2*parallel.Parts(s.m, 2*C.TILE_M)*parallel.Parts(s.n, C.TILE_N), c.device.Multiprocessors)
	return launchTime + float64(s.n)*float64(s.b.width()+2*s.k)/memoryRate + float64(waves*parallel.Parts(s.k, C.STEP))*stepTime
}

func (c *call) f16(s sum, out output) matrix {
	for _, x := range []*operand{&s.a, &s.b} {
		if normalizable := c.hopper && x.is(lowp.E4M3, lowp.E2M1x2); !normalizable {
			*x = c.pack(*x, lowp.F16)
		}
	}
	if !c.hopper {
		return c.mma(s)
	}
	a, b := c.normalize(s, C.TO_F16, C.TO_F16)
	return c.wgmma("mul_f16", s, a, b, out)
}

func suitsBF16(_ *call, s *product) bool { return s.a.fits16() && s.b.fits16() }

func (c *call) bf16(s sum, out output) matrix {
	var jobs []C.WidenJob
	for _, x := range []*operand{&s.a, &s.b} {
		if !x.widens() || x.cols%(alignment/2) != 0 {
			*x = c.pack(*x, lowp.BF16)
			continue
		}
		job, dst, _ := c.widenJob(*x, lowp.BF16)
		jobs, *x = append(jobs, job), operand{matrix: dst}
	}
	c.widen(jobs...)
	if !c.hopper {
		return c.mma(s)
	}
	return c.wgmma("mul_bf16", s, normalized{matrix: s.a.matrix}, normalized{matrix: s.b.matrix}, out)
}

// pack returns x as a plain 16-bit matrix that is ready.
func (c *call) pack(x operand, t lowp.Type) operand {
	if x.ready(t) {
		return x
	}
	rows, k := x.rows, x.cols
	if x.transposed {
		rows, k = k, rows
	}
	dst := c.scratch(t, rows, parallel.RoundUp(k, alignment/2))
	launch(c, portable, driver.Launch{Kernel: "pack", Blocks: parallel.Parts(rows, C.PACK_TILE) * parallel.Parts(dst.cols, C.PACK_TILE), Threads: 256},
		C.PackParams{src: c.operandParams(x), dst: c.view(dst), gate: c.gate.params(), transposed: flag[C.int32_t](x.transposed)})
	return operand{matrix: dst}
}

// mma multiplies two ready operands of one 16-bit type.
func (c *call) mma(s sum) matrix {
	sums := c.scratch(lowp.F32, parallel.RoundUp(s.m, C.MMA_TILE), parallel.RoundUp(s.n, C.MMA_TILE))
	launch(c, portable, driver.Launch{Kernel: "mma_mul_" + s.a.typ.String(), Blocks: sums.rows / C.MMA_TILE * (sums.cols / C.MMA_TILE), Threads: 256},
		C.MmaParams{
			a: c.view(s.a.matrix), b: c.view(s.b.matrix), sums: c.view(sums), gate: c.gate.params(),
			m: C.int32_t(s.m), n: C.int32_t(s.n), k: C.int32_t(s.a.cols),
		})
	return sums
}

func (c *call) f64(s sum, _ output) matrix {
	sums := c.scratch(lowp.F64, s.m, s.n)
	launch(c, portable, driver.Launch{Kernel: "mul_f64", Blocks: parallel.Parts(s.m, C.GENERAL_TILE) * parallel.Parts(s.n, C.GENERAL_TILE), Threads: 256},
		C.GeneralParams{
			a: c.operandParams(s.a), b: c.operandParams(s.b), sums: c.view(sums), m: C.int32_t(s.m), n: C.int32_t(s.n), k: C.int32_t(s.k),
			trans_a: flag[C.int32_t](s.a.transposed), trans_b: flag[C.int32_t](!s.b.transposed),
		})
	return sums
}
