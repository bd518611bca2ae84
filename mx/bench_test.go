package mx_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/mx"
)

const benchCols = 4096

// benchSource returns so many bytes of values in a slice from make. They repeat every 256 rows.
func benchSource(b *testing.B, t lowp.Type, size int, draw func(*rand.Rand) float64) lowp.Matrix {
	rng, values := rand.New(rand.NewPCG(1, 2)), make([]float64, 256*benchCols)
	for i := range values {
		values[i] = draw(rng)
	}
	m := lowp.MatrixOfBytes(t, size/t.RowBytes(benchCols), benchCols, make([]byte, size))
	first := m.Sub(0, 0, 256, benchCols)
	if err := cvt.Matrix(first, lowp.MatrixOf(256, benchCols, values), lowp.Mode{Saturate: true}, cvt.Options{}); err != nil {
		b.Fatal(err)
	}
	for part := range slices.Chunk(m.Bytes(), len(first.Bytes())) {
		copy(part, first.Bytes())
	}
	return m
}

// copyOnAllCores gives each of GOMAXPROCS goroutines an equal part.
func copyOnAllCores(dst, src []byte) {
	var group sync.WaitGroup
	share := len(dst)/runtime.GOMAXPROCS(0) + 1
	for at := 0; at < len(dst); at += share {
		group.Go(func() { copy(dst[at:min(at+share, len(dst))], src[at:]) })
	}
	group.Wait()
}

func seconds(run func()) float64 {
	start := time.Now()
	run()
	return time.Since(start).Seconds()
}

// BenchmarkAgainstCopy quantises 256 MiB, in turns with a copy on as many threads that reads and
// writes as many bytes in all. "copies" is the median over the turns of the copy's time divided by
// the quantiser's, and "best-copies" is that ratio for the best time of each.
func BenchmarkAgainstCopy(b *testing.B) {
	const size = 256 << 20
	from, to := slices.Repeat([]byte{1}, size), slices.Repeat([]byte{2}, size)
	for _, c := range []struct {
		name string
		t    lowp.Type
		draw func(*rand.Rand) float64
	}{
		{"f32", lowp.F32, (*rand.Rand).NormFloat64},
		{"f32-heavy-tailed", lowp.F32, heavyTailed(0)},
		{"f32-subnormal", lowp.F32, heavyTailed(0.05)},
		{"bf16", lowp.BF16, (*rand.Rand).NormFloat64},
	} {
		src := benchSource(b, c.t, size, c.draw)
		for _, f := range []mx.Format{mx.FP8, mx.FP4, mx.NVFP4, mx.INT8} {
			dst, err := mx.New(f, src.Rows(), src.Cols(), mx.Block{})
			moved := size + len(dst.Codes().Bytes()) + len(dst.Scales().Bytes())
			quantize := func() { err = cmp.Or(err, mx.QuantizeInto(&dst, src, mx.Options{})) }
			kernel.Each(func(cpu *kernel.CPU) {
				b.Run(fmt.Sprintf("%v/%v/%v", cpu, c.name, f), func(b *testing.B) {
					var copies, own, ratios []float64
					for quantize(); b.Loop() && err == nil; {
						copied, quantized := seconds(func() { copyOnAllCores(to[:moved/2], from) }), seconds(quantize)
						copies, own, ratios = append(copies, copied), append(own, quantized), append(ratios, copied/quantized)
					}
					if err != nil {
						b.Fatal(err)
					}
					slices.Sort(ratios)
					b.ReportMetric(0, "ns/op")
					b.ReportMetric(ratios[len(ratios)/2], "copies")
					b.ReportMetric(slices.Min(copies)/slices.Min(own), "best-copies")
					b.ReportMetric(float64(moved)/slices.Min(copies)/1e9, "copy-GB/s")
					b.ReportMetric(float64(src.Rows()*src.Cols())/slices.Min(own)/1e9, "Gelem/s")
				})
			})
		}
	}
}

// heavyTailed has runs of zeros, values of every size, and a given share of subnormals.
func heavyTailed(subnormals float64) func(*rand.Rand) float64 {
	zeros := 0
	return func(rng *rand.Rand) float64 {
		switch n := rng.IntN(1000); {
		case zeros > 0:
			zeros--
			return 0
		case n < 2:
			zeros = 100
		case rng.Float64() < subnormals:
			return rng.NormFloat64() * 0x1p-130
		}
		return rng.NormFloat64() * math.Exp(3*rng.NormFloat64())
	}
}

// reportRate runs an operation on so many elements, and reports its best rate.
func reportRate(b *testing.B, elements int, run func() error) {
	best := math.Inf(1)
	for b.Loop() {
		best = min(best, seconds(func() {
			if err := run(); err != nil {
				b.Fatal(err)
			}
		}))
	}
	b.ReportMetric(float64(elements)/best/1e9, "Gelem/s")
}

