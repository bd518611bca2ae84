package golden

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"sync/atomic"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/host"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/mx"
)

// isProbe reports whether a resolved case is a probe.
func (m Matmul) isProbe() bool { return m.A.Fill.kind == fillProbe }

// checkProbe refuses what no inputs could make independent of the order of summation.
func (m Matmul) checkProbe() error {
	alpha, _ := oddPart(float64(*m.Alpha))
	beta, _ := oddPart(float64(m.Beta))
	switch most := m.A.Fill.probeBits() / 3; {
	case m.A.Fill.kind == fillProbe && (m.A.Fill.probeBits() < minProbeBits || m.A.Fill.probeBits() > maxProbeBits):
		return fmt.Errorf("%w: fill %v: an accumulator has %d to %d bits", lowp.ErrOption, m.A.Fill, minProbeBits, maxProbeBits)
	case m.A.Fill != m.B.Fill || m.CFill != m.A.Fill:
		return fmt.Errorf("%w: a probe draws A, B, C and the bias together, so they cannot have the fills %v, %v and %v", lowp.ErrOption, m.A.Fill, m.B.Fill, m.CFill)
	case m.Accumulate == gemm.Int32:
	case bits.Len64(max(alpha, beta)) > most:
		return fmt.Errorf("%w: alpha (%v) and beta (%v) would round; in this probe they may have %d significant bits, as 0.5, 1.5 and -2 do", lowp.ErrOption, *m.Alpha, m.Beta, most)
	case m.RowScale || m.ColScale:
		return fmt.Errorf("%w: a probe of floats takes row and column scales as the operands' own: use a scaled format with blocks of 1xwhole", lowp.ErrOption)
	}
	return nil
}

func ceilLog2(n uint64) int { return bits.Len64(max(n, 1) - 1) }

// A probe is a drawn case that has been proved.
type probe struct {
	*probePlan
	a       probeMatrix
	b       []probeMatrix
	product *product // with K along the rows of both operands
}

// newProbe draws the case at the highest level at which the proof succeeds. A
// corner of the product rules out most levels cheaply.
func newProbe(ctx context.Context, m Matmul) (*probe, error) {
	const cornerLines, lowestLevel = 64, -30
	corner := m.M > cornerLines || m.N > cornerLines || m.Groups != nil
	for level := m.A.Fill.probeBits() - ceilLog2(uint64(m.K)) + 3; level >= lowestLevel; {
		plan, err := newProbePlan(m, level)
		if err != nil {
			return nil, err
		}
		shape := m
		if corner {
			shape.M, shape.N, shape.Groups = min(m.M, cornerLines), min(m.N, cornerLines), nil
		}
		p, err := plan.draw(ctx, shape)
		if err != nil {
			return nil, err
		}
		switch excess, err := p.proveSums(ctx); {
		case err != nil:
			return nil, err
		case excess > 0:
			level -= (excess + 1) / 2
		case corner:
			corner = false
		default:
			if err := plan.drawAddends(ctx, p.product, p.a, p.b); err != nil {
				return nil, err
			}
			return p, p.proveAddends(ctx)
		}
	}
	return nil, fmt.Errorf("%w: no inputs of these types keep K = %d products within %d bits", lowp.ErrUnsupported, m.K, m.A.Fill.probeBits())
}

// draw draws the operands of a case that is the plan's or a corner of it.
func (p *probePlan) draw(ctx context.Context, shape Matmul) (*probe, error) {
	drawn := &probe{probePlan: p, product: shape.emptyProduct()}
	drawn.product.opt.TransA, drawn.product.opt.TransB = false, true
	var err error
	drawn.a, err = p.drawMatrix(ctx, 0, 0, shape.M)
	drawn.product.a = drawn.a.Operand
	for group := 0; group < len(drawn.product.b) && err == nil; group++ {
		var b probeMatrix
		b, err = p.drawMatrix(ctx, 1, group, shape.N)
		drawn.b, drawn.product.b[group] = append(drawn.b, b), b.Operand
	}
	return drawn, err
}

// wholeNumbers decodes a matrix and divides out its shifts and exponents. It is an error if anything
// but whole numbers are left. It raises each k's peak to the greatest exponent by which a unit would align them.
func (p *probe) wholeNumbers(ctx context.Context, m probeMatrix, magnitudes bool, peaks []atomic.Int32) (lowp.Matrix, error) {
	in := newInput(m.Operand, true)
	whole, errWhole := lowp.NewMatrix(lowp.F32, len(m.exponents), p.K)
	scratch, err := host.Make[float64](2 * workers() * p.K)
	if err := cmp.Or(errWhole, err); err != nil {
		return lowp.Matrix{}, err
	}
	var broken atomic.Bool
	err = parallel.Run(ctx, workers(), len(m.exponents), func(worker, line int) {
		elements, scales, row := scratch[2*worker*p.K:][:p.K], scratch[(2*worker+1)*p.K:][:p.K], native.Slice[float32](whole.Bytes())[line*p.K:]
		in.decode(elements, scales, line)
		factor := in.unit * in.global * power(-int(m.exponents[line]))
		for k, element := range elements {
			c := &p.columns[k]
			scale := scales[k] * factor * power(-int(c.element[m.side]+c.scale[m.side]))
			n := element * scale
			if !(math.Abs(n) < 1<<24) || n != float64(int32(n)) {
				broken.Store(true)
			}
			if row[k] = float32(n); magnitudes && n != 0 {
				row[k] = float32(math.Abs(n))
				exp := int32(in.storedExponent(element) + int(math.Float64bits(scale)>>52) - 1023)
				for old := peaks[k].Load(); exp > old && !peaks[k].CompareAndSwap(old, exp); {
					old = peaks[k].Load()
				}
			}
		}
	})
	if err == nil && broken.Load() {
		err = fmt.Errorf("%w: a probe cannot be made of %v: its values are not whole quanta", lowp.ErrUnsupported, m.Operand)
	}
	return whole, err
}

