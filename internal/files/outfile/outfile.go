// Package outfile writes outputs that appear whole or not at all.
//
// An output is built under a hidden name beside its final one and renamed at
// the end, so an error, a full disk or a signal never leaves part of it under
// the final name, nor damages a file that was already there.
package outfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/partial"
)

// A File is an output under construction. Defer Discard, write, then Commit.
type File struct {
	name   string // as the caller gave it
	target string // name with symbolic links followed
	stream bool   // the target is a device or a pipe, which is fed rather than replaced
	temp   *partial.Entry
}

// Create starts the file that Commit will put at path. A file that is already
// there keeps its permissions, and one that is read-only is refused. A
// symbolic link is kept, and the file goes where it points.
func Create(path string) (*File, error) {
	if path == "" {
		return nil, fmt.Errorf("%w: the output's name is empty", lowp.ErrOption)
	}
	if IsRedirected(path) {
		return newStream(path)
	}
	if path == "-" {
		return nil, fmt.Errorf("%w: the output cannot be -; for a file that is called so, write ./-", lowp.ErrOption)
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
	if exists && !isReplaceable(f.target, old) {
		return newStream(path)
	}
	if f.temp, err = partial.Create(hiddenBeside(f.target)); err != nil {
		return nil, failure(path, err)
	}
	if exists {
		_ = f.temp.File.Chmod(old.Mode().Perm()) // some file systems have no permissions
	}
	return f, nil
}

// isReplaceable reports whether a rename to target replaces the file. /dev/fd/3 can
// stand for a regular file that no longer has a name.
func isReplaceable(target string, file fs.FileInfo) bool {
	named, err := os.Stat(target)
	return err == nil && file.Mode().IsRegular() && os.SameFile(named, file) && !strings.HasPrefix(target, "/dev/fd/")
}

// Write appends p.
func (f *File) Write(p []byte) (int, error) {
	n, err := f.temp.File.Write(p)
	return n, failure(f.name, err)
}

// WriteAt writes p at an offset. Goroutines may call it at once.
func (f *File) WriteAt(p []byte, off int64) (int, error) {
	n, err := f.temp.File.WriteAt(p, off)
	return n, failure(f.name, err)
}

// Remove removes what has not been committed. After Commit it does nothing.
func (f *File) Remove() error { return f.temp.Remove() }

// Discard is [File.Remove] for a caller that has another error to report.
func (f *File) Discard() { _ = f.Remove() }

// Commit gives the files their final names, and discards them on error. All of them
// reach the disk, and pipes have taken theirs, before the first is renamed. Two runs
// that commit the same names leave the files of one run.
func Commit(files ...*File) error { return CommitContext(context.Background(), files...) }

// CommitContext is [Commit] that discards the files if ctx ends before they have reached the disk.
func CommitContext(ctx context.Context, files ...*File) error {
	var regular []*File
	for _, f := range files {
		defer f.Discard()
		if !f.stream {
			regular = append(regular, f)
		}
	}
	for _, f := range regular {
		if err := cmp.Or(f.temp.File.Sync(), f.temp.File.Close(), ctx.Err()); err != nil {
			return failure(f.name, err)
		}
	}
	if err := feedStreams(files); err != nil || len(files) == 0 {
		return err
	}
	if len(regular) > 1 {
		var dirs []string
		for _, f := range regular {
			dirs = append(dirs, dirOf(f.target))
		}
		unlock, err := partial.Lock(dirs...)
		if err != nil {
			return failure(regular[0].name, err)
		}
		defer unlock()
	}
	return partial.Publish(files[0].target, func() error { return renameAll(regular) })
}

// renameAll renames the files in order, and takes the earlier ones back if one fails.
func renameAll(files []*File) error {
	if len(files) == 0 {
		return nil
	}
	f, undo := files[0], func() error { return nil }
	if len(files) > 1 {
		kept := hiddenBeside(f.target)
		switch err := os.Link(f.target, kept); { // a file system without links keeps nothing
		case err == nil:
			defer func() { _ = os.Remove(kept) }() // undo may have moved it
			undo = func() error { return os.Rename(kept, f.target) }
		case errors.Is(err, fs.ErrNotExist):
			undo = func() error { return os.Remove(f.target) }
		}
	}
	if err := os.Rename(f.temp.Path, f.target); err != nil {
		return failure(f.name, err)
	}
	if err := renameAll(files[1:]); err != nil {
		return errors.Join(err, failure(f.name, undo()))
	}
	return nil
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
