package bank

import (
	"iter"
	"math/bits"
	"slices"
)

// A laneSet has bit l set for lane l.
type laneSet uint64

func (s laneSet) all() iter.Seq[int] {
	return func(yield func(int) bool) {
		for rest := uint64(s); rest != 0 && yield(bits.TrailingZeros64(rest)); {
			rest &= rest - 1
		}
	}
}

// The groups of a wave's 64 lanes that are served together. A warp has the first half of each list.
var (
	runsOf32 = bothHalves(0xffffffff)
	runsOf16 = bothHalves(0x0000ffff, 0xffff0000)
	runsOf8  = bothHalves(0x000000ff, 0x0000ff00, 0x00ff0000, 0xff000000)

	// AMD's wide reads take lanes four at a time from both ends: 0-3 with 20-23, 4-7 with 16-19, and so on.
	crossed8  = bothHalves(0x00f0000f, 0x000f00f0, 0xf0000f00, 0x0f00f000)
	crossed16 = bothHalves(0x0ff0f00f, 0xf00f0ff0)
)

// bothHalves takes the groups that the first 32 lanes fall into. The upper half of a wave repeats the lower.
func bothHalves(groups ...laneSet) []laneSet {
	for _, g := range groups {
		groups = append(groups, g<<warpLanes)
	}
	return groups
}

// A schedule is how a target serves one access.
type schedule struct {
	groups []laneSet // the lanes of each phase of one part
	banks  int
	parts  int // 1, or the number of word accesses that a misaligned access is split into
}

func (s schedule) phases() int { return s.parts * len(s.groups) }

// schedule returns how t serves a, which has passed checkAccess.
func (t Target) schedule(a Access) schedule {
	if a.misaligned() {
		s := t.alignedSchedule(Access{Write: a.Write, Bytes: wordBytes})
		s.parts = a.Bytes / wordBytes
		return s
	}
	return t.alignedSchedule(a)
}

func (t Target) alignedSchedule(a Access) schedule {
	s := schedule{banks: 32, parts: 1}
	switch {
	case a.Bytes <= wordBytes:
		s.groups = runsOf32
	case a.Write:
		s.groups = byWidth(a, runsOf16, runsOf8)
	case t == NVIDIA && (sharedWith(a, 1) || sharedWith(a, 2)):
		s.groups = byWidth(a, runsOf32, runsOf16)
	case t == NVIDIA:
		s.groups = byWidth(a, runsOf16, runsOf8)
	case t == GFX950 && a.Bytes != 12:
		s.groups, s.banks = byWidth(a, runsOf32, crossed16), maxBanks
	default:
		s.groups = byWidth(a, runsOf16, crossed8)
	}
	s.groups = s.groups[:len(s.groups)*t.Lanes()/waveLanes]
	return s
}

func byWidth(a Access, eightBytes, wider []laneSet) []laneSet {
	if a.Bytes == 8 {
		return eightBytes
	}
	return wider
}

// sharedWith reports whether every active lane l has the address of lane l^x, unless that lane is inactive.
// An H100 then serves a wide load in groups twice as large. One stray lane undoes that for the whole warp.
func sharedWith(a Access, x int) bool {
	for lane, address := range a.Addresses {
		if other := a.address(lane ^ x); address != other && address != Inactive && other != Inactive {
			return false
		}
	}
	return true
}

// ways returns the most distinct words that the group's lanes ask of one bank, or 0 if none is active.
// It looks at each lane's first word only: the later words repeat the same picture one bank along.
func ways(a Access, group laneSet, banks int) int {
	var (
		words [warpLanes]int
		depth [maxBanks]uint8
		most  uint8
	)
	seen := words[:0]
	for lane := range group.all() {
		address := a.address(lane)
		if address == Inactive {
			continue
		}
		word := address / wordBytes
		bank := word & (banks - 1)
		if depth[bank] > 0 && slices.Contains(seen, word) {
			continue
		}
		seen = append(seen, word)
		depth[bank]++
		most = max(most, depth[bank])
	}
	return int(most)
}
