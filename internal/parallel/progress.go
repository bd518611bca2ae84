package parallel

import (
	"context"
	"sync/atomic"
)

// A Watcher is told how much of the current stage of a job is done. A job can
// have several stages, each with its own total. Any goroutine may call it, and often.
type Watcher func(done, total int64)

type watcherKey struct{}

// Watch returns a context under which long work reports to w. A nil Watcher silences it.
func Watch(ctx context.Context, w Watcher) context.Context {
	return context.WithValue(ctx, watcherKey{}, w)
}

// Progress counts the finished units of one stage. It is nil when nobody watches.
type Progress struct {
	watcher Watcher
	total   int64
	done    atomic.Int64
}

// Begin starts a stage of total units. The calls that make up the stage get the
// context that it returns, under which they do not report stages of their own.
func Begin(ctx context.Context, total int64) (context.Context, *Progress) {
	p := progressOf(ctx, total)
	if p != nil {
		ctx = Watch(ctx, nil)
	}
	return ctx, p
}

func progressOf(ctx context.Context, total int64) *Progress {
	if w, _ := ctx.Value(watcherKey{}).(Watcher); w != nil {
		return &Progress{watcher: w, total: total}
	}
	return nil
}

// Add reports that more units are done.
func (p *Progress) Add(units int64) {
	if p != nil {
		p.watcher(p.done.Add(units), p.total)
	}
}
