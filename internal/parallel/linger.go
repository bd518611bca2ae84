package parallel

import (
	"cmp"
	"sync/atomic"
	"time"
)

// Waking a thread takes as long as a small product does. So a helper that has run out of tasks
// stays awake for a moment, and watches for the next Run's offer of seats. None outlives that moment.
// One Run at a time has the offer. Others start helpers of their own, which do not stay.

const (
	// patience is how long a helper stays awake between Runs: about what it costs to put a thread to sleep and wake it, twice.
	patience = 100 * time.Microsecond
	// longPatience is how long a worker stays awake while others finish their tasks. If it left, it would
	// start the next Run late and finish late, and so make others leave in turn.
	longPatience = 10 * patience
)

var (
	offer     alone[atomic.Pointer[queue]]
	lingering alone[atomic.Int32] // helpers that will see an offer
	lastEnd   alone[atomic.Int64] // of a Run that had the offer
	epoch     = time.Now()
)

func now() time.Duration { return time.Since(epoch) }

// spinsPerLook is the number of tries between looks at the clock.
const spinsPerLook = 256

// spin reports whether done came true before the deadline.
func spin(deadline time.Duration, done func() bool) bool {
	for now() < deadline {
		for range spinsPerLook {
			if done() {
				return true
			}
		}
	}
	return false
}

// await reports whether fresh came true while a helper that has been idle since then should stay.
func await(since time.Duration, fresh func() bool) bool {
	for {
		busy := now() // when a Run was last under way
		if offer.value.Load() == nil {
			busy = max(since, time.Duration(lastEnd.value.Load()))
		}
		deadline := min(busy+patience, since+longPatience)
		if now() >= deadline {
			return false
		}
		if spin(deadline, fresh) {
			return true
		}
	}
}

// recruit finds helpers for q's seats, and reports whether q has the offer.
func (q *queue) recruit(helpers int) (offered bool) {
	if offered = !q.private && offer.value.CompareAndSwap(nil, q); offered {
		helpers -= int(lingering.value.Load())
	}
	for range helpers {
		go q.helper()
	}
	if helpers > 0 {
		// The scheduler keeps the newest goroutine for this thread, and lets another
		// take it only after a sleep. This one takes that place instead.
		go func() {}()
	}
	return offered
}

func withdrawOffer() {
	offer.value.Store(nil)
	lastEnd.value.Store(int64(now()))
}

// TaskSize returns how many of n elements to put in a task, given the usual size, which repays waking a helper.
// Helpers that are awake already repay much smaller ones. No result may depend on the answer.
func TaskSize(n, usual int) int {
	if awake := int(lingering.value.Load()); awake > 0 {
		return min(max(Parts(n, awake+1), usual/16), usual)
	}
	return usual
}

// linger is the life of a helper that was started for q. It serves Runs for as long as they follow each
// other closely. Its first wait is counted from the end of the last, so one that a busy process starts late leaves at once.
func (q *queue) linger() {
	if offered := offer.value.Load(); offered != q && (q.help(1) > 0 || offered != nil) {
		return
	}
	var seen *queue
	fresh := func() bool {
		last := seen
		seen = offer.value.Load()
		return seen != nil && seen != last
	}
	seat := 1
	help := func() bool {
		first := seen.help(seat)
		seat = cmp.Or(first, seat)
		return first > 0
	}
	lingering.value.Add(1)
	for since := time.Duration(lastEnd.value.Load()); ; since = now() {
		for await(since, fresh) {
			if help() {
				since = now()
			}
		}
		// A Run that counted on this helper has made its offer by now.
		lingering.value.Add(-1)
		if seen = offer.value.Load(); seen == nil || !help() {
			return
		}
		lingering.value.Add(1)
	}
}
