package parallel

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestEachTaskRunsOnceAndWorkersDoNotOverlap(t *testing.T) {
	for round := range 300 {
		workers, n := 1+round%5, round%37
		runs, busy := make([]int, n), make([]atomic.Bool, workers)
		Do(workers, n, func(worker, i int) {
			if busy[worker].Swap(true) {
				t.Errorf("two tasks have worker %d", worker)
			}
			runs[i]++
			runtime.Gosched()
			busy[worker].Store(false)
		})
		for i, count := range runs {
			if count != 1 {
				t.Fatalf("task %d of %d ran %d times on %d workers", i, n, count, workers)
			}
		}
	}
}

// Each task waits for all the others to start, so a Run that counted on a helper who had left would hang.
func TestEveryWorkerComesWhateverThePause(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	var callers sync.WaitGroup
	for range 2 {
		callers.Go(func() {
			for round := range 60 {
				var all sync.WaitGroup
				workers := 2 + round%3
				all.Add(workers)
				Do(workers, workers, func(int, int) {
					all.Done()
					all.Wait()
				})
				for start := now(); now()-start < patience*time.Duration(round)/40; {
				}
			}
		})
	}
	callers.Wait()
}

// A helper that spun for as long as a slow task lasts would keep a core from the rest of the program.
func TestIdleHelpersLeaveDuringALongTask(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	var started sync.WaitGroup
	started.Add(3)
	Do(3, 3, func(_, i int) {
		started.Done()
		started.Wait()
		for deadline := time.Now().Add(time.Minute); i == 0 && lingering.value.Load() > 0; time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Error("helpers are still awake")
				return
			}
		}
	})
}

// With one thread, another goroutine runs only if the caller yields, or is
// preempted, which cannot happen in every round.
func TestRunDoesNotWaitForHelpersThatHaveNotStarted(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	for range 20 {
		var yielded atomic.Bool
		go yielded.Store(true)
		Do(4, 4, func(int, int) {})
		if !yielded.Load() {
			return
		}
	}
	t.Error("Do gave up its thread, though it had done every task itself")
}

func TestCancellingStopsNewTasks(t *testing.T) {
	for workers := 1; workers <= 3; workers++ {
		ctx, cancel := context.WithCancel(t.Context())
		var ran atomic.Int64
		err := Run(ctx, workers, 1<<30, func(int, int) {
			ran.Add(1)
			cancel()
		})
		if !errors.Is(err, context.Canceled) || ran.Load() > int64(workers) {
			t.Errorf("%d workers ran %d tasks and gave %v", workers, ran.Load(), err)
		}
	}
}

func TestAHelpersPanicReachesTheCaller(t *testing.T) {
	defer func() {
		if got := fmt.Sprint(recover()); !strings.Contains(got, "planted") || !strings.Contains(got, "parallel_test.go") {
			t.Errorf("recovered %q", got)
		}
	}()
	helping := make(chan struct{})
	Do(2, 2, func(worker, _ int) {
		if worker == 0 {
			<-helping
			return
		}
		close(helping)
		panic("planted")
	})
}

func TestOnlyTheOuterStageReports(t *testing.T) {
	var seen [][2]int64
	ctx := Watch(t.Context(), func(done, total int64) { seen = append(seen, [2]int64{done, total}) })
	inner, stage := Begin(ctx, 10)
	err := Run(inner, 1, 3, func(int, int) {})
	stage.Add(10)
	err = errors.Join(err, Run(ctx, 1, 2, func(int, int) {}))
	if got := fmt.Sprint(seen, err); got != "[[10 10] [1 2] [2 2]] <nil>" {
		t.Error(got)
	}
}

// The runtime ends the process if a goroutine uses the channels of a bubble that it is not in.
func TestHelpersDoNotCrossTheEdgeOfASynctestBubble(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	meet := func() {
		met := make(chan struct{})
		Do(2, 2, func(worker, _ int) {
			if worker == 0 {
				<-met
			} else {
				close(met)
			}
		})
	}
	for range 100 {
		meet()
		synctest.Test(t, func(*testing.T) { meet() })
	}
}

// The last task starts first, as a helper that keeps its seat may have it. The one that it waits for must still run.
func TestAPanicLeavesNoTaskWaiting(t *testing.T) {
	q, ran := &queue{ctx: t.Context(), tasks: 3}, false
	q.task = func(_, i int) {
		if i == 0 {
			panic("planted")
		}
		ran = ran || i == 1
	}
	q.running.Lock()
	q.pending.value.Store(3)
	q.round.Store(mostWorkers + 2)
	for _, seat := range []int{2, 0, 1} {
		q.work(seat)
	}
	if !ran || q.failure.Load() == nil {
		t.Errorf("the middle task ran: %v; the panic was %v", ran, q.failure.Load())
	}
}
