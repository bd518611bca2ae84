// Package outdir writes folders of files, all or none.
//
// The files are built under a hidden name. A new folder then takes one rename.
// One that exists is kept, since it may be a mount point or a shell's working
// folder. In it the files replace those of an earlier run, which its manifests
// list, and nothing else.
package outdir

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/outfile"
	"github.com/lowp/lowp/internal/files/partial"
)

// Manifest is the name of the file that lists the files in and below its folder.
const Manifest = "manifest.json"

// The two folders in the hidden one.
const (
	built    = "new"
	replaced = "old"
)

// A Dir is a folder under construction. Defer Discard, fill it, then Commit.
type Dir struct {
	path    string
	exists  bool
	restart func(string) (*Dir, error) // the function that made it
	hidden  *partial.Entry             // in path if that exists, so that a mount point will do
}

// Create starts the files that Commit will put in the folder path.
func Create(path string) (*Dir, error) {
	if path == "" {
		return nil, fmt.Errorf("%w: the output's name is empty", lowp.ErrOption)
	}
	if outfile.IsRedirected(path) {
		return nil, fmt.Errorf("cannot write %s: %w: the output is a folder, which standard output cannot carry", path, lowp.ErrOption)
	}
	d := &Dir{path: filepath.Clean(path), restart: Create}
	nearest := d.path
	for missing(nearest) && nearest != filepath.Dir(nearest) {
		nearest = filepath.Dir(nearest)
	}
	d.exists = nearest == d.path
	var err error
	if d.hidden, err = partial.Mkdir(nearest); err != nil {
		return nil, d.failure(cmp.Or(errors.Unwrap(err), err)) // without the hidden name
	}
	if err := os.Mkdir(d.Path(""), 0o777); err != nil {
		d.Discard()
		return nil, d.failure(err)
	}
	return d, nil
}

// CreateEmpty is [Create] for files that must not be mixed with others. The
// folder may hold only what a killed run left hidden.
func CreateEmpty(path string) (*Dir, error) {
	entries, _ := os.ReadDir(path) // Create reports a folder that cannot be used
	for _, entry := range entries {
		if !partial.IsHidden(entry.Name()) {
			return nil, fmt.Errorf("cannot write %s: %w: the folder exists and is not empty", path, lowp.ErrOption)
		}
	}
	d, err := Create(path)
	if err == nil {
		d.restart = CreateEmpty
	}
	return d, err
}

func missing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// Path returns where to write the entry called name until Commit.
func (d *Dir) Path(name string) string { return filepath.Join(d.hidden.Path, built, name) }

// Commit puts the files in place, and makes any folders above them. It changes
// nothing if a file is in the way that no earlier run left as it is.
func (d *Dir) Commit() error {
	defer d.Discard()
	if !d.exists {
		err := partial.Publish(d.path, func() error {
			return cmp.Or(os.MkdirAll(filepath.Dir(d.path), 0o777), os.Rename(d.Path(""), d.path))
		})
		if !errors.Is(err, fs.ErrExist) || missing(d.path) { // a link that leads nowhere exists and is missing
			return d.failure(err)
		}
		return d.joinOtherRun()
	}
	unlock, err := partial.Lock(d.path)
	if err != nil {
		return d.failure(err)
	}
	defer unlock()
	return d.failure(merge(d.path, filepath.Base(d.hidden.Path)))
}

// joinOtherRun commits to a folder that another run has made meanwhile, as if this one had begun later.
func (d *Dir) joinOtherRun() error {
	later, err := d.restart(d.path)
	if err != nil {
		return err
	}
	defer later.Discard()
	if err := cmp.Or(os.Remove(later.Path("")), os.Rename(d.Path(""), later.Path(""))); err != nil {
		return d.failure(err)
	}
	return later.Commit()
}

// Discard removes what has not been committed. After Commit it does nothing.
func (d *Dir) Discard() { _ = d.hidden.Remove() }

func (d *Dir) failure(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot write %s: %w", d.path, err)
}
