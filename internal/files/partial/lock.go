package partial

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"
)

// A folder's lock is a file that only one process can create. That works on every
// system and over NFS, and cannot clash with a script's own flock on the folder.
const lockName = ".lowp-lock.partial"

// staleAfter is how long a lock may go untouched before it is taken for that of a killed run.
var staleAfter = 10 * time.Second

// Lock waits until no other run of lowp is renaming files in the folders, so that
// files that belong together all come from one run.
func Lock(dirs ...string) (unlock func(), err error) {
	var paths []string
	for _, dir := range dirs {
		if dir, err = realPath(dir); err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(paths, func(path string) bool { return sameFile(filepath.Dir(path), dir) }) {
			paths = append(paths, filepath.Join(dir, lockName))
		}
	}
	slices.Sort(paths) // so that two runs cannot each hold what the other waits for
	var held []func()
	unlock = func() {
		for _, release := range held {
			release()
		}
	}
	for _, path := range paths {
		release, err := acquire(path)
		if err != nil {
			unlock()
			return nil, err
		}
		held = append(held, release)
	}
	return unlock, nil
}

// realPath returns the one name that every run has for a folder.
func realPath(dir string) (string, error) {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return "", err
	}
	return filepath.Abs(dir)
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func acquire(path string) (release func(), err error) {
	var touched time.Time // by the holder's clock, which need not agree with ours
	for since := time.Now(); ; time.Sleep(time.Millisecond) {
		lock, err := Create(path)
		if err == nil {
			return hold(lock), nil
		}
		// Windows denies access to a file that is being deleted.
		if busy := errors.Is(err, fs.ErrExist) || runtime.GOOS == "windows" && errors.Is(err, fs.ErrPermission); !busy {
			return nil, err
		}
		if info, err := os.Lstat(path); err == nil && !info.ModTime().Equal(touched) {
			touched, since = info.ModTime(), time.Now()
		}
		if time.Since(since) > staleAfter {
			if os.Remove(path) != nil { // another user's, perhaps; it guards nothing
				return func() {}, nil
			}
			since = time.Now()
		}
	}
}

// hold touches a lock until it is released.
func hold(lock *Entry) (release func()) {
	done, tick := make(chan struct{}), time.Tick(staleAfter/4)
	go func() {
		for {
			select {
			case <-done:
				return
			case now := <-tick:
				_ = os.Chtimes(lock.Path, now, now) // at worst, another run stops waiting
			}
		}
	}()
	return func() {
		close(done)
		_ = lock.Remove() // if that fails, the next run finds it stale
	}
}