// BenchmarkQuantize shows what each departure from the usual case costs, on one thread.
func BenchmarkQuantize(b *testing.B) {
	const rows = 256
	source := func(t lowp.Type, draw func(*rand.Rand) float64) lowp.Matrix {
		return benchSource(b, t, rows*t.RowBytes(benchCols), draw)
	}
	normal := source(lowp.F32, (*rand.Rand).NormFloat64)
	for _, c := range []struct {
		name string
		src  lowp.Matrix
		opt  mx.Options
	}{
		{"plain", normal, mx.Options{}},
		{"bf16", source(lowp.BF16, (*rand.Rand).NormFloat64), mx.Options{}},
		{"f16", source(lowp.F16, (*rand.Rand).NormFloat64), mx.Options{}},
		{"f64", source(lowp.F64, (*rand.Rand).NormFloat64), mx.Options{}},
		{"heavy-tailed", source(lowp.F32, heavyTailed(0)), mx.Options{}},
		{"subnormal", source(lowp.F32, heavyTailed(0.05)), mx.Options{}},
		{"zeros", source(lowp.F32, func(*rand.Rand) float64 { return 0 }), mx.Options{}},
		{"narrow-view", normal.Sub(0, 0, rows, 128), mx.Options{}},
		{"ragged", normal.Sub(0, 0, rows, 1000), mx.Options{}},
		{"columns", normal, mx.Options{Block: mx.Block{Rows: 32, Cols: 1}}},
		{"rows", normal, mx.Options{Block: mx.Block{Rows: 1, Cols: mx.Whole}}},
		{"1x128", normal, mx.Options{Block: mx.Block{Rows: 1, Cols: 128}}},
		{"16x16", normal, mx.Options{Block: mx.Block{Rows: 16, Cols: 16}}},
		{"tensor", normal, mx.Options{Block: mx.Block{Rows: mx.Whole, Cols: mx.Whole}}},
		{"away", normal, mx.Options{Rounding: lowp.NearestAway}},
		{"down", normal, mx.Options{Rounding: lowp.Down}},
		{"stochastic", normal, mx.Options{Rounding: lowp.Stochastic}},
		{"search", normal, mx.Options{Search: true}},
	} {
		for _, f := range []mx.Format{mx.FP8, mx.FP4, mx.INT8, mx.NVFP4, mx.ScaledE4M3} {
			b.Run(c.name+"/"+f.String(), func(b *testing.B) {
				dst, err := mx.New(f, c.src.Rows(), c.src.Cols(), c.opt.Block)
				c.opt.Workers = 1
				reportRate(b, c.src.Rows()*c.src.Cols(), func() error { return cmp.Or(err, mx.QuantizeInto(&dst, c.src, c.opt)) })
			})
		}
	}
}

func BenchmarkDequantize(b *testing.B) {
	src := benchSource(b, lowp.F32, 4<<20, (*rand.Rand).NormFloat64)
	for _, t := range []lowp.Type{lowp.F32, lowp.BF16, lowp.F16, lowp.F64} {
		for _, f := range []mx.Format{mx.FP8, mx.FP4, mx.NVFP4, mx.ScaledE4M3} {
			b.Run(fmt.Sprintf("%v/%v", t, f), func(b *testing.B) {
				q, err := mx.Quantize(src, f, mx.Options{})
				dst, dstErr := lowp.NewMatrix(t, src.Rows(), src.Cols())
				reportRate(b, src.Rows()*src.Cols(), func() error {
					return cmp.Or(err, dstErr, mx.DequantizeInto(dst, q, mx.DequantizeOptions{Workers: 1}))
				})
			})
		}
	}
}

// BenchmarkQuantizeRows is the cost of a few tokens' activations. It reports the time of a call in the best batch.
func BenchmarkQuantizeRows(b *testing.B) {
	for _, t := range []lowp.Type{lowp.F32, lowp.BF16} {
		values := benchSource(b, t, 4<<20, (*rand.Rand).NormFloat64).Bytes()
		for _, shape := range [][2]int{{1, 64}, {1, 256}, {1, 576}, {1, 4096}, {16, 576}, {16, 4096}, {256, 4096}} {
			src := lowp.MatrixOfBytes(t, shape[0], shape[1], values)
			for _, f := range []mx.Format{mx.INT8, mx.FP8, mx.NVFP4} {
				b.Run(fmt.Sprintf("%v/%dx%d/%v", t, shape[0], shape[1], f), func(b *testing.B) {
					dst, err := mx.New(f, src.Rows(), src.Cols(), mx.Block{})
					best, calls := math.Inf(1), max(100/src.Rows(), 1)
					for b.ReportAllocs(); b.Loop() && err == nil; {
						best = min(best, seconds(func() {
							for range calls {
								err = mx.QuantizeInto(&dst, src, mx.Options{})
							}
						}))
					}
					if err != nil {
						b.Fatal(err)
					}
					b.ReportMetric(best/float64(calls)*1e9, "ns/op")
				})
			}
		}
	}
}
