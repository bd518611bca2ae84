package main

import (
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// redrawEvery is also the delay before the first bar, so a short command shows none.
const redrawEvery = 100 * time.Millisecond

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// A meter shows on a terminal how far the current stage of a command has got. Where
// the stage has no known end, or nothing has reported yet, it shows a spinner.
// A bar that cannot be drawn is no reason to stop, so its errors are dropped.
type meter struct {
	done, total atomic.Int64 // as last reported

	mu       sync.Mutex
	terminal io.Writer
	label    string
	bar      *progressbar.ProgressBar // nil when the line is clear
	shown    struct{ done, total int64 }
	paused   int
	stopped  chan struct{}
}

func startMeter(terminal io.Writer, label string) *meter {
	m := &meter{terminal: terminal, label: label, stopped: make(chan struct{})}
	go func() {
		for tick := time.Tick(redrawEvery); ; {
			select {
			case <-m.stopped:
				return
			case <-tick:
				m.draw()
			}
		}
	}()
	return m
}

// watch is a [parallel.Watcher]. Workers call it after every task, so it draws nothing.
func (m *meter) watch(done, total int64) {
	m.total.Store(total)
	m.done.Store(done)
}

func (m *meter) draw() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.paused > 0 {
		return
	}
	done, total := m.done.Load(), m.total.Load()
	if done >= total { // what the command does now has not reported
		done, total = 0, -1
	}
	if total != m.shown.total || done < m.shown.done/2 { // a new stage; within one, reports can arrive slightly out of order
		m.clear()
	}
	if m.bar == nil {
		m.bar = progressbar.NewOptions64(total,
			progressbar.OptionSetWriter(m.terminal),
			progressbar.OptionSetDescription(m.label),
			progressbar.OptionSetWidth(30),
			progressbar.OptionSpinnerType(9),
			progressbar.OptionSetSpinnerChangeInterval(0),
		)
	}
	m.shown.done, m.shown.total = done, total
	_ = m.bar.Set64(done)
	_ = m.bar.RenderBlank() // Set64 draws only when the percentage changes
}

func (m *meter) clear() {
	if m.bar != nil {
		_ = m.bar.Clear()
		m.bar = nil
	}
}

// pause clears the line, and keeps it clear until resume is called. A nil meter does nothing.
func (m *meter) pause() (resume func()) {
	if m == nil {
		return func() {}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.paused++
	m.clear()
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.paused--
	}
}

func (m *meter) stop() {
	m.pause()
	close(m.stopped)
}

// A meteredWriter takes the bar off the terminal while other text is written.
type meteredWriter struct {
	io.Writer
	meter *meter
}

func (w meteredWriter) Write(p []byte) (int, error) {
	defer w.meter.pause()()
	return w.Writer.Write(p)
}
