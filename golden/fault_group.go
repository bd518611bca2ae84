package golden

import "fmt"

// wrongGroup looks, for each failure, for another expert whose inputs give it.
func (d *diagnosis) wrongGroup() (Cause, bool) {
	const weights, blockScales, globalScale, vectors = 1, 2, 4, 8
	borrow := func(parts, other int) *fault {
		b := d.b[other]
		return &fault{
			read: [2]misread{nil, func(own *input, line, k int) float64 {
				from := func(part int) *input {
					if parts&part != 0 {
						return b
					}
					return own
				}
				return from(weights).element(line, k) * from(blockScales).scale(line, k)
			}},
			finish: func(e *epilogue, s *sample) {
				theirs := d.epilogueAt(s.row, s.col, other)
				if parts&globalScale != 0 {
					e.globals = theirs.globals
				}
				if parts&vectors != 0 {
					e.bias, e.integerBias, e.colScale, e.zeroPoint = theirs.bias, theirs.integerBias, theirs.colScale, theirs.zeroPoint
				}
			},
		}
	}
	for _, try := range []struct {
		parts int
		text  string
	}{
		{weights | blockScales | globalScale | vectors, "B"}, {weights | blockScales | globalScale, "B"}, {weights | blockScales, "B"}, {weights, "weights, but not the scales,"},
		{blockScales, "scales"}, {blockScales | globalScale, "scales"}, {globalScale, "global scale"}, {vectors, "bias or column scales"},
	} {
		evidence, first := 0, ""
		for i := 0; i < len(d.failures) && evidence >= 0 && len(d.b) > 1 && d.ctx.Err() == nil; i++ {
			s, found := d.failures[i], false
			for other := 0; other < len(d.b) && !found; other++ {
				var bits int
				if found, bits = d.reproduces(borrow(try.parts, other), s); found && i == 0 {
					first = fmt.Sprintf("row %d, of expert %d, meets the %s of expert %d", s.row, s.group, try.text, other)
				}
				evidence += max(bits-ceilLog2(uint64(len(d.b)-1)), 0)
			}
			if !found {
				evidence = -1
			}
		}
		if evidence >= listedEvidence {
			return Cause{Kind: CauseGroup, Detail: "rows meet the wrong expert: " + first, Operand: "b"}, true
		}
	}
	return Cause{}, false
}