// inQuanta returns the product of the operands' whole numbers, or of their magnitudes, with no epilogue.
func (p *probe) inQuanta(ctx context.Context, magnitudes bool) (whole *product, peaks [2][]atomic.Int32, err error) {
	whole = new(*p.product)
	whole.b, whole.opt = slices.Clone(whole.b), gemm.Options{TransB: true}
	peaks[0], peaks[1] = make([]atomic.Int32, p.K), make([]atomic.Int32, p.K) // smaller than the plan's columns
	whole.a, err = p.wholeNumbers(ctx, p.a, magnitudes, peaks[0])
	for group := 0; group < len(p.b) && err == nil; group++ {
		whole.b[group], err = p.wholeNumbers(ctx, p.b[group], magnitudes, peaks[1])
	}
	return whole, peaks, err
}

// proveSums finds the greatest sum of magnitudes of any output. It returns 0 if that
// fits, beside alpha and the addends, and otherwise about how many bits are lacking.
//
// Float32 sums of whole numbers that are not negative are exact in any order until
// they reach 2^24, and stay above it after. So the answer is the same on every machine.
func (p *probe) proveSums(ctx context.Context) (excess int, err error) {
	magnitudes, peaks, err := p.inQuanta(ctx, true)
	if err != nil {
		return 0, err
	}
	sums, err := magnitudes.result(ctx, lowp.F32, gemm.Fast)
	if err != nil {
		return 0, err
	}
	greatest, err := mx.AmaxContext(ctx, sums)
	alpha, _ := oddPart(float64(*p.Alpha))
	limit := uint64(1) << p.sumBits
	if p.Beta != 0 || p.Bias {
		limit -= 2 << p.addendBits()
	}
	if need := uint64(min(greatest, 1<<24)) * max(alpha, 1); need >= limit {
		excess = bits.Len64(need / limit)
	}
	for k := range p.K {
		if int(peaks[0][k].Load()+peaks[1][k].Load()) >= p.bits {
			excess = max(excess, 1)
		}
	}
	return excess, err
}

// proveAddends checks that beta·C and the bias are whole quanta, within the share that proveSums left them.
func (p *probe) proveAddends(ctx context.Context) error {
	if p.Beta == 0 && !p.Bias {
		return nil
	}
	c, bias := p.product.opt.C, p.product.opt.Bias
	var addends [2]operand
	for i, m := range []lowp.Matrix{c, bias} {
		if !m.IsZero() {
			addends[i] = newOperand(m)
		}
	}
	var broken atomic.Bool
	err := parallel.Run(ctx, workers(), p.M, func(_, row int) {
		group, live := p.product.groups.of(row)
		for col := 0; live && col < p.N; col++ {
			perQuantum := power(-p.quantum(p.a.exponents[row], p.b[group].exponents[col]))
			fits := func(x float64) bool { return x == math.Trunc(x) && math.Abs(x) <= power(p.addendBits()) }
			if p.Beta != 0 && !fits(float64(p.Beta)*addends[0].value(addends[0].code(row, col))*perQuantum) ||
				p.Bias && !fits(addends[1].value(addends[1].code(group, col))*perQuantum) {
				broken.Store(true)
			}
		}
	})
	if err == nil && broken.Load() {
		return fmt.Errorf("%w: a probe cannot be made with C in %v and a bias in %v: they cannot hold whole quanta", lowp.ErrUnsupported, p.OutType, p.biasType())
	}
	return err
}

// golden returns the exact result. It takes the shifts out first, which changes no
// product, since exact sums are many times slower on values of such unlike sizes.
func (p *probe) golden(ctx context.Context) (lowp.Matrix, error) {
	whole, _, err := p.inQuanta(ctx, false)
	if err != nil {
		return lowp.Matrix{}, err
	}
	scaleLines := func(m lowp.Operand, exponents []int16, shift int) {
		values := native.Slice[float32](m.(lowp.Matrix).Bytes())
		for line, exp := range exponents {
			for k, factor := 0, power(int(exp)+shift); k < p.K; k++ {
				values[line*p.K+k] = float32(float64(values[line*p.K+k]) * factor)
			}
		}
	}
	scaleLines(whole.a, p.a.exponents, p.shift)
	for group, b := range p.b {
		scaleLines(whole.b[group], b.exponents, 0)
	}
	whole.opt = p.product.opt
	return whole.result(ctx, p.OutType, gemm.Exact)
}
