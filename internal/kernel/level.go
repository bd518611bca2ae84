// Package kernel holds the vector kernels and chooses among them. Each has a
// plain Go twin, which defines its result, takes the elements left over after
// the last whole vector, and does all the work where there is no assembly.
//
// Kernels trust their callers: lengths are checked only by slicing.
package kernel

//go:generate go run -C gen ./core avx512
//go:generate go run -C gen ./core core

// Level is a set of kernels.
type Level uint8

// The levels. Those from AVX2 on are amd64's, and have AVX2's kernels where they have none of their own.
const (
	Go Level = iota
	NEON
	AVX2    // with FMA and F16C
	AVXVNNI // AVX2 with VNNI on 256 bits, as in Intel's desktop and laptop chips
	AVX512  // F, BW, DQ, VL and VNNI
)

var (
	available = detect() // slowest first
	level     = available[len(available)-1]
)

// Current returns the level in use.
func Current() Level { return level }

func (l Level) String() string { return [...]string{"go", "neon", "avx2", "avx-vnni", "avx512"}[l] }

// whole returns how many of n elements a kernel with the given step takes.
func whole(n, step int) int {
	if level == Go {
		return 0
	}
	return n - n%step
}

// Each calls f with each level that this machine has in force. It is for tests,
// and nothing else may be running kernels meanwhile.
func Each(f func(Level)) {
	defer func(before Level) { level = before }(level)
	for _, level = range available {
		f(level)
	}
}
