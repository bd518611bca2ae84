package bank_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/testing/prop"
	"github.com/lowp/lowp/layout/bank"
)

var amd = []bank.Target{bank.GFX942, bank.GFX950}

func runs(lanes, n int) [][]int {
	return slices.Collect(slices.Chunk(read(0, lanes, func(l int) int { return l }).Addresses, n))
}

// quads returns groups made of the four lanes from each start, then the same groups 32 lanes higher.
func quads(starts ...[]int) (groups [][]int) {
	for _, half := range []int{0, 32} {
		for _, firsts := range starts {
			var group []int
			for _, l := range firsts {
				group = append(group, half+l, half+l+1, half+l+2, half+l+3)
			}
			groups = append(groups, group)
		}
	}
	return groups
}

// amdGroups is the published table of lane groups, cell by cell.
func amdGroups(t bank.Target, write bool, bytes int) (groups [][]int, banks int) {
	g8 := quads([]int{0, 20}, []int{4, 16}, []int{8, 28}, []int{12, 24})
	switch fmt.Sprint(t, " ", write, " ", bytes) {
	case "gfx942 true 8", "gfx950 true 8", "gfx942 false 8":
		return runs(64, 16), 32
	case "gfx942 true 16", "gfx950 true 16":
		return runs(64, 8), 32
	case "gfx950 false 8":
		return runs(64, 32), 64
	case "gfx942 false 12", "gfx950 false 12", "gfx942 false 16":
		return g8, 32
	case "gfx950 false 16":
		return quads([]int{0, 12, 20, 24}, []int{4, 8, 16, 28}), 64
	}
	return runs(64, 32), 32
}

// countWords is the definition of a conflict: it follows every byte of every lane to its bank.
func countWords(a bank.Access, groups [][]int, banks int) bank.Cost {
	cost := bank.Cost{Instructions: 1, IdealCycles: len(groups)}
	for _, group := range groups {
		words, depth, ways := map[int]bool{}, map[int]int{}, 1
		for _, l := range group {
			for b := 0; b < a.Bytes && l < len(a.Addresses) && a.Addresses[l] != bank.Inactive; b++ {
				words[(a.Addresses[l]+b)/4] = true
			}
		}
		for word := range words {
			depth[word%banks]++
			ways = max(ways, depth[word%banks])
		}
		cost = cost.Add(bank.Cost{Conflicts: ways - 1, Cycles: ways, Ways: ways})
	}
	return cost
}

func TestAMDCountsFollowTheDefinition(t *testing.T) {
	for _, target := range amd {
		for _, bytes := range []int{1, 2, 4, 8, 12, 16} {
			prop.Check(t, func(t *rapid.T) {
				a := bank.Access{Bytes: bytes, Write: bytes != 12 && rapid.Bool().Draw(t, "write")}
				step := map[bool]int{true: 16, false: bytes}[bytes == 12]
				if (bytes == 8 || bytes == 16) && rapid.Bool().Draw(t, "misaligned") {
					step = 4
				}
				split := false
				for range rapid.SampledFrom([]int{64, 64, 64, 41, 0}).Draw(t, "lanes") {
					address := max(bank.Inactive, step*rapid.IntRange(-1, 300).Draw(t, "slot"))
					a.Addresses = append(a.Addresses, address)
					split = split || step == 4 && address > 0 && address%bytes != 0
				}
				groups, banks := amdGroups(target, a.Write, bytes)
				want := countWords(a, groups, banks)
				if split {
					want = splitCost(a, len(groups))
				}
				if got := must(target.Count(a)); got != want {
					t.Fatalf("%v: got %+v, want %+v", target, got, want)
				}
				cycles := 0
				for i, p := range must(target.Phases(a)) {
					cycles += max(p.Ways, 1)
					if !split && (!slices.Equal(p.Lanes, groups[i]) || len(p.Banks) != banks) {
						t.Fatalf("phase %d has lanes %v on %d banks", i, p.Lanes, len(p.Banks))
					}
				}
				if cycles != want.Cycles {
					t.Fatalf("the phases take %d cycles, want %d", cycles, want.Cycles)
				}
			})
		}
	}
}

