package golden

import (
	"fmt"
	"strings"

	"github.com/lowp/lowp/internal/parallel"
)

// An operandFault is a fault in reading one operand, which a kernel may have for A, for B or for both.
type operandFault struct {
	kind     CauseKind
	text     string // with @ for the operand's name
	read     misread
	searched bool
}

type operandFaults []operandFault

func (l *operandFaults) add(kind CauseKind, read misread, text string, args ...any) {
	*l = append(*l, operandFault{kind: kind, text: fmt.Sprintf(text, args...), read: read})
}

// search says that the last fault may also be confined to a part of K.
func (l operandFaults) search() { l[len(l)-1].searched = true }

// eachOperand returns the faults that list gives for A and for B, and for both where their descriptions agree.
func (d *diagnosis) eachOperand(list func(l *operandFaults, in *input)) (faults []fault) {
	var lists [2]operandFaults
	list(&lists[0], d.a)
	list(&lists[1], d.b[0])
	ofB := map[string]misread{}
	for _, f := range lists[1] {
		ofB[f.text] = f.read
	}
	add := func(f operandFault, name string, a, b misread) {
		faults = append(faults, fault{kind: f.kind, text: strings.ReplaceAll(f.text, "@", name), read: [2]misread{a, b}, searched: f.searched})
	}
	for i := range max(len(lists[0]), len(lists[1])) { // in step, so that the likelier faults of both come first
		if i < len(lists[0]) {
			add(lists[0][i], "A", lists[0][i].read, nil)
		}
		if i < len(lists[1]) {
			add(lists[1][i], "B", nil, lists[1][i].read)
		}
		if i < len(lists[0]) && ofB[lists[0][i].text] != nil {
			add(lists[0][i], "both A and B", lists[0][i].read, ofB[lists[0][i].text])
		}
	}
	return faults
}

// paddingFaults read on to the end of a tile. The kernel may mask an operand's elements, or keep its scales in range.
func (d *diagnosis) paddingFaults() (faults []fault) {
	const rawElements, rawScales = 1, 2
	read := func(raw int) misread {
		return func(in *input, line, k int) (x float64) {
			if raw&rawElements != 0 {
				x = d.peek(&in.codes, line, k)
			}
			if raw&rawScales != 0 && in.scaled {
				return x * d.peek(&in.scales, line/in.block.Rows, k/in.block.Cols)
			}
			return x * in.scale(line, d.k-1)
		}
	}
	for tile, last := 2, d.k; tile <= maxTile && d.k > 0; tile *= 2 {
		end := parallel.RoundUp(d.k, tile)
		for ways := 15; ways > 0 && end > last; ways-- {
			a, b := ways&3, ways>>2
			what := "the padding is read"
			if a&b&rawElements == 0 {
				what = "the padding of the scales, or of one operand, is read, and its NaNs spoil the zeros that mask the rest"
			}
			faults = append(faults, fault{kind: CausePadding, text: what, read: [2]misread{read(a), read(b)}, within: kSet{from: d.k, to: end}, beyond: end})
		}
		last = end
	}
	return faults
}

// An edge is what a kernel finds beyond the end of a line.
type edge struct {
	text string
	read func(d *diagnosis, p *plane, line, k int) float64
}

var edges = []edge{
	{"", (*diagnosis).peek},
	{", or the nearest", func(d *diagnosis, p *plane, line, k int) float64 { return d.peek(p, line, min(max(k, 0), p.depth-1)) }},
	{", wrapping round", func(d *diagnosis, p *plane, line, k int) float64 { return d.peek(p, line, (k%p.depth+p.depth)%p.depth) }},
	{", or 0 past the end", func(d *diagnosis, p *plane, line, k int) float64 { return d.peekOr(0, p, line, k) }},
	{", or 1 past the end", func(d *diagnosis, p *plane, line, k int) float64 { return d.peekOr(1, p, line, k) }},
}

func (d *diagnosis) peekOr(outside float64, p *plane, line, k int) float64 {
	if k < 0 || k >= p.depth {
		return outside
	}
	return d.peek(p, line, k)
}

func (d *diagnosis) rowInGroup(row int) int {
	group, _ := d.groups.of(row)
	return row - d.rowsOf(group).start
}
