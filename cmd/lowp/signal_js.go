package main

import "os"

// catchSignals returns a channel on which nothing comes, as JavaScript sends no signals.
func catchSignals() <-chan os.Signal { return nil }
