package golden

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
	"strings"

	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/host"
	"github.com/lowp/lowp/mx"
)

// A probe is a product on which every order of summation gives the same bits.
//
// Each value of an operand is a small whole number times 2^(shift of its k +
// exponent of its line). The shifts of A and B add up to the same for every k, so
// all the products of one output are whole multiples of one power of two, its
// quantum. If their magnitudes add up to less than 2^p quanta, no sum of some of
// them needs more than p bits. The shifts themselves run through the whole range
// of the elements and scales, which is how a probe uses nearly every code.
//
// This file chooses the shifts and the widths of the whole numbers, probe_draw.go
// draws the codes, and probe.go proves the bound from the codes that were drawn.
// Goldens depend on every step of the first two, so none can change.

// A probePlan holds the choices for one level: the base-2 logarithm of the mean product, in quanta.
type probePlan struct {
	Matmul
	bits    int // of the accumulator
	level   int
	sides   [2]probeSide
	columns []probeColumn // one for each k
	shift   int           // the sum of the two shifts of any k
	sumBits int           // the bits that a sum may take: fewer than the accumulator's if D's range is short
}

// A probeSide holds the choices for A or B. Its ranges are of exponents, and include both ends.
type probeSide struct {
	MatmulOperand
	side
	lines     int
	element   *format.Format
	scale     *format.Format // nil if plain
	precision int            // of an element
	low, high int            // the exponents of the elements' least bit and top binade
	widest    int            // whole number of an element, in bits
	blocked   bool           // the scale changes along K

	jitter    int // a scale has a factor from 1 to 2^jitter that nothing cancels
	trade     int // a block's elements rise by 0 to trade binades, and its scale falls by as many
	rowSpread int // a line's exponent is base + 0 to rowSpread
	base      int // of the scales, or of a plain operand's elements above low
	room      int // for a plain operand's base
	global    int // the exponent of the global scale
}

// A probeColumn holds the choices for one k, for A and for B.
type probeColumn struct {
	width    [2]uint8 // of the whole numbers, in bits
	sparsity [2]uint8 // one element in 2^sparsity is not zero
	element  [2]int16 // the elements' part of the shift
	scale    [2]int16 // the scales' part
	negative bool     // the sign that some lines favour, so that their sums grow large
}

// The streams of random numbers.
const (
	streamColumns = iota
	streamShuffle
	streamBlocks
	streamC
	streamBias
	streamOperands // and on: four for each matrix
)

// stream returns the key of a stream, whose ith number is mix(key + i).
func (p *probePlan) stream(id int) uint64 { return mix(mix(p.Seed) + uint64(id)) }

func newProbePlan(m Matmul, level int) (*probePlan, error) {
	p := &probePlan{Matmul: m, bits: m.A.Fill.probeBits(), level: level}
	p.sides = [2]probeSide{newProbeSide(m.A, sideA, m.M, m.K), newProbeSide(m.B, sideB, m.N, m.K)}
	p.limitRanges()
	var err error
	if p.columns, err = host.Make[probeColumn](m.K); err != nil {
		return nil, err
	}
	p.chooseShifts(p.chooseWidths())
	p.center()
	return p, nil
}

func newProbeSide(o MatmulOperand, s side, lines, k int) probeSide {
	f := format.Of(cmp.Or(o.Type, o.Format.Element()))
	ps := probeSide{MatmulOperand: o, side: s, lines: lines, element: f, precision: f.Precision(), low: f.Least(), high: f.Emax}
	switch {
	case f.Integer():
		ps.low, ps.high = 0, ps.precision-1
	case f.Bits > 16: // matrix units take float32 as TF32
		ps.precision, ps.low, ps.high = 11, -136, 127
	}
	if o.Format != 0 {
		ps.scale, ps.blocked = format.Of(o.Format.Scale()), o.Block.Cols < k
	}
	return ps
}

// powerScales reports whether the scales must be powers of two.
func (s *probeSide) powerScales() bool { return s.scale.Precision() == 1 || s.Rule == mx.RCeil }

// hasGlobal reports whether the operand has a global scale that may differ from 1.
func (s *probeSide) hasGlobal() bool {
	return s.MatmulOperand.hasGlobal() && s.Recipe != mx.SingleLevel
}

// limitRanges chooses the jitter, and gives up the exponents that a right kernel might not serve.
func (p *probePlan) limitRanges() {
	const moderate = 30
	a, b := &p.sides[0], &p.sides[1]
	// Two plain types with float32's range cancel each other. Otherwise a block's sum, before its scale, could leave that range.
	cancel := a.scale == nil && b.scale == nil && min(a.high-a.low, b.high-b.low) > 4*moderate
	for _, s := range []*probeSide{a, b} {
		if !cancel {
			s.low, s.high = max(s.low, min(-moderate, s.high-2*moderate)), min(s.high, max(moderate, s.low+2*moderate))
		}
		if s.scale != nil {
			// Narrow elements have no binades to trade, so only the jitter tells their blocks apart.
			least, most := 1, 4
			if s.high-s.low < 8 {
				least = 2
			}
			if s.powerScales() {
				most = 2
			}
			s.jitter = min(max((p.level-a.precision-b.precision+4)/2, least), most, max(p.bits/4-1, 1))
		}
	}
	for _, s := range []*probeSide{a, b} {
		// A unit aligns a subnormal as if it were normal, which uses up bits of the accumulator.
		if (a.precision+b.precision+a.jitter+b.jitter > p.bits+1 || p.flushes()) && !s.element.Integer() {
			s.low = min(max(s.low, s.element.Emin), s.high)
		}
		s.widest = max(min(s.precision+6, s.high-s.low+1, p.bits-4-a.jitter-b.jitter), 1)
	}
}

