package convert

import (
	"sync"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/round"
)

type lookupKey struct {
	to   lowp.Type
	mode lowp.Mode
}

// lookups keeps a table for each type and mode that has needed one.
var lookups = struct {
	sync.Mutex
	tables map[lookupKey]*kernel.Lookup
}{tables: map[lookupKey]*kernel.Lookup{}}

func lookupFor(to lowp.Type, mode lowp.Mode) *kernel.Lookup {
	mode.Seed, mode.Offset = 0, 0
	key := lookupKey{to.Unpacked(), mode}
	lookups.Lock()
	defer lookups.Unlock()
	if lookups.tables[key] == nil {
		r := round.New(to, lowp.F32, mode)
		lookups.tables[key] = kernel.NewLookup(format.Of(to), func(bits uint32) byte {
			code, _ := r.Round(format.Of(lowp.F32).Decode(uint64(bits)), 0)
			return byte(code)
		})
		if mode.Rounding == lowp.NearestAway && mode.Quirks == 0 {
			lookups.tables[key].IsNearestAway(format.Of(to))
		}
	}
	return lookups.tables[key]
}
