package parallel

import (
	"sync/atomic"
	"time"

	"golang.org/x/sys/cpu"
)

// Waking a thread takes as long as a small product does. So a helper that has run out of tasks
// stays awake for a moment, and the next Run hands it a queue through a mailbox. None outlives that moment.

// patience is how long a goroutine stays awake with nothing to do: about what it
// costs to put a thread to sleep and wake it, twice.
const patience = 100 * time.Microsecond

// A mailbox holds nil if it has no owner, idle while its owner waits, and then the queue to help with.
type mailbox struct {
	atomic.Pointer[queue]
	_ cpu.CacheLinePad
}

var (
	mailboxes [128]mailbox
	owners    alone[atomic.Int32] // of mailboxes
	lastEnd   alone[atomic.Int64] // of a Run that had helpers
	idle      = new(queue)
	epoch     = time.Now()
)

func now() time.Duration { return time.Since(epoch) }

// spinsPerLook is the number of tries between looks at the clock, and mostLooks ends a spin under a clock that a test has stopped.
const spinsPerLook, mostLooks = 64, 1 << 12

// spin reports whether done came true before patience, counted from start, ran out.
func spin(start time.Duration, done func() bool) bool {
	for look := 0; look < mostLooks && now()-start < patience; look++ {
		for range spinsPerLook {
			if done() {
				return true
			}
		}
	}
	return false
}

// recruit finds q its helpers, first among those that linger.
func (q *queue) recruit(helpers int) {
	for i, left := 0, owners.value.Load(); i < len(mailboxes) && left > 0 && helpers > 0; i++ {
		if box := &mailboxes[i]; box.CompareAndSwap(idle, q) {
			left, helpers = left-1, helpers-1
		} else if box.Load() != nil {
			left--
		}
	}
	if helpers == 0 {
		return
	}
	for range helpers {
		go q.helper()
	}
	// The scheduler keeps the newest goroutine for this thread, and lets another
	// take it only after a sleep. This one takes that place instead.
	go func() {}()
}

// linger serves Runs for as long as they follow each other closely. Its first wait is counted from
// the given time, so a helper that a busy process started too late to be of use leaves at once.
func linger(since time.Duration) {
	for i := range mailboxes {
		box := &mailboxes[i]
		if box.Load() != nil || !box.CompareAndSwap(nil, idle) {
			continue
		}
		owners.value.Add(1)
		defer owners.value.Add(-1)
		for spin(since, func() bool { return box.Load() != idle }) || !box.CompareAndSwap(idle, nil) {
			box.Load().help()
			box.Store(idle)
			since = now()
		}
		return
	}
}