// flushes reports whether the case is for a chip that takes subnormals as zero.
func (p *probePlan) flushes() bool {
	chip, isChip := p.Accumulate.(gemm.Chip)
	return isChip && (chip.Unit.Step == gemm.StepPairwise || slices.ContainsFunc(gemm.ChipModels(), func(m gemm.ChipModel) bool {
		return strings.EqualFold(m.Name, chip.Name) && m.Unit.Step == gemm.StepPairwise && slices.Contains(m.Types, p.A.Type)
	}))
}

// chooseWidths shares out each k's bits between A and B. Where there are too few
// for both significands, the operands take turns to have a whole one, and zeros
// make up for the excess. It returns the greatest width of each side.
func (p *probePlan) chooseWidths() (greatest [2]int) {
	a, b := &p.sides[0], &p.sides[1]
	total := p.level + 2 - (a.jitter+b.jitter)*3/4
	full := [2]int{min(a.precision, a.widest), min(b.precision, b.widest)}
	if spread := total - full[0] - full[1]; spread > 0 && a.precision == b.precision {
		total -= spread % 2 // so that both reach both ends of their range
	}
	share := func(first int, most [2]int) (w [2]int) {
		w[1] = min(max(total-first, 1), most[1])
		w[0] = min(max(total-w[1], 1), most[0])
		return w
	}
	key := p.stream(streamColumns)
	for k := range p.columns {
		h := mix(key + uint64(k))
		var w [2]int
		switch turn := h & 3; {
		case total >= full[0]+full[1]:
			w = share(min(full[0]+(total-full[0]-full[1])/2, a.widest), [2]int{a.widest, b.widest})
		case turn < 2:
			w[turn], w[1-turn] = full[turn], min(max(total-full[turn], 1), full[1-turn])
		default:
			w = share(min(max(total/2, 1), full[0]), full)
		}
		c := &p.columns[k]
		c.negative = h>>2&1 != 0
		for i, excess := 0, max(w[0]+w[1]-total, 0); i < 2; i++ {
			c.width[i], c.sparsity[i] = uint8(w[i]), uint8((excess+(int(h>>3&1)^i))/2)
			greatest[i] = max(greatest[i], w[i])
		}
	}
	if p.K > 0 {
		p.columns[0].sparsity = [2]uint8{} // so that no sum is of zeros alone, whose sign would be open
	}
	return greatest
}

// chooseShifts spends the binades that the widths leave. Most go to shifts that
// cancel between the elements of A and B. What one side has beyond the other's
// cancels against scales, or sets its lines apart.
func (p *probePlan) chooseShifts(widths [2]int) {
	const maxBlockShift = 24
	var spare [2]int
	for i := range p.sides {
		s := &p.sides[i]
		spare[i] = s.high - s.low + 1 - max(widths[i], 1)
		if rows, cols := s.Block.ScaleShape(s.lines, p.K); rows*cols >= 16 {
			s.trade = min(spare[i]/4, 2)
		}
		spare[i] -= s.trade
	}
	reach := min(spare[0], spare[1])
	blockShift, grain := maxBlockShift, p.commonBlock()
	for i := range p.sides {
		s := &p.sides[i]
		spare[i] -= reach
		s.rowSpread = min(p.rowSpreadLimit(i), s.lines-1)
		if s.scale != nil {
			s.trade = min(s.trade+spare[i], s.scaleRoom()/2)
			s.rowSpread = min(s.rowSpread, (s.scaleRoom()-s.trade)/2)
		}
		switch {
		case grain == 0:
			blockShift = 0
		case s.blocked:
			blockShift = min(blockShift, s.scaleRoom()-s.trade-s.rowSpread)
		case s.scale != nil:
			blockShift = 0
		default:
			blockShift = min(blockShift, spare[i]/2)
		}
	}
	for i := range p.sides {
		s := &p.sides[i]
		if s.rowSpread = max(s.rowSpread, 0); s.scale == nil {
			s.rowSpread = min(s.rowSpread, spare[i]-blockShift)
			s.room = spare[i] - blockShift - s.rowSpread
		} else {
			s.room = s.scaleRoom() - s.trade - s.rowSpread - blockShift
		}
	}
	p.shift = p.sides[0].low + p.sides[1].low + reach + blockShift
	p.assignShifts(reach, blockShift, grain)
}

