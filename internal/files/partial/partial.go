// Package partial keeps track of the hidden files and folders in which outputs
// are built, so that a program that is told to stop can remove them all at once,
// whatever its other goroutines are doing. It also lets the runs that write to one
// folder take turns.
package partial

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// Pattern matches the name of everything that lowp hides beside an output.
const Pattern = ".lowp-*.partial"

// The process's outputs. Whatever creates or publishes one shares the gate, and
// [Abandon] takes it alone, so it comes wholly before or wholly after each such step.
var (
	gate      sync.RWMutex
	abandoned bool
	published atomic.Bool
	entries   sync.Map // the keys are the *Entry values that have not been removed
)

// An Entry is a hidden file or folder.
type Entry struct {
	Path string
	File *os.File // nil for a folder
}

func track(create func() (Entry, error)) (*Entry, error) {
	gate.RLock()
	defer gate.RUnlock()
	if abandoned {
		return nil, context.Canceled
	}
	e, err := create()
	if err != nil {
		return nil, err
	}
	entries.Store(&e, nil)
	return &e, nil
}

// Create makes a file at path, which must not exist.
func Create(path string) (*Entry, error) {
	return track(func() (Entry, error) {
		file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o666)
		return Entry{path, file}, err
	})
}

// Mkdir makes a hidden folder in dir.
func Mkdir(dir string) (*Entry, error) {
	return track(func() (Entry, error) {
		path, err := os.MkdirTemp(dir, Pattern)
		return Entry{Path: path}, err
	})
}

// Scratch makes a private file in the system's folder for temporary files. Where
// an open file can lose its name, it has none, and so outlives no crash.
func Scratch() (*Entry, error) {
	return track(func() (Entry, error) {
		file, err := os.CreateTemp("", Pattern)
		if err != nil {
			return Entry{}, err
		}
		if runtime.GOOS != "windows" && os.Remove(file.Name()) == nil {
			return Entry{File: file}, nil
		}
		return Entry{file.Name(), file}, nil
	})
}

// Remove closes and removes the entry, unless it was renamed. It may be called again.
func (e *Entry) Remove() error {
	gate.RLock()
	defer gate.RUnlock()
	defer entries.Delete(e)
	return e.remove()
}

func (e *Entry) remove() error {
	if e.File == nil { // it stays listed, since a goroutine that is still writing can make it anew
		return os.RemoveAll(e.Path)
	}
	_ = e.File.Close() // its content no longer matters
	if _, listed := entries.LoadAndDelete(e); !listed || e.Path == "" {
		return nil // by now the name may be another run's
	}
	if err := os.Remove(e.Path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Publish calls rename, which puts an output at path, unless outputs have been abandoned.
func Publish(path string, rename func() error) error {
	gate.RLock()
	defer gate.RUnlock()
	if abandoned {
		return context.Canceled
	}
	err := rename()
	if err == nil && !slices.ContainsFunc(strings.Split(filepath.ToSlash(path), "/"), IsHidden) {
		published.Store(true)
	}
	return err
}

// IsHidden reports whether a file's name matches [Pattern].
func IsHidden(name string) bool {
	hidden, _ := filepath.Match(Pattern, name) // the pattern is valid
	return hidden
}

// Abandon removes every entry and makes all later outputs fail with
// [context.Canceled]. It is for a process that is about to exit, and reports
// whether that has already put an output in place. A file that is published in a
// hidden folder does not count.
func Abandon() (tooLate bool) {
	gate.Lock()
	defer gate.Unlock()
	abandoned = true
	for e := range entries.Range {
		_ = e.(*Entry).remove() // there is nobody left to tell
	}
	return published.Load()
}
