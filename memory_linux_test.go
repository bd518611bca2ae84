// The race detector maps memory of its own, and dies under a limit on the address space.

//go:build !race

package lowp_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/mx"
)

// Advice to use huge pages would stay on Go's heap after the matrix had gone, and
// make a later slice resident 2 MiB at a time.
func TestNoAdviceIsLeftOnTheHeap(t *testing.T) {
	advised := func() int {
		maps, err := os.ReadFile("/proc/self/smaps")
		if err != nil {
			t.Skip(err)
		}
		return len(regexp.MustCompile(`VmFlags:.* hg`).FindAll(maps, -1))
	}
	before := advised()
	d, errD := lowp.NewMatrix(lowp.F32, 1024, 2048)
	a, errA := lowp.NewMatrix(lowp.F32, 1024, 0)
	b, errB := lowp.NewMatrix(lowp.F32, 0, 2048)
	if err := errors.Join(errD, errA, errB, gemm.Mul(t.Context(), d, a, b, gemm.Options{Workers: 1})); err != nil {
		t.Fatal(err)
	}
	if after := advised(); after != before {
		t.Errorf("%d mappings ask for huge pages, and %d did before", after, before)
	}
}

// The test runs itself again, to limit its address space as ulimit -v does.
func TestAResultOverTheLimitIsAnError(t *testing.T) {
	if os.Getenv("LOWP_TEST_LIMITED") == "" {
		if runtime.GOARCH != "amd64" {
			t.Skip("an emulator or a 32-bit process has limits of its own")
		}
		again := exec.Command(os.Args[0], "-test.run", t.Name())
		again.Env = append(os.Environ(), "LOWP_TEST_LIMITED=1")
		if out, err := again.CombinedOutput(); err != nil {
			t.Errorf("%v\n%.600s", err, out)
		}
		return
	}
	var pages uint64
	statm, _ := os.ReadFile("/proc/self/statm")
	_, err := fmt.Sscan(string(statm), &pages)
	limit := pages*uint64(os.Getpagesize()) + 1<<30
	if err = errors.Join(err, syscall.Setrlimit(syscall.RLIMIT_AS, &syscall.Rlimit{Cur: limit, Max: limit})); err != nil {
		t.Fatal(err)
	}
	const side = 40000
	_, matrixErr := lowp.NewMatrix(lowp.E4M3, side, side)
	_, scaledErr := mx.New(mx.FP8, side, side, mx.Block{})
	empty := lowp.MatrixOf(side, 0, []float32{})
	_, _, boundErr := gemm.Bound(t.Context(), empty, empty, gemm.Options{TransB: true}, gemm.Accumulator{})
	for _, c := range []struct {
		err   error
		bytes string
	}{{matrixErr, "1600000000 bytes"}, {scaledErr, "0000000 bytes"}, {boundErr, "12800000000 bytes"}} {
		if !errors.Is(c.err, lowp.ErrShape) || !strings.Contains(c.err.Error(), c.bytes) {
			t.Errorf("got %v, want an error that says %s", c.err, c.bytes)
		}
	}
	for range 8 { // what is garbage does not count
		if _, err := lowp.NewMatrix(lowp.E4M3, 300<<10, 1<<10); err != nil {
			t.Fatal(err)
		}
	}
}
