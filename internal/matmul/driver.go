package matmul

import (
	"context"
	"slices"
	"sync"

	"github.com/lowp/lowp/internal/parallel"
)

// A pool keeps the memory of plans and workers between calls, so that a small product allocates nothing.
type pool[T any] struct{ sync.Pool }

func (p *pool[T]) get() *T {
	if x, ok := p.Get().(*T); ok {
		return x
	}
	return new(T)
}

// A job runs the tasks of some problems' plans on one queue.
type job struct {
	ctx      context.Context
	problems []Problem
	plans    []Plan // nil for a problem with an empty D
	ends     []int  // for each plan, the tasks up to and including its own
	doTask   func(worker, task int)
}

var jobs pool[job]

// Run computes p. It fails only if ctx ends, and then D is partly written.
func Run(ctx context.Context, p *Problem) error {
	j := newJob(ctx, 1)
	defer j.release()
	j.problems[0] = *p
	j.plans[0] = j.problems[0].plan(ctx)
	return j.run(p.Workers)
}

// mostProblems is the most that have plans at one time, which bounds their memory.
const mostProblems = 256

// RunAll is [Run] for count problems, which the workers also make and plan.
func RunAll(ctx context.Context, workers, count int, problem func(i int) Problem) error {
	for wave := range span(0, count).Parts(mostProblems) {
		if err := runWave(ctx, workers, wave, problem); err != nil {
			return err
		}
	}
	return nil
}

func runWave(ctx context.Context, workers int, wave Span, problem func(i int) Problem) error {
	j := newJob(ctx, wave.Len)
	defer j.release()
	err := parallel.Run(parallel.Watch(ctx, nil), workers, wave.Len, func(_, i int) {
		j.problems[i] = problem(wave.Start + i)
		j.plans[i] = j.problems[i].plan(ctx)
	})
	if err != nil {
		return err
	}
	return j.run(workers)
}

func newJob(ctx context.Context, problems int) *job {
	j := jobs.get()
	if j.doTask == nil {
		j.doTask = j.do // bound once, since that allocates
	}
	j.ctx, j.ends = ctx, j.ends[:0]
	j.problems, j.plans = slices.Grow(j.problems[:0], problems)[:problems], slices.Grow(j.plans[:0], problems)[:problems]
	return j
}

func (j *job) run(workers int) error {
	tasks := 0
	for _, plan := range j.plans {
		if plan != nil {
			tasks += plan.Tasks()
		}
		j.ends = append(j.ends, tasks)
	}
	return parallel.Run(j.ctx, workers, tasks, j.doTask)
}

func (j *job) do(_, task int) {
	i, _ := slices.BinarySearch(j.ends, task+1)
	j.plans[i].Do(j.ctx, task-(j.ends[i]-j.plans[i].Tasks()))
}

func (j *job) release() {
	for i, plan := range j.plans {
		if plan != nil {
			plan.Release()
		}
		if memory := j.problems[i].unpacked; memory != nil {
			unpacked.Put(memory)
		}
	}
	clear(j.plans)
	clear(j.problems)
	j.ctx = nil
	jobs.Put(j)
}
