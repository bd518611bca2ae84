package golden

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/internal/host"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/mx"
)

// A probeMatrix is A or one B of a probe, with K along its rows.
type probeMatrix struct {
	lowp.Operand
	side      int
	exponents []int16 // of its lines
}

// power returns 2^exp, for an exponent in float64's normal range.
func power(exp int) float64 { return math.Float64frombits(uint64(1023+exp) << 52) }

// narrow returns a matrix of type t whose rows are what fill gives, rounded toward
// zero. That keeps a multiple of a power of two such a multiple.
func narrow(ctx context.Context, t lowp.Type, rows, cols, workers int, fill func(values []float64, row int)) (lowp.Matrix, error) {
	m, err := lowp.NewMatrix(t.Packed(), rows, cols)
	if err != nil || rows == 0 || cols == 0 {
		return m, err
	}
	workers = min(workers, rows)
	scratch, err := host.Make[float64](workers * cols)
	if err != nil {
		return lowp.Matrix{}, err
	}
	errs := make([]error, workers)
	err = parallel.Run(ctx, workers, rows, func(worker, row int) {
		values := scratch[worker*cols:][:cols]
		fill(values, row)
		mode := lowp.Mode{Rounding: lowp.TowardZero, Saturate: true}
		errs[worker] = cmp.Or(errs[worker], cvt.Matrix(m.Sub(row, 0, 1, cols), lowp.MatrixOf(1, cols, values), mode, cvt.Options{Workers: 1}))
	})
	return m, cmp.Or(err, cmp.Or(errs...))
}

// drawMatrix draws the first lines of A (side 0), or of the given B of a stack.
func (p *probePlan) drawMatrix(ctx context.Context, side, matrix, lines int) (probeMatrix, error) {
	s, streams := &p.sides[side], streamOperands+4*(side+matrix)
	block := cmp.Or(s.Block, mx.Block{Rows: 1, Cols: mx.Whole})
	blockRows, blockCols := block.ScaleShape(lines, p.K)
	exponents, errLines := host.Make[int16](lines)
	lifts, err := host.Make[int16](blockRows * blockCols) // of each block's elements
	if err := cmp.Or(errLines, err); err != nil {
		return probeMatrix{}, err
	}
	rise := func(blockRow int) int { return int(mix(p.stream(streams)+uint64(blockRow)) % uint64(s.rowSpread+1)) }
	err = parallel.Run(ctx, 1, lines, func(_, line int) {
		if exponents[line] = int16(s.lineExponent(rise(line/block.Rows), matrix)); s.scale == nil && p.K > 0 {
			lifts[line] = exponents[line]
		}
	})
	var scales lowp.Matrix
	if s.scale != nil && err == nil {
		above := make([]float64, blockCols)
		scales, err = narrow(ctx, s.Format.Scale(), blockRows, blockCols, 1, func(values []float64, row int) {
			p.drawScales(values, above, lifts[row*blockCols:], side, s.base+rise(row), mix(p.stream(streams+1)+uint64(row)))
			copy(above, values)
		})
	}
	codes, codesErr := narrow(ctx, cmp.Or(s.Type, s.Format.Element()), lines, p.K, workers(), func(values []float64, line int) {
		p.drawElements(values, lifts[line/block.Rows*blockCols:], block.Cols, side, line, mix(p.stream(streams+2)+uint64(line)))
	})
	if err := cmp.Or(err, codesErr); err != nil || s.scale == nil {
		return probeMatrix{codes, side, exponents}, err
	}
	q := mx.Wrap(codes, scales, block)
	if global := s.globalExponent(matrix); s.hasGlobal() && s.Recipe.GlobalDivides() {
		q = q.WithGlobalDivisor(float32(power(-global)))
	} else if s.hasGlobal() {
		q = q.WithGlobal(float32(power(global)))
	}
	return probeMatrix{q, side, exponents}, nil
}

