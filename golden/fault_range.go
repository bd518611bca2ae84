package golden

import (
	"fmt"
	"math"

	"github.com/lowp/lowp/internal/format/ieee"
	"github.com/lowp/lowp/internal/parallel"
)

// maxTile is the longest tile that the faults try.
const maxTile = 256

// A kSet is the k from one index up to another, or with a period, those whose remainder is. The zero kSet is all k.
type kSet struct{ from, to, period int }

func (r kSet) has(k int) bool {
	if r.period != 0 {
		k %= r.period
	}
	return r.from <= k && (k < r.to || r.to == 0)
}

// describe returns the set as the end of a sentence.
func (r kSet) describe(k int) string {
	text := fmt.Sprintf(", at k = %d to %d", r.from, r.to-1)
	size := r.to - r.from
	if size == 1 {
		text = fmt.Sprintf(", at k = %d", r.from)
	}
	switch {
	case r.to == 0:
		return ""
	case r.period != 0:
		return fmt.Sprintf("%s of every %d", text, r.period)
	case r.to == k && r.from > 0:
		return text + ", the tail of K"
	case size > 1 && r.from > 0 && r.from%size == 0:
		return fmt.Sprintf("%s, which is block %d of those of %d along K", text, r.from/size, size)
	}
	return text
}

// sum returns the total over the set, given the sums of the first 0, 1, 2, ... terms.
func (r kSet) sum(prefix []float64) (total float64) {
	if r.period == 0 {
		return prefix[r.to] - prefix[r.from]
	}
	for start, k := 0, len(prefix)-1; start+r.from < k; start += r.period {
		total += prefix[min(start+r.to, k)] - prefix[start+r.from]
	}
	return total
}

// kSets returns the parts of K in which kernels go wrong, the roundest first. Unless it
// is thorough, they are only whole steps of a matrix unit: blocks, heads, tails and parts of every tile.
func (d *diagnosis) kSets(thorough bool) (sets []kSet) {
	offer := func(from, to, period int) {
		if to = min(to, d.k); from < to {
			sets = append(sets, kSet{from, to, period})
		}
	}
	least := max(8, d.k>>16) // which bounds their number
	if thorough {
		least = max(1, d.k>>16)
	}
	for size := 1 << ceilLog2(uint64(d.k)); size >= least; size /= 2 {
		for from := 0; from < d.k; from += size {
			if offer(from, from+size, 0); from/size%2 == 1 { // a head or a tail that no larger size gave
				offer(from, d.k, 0)
				offer(0, from, 0)
			}
		}
	}
	for period := 2; period < min(d.k, 2*maxTile+1); period *= 2 {
		for size := period / 2; size >= least; size /= 2 {
			for from := 0; from < period; from += size {
				offer(from, from+size, period)
			}
			offer(size, period, period)
		}
	}
	if !thorough {
		return sets
	}
	for parts := 2; parts <= 16; parts++ { // a part of a split K, or the seams between the parts
		for _, size := range []int{d.k / parts, parallel.Parts(d.k, parts)} {
			for i := range parts {
				offer(i*size, (i+1)*size, 0)
			}
			for seam := 1; seam < size && seam <= maxTile; seam *= 2 {
				offer(size-seam, size, size)
				offer(0, seam, size)
			}
		}
	}
	grain := max(8, 1<<ceilLog2(uint64(d.k))/128)
	for from := grain; from < d.k; from += grain {
		for to := from + 2*grain; to < d.k; to += grain {
			offer(from, to, 0)
		}
	}
	return sets
}

// locate looks for the k to which a fault must be confined to explain the failures, and sets f.within to them.
// Sums of prefixes test a part of K in a few steps, so only the likely parts are recomputed.
func (d *diagnosis) locate(f *fault, sets []kSet) bool {
	const screens, mostTried = 4, 64
	f.within = kSet{}
	var prefixes [][]float64 // of what the fault adds to the terms of the first failures
	fits := func(r kSet, i int) bool {
		s := d.failures[i]
		if i == len(prefixes) {
			f.within = kSet{}
			d.fillTerms(f, s)
			prefix := make([]float64, d.k+1) // no larger than a sample
			for k, term := range d.terms[:d.k] {
				if prefix[k+1] = prefix[k]; ieee.Finite(term) {
					prefix[k+1] += term - s.values[0][k]*s.values[1][k]
				}
			}
			prefixes = append(prefixes, prefix)
		}
		change := r.sum(prefixes[i]) * s.factor
		return change != 0 && math.Abs(s.want+change-s.got) <= s.slack+math.Abs(change)/64
	}
	tried := 0
	for _, r := range sets {
		screened := 0
		for screened < min(screens, len(d.failures)) && d.failures[screened].evidence > 0 && fits(r, screened) {
			screened++
		}
		if screened == 0 || screened < min(screens, len(d.failures)) && d.failures[screened].evidence > 0 {
			continue
		}
		if f.within = r; d.explains(f, searchedEvidence) {
			return true
		}
		if tried++; tried == mostTried {
			break
		}
	}
	return false
}

// searching returns a search for a part of K in which one of a list of faults explains the failures.
func (d *diagnosis) searching(list func() []fault, thorough bool) func() (Cause, bool) {
	return func() (Cause, bool) {
		sets := d.kSets(thorough)
		for _, f := range list() {
			if f.searched && d.ctx.Err() == nil && d.locate(&f, sets) {
				return d.causeOf(&f), true
			}
		}
		return Cause{}, false
	}
}

// lostProducts looks for products that are missing, or that count more than once.
func (d *diagnosis) lostProducts() (Cause, bool) {
	times := func(kind CauseKind, weight float64, text string) fault {
		return fault{kind: kind, text: text, searched: true, read: [2]misread{func(in *input, line, k int) float64 { return weight * in.value(line, k) }}}
	}
	return d.searching(func() []fault {
		return []fault{times(CauseDropped, 0, "products are dropped"), times(CauseRepeated, 2, "products are repeated, and count twice")}
	}, true)()
}
