// Package kernel holds the vector kernels and chooses among them. Each has a
// plain Go twin, which defines its result, takes the elements left over after
// the last whole vector, and does all the work where there is no assembly.
//
// The kernels of matrix products come from a row of the table of CPUs. All
// others test a feature flag and call their assembly directly, because a call
// through a function value would move their callers' buffers to the heap.
//
// Kernels trust their callers: lengths are checked only by slicing.
package kernel

//go:generate go run -C gen ./core avx512
//go:generate go run -C gen ./core core

// Features is a set of instruction-set extensions.
type Features uint8

// The extensions that kernels use.
const (
	NEON       Features = 1 << iota
	AVX2                // with FMA and F16C
	AVX512              // its F, BW, DQ and VL parts
	VNNI256             // AVX-VNNI, as in Intel's desktop and laptop chips
	VNNI512             // AVX-512 VNNI
	DotProduct          // arm64's SDOT and UDOT
)

// A CPU is the product kernels, with their block sizes, for processors that have some features.
type CPU struct {
	Name     string
	Features Features

	Float32 MicroKernel[float32]
	Float64 MicroKernel[float64]
	Int32   []Int32Kernel // one for each type of B
	// BandBytes is how much of A can stay in the second-level cache while prepared weights pass through it.
	BandBytes int
	// TileSide is the most rows and columns in a tile of float32 sums. Larger tiles decode less, and smaller ones stay nearer in the caches.
	TileSide int

	// These are nil where they would be slower than the float32 micro-kernel.
	blockInt    *blockIntKernels
	gemv        *gemvKernels
	panelFloats *panelFloats
	panelInts   *panelInts
}

func (c *CPU) String() string { return c.Name }

// plainGo is the row that every other is laid over.
var plainGo = CPU{
	Name:    "go",
	Float32: MicroKernel[float32]{MR: 6, NR: 16, KC: MaxKC, NC: 256, run: multiplyFloatsGo[float32]},
	Float64: MicroKernel[float64]{MR: 6, NR: 8, KC: MaxKC, NC: 128, run: multiplyFloatsGo[float64]},
	Int32:   plainInt32,

	BandBytes: 256 << 10,
	TileSide:  1024,
}

// with returns a row for processors that have more features than c's, and what change does to c.
func (c CPU) with(name string, more Features, change func(*CPU)) CPU {
	c.Name, c.Features = name, c.Features|more
	change(&c)
	return c
}

var (
	available = supported(append([]CPU{plainGo}, vectorCPUs()...), detect())
	current   = available[len(available)-1]
	features  = current.Features // a copy, which spares every small kernel a load
)

// supported returns the rows that a processor can run. Like the table, they are slowest first.
func supported(table []CPU, have Features) (rows []*CPU) {
	for i := range table {
		if table[i].Features&^have == 0 {
			rows = append(rows, &table[i])
		}
	}
	return rows
}

// Current returns the row in use.
func Current() *CPU { return current }

// Has reports whether the row in use has all of some features.
func Has(f Features) bool { return features&f == f }

// vectors reports whether there are vector forms of the portable kernels.
func vectors() bool { return features&(NEON|AVX2) != 0 }

// vectorLen returns how many of n elements a portable kernel with the given step takes.
func vectorLen(n, step int) int {
	if !vectors() {
		return 0
	}
	return n - n%step
}

// Each calls f with each row that this machine can run in force, plain Go first.
// It is for tests, and nothing else may be running kernels meanwhile.
func Each(f func(*CPU)) {
	defer func(before *CPU) { current, features = before, before.Features }(current)
	for _, current = range available {
		features = current.Features
		f(current)
	}
}
