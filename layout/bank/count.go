package bank

import "slices"

// A Cost is what one or more accesses take. Where [Target.Predicted] is true, it is a prediction.
type Cost struct {
	Instructions int
	Conflicts    int // passes beyond the first, summed over the groups of lanes that are served together
	Cycles       int // for which the accesses keep shared memory busy
	IdealCycles  int // what they would take if aligned and free of conflicts
	Ways         int // the most passes that one group needs: the n of "n-way"; 1 means no conflict
	Split        int // misaligned instructions, each counted as separate word accesses (an inferred rule)
}

// Add returns the cost of c's accesses and d's together.
func (c Cost) Add(d Cost) Cost {
	return Cost{
		Instructions: c.Instructions + d.Instructions,
		Conflicts:    c.Conflicts + d.Conflicts,
		Cycles:       c.Cycles + d.Cycles,
		IdealCycles:  c.IdealCycles + d.IdealCycles,
		Ways:         max(c.Ways, d.Ways),
		Split:        c.Split + d.Split,
	}
}

// PeakShare returns the share of peak bandwidth that the accesses reach, from 0 to 1. The peak is that of
// instructions of the same widths, so narrow accesses with no conflicts reach 1. So do no accesses at all.
func (c Cost) PeakShare() float64 {
	if c.Cycles == 0 {
		return 1
	}
	return float64(c.IdealCycles) / float64(c.Cycles)
}

// Count returns the summed cost of the accesses. It does not allocate.
func (t Target) Count(accesses ...Access) (Cost, error) {
	if err := t.checkAccesses(accesses); err != nil {
		return Cost{}, err
	}
	var total Cost
	for _, a := range accesses {
		total = total.Add(t.count(a))
	}
	return total, nil
}

func (t Target) count(a Access) Cost {
	s := t.schedule(a)
	c := Cost{Instructions: 1, IdealCycles: t.alignedSchedule(a).phases(), Ways: 1}
	if s.parts > 1 {
		c.Split = 1
	}
	passes := 0
	for _, group := range s.groups {
		if n := ways(a, group, s.banks); n > 0 {
			passes += s.parts * n
			c.Conflicts += s.parts * (n - 1)
			c.Ways = max(c.Ways, n)
		}
	}
	if t == NVIDIA {
		// An idle group makes no pass, and the other groups' conflicts can use its cycle.
		c.Cycles = max(passes, s.phases())
	} else {
		c.Cycles = s.phases() + c.Conflicts
	}
	return c
}

// A Phase is one group of lanes that the hardware serves together. Lanes conflict only within a phase.
type Phase struct {
	Lanes []int    // the whole group, active or not, ascending
	Banks [][]Word // for each bank, the distinct words asked of it; each takes a pass
	Ways  int      // the passes that the phase needs; 0 if no lane is active
}

// A Word is four bytes of shared memory and the lanes that touch them in one phase.
type Word struct {
	Address int
	Lanes   []int
}

// Phases returns the phases of a. A split access has all the phases of its first word, then those of the next.
// On NVIDIA the sum of their Ways is what Nsight Compute counts as wavefronts.
func (t Target) Phases(a Access) ([]Phase, error) {
	if err := t.checkAccesses([]Access{a}); err != nil {
		return nil, err
	}
	s := t.schedule(a)
	wordsPerPart := max(1, a.Bytes/wordBytes/s.parts)
	phases := make([]Phase, 0, s.phases())
	for part := range s.parts {
		for _, group := range s.groups {
			p := Phase{Lanes: slices.Collect(group.all()), Banks: make([][]Word, s.banks)}
			for _, lane := range p.Lanes {
				for i := 0; i < wordsPerPart && a.address(lane) != Inactive; i++ {
					p.touch(a.address(lane)/wordBytes+part+i, lane)
				}
			}
			phases = append(phases, p)
		}
	}
	return phases, nil
}

func (p *Phase) touch(word, lane int) {
	bank, address := word%len(p.Banks), word*wordBytes
	i := slices.IndexFunc(p.Banks[bank], func(w Word) bool { return w.Address == address })
	if i < 0 {
		i = len(p.Banks[bank])
		p.Banks[bank] = append(p.Banks[bank], Word{Address: address})
		p.Ways = max(p.Ways, i+1)
	}
	p.Banks[bank][i].Lanes = append(p.Banks[bank][i].Lanes, lane)
}