// drawScales draws a row of scales, each unlike the one before it and the one above it, and the lifts that they trade for.
func (p *probePlan) drawScales(values, above []float64, lifts []int16, side, exponent int, key uint64) {
	const tries = 32
	s := &p.sides[side]
	for b := range values {
		for try := range uint64(tries) {
			h := mix(key + uint64(b)*tries + try)
			lift, jitter := int(h>>32%uint64(s.trade+1)), float64(1+h%(1<<s.jitter))
			if s.powerScales() {
				jitter = power(int(h % uint64(s.jitter+1)))
			}
			lifts[b], values[b] = int16(lift), jitter*power(exponent+int(p.columns[b*min(s.Block.Cols, p.K)].scale[side])+s.trade-lift)
			if values[b] != above[b] && (b == 0 || values[b] != values[b-1]) {
				break
			}
		}
	}
}

func (p *probePlan) drawElements(values []float64, lifts []int16, blockCols, side, line int, key uint64) {
	s := &p.sides[side]
	// A kernel that takes one FP8 type for another turns -0 or the top binade into NaN.
	// Half of the lines do without them, so that such a fault leaves numbers to tell it by.
	mild := s.element.Bits == 8 && !s.element.Integer() && line > 0 && mix(key)&1 == 0
	aligned := mix(key)&6 == 0 || line == 0
	top := power(s.high)
	for k := range values {
		c, h := &p.columns[k], mix(key+1+uint64(k))
		width := int(c.width[side])
		significant := min(width, s.precision)
		n := (1 + h&0xFFFFF%(1<<significant-1)) << (h >> 20 & 0xFF % uint64(width-significant+1))
		if k > 0 && (h>>28&(1<<c.sparsity[side]-1) != 0 || h>>52&63 == 0 && s.element.Float64(0) == 0) {
			n = 0
		}
		unit := power(int(c.element[side]) + int(lifts[k/blockCols]))
		if mild && float64(n)*unit >= top {
			n = max(n/2, 1)
		}
		negative := h>>63 != 0
		if aligned && h>>60&3 != 0 {
			negative = c.negative
		}
		if values[k] = float64(n) * unit; negative && s.element.Signed && (n != 0 || !mild) {
			values[k] = -values[k]
		}
	}
}

// addendBits returns the bits, in quanta, that each of beta·C and the bias may take.
func (p *probePlan) addendBits() int { return p.sumBits - 3 }

// addend returns a whole number of at most the given width and of 8 significant bits, so that BF16 holds it too.
func addend(h uint64, width int) float64 {
	significant := min(max(width, 0), 8)
	n := float64(h&0xFF>>(8-significant)) * power(max(width-significant-int(h>>8%6), 0))
	if h>>63 != 0 && n != 0 {
		return -n
	}
	return n
}

// quantum returns the exponent of an output's quantum, alpha's power of two included.
func (p *probePlan) quantum(rowExponent, colExponent int16) int {
	_, alpha := oddPart(float64(*p.Alpha))
	return p.shift + alpha + int(rowExponent) + int(colExponent)
}

// drawAddends gives a product its C and its bias, in whole quanta.
func (p *probePlan) drawAddends(ctx context.Context, to *product, a probeMatrix, b []probeMatrix) (err error) {
	if p.Beta != 0 {
		odd, beta := oddPart(float64(p.Beta))
		width, largest := p.addendBits()-ceilLog2(odd), newOperand(lowp.MatrixOfBytes(p.OutType, 0, 0, nil))
		to.opt.C, err = narrow(ctx, p.OutType, p.M, p.N, workers(), func(values []float64, row int) {
			group, live := to.groups.of(row)
			clear(values)
			for col, key := 0, mix(p.stream(streamC)+uint64(row)); live && col < p.N; col++ {
				c := addend(mix(key+uint64(col)), width) * power(p.quantum(a.exponents[row], b[group].exponents[col])-beta)
				if math.Abs(c) <= largest.value(largest.format.Max) {
					values[col] = c
				}
			}
		})
	}
	if p.Bias && err == nil {
		least, greatest := int16(0), int16(0)
		if p.M > 0 {
			least, greatest = slices.Min(a.exponents), slices.Max(a.exponents)
		}
		to.opt.Bias, err = narrow(ctx, p.biasType(), len(b), p.N, 1, func(values []float64, group int) {
			for col, key := 0, mix(p.stream(streamBias)+uint64(group)); col < p.N; col++ {
				values[col] = addend(mix(key+uint64(col)), p.addendBits()-int(greatest-least)) * power(p.quantum(greatest, b[group].exponents[col]))
			}
		})
	}
	return err
}