func splitCost(a bank.Access, ideal int) (cost bank.Cost) {
	for offset := 0; offset < a.Bytes; offset += 4 {
		word := read(4, len(a.Addresses), func(l int) int {
			if a.Addresses[l] == bank.Inactive {
				return bank.Inactive
			}
			return a.Addresses[l] + offset
		})
		cost = cost.Add(countWords(word, runs(64, 32), 32))
	}
	cost.Instructions, cost.Split, cost.IdealCycles = 1, 1, ideal
	return cost
}

func TestCountRefusesBadAccesses(t *testing.T) {
	at := func(addresses ...int) []int { return addresses }
	for name, c := range map[string]struct {
		target bank.Target
		access bank.Access
		want   error
	}{
		"no target":         {0, bank.Access{Bytes: 4}, lowp.ErrOption},
		"unknown target":    {9, bank.Access{Bytes: 4}, lowp.ErrOption},
		"no width":          {bank.GFX942, bank.Access{}, lowp.ErrOption},
		"width 3":           {bank.GFX942, bank.Access{Bytes: 3}, lowp.ErrOption},
		"12 on NVIDIA":      {bank.NVIDIA, bank.Access{Bytes: 12}, lowp.ErrUnsupported},
		"write 12":          {bank.GFX950, bank.Access{Write: true, Bytes: 12}, lowp.ErrUnsupported},
		"too many lanes":    {bank.NVIDIA, bank.Access{Bytes: 4, Addresses: make([]int, 33)}, lowp.ErrShape},
		"negative":          {bank.GFX942, bank.Access{Bytes: 4, Addresses: at(-4)}, lowp.ErrValue},
		"huge":              {bank.GFX942, bank.Access{Bytes: 1, Addresses: at(math.MaxInt)}, lowp.ErrValue},
		"off a word":        {bank.GFX942, bank.Access{Bytes: 8, Addresses: at(0, 2)}, lowp.ErrValue},
		"odd half":          {bank.GFX950, bank.Access{Bytes: 2, Addresses: at(1)}, lowp.ErrValue},
		"12 off 16":         {bank.GFX942, bank.Access{Bytes: 12, Addresses: at(12)}, lowp.ErrValue},
		"misaligned NVIDIA": {bank.NVIDIA, bank.Access{Bytes: 16, Addresses: at(8)}, lowp.ErrValue},
	} {
		_, countErr := c.target.Count(c.access)
		_, phasesErr := c.target.Phases(c.access)
		_, searchErr := c.target.Search(bank.Pattern{Accesses: []bank.Access{c.access}})
		if !errors.Is(countErr, c.want) || !errors.Is(phasesErr, c.want) || !errors.Is(searchErr, c.want) {
			t.Errorf("%s: got %v, %v and %v; want %v", name, countErr, phasesErr, searchErr, c.want)
		}
	}
}

func TestParseTarget(t *testing.T) {
	for name, want := range map[string]bank.Target{"gfx942": bank.GFX942, "GFX950": bank.GFX950, "NVIDIA": bank.NVIDIA, "gfx90a": 0, "": 0} {
		if got, err := bank.ParseTarget(name); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q: got %v, %v", name, got, err)
		}
	}
}

func TestCountDoesNotAllocate(t *testing.T) {
	a := read(16, 64, func(l int) int { return 128 * l })
	if n := testing.AllocsPerRun(10, func() { must(bank.GFX950.Count(a)) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkCount(b *testing.B) {
	a := read(16, 64, func(l int) int { return 128*(l%16) + 16*(l/16) })
	for b.Loop() {
		must(bank.GFX942.Count(a))
	}
}
