// Layers times products of float32 rows and prepared weights, as ggml_matmul.c times ggml's.
//
// Usage: layers WORKERS WEIGHTS[/METHOD] N K M...
//
// It prints the weights' format, M, N, K and the best microseconds for one product. It cycles
// through 256 MiB of weights, so that they come from memory, as a model's do.
package main

import (
	"context"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/mx"
)

const cycled = 256 << 20

func must[T any](x T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return x
}

func bell(rows, cols int) lowp.Matrix {
	x := make([]float32, rows*cols)
	for i := range x {
		x[i] = rand.Float32() + rand.Float32() + rand.Float32() - 1.5
	}
	return lowp.MatrixOf(rows, cols, x)
}

// weights returns N×K weights in a block-scaled format or a plain type, and their size.
func weights(name string, n, k int) (w lowp.Operand, size int) {
	if t, err := lowp.ParseType(name); err == nil {
		m := must(lowp.NewMatrix(t, n, k))
		return must(m, cvt.Matrix(m, bell(n, k), lowp.Mode{}, cvt.Options{})), len(m.Bytes())
	}
	q := must(mx.Quantize(bell(n, k), must(mx.ParseFormat(name)), mx.Options{}))
	return q, len(q.Codes().Bytes()) + len(q.Scales().Bytes())
}

// best returns the microseconds of the fastest of four runs.
func best(run func()) float64 {
	least := math.Inf(1)
	for range 4 {
		start := time.Now()
		run()
		least = min(least, time.Since(start).Seconds()*1e6)
	}
	return least
}

func main() {
	if len(os.Args) < 6 {
		log.Fatal("usage: layers WORKERS WEIGHTS[/METHOD] N K M...")
	}
	number := func(i int) int { return must(strconv.Atoi(os.Args[i])) }
	ctx, opt, n, k := context.Background(), gemm.Options{TransB: true, Workers: number(1)}, number(3), number(4)
	name, method, hasMethod := strings.Cut(os.Args[2], "/")
	if hasMethod {
		opt.Accumulate = must(gemm.ParseMethod(method))
	}
	w, size := weights(name, n, k)
	copies := make([]*gemm.Prepared, cycled/size+1)
	for i := range copies {
		copies[i] = must(gemm.Pack(ctx, w, true))
	}
	for i := 5; i < len(os.Args); i++ {
		m, used := number(i), copies
		if m > 32 {
			used = copies[:min(4, len(copies))]
		}
		x, d := bell(m, k), must(lowp.NewMatrix(lowp.F32, m, n))
		each := best(func() {
			for _, w := range used {
				must(d, gemm.Mul(ctx, d, x, w, opt))
			}
		}) / float64(len(used))
		fmt.Printf("%s\t%d\t%d\t%d\t%.1f\n", name, m, n, k, each)
	}
}