// scaleRoom returns the binades of a scale that the jitter leaves, up to a moderate number.
func (s *probeSide) scaleRoom() int {
	return max(min(s.scale.Emax-s.scale.Least()-s.jitter, 56), 0)
}

// commonBlock returns the length along K over which neither operand's scale changes with the block's shift, or 0 if there is none.
func (p *probePlan) commonBlock() (grain int) {
	for _, s := range p.sides {
		switch {
		case !s.blocked:
		case grain == 0 || s.Block.Cols%grain == 0:
			grain = s.Block.Cols
		case grain%s.Block.Cols != 0:
			return 0
		}
	}
	return grain
}

// rowSpreadLimit keeps the outputs within D's range, and within reach of a bias that all rows share.
func (p *probePlan) rowSpreadLimit(side int) int {
	limit := min(max(format.Of(p.OutType).Emax/4, 2), 16)
	if p.Bias && side == 0 {
		limit = min(limit, (p.bits-6)/3)
	}
	return limit
}

func (p *probePlan) assignShifts(reach, blockShift, grain int) {
	// Columns of each pair of widths walk through all the shifts, the two ends first, so that even a short K has them.
	order := make([]int, reach+1)
	for i := range order {
		j := int(mix(p.stream(streamShuffle)+uint64(i)) % uint64(i+1))
		order[i], order[j] = order[j], i
	}
	order = append([]int{0, reach}, order...)
	walked, blocks := map[[2]uint8]int{}, p.stream(streamBlocks)
	for k := range p.columns {
		c := &p.columns[k]
		rise, blockRise := order[walked[c.width]%len(order)], 0
		if walked[c.width]++; blockShift > 0 {
			blockRise = int(mix(blocks+uint64(k/grain)) % uint64(blockShift+1))
		}
		for i := range p.sides {
			s := &p.sides[i]
			if c.element[i] = int16(s.low + rise); s.blocked {
				c.scale[i] = int16(blockRise)
			} else {
				c.element[i] += int16(blockRise)
			}
			rise, blockRise = reach-rise, blockShift-blockRise
		}
	}
}

// center sets the bases and the global scales, so that the results fit D's type and are of a moderate size.
func (p *probePlan) center() {
	emax := format.Of(p.OutType).Emax
	_, alpha := oddPart(float64(*p.Alpha))
	greatest := func() int { // of the quanta
		return p.shift + alpha + p.sides[0].lineExponent(p.sides[0].rowSpread, 0) + p.sides[1].lineExponent(p.sides[1].rowSpread, 0)
	}
	var free, globals, plain []*probeSide
	for i := range p.sides {
		switch s := &p.sides[i]; {
		case s.scale == nil:
			s.base, plain = min(max(-s.low-(s.high-s.low-s.room)/2, 0), s.room), append(plain, s)
		case s.scale.Emax > 100:
			s.base, free = -(s.scaleRoom()-s.room)/2, append(free, s)
		default:
			if s.base = s.scale.Least() + max(s.room, 0); s.hasGlobal() {
				globals = append(globals, s)
			}
		}
	}
	excess := greatest() - (min(emax, 12+(p.sides[0].rowSpread+p.sides[1].rowSpread)/2) - p.bits)
	// Global scales near 1, or two that nearly cancel or are nearly alike, would hide a kernel that misuses them, or make it look like another.
	apart := func(exp int) bool { return max(exp, -exp) >= 3 }
	if total := -excess; len(globals) > 0 {
		if len(free) > 0 {
			total = -5
		}
		for !apart(total) {
			total--
		}
		for first := -4; len(globals) == 2 && globals[1].global == 0; first-- {
			if apart(total-first) && apart(total-2*first) {
				globals[1].global = total - first
			}
		}
		globals[0].global = total - globals[len(globals)-1].global
		excess += total
	}
	for i, s := range free {
		part := excess / (len(free) - i)
		s.base, excess = s.base-part, excess-part
	}
	for _, s := range plain {
		part := min(max(excess, 0), s.base)
		s.base, excess = s.base-part, excess-part
	}
	p.sumBits = min(max(emax-greatest(), 10), p.bits)
}

// lineExponent returns the exponent of a line that has risen so far, in the given matrix of a stack.
func (s *probeSide) lineExponent(rise, matrix int) int {
	return s.base + rise + s.trade + unitExponent(s.Format.Element(), s.Format.Scale()) + s.globalExponent(matrix)
}

func (s *probeSide) globalExponent(matrix int) int {
	if !s.hasGlobal() {
		return 0
	}
	return s.global - matrix%3
}

// oddPart returns the odd whole number and the exponent whose product is |x|. For zero they are 0.
func oddPart(x float64) (odd uint64, exp int) {
	if x == 0 {
		return 0, 0
	}
	fraction, exp := math.Frexp(math.Abs(x))
	odd = uint64(fraction * (1 << 53))
	zeros := bits.TrailingZeros64(odd)
	return odd >> zeros, exp - 53 + zeros
}
