// Package parallel shares numbered tasks among goroutines, and lets a caller
// cancel them and watch their progress.
package parallel

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/cpu"

	"github.com/lowp/lowp"
)

// Workers returns the number of goroutines that a Workers option asks for:
// GOMAXPROCS for zero, and never more than that.
func Workers(option int) (int, error) {
	if option < 0 {
		return 0, fmt.Errorf("%w: Workers is %d", lowp.ErrOption, option)
	}
	if limit := runtime.GOMAXPROCS(0); option == 0 || option > limit {
		return limit, nil
	}
	return option, nil
}

// CheckContext returns an error for a nil context, on which the rest of this package would panic.
func CheckContext(ctx context.Context) error {
	if ctx == nil {
		return fmt.Errorf("%w: the context is nil", lowp.ErrOption)
	}
	return nil
}

// Do is [Run] for work that is too short to need cancelling.
func Do(workers, n int, task func(worker, i int)) {
	_ = Run(context.Background(), workers, n, task) // only a context can make it fail
}

// Run calls task once for each i below n, on at most the given number of
// goroutines, the caller's among them. Calls with the same worker number never
// overlap, so it can index scratch memory. Each task is a unit of [Progress].
//
// Once ctx has ended no further task starts, and Run returns ctx's error. If a
// task panics, so does Run, on the caller's goroutine. In every case no task is
// still running when it returns.
//
// Run waits for tasks and never for goroutines. In a busy process a helper may
// not start for many milliseconds, and by then the caller has done its share.
func Run(ctx context.Context, workers, n int, task func(worker, i int)) error {
	progress := progressOf(ctx, int64(n))
	helpers := min(workers, n) - 1
	if helpers < 1 {
		for i := 0; i < n && ctx.Err() == nil; i++ {
			task(0, i)
			progress.Add(1)
		}
		return ctx.Err()
	}
	q := queues.Get().(*queue)
	q.ctx, q.task, q.progress, q.tasks = ctx, task, progress, int64(n)
	q.running.Lock()
	q.pending.value.Store(int32(helpers) + 1)
	q.claimed.Store(1)
	q.seats.Store(int32(helpers))
	offered := q.recruit(helpers)
	q.work(0, 0)
	q.leave(1 + max(q.seats.Swap(0), 0))
	if !spin(now(), q.running.TryLock) { // which does not yield, since that would put the caller behind every runnable goroutine
		q.running.Lock()
	}
	if q.running.Unlock(); offered {
		withdrawOffer()
	}
	failure := q.failure.Swap(nil)
	q.ctx, q.task, q.progress = nil, nil, nil
	queues.Put(q)
	if failure != nil {
		panic(failure)
	}
	return ctx.Err()
}

// A queue hands out the tasks of one Run. Queues are pooled, so that a Run allocates nothing.
// A helper may ask any queue for a seat at any time, and touches the rest only while it has one.
type queue struct {
	ctx      context.Context
	task     func(worker, i int)
	progress *Progress
	tasks    int64
	failure  atomic.Pointer[taskPanic]
	helper   func() // made once, since a closure for each go statement would allocate

	_       cpu.CacheLinePad
	seats   atomic.Int32 // that are free. Each is a worker number
	claimed atomic.Int64 // tasks

	pending alone[atomic.Int32] // seats that are free or in use, and the caller's
	running sync.Mutex          // held until there are none
}

// alone keeps a variable in a cache line of its own.
type alone[T any] struct {
	_     cpu.CacheLinePad
	value T
	_     cpu.CacheLinePad
}

var queues sync.Pool

func init() {
	queues.New = func() any {
		q := new(queue)
		q.helper = q.linger
		return q
	}
}

// help runs tasks if a seat is free, and reports whether one was.
func (q *queue) help() (seated bool) {
	worker := q.seats.Add(-1) + 1
	if worker < 1 {
		return false
	}
	q.work(int(worker), q.claim())
	q.leave(1)
	return true
}

func (q *queue) claim() int64 { return q.claimed.Add(1) - 1 }

// work runs a task that has been claimed, and then others until none is left.
func (q *queue) work(worker int, i int64) {
	for ; i < q.tasks; i = q.claim() {
		if !q.try(worker, int(i)) {
			q.claimed.Store(q.tasks)
		}
		if q.claimed.Load() >= q.tasks { // which spares the cache line a write
			return
		}
	}
}

func (q *queue) leave(seats int32) {
	if q.pending.value.Add(-seats) == 0 {
		q.running.Unlock()
	}
}

// try runs a task, and reports whether later ones should run too.
func (q *queue) try(worker, i int) (proceed bool) {
	defer func() {
		if value := recover(); value != nil {
			q.failure.CompareAndSwap(nil, &taskPanic{fmt.Sprint(value), debug.Stack()})
		}
	}()
	if q.ctx.Err() != nil {
		return false
	}
	q.task(worker, i)
	q.progress.Add(1)
	return true
}

// A taskPanic carries a panic to the caller's goroutine, with the stack on which it began.
type taskPanic struct {
	value string
	stack []byte
}

func (p *taskPanic) Error() string { return fmt.Sprintf("%s\n\nin a worker: %s", p.value, p.stack) }
