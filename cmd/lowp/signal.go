//go:build !js

package main

import (
	"os"
	"os/signal"
	"syscall"
)

// catchSignals returns the signals that ask lowp to stop. They stay caught, since
// a second one that killed the process would leave partial files.
func catchSignals() <-chan os.Signal {
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(stop, syscall.SIGHUP)
	}
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a write to a closed pipe then returns an error
	return stop
}
