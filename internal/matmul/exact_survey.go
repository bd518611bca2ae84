package matmul

import (
	"github.com/lowp/lowp"
	"math"
	"slices"

	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/parallel"
)

// lineSurvey learns, as a tile's lines are packed, enough to bound the error of
// their float64 dot products.
type lineSurvey struct {
	rowSurveys   []kernel.Survey // one for each row of A
	panelSurveys []kernel.Survey // one for each panel of B, with a lane for each column
	rows, cols   []lineSize
	firstCol     int // of the tile

	// negate flips A's sign. A sum rounded to nearest is -0 only if every
	// product is; toward -Inf it is +0 only if every product is. Negating A
	// before, and the sum after, turns the one rule into the other.
	negate bool
	// clampA and clampB are set for float64 operands, whose products could leave float64's range.
	clampA, clampB bool
}

// lineSize describes a line's elements.
type lineSize struct {
	norm    float64 // at least the square root of the sum of their squares
	quantum float64 // a power of two that divides them all
	quanta  float64 // the norm in units of that
}

func (l *lineSurvey) begin(p *Problem, t Tile, negate bool) {
	reset := func(surveys []kernel.Survey, n int) []kernel.Survey {
		surveys = slices.Grow(surveys[:0], n)[:n]
		for i := range surveys {
			surveys[i].Reset()
		}
		return surveys
	}
	l.rowSurveys = reset(l.rowSurveys, t.Rows.Len)
	l.panelSurveys = reset(l.panelSurveys, parallel.Parts(t.Cols.Len, kernel.SurveyLanes))
	l.firstCol = t.Cols.Start
	l.negate, l.clampA, l.clampB = negate, p.A.Codes.Type == lowp.F64, p.B.Codes.Type == lowp.F64
}

func (l *lineSurvey) packedRows(a []float64, rows, k Span) {
	for i := range rows.Len {
		row := a[i*kernel.RowPitch:][:k.Len]
		if l.clampA {
			clamp(row, &l.rowSurveys[i])
		}
		if l.rowSurveys[i].Add(row); l.negate {
			kernel.Scale(row, -1)
		}
	}
}

func (l *lineSurvey) packedPanels(b []float64, cols, k Span) {
	for j := 0; j < cols.Len; j += kernel.SurveyLanes {
		survey, panel := &l.panelSurveys[(cols.Start-l.firstCol+j)/kernel.SurveyLanes], b[j*k.Len:][:kernel.SurveyLanes*k.Len]
		if l.clampB {
			clamp(panel, survey)
		}
		survey.Add(panel)
	}
}

// clamp replaces each very large or very small value by ±1, and gives up on the error of its line.
// The line's sums are then all redone in integers, and still tell which are NaN, infinite or −0.
func clamp(x []float64, survey *kernel.Survey) {
	for i, value := range x {
		if size := math.Abs(value); size > 0x1p400 && size <= math.MaxFloat64 || size < 0x1p-400 && size != 0 {
			x[i] = math.Copysign(1, value)
			survey.GiveUp(i % kernel.SurveyLanes)
		}
	}
}

// end works out the lines' sizes once all k elements of each have been seen.
func (l *lineSurvey) end(k int) {
	size := func(squares, quantum float64) lineSize {
		norm := math.Sqrt(squares) * (1 + float64(k+32)*0x1p-52) // more than the roundings lost
		return lineSize{norm, quantum, norm / quantum}
	}
	l.rows, l.cols = l.rows[:0], l.cols[:0]
	for i := range l.rowSurveys {
		squares, quantum := 0.0, math.Inf(1)
		for lane := range kernel.SurveyLanes {
			s, g := l.rowSurveys[i].Lane(lane)
			squares, quantum = squares+s, min(quantum, g)
		}
		l.rows = append(l.rows, size(squares, quantum))
	}
	for j := range len(l.panelSurveys) * kernel.SurveyLanes {
		l.cols = append(l.cols, size(l.panelSurveys[j/kernel.SurveyLanes].Lane(j%kernel.SurveyLanes)))
	}
}

// errors writes a bound on the error of each finite sum in row i.
//
// By Cauchy and Schwarz, the product of two lines' norms bounds every partial
// sum. All of those are multiples of the product of the quanta, so they are
// exact if that bound is under 2^53 of it.
func (l *lineSurvey) errors(dst []float64, i int, share float64) {
	row := l.rows[i]
	exactBelow, scale := 0x1p53/row.quanta, row.norm*share
	for j, col := range l.cols[:len(dst)] {
		if dst[j] = scale * col.norm; col.quanta < exactBelow {
			dst[j] = 0
		}
	}
}

// exactInFloat32 reports whether, by the same argument, every partial sum in the
// tile is a normal float32 or zero. A NaN anywhere makes it false.
func (l *lineSurvey) exactInFloat32() bool {
	worst := func(lines []lineSize) lineSize {
		w := lineSize{quantum: math.Inf(1)}
		for _, line := range lines {
			w = lineSize{max(w.norm, line.norm), min(w.quantum, line.quantum), max(w.quanta, line.quanta)}
		}
		return w
	}
	a, b := worst(l.rows), worst(l.cols)
	return a.quanta*b.quanta < 0x1p24 && a.norm*b.norm < 0x1p127 && a.quantum*b.quantum >= 0x1p-126
}
