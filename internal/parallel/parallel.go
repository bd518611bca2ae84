// Package parallel shares numbered tasks among goroutines, and lets a caller
// cancel them and watch their progress.
package parallel

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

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
// A task may wait for earlier ones, since the caller leaves none behind it unstarted.
//
// Run waits for tasks and never for goroutines. In a busy process a helper may
// not start for many milliseconds, and by then the caller has done its share.
func Run(ctx context.Context, workers, n int, task func(worker, i int)) error {
	progress := progressOf(ctx, int64(n))
	helpers := min(workers, n, mostWorkers) - 1
	if helpers < 1 {
		for i := 0; i < n && ctx.Err() == nil; i++ {
			task(0, i)
			progress.Add(1)
		}
		return ctx.Err()
	}
	q := takeQueue()
	q.ctx, q.task, q.progress, q.tasks = ctx, task, progress, int64(n)
	q.running.Lock()
	q.pending.value.Store(int32(helpers) + 1)
	q.claimed.Store(0)
	q.round.Store((q.round.Load()/mostWorkers+1)*mostWorkers + uint64(helpers)) // last, since a helper may take a seat at once
	offered := q.recruit(helpers)
	q.work(0)
	q.help(1) // in the seats that nobody has taken
	// The spin does not yield, since that would put the caller behind every runnable goroutine.
	if q.private || !spin(now()+longPatience, q.running.TryLock) {
		q.running.Lock()
	}
	if q.running.Unlock(); offered {
		withdrawOffer()
	}
	failure := q.failure.Swap(nil)
	if q.ctx, q.task, q.progress = nil, nil, nil; !q.private {
		queues.Put(q)
	}
	if failure != nil {
		panic(failure)
	}
	return ctx.Err()
}

// mostWorkers is the most goroutines that a Run uses.
const mostWorkers = 256

// A queue hands out the tasks of one Run, which is one of its rounds. Queues are pooled, so that a Run allocates nothing.
// Each worker number is a seat. A helper may ask any queue for one at any time, and touches the rest only while it has one.
type queue struct {
	ctx      context.Context
	task     func(worker, i int)
	progress *Progress
	tasks    int64
	round    atomic.Uint64 // its number times mostWorkers, plus its last seat
	failure  atomic.Pointer[taskPanic]
	helper   func() // made once, since a closure for each go statement would allocate
	private  bool   // whether it serves one Run only, with helpers that serve no other

	_       cpu.CacheLinePad
	claimed atomic.Int64        // tasks
	pending alone[atomic.Int32] // seats whose work is not done
	running sync.Mutex          // held until there are none

	seats [mostWorkers]struct {
		_     cpu.CacheLinePad
		taken atomic.Uint64 // the last round in which it was
	}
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

// takeQueue returns a queue from the pool, or a private one inside a bubble of testing/synctest. A context
// made in a bubble has a channel, and the runtime ends the process if a goroutine from outside touches that.
func takeQueue() *queue {
	if t := time.Now(); t != t.Round(0) { //nolint:staticcheck // == sees the monotonic reading, which only a bubble's clock lacks
		return queues.Get().(*queue)
	}
	q := &queue{private: true}
	q.helper = func() { q.help(1) }
	return q
}

// help works in each free seat, from the one that it prefers on, and returns the first that it took, or 0.
// A helper that keeps its seat from Run to Run finds its part of the data still in its own cache.
func (q *queue) help(preferred int) (first int) {
	round := q.round.Load()
	last := int(round % mostWorkers)
	for i := range last {
		seat := (preferred+last-1+i)%last + 1
		if taken := &q.seats[seat].taken; takeFor(taken, round) {
			first = cmp.Or(first, seat)
			q.work(seat)
		}
	}
	return first
}

// takeFor fails for a round that is over, since all its seats were taken.
func takeFor(taken *atomic.Uint64, round uint64) bool {
	before := taken.Load()
	return before < round && taken.CompareAndSwap(before, round)
}

// work runs the task of a seat's own number if there is a seat for each, and otherwise claims tasks until none is left.
// A panic only stops the claiming: a task that has been handed out still runs, since a later one may be waiting for it.
func (q *queue) work(seat int) {
	if q.tasks == int64(q.round.Load()%mostWorkers)+1 {
		q.try(seat, seat)
	} else {
		for q.failure.Load() == nil {
			if i := q.claimed.Add(1) - 1; i >= q.tasks || !q.try(seat, int(i)) {
				break
			}
		}
	}
	if q.pending.value.Add(-1) == 0 {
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
