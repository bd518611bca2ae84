package gemm_test

import (
	"crypto/sha256"
	"encoding/binary"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/matmul"
	"github.com/lowp/lowp/internal/testing/oracle"
	"github.com/lowp/lowp/mx"
)

var update = flag.Bool("update", false, "rewrite this machine's lines of testdata/pinned.txt")

// routesOf multiplies, and returns the routes that were taken.
func routesOf(t *testing.T, d lowp.Matrix, a, b lowp.Operand, opt gemm.Options) string {
	t.Helper()
	var mu sync.Mutex
	taken := map[string]bool{}
	ctx := matmul.Trace(t.Context(), func(route string) {
		mu.Lock()
		defer mu.Unlock()
		taken[route] = true
	})
	if err := gemm.Mul(ctx, d, a, b, opt); err != nil {
		t.Fatal(err)
	}
	return strings.Join(slices.Sorted(maps.Keys(taken)), "+")
}

// fine returns an operand whose sums depend on their order. Its codes come from integers alone,
// so they are the same on every machine, and its scales lie around 2^centre.
func (f form) fine(rng *rand.Rand, lines, k int, linesAreRows bool, centre int) lowp.Operand {
	draw := func(t lowp.Type, lines, k int, value func() float64) lowp.Matrix {
		if !linesAreRows {
			lines, k = k, lines
		}
		codes := make([]uint64, 61)
		for i := range codes {
			codes[i] = oracle.Round(t, oracle.Of(value()), lowp.Mode{Saturate: true})
		}
		m, _ := oracle.Matrix(t, lines, k, 0, func(int, int) uint64 { return codes[rng.IntN(len(codes))] })
		return m
	}
	size := -22
	if !f.element.IsFloat() {
		size = -17
	}
	codes := draw(f.element, lines, k, func() float64 { return math.Ldexp(float64(rng.IntN(1<<25)-1<<24), size-rng.IntN(3)) })
	if f.scale == 0 {
		return codes
	}
	block := mx.Block{Rows: f.across, Cols: f.along}
	across, along := block.ScaleShape(lines, k)
	if !linesAreRows {
		block = mx.Block{Rows: f.along, Cols: f.across}
	}
	return mx.Wrap(codes, draw(f.scale, across, along, func() float64 { return math.Ldexp(float64(1<<20+rng.IntN(1<<20)), centre-26+rng.IntN(13)) }), block)
}

// pinnedCases yields a product on each side of each route's conditions.
func pinnedCases(yield func(name string, m, n int, a, b lowp.Operand, opt gemm.Options)) {
	bf16, tiles := form{element: lowp.BF16}, form{lowp.E4M3, lowp.F32, 128, 128}
	rng := rand.New(rand.NewPCG(1, 2))
	add := func(name string, a, b form, m, n, k, centre int, opt gemm.Options) {
		opt.Workers = max(opt.Workers, 1)
		yield(name, m, n, a.fine(rng, m, k, !opt.TransA, centre), b.fine(rng, n, k, opt.TransB, -centre), opt)
	}
	weights := gemm.Options{TransB: true}
	for _, pair := range []struct {
		name string
		a, b form
	}{
		{"f32", singles, singles}, {"bf16", bf16, bf16}, {"mxfp8", mxfp8, mxfp8}, {"mxfp6", mxfp6, mxfp6}, {"mxfp4", mxfp4, mxfp4},
		{"nvfp4", nvfp4, nvfp4}, {"mxint8", mxint8, mxint8}, {"mxint8*mxfp4", mxint8, mxfp4}, {"f32*mxfp4", singles, mxfp4}, {"f32*tiles", singles, tiles},
	} {
		for _, m := range []int{1, 16, 17} {
			add(fmt.Sprintf("%s/%d-rows", pair.name, m), pair.a, pair.b, m, 21, 1100, 0, weights)
		}
		add(pair.name+"/transposed", pair.a, pair.b, 3, 21, 1100, 0, gemm.Options{TransA: true})
	}
	add("short-k", singles, mxfp4, 1, 21, 127, 0, weights)
	add("huge-scales", mxfp8, mxfp8, 17, 21, 300, 120, weights)
	add("exact", mxfp8, mxfp8, 17, 21, 300, 0, gemm.Options{Accumulate: gemm.Exact})
	add("exact-fp4", form{element: lowp.E2M1x2}, form{element: lowp.E2M1x2}, 17, 21, 300, 0, gemm.Options{Accumulate: gemm.Exact})
	add("chip", bf16, bf16, 17, 21, 300, 0, gemm.Options{Accumulate: gemm.Chip{Name: "h100"}})
	add("eight-workers", mxfp8, mxfp8, 768, 256, 288, 0, gemm.Options{TransB: true, Workers: 8})
	add("eight-workers-fp4", mxfp4, mxfp4, 768, 256, 288, 0, gemm.Options{TransB: true, Workers: 8})
}

// fuses reports whether this compiler makes one instruction of a product and a sum.
//
//go:noinline
func fuses(x, y, z float32) bool { return x*y+z != float32(x*y)+z }

// The table holds each product's route and a digest of its bits under each CPU's kernels. Those bits
// are no promise to users, but a change to them or to a route must be meant: -update records it.
func TestRoutesAndBitsArePinned(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(8))
	const path = "testdata/pinned.txt"
	pinned := map[string]string{}
	for line := range strings.Lines(string(noError(os.ReadFile(path)))) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
		pinned[key] = value
	}
	pinnedCases(func(name string, m, n int, a, b lowp.Operand, opt gemm.Options) {
		kernel.Each(func(cpu *kernel.CPU) {
			d, digest := make([]float32, m*n), sha256.New()
			route := routesOf(t, lowp.MatrixOf(m, n, d), a, b, opt)
			_ = binary.Write(digest, binary.LittleEndian, d) // a hash takes everything
			key, got := name+" "+cpu.String(), fmt.Sprintf("%s %.6x", route, digest.Sum(nil))
			switch {
			case *update:
				pinned[key] = got
			case cpu.String() == "go" && fuses(1+0x1p-12, 1+0x1p-12, -1): // where, is then the compiler's choice
				if !strings.HasPrefix(pinned[key], route+" ") {
					t.Errorf("%s: took %s, want %s", key, route, pinned[key])
				}
			case got != pinned[key]:
				t.Errorf("%s: got %s, want %s", key, got, pinned[key])
			}
		})
	})
	if *update {
		var text strings.Builder
		for _, key := range slices.Sorted(maps.Keys(pinned)) {
			fmt.Fprintf(&text, "%s: %s\n", key, pinned[key])
		}
		if err := os.WriteFile(path, []byte(text.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}
