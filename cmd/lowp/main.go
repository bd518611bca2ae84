// Command lowp converts, quantises, multiplies, lays out and compares
// low-precision matrices. Run "lowp help" for its commands.
package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/lowp/lowp/internal/files/partial"

	"github.com/lowp/lowp/internal/host"
)

// How long a command has to return after a signal. It gets longer once its output
// is in place, since only its report is left.
const (
	timeToStop   = 100 * time.Millisecond
	timeToReport = 5 * time.Second
)

// main runs the command on another goroutine, so that a signal ends it even in a
// loop that never looks at its context, or in a read or write that blocks.
func main() {
	host.OwnsProcess = true
	signals := catchSignals()
	ctx, cancel := context.WithCancel(context.Background())
	status := make(chan int, 1)
	go func() { status <- execute(ctx, os.Args[1:], os.Stdout, os.Stderr) }()
	select {
	case code := <-status:
		os.Exit(code)
	case <-signals:
	}
	cancel()
	wait := timeToStop
	if partial.Abandon() {
		wait = timeToReport
	}
	select {
	case code := <-status:
		os.Exit(code)
	case <-time.After(wait):
	}
	partial.Abandon()                                         // again, for a folder that the command has made anew
	time.AfterFunc(timeToStop, func() { os.Exit(exitError) }) // standard error may be blocked too
	cmd, _, _ := newRootCommand().Find(os.Args[1:])
	if isTerminal(os.Stderr) {
		fmt.Fprintln(os.Stderr) // to leave the line of the progress bar
	}
	fmt.Fprintf(os.Stderr, "%s: %v\n", cmd.CommandPath(), errInterrupted)
	os.Exit(exitError)
}
