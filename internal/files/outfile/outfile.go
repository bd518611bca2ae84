// Package outfile writes outputs that appear whole or not at all.
//
// An output is built under a hidden name beside its final one and renamed at
// the end, so an error, a full disk or a signal never leaves part of it under
// the final name, nor damages a file that was already there.
package outfile

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/lowp/lowp"
)

// A File is an output under construction. Defer Discard, write, then Commit.
type File struct {
	name   string // as the caller gave it
	target string // name with symbolic links followed
	stream bool   // the target is a device or a pipe, which is fed rather than replaced
	temp   *os.File
}

// Create starts the file that Commit will put at path. A file that is already
// there keeps its permissions, and one that is read-only is refused. A
// symbolic link is kept, and the file goes where it points.
func Create(path string) (*File, error) {
	if path == "" {
		return nil, fmt.Errorf("%w: the output's name is empty", lowp.ErrOption)
	}
	if path == "-" {
		return nil, fmt.Errorf("%w: the output cannot be -, since standard output carries the report; name a file", lowp.ErrOption)
	}
	f := &File{name: path, target: followLinks(path)}
	old, err := os.Stat(path)
	exists := err == nil
	if !exists && !errors.Is(err, fs.ErrNotExist) { // such as a loop of links
		return nil, failure(path, err)
	}
	if os.IsPathSeparator(path[len(path)-1]) || exists && old.IsDir() {
		return nil, failure(path, fmt.Errorf("%w: it names a folder", lowp.ErrOption))
	}
	if exists && old.Mode().Perm()&0o222 == 0 { // a rename would take no notice
		return nil, failure(path, fmt.Errorf("%w: the file is read-only", fs.ErrPermission))
	}
	if f.stream = exists && !old.Mode().IsRegular(); f.stream {
		f.temp, err = os.CreateTemp("", "lowp-*.partial")
	} else {
		f.temp, err = os.OpenFile(hiddenBeside(f.target), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o666)
	}
	if err != nil {
		return nil, failure(path, err)
	}
	if exists && !f.stream {
		_ = f.temp.Chmod(old.Mode().Perm()) // some file systems have no permissions
	}
	return f, nil
}

// Write appends p.
func (f *File) Write(p []byte) (int, error) {
	n, err := f.temp.Write(p)
	return n, failure(f.name, err)
}

// WriteAt writes p at an offset. Goroutines may call it at once.
func (f *File) WriteAt(p []byte, off int64) (int, error) {
	n, err := f.temp.WriteAt(p, off)
	return n, failure(f.name, err)
}

// Remove removes what has not been committed. After Commit it does nothing.
func (f *File) Remove() error {
	_ = f.temp.Close() // its content no longer matters
	if err := os.Remove(f.temp.Name()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Discard is [File.Remove] for a caller that has another error to report.
func (f *File) Discard() { _ = f.Remove() }

// Commit gives the files their final names. All of them reach the disk before
// the first is renamed, so a full disk leaves none. They are discarded on error.
func Commit(files ...*File) error {
	for _, f := range files {
		defer f.Discard()
	}
	for _, f := range files {
		if err := f.temp.Sync(); err != nil {
			return failure(f.name, err)
		}
	}
	for _, f := range files {
		if err := f.publish(); err != nil {
			return failure(f.name, err)
		}
	}
	return nil
}

func (f *File) publish() error {
	if !f.stream {
		if err := f.temp.Close(); err != nil {
			return err
		}
		return os.Rename(f.temp.Name(), f.target)
	}
	out, err := os.OpenFile(f.name, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, io.NewSectionReader(f.temp, 0, 1<<62))
	return errors.Join(err, out.Close())
}

// WriteFile puts data at path, whole or not at all.
func WriteFile(path string, data []byte) error {
	f, err := Create(path)
	if err != nil {
		return err
	}
	defer f.Discard()
	if _, err := f.Write(data); err != nil {
		return err
	}
	return Commit(f)
}

// Same reports whether two paths name one file, or would once it is written.
func Same(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	if errA == nil && errB == nil {
		return os.SameFile(infoA, infoB) && infoA.Mode()&fs.ModeDevice == 0
	}
	a, b = followLinks(a), followLinks(b)
	return errA != nil && errB != nil && filepath.Base(a) == filepath.Base(b) &&
		(filepath.Dir(a) == filepath.Dir(b) || Same(filepath.Dir(a), filepath.Dir(b)))
}

// followLinks is [filepath.EvalSymlinks] for a file that need not exist yet.
func followLinks(path string) string {
	const mostLinks = 255
	for range mostLinks {
		target, err := os.Readlink(path)
		if err != nil {
			break
		}
		if dir, _ := filepath.Split(path); !filepath.IsAbs(target) {
			target = dir + target // Join would cancel a ".." against a folder that may be a link
		}
		path = target
	}
	return path
}

func hiddenBeside(path string) string {
	dir, _ := filepath.Split(path)
	return dir + ".lowp-" + rand.Text()[:12] + ".partial"
}

// failure reports err under the output's final name, not its hidden one.
func failure(name string, err error) error {
	if err == nil {
		return nil
	}
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		err = e.Err
	} else if e, ok := errors.AsType[*os.LinkError](err); ok {
		err = e.Err
	}
	return fmt.Errorf("cannot write %s: %w", name, err)
}
