package outfile

import (
	"cmp"
	"errors"
	"io"
	"math"
	"os"
	"sync"

	"github.com/lowp/lowp/internal/files/partial"
)

// redirected holds an io.Writer for each name that was given to [Redirect].
var redirected sync.Map

// Redirect sends the output of the given name to w instead of a file, until undo is
// called. It is how the command gives "-" a meaning that the library's paths do not have.
func Redirect(name string, w io.Writer) (undo func()) {
	redirected.Store(name, w)
	return func() { redirected.Delete(name) }
}

// IsRedirected reports whether [Redirect] holds for a name.
func IsRedirected(name string) bool {
	_, ok := redirected.Load(name)
	return ok
}

// newStream starts an output for a pipe or a device. It is built in a scratch file,
// since its parts come in any order and a failure should send nothing.
func newStream(name string) (*File, error) {
	temp, err := partial.Scratch()
	if err != nil {
		return nil, failure(name+" by way of "+os.TempDir(), err)
	}
	return &File{name: name, target: name, stream: true, temp: temp}, nil
}

// feedStreams sends each stream its content. They go side by side, so that one reader
// may take two pipes in either order.
func feedStreams(files []*File) error {
	errs := make([]error, len(files))
	var feeders sync.WaitGroup
	for i, f := range files {
		if f.stream {
			feeders.Go(func() { errs[i] = failure(f.name, f.feed()) })
		}
	}
	feeders.Wait()
	return cmp.Or(errs...)
}

func (f *File) feed() error {
	content := io.NewSectionReader(f.temp.File, 0, math.MaxInt64)
	if w, ok := redirected.Load(f.name); ok {
		_, err := io.Copy(w.(io.Writer), content)
		return err
	}
	out, err := os.OpenFile(f.name, os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, content)
	return errors.Join(err, out.Close())
}
