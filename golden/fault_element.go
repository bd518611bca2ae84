package golden

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/ieee"
)

// elementFaults decode the right codes wrongly.
func (d *diagnosis) elementFaults() []fault {
	return d.eachOperand(func(l *operandFaults, in *input) {
		f := in.codes.format
		values := func(kind CauseKind, change func(x float64) float64, text string, args ...any) {
			l.add(kind, func(in *input, line, k int) float64 { return change(in.element(line, k)) * in.scale(line, k) }, text, args...)
		}
		codes := func(kind CauseKind, decode func(code uint64) float64, text string, args ...any) {
			l.add(kind, func(in *input, line, k int) float64 { return decode(in.codes.at(line, k)) * in.scale(line, k) }, text, args...)
		}
		where := func(holds func(float64) bool, change func(float64) float64) func(float64) float64 {
			return func(x float64) float64 {
				if holds(x) {
					return change(x)
				}
				return x
			}
		}
		zero := func(float64) float64 { return 0 }
		values(CauseSign, math.Abs, "the sign of @ is lost")
		l.search()
		if !f.Integer() {
			subnormal, normal, top := in.codes.isSubnormal, power(f.Emin), func(x float64) bool { return math.Abs(x) >= power(f.Emax) }
			values(CauseFlush, where(subnormal, zero), "the subnormals of @ are flushed to zero")
			l.search()
			values(CauseSign, where(subnormal, math.Abs), "the sign of the subnormals of @ is lost")
			values(CauseDecoding, where(subnormal, func(x float64) float64 { return x / 2 }), "the subnormals of @ are read at half their value")
			for _, share := range []float64{0.5, 1} {
				hidden := func(x float64) float64 { return (x + math.Copysign(normal, x)) * share }
				values(CauseDecoding, where(subnormal, hidden), "the subnormals of @ are given a hidden bit (times %v)", share)
				values(CauseDecoding, where(func(x float64) bool { return math.Abs(x) < normal }, hidden), "the subnormals and zeros of @ are given a hidden bit (times %v)", share)
			}
			values(CauseDecoding, where(top, zero), "the top binade of @ is read as zero")
			below := f.Float64(in.codes.nearest(power(f.Emax)) - 1)
			values(CauseDecoding, where(top, func(x float64) float64 { return math.Copysign(below, x) }), "the top binade of @ is clamped to %v", below)
			values(CauseDecoding, where(top, func(x float64) float64 { return x * math.Inf(1) }), "the top binade of @ is read as infinite")
		}
		for lost := 1; lost <= max(f.Mant, min(f.Precision()-1, 4)); lost++ {
			codes(CauseLowBits, func(code uint64) float64 { return in.codes.value(code >> lost << lost) }, "the low bits of @ are lost: the last %d of each code", lost)
		}
		for _, t := range lowp.Types() {
			other := newOperand(lowp.MatrixOfBytes(t, 0, 0, nil))
			if t.Bits() == f.Bits && t != in.codes.typ && !t.IsPacked() {
				codes(CauseType, other.value, "the %v codes of @ are read as %v%s", in.codes.typ, t, fnuzHint(in.codes.typ, t))
			}
			if t == lowp.BF16 || t == lowp.F16 || t.Bits() == 8 && t.IsFloat() && f.Bits > 8 {
				l.add(CauseLowBits, func(in *input, line, k int) float64 { return roundTo(t, in.value(line, k), lowp.Mode{}) }, "the values of @ pass through %v, which loses their low bits or their range", t)
			}
		}
		for _, entry := range d.wrongEntries(in) {
			values(CauseDecoding, entry.decode, "%v", entry)
		}
	})
}

// A wrongEntry is a wrong value in a table of codes.
type wrongEntry struct {
	from, to  float64
	bothSigns bool
}

func (e wrongEntry) decode(x float64) float64 {
	switch {
	case x == e.from:
		return e.to
	case x == -e.from && e.bothSigns:
		return -e.to
	}
	return x
}

func (e wrongEntry) String() string {
	if e.bothSigns {
		return fmt.Sprintf("the values ±%v of @ are decoded as ±%v", e.from, e.to)
	}
	return fmt.Sprintf("the value %v of @ is decoded as %v", e.from, e.to)
}

// wrongEntries returns, for each value of a narrow operand, the one in its place that best fits the failures, if any nearly does.
// An output is linear in it, so least squares find it.
func (d *diagnosis) wrongEntries(in *input) (entries []wrongEntry) {
	if in.codes.typ.Bits() > 8 {
		return nil
	}
	side := 1
	if in == d.a {
		side = 0
	}
	// Of each value: how much each failure moves with it, in units of the failure's slack.
	slopes, errs := map[float64][]float64{}, make([]float64, len(d.failures))
	for i, s := range d.failures {
		if s.evidence == 0 || !ieee.Finite(s.want) {
			continue
		}
		errs[i] = (s.got - s.want) / s.slack
		for k, x := range s.lines[side].elements {
			if slopes[x] == nil && ieee.Finite(x) {
				slopes[x] = make([]float64, len(errs))
			}
			if own := slopes[x]; own != nil {
				own[i] += s.lines[side].scales[k] * s.values[1-side][k] * s.factor / s.slack
			}
		}
	}
	for _, from := range slices.Sorted(maps.Keys(slopes)) {
		for _, bothSigns := range []bool{false, true} {
			var cross, square, total float64
			for i, slope := range slopes[from] {
				if opposite := slopes[-from]; bothSigns && opposite != nil {
					slope -= opposite[i]
				}
				cross, square, total = cross+slope*errs[i], square+slope*slope, total+errs[i]*errs[i]
			}
			if cross*cross > square*total/2 && (from > 0 || !bothSigns) {
				step := math.Ldexp(1, math.Ilogb(max(math.Abs(from), math.Abs(cross/square)))-5)
				entries = append(entries, wrongEntry{from, math.Round((from+cross/square)/step) * step, bothSigns})
			}
		}
	}
	return entries
}

func (o *operand) nearest(x float64) uint64 {
	code, _ := o.rounder.Round(format.FromFloat64(x), 0)
	return code
}

func fnuzHint(stored, read lowp.Type) string {
	switch storedFNUZ, readFNUZ := strings.HasSuffix(stored.String(), "fnuz"), strings.HasSuffix(read.String(), "fnuz"); {
	case readFNUZ && !storedFNUZ:
		return ": FNUZ for OCP"
	case storedFNUZ && !readFNUZ:
		return ": OCP for FNUZ"
	}
	return ""
}
