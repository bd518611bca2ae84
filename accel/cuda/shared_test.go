package cuda_test

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/accel/cuda"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/testing/prop"
	"github.com/lowp/lowp/mx"
)

// A sharer is a process that repeats one product. Each of these has a kernel that starts before the one ahead has ended.
type sharer struct {
	a, b     maker
	prepared bool
	copies   int
}

// A maker turns float32 values into an operand.
type maker func(lowp.Matrix) lowp.Operand

func quantized(f mx.Format) maker {
	return func(m lowp.Matrix) lowp.Operand { return must(mx.Quantize(m, f, mx.Options{})) }
}

func converted(t lowp.Type) maker {
	return func(m lowp.Matrix) lowp.Operand {
		narrow := must(lowp.NewMatrix(t, m.Rows(), m.Cols()))
		return must(narrow, cvt.Matrix(narrow, m, lowp.Mode{}, cvt.Options{}))
	}
}

var sharers = []sharer{
	{quantized(mx.FP8), quantized(mx.FP4), false, 8},    // repack, widen, narrow
	{quantized(mx.FP8), quantized(mx.FP4), true, 2},     // widen, narrow
	{converted(lowp.BF16), quantized(mx.FP4), false, 2}, // repack, narrow
	{quantized(mx.FP8), converted(lowp.E3M2), false, 2}, // widen, wgmma
}

const sharerVariable = "LOWP_TEST_SHARER"

// TestSharedCard checks that products give the same bits every time while the card switches between processes.
// Their kernels then queue up and overlap, so one that starts too early races with the poison that tests put in its scratch.
func TestSharedCard(t *testing.T) {
	if !prop.IsLong() {
		t.Skip("set LOWP_LONG=1")
	}
	b := open(t, cuda.Options{})
	if index, isSharer := os.LookupEnv(sharerVariable); isSharer {
		for range 25 { // a fault may show at only a few addresses, so each turn has new scratch
			sharers[must(strconv.Atoi(index))].repeat(t, open(t, cuda.Options{}))
		}
		return
	}
	var processes sync.WaitGroup
	for i, s := range sharers {
		for range s.copies {
			processes.Go(func() {
				cmd := exec.CommandContext(t.Context(), must(os.Executable()), "-test.run=^TestSharedCard$")
				cmd.Env = append(os.Environ(), fmt.Sprint(sharerVariable, "=", i))
				if out, err := cmd.CombinedOutput(); err != nil {
					t.Errorf("sharer %d: %v\n%s", i, err, out)
				}
			})
		}
	}
	ctx, stop := context.WithCancel(t.Context())
	go func() { processes.Wait(); stop() }()
	for traffic := must(b.Alloc(lowp.U8, 256, 256)); ctx.Err() == nil; { // copies disturb the kernels' timing
		must(accel.Download(t.Context(), b, traffic))
	}
}

func (s sharer) repeat(t *testing.T, b accel.Backend) {
	const m, n, k, rounds = 133, 523, 256, 500
	ctx, opt, r := t.Context(), gemm.Options{TransB: true}, rand.New(rand.NewPCG(1, 2))
	operand := func(rows int, from maker) lowp.Operand {
		values := make([]float32, rows*k)
		for i := range values {
			values[i] = float32(r.NormFloat64())
		}
		return must(accel.Upload(ctx, b, from(lowp.MatrixOf(rows, k, values))))
	}
	x, w, d := operand(m, s.a), operand(n, s.b), must(b.Alloc(lowp.F16, m, n))
	if s.prepared {
		w = must(accel.Prepare(ctx, b, w, opt))
	}
	product := func() []byte {
		must(0, b.Mul(ctx, d, x, w, opt))
		return must(accel.Download(ctx, b, d)).Bytes()
	}
	first := product()
	for round := range rounds {
		if !bytes.Equal(product(), first) {
			t.Fatalf("round %d differs from the first", round)
		}
		if round%50 == 0 { // allocating and clearing memory disturbs the others' timing
			must(0, b.Release(must(b.Alloc(lowp.U8, 2048, 2048))))
		}
	}
}
