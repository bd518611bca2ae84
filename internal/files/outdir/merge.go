package outdir

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"

	"github.com/lowp/lowp/internal/files/partial"
)

// A folder is one that exists. No name, not even one from a manifest or through
// a link, reaches outside it.
type folder struct {
	*os.Root
	built string // where the new files are
}

type move struct{ from, to string }

// merge moves the files built in dir/hidden into dir. Old manifests leave first
// and new ones come last, so that none ever stands beside the wrong files.
func merge(dir, hidden string) (err error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, root.Close()) }()
	f := folder{root, path.Join(hidden, built)}
	manifests, files, err := f.newFiles()
	if err != nil {
		return err
	}
	old, err := f.replaceable(manifests, files)
	if err != nil {
		return err
	}
	var moves []move
	for i, name := range old {
		moves = append(moves, move{name, path.Join(hidden, replaced, strconv.Itoa(i))})
	}
	for _, name := range slices.Concat(files, manifests) {
		moves = append(moves, move{path.Join(f.built, name), name})
	}
	if err := partial.Publish(dir, func() error { return f.apply(moves) }); err != nil {
		return err
	}
	for _, name := range old {
		if parent := path.Dir(name); parent != "." {
			_ = f.Remove(parent) // the folder of a case that is gone, if it is now empty
		}
	}
	return nil
}

func (f folder) newFiles() (manifests, files []string, err error) {
	err = fs.WalkDir(f.FS(), f.built, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || entry.IsDir():
		case entry.Name() == Manifest:
			manifests = append(manifests, name[len(f.built)+1:])
		default:
			files = append(files, name[len(f.built)+1:])
		}
		return err
	})
	return manifests, files, err
}

// replaceable returns the files that are to go: the manifests of an earlier run,
// whatever they list that is unchanged, and any that a new file only repeats.
func (f folder) replaceable(manifests, files []string) ([]string, error) {
	old := slices.DeleteFunc(slices.Clone(manifests), f.lacks)
	listed := map[string]string{}
	for _, name := range old {
		before, err := f.readListing(name)
		now, newErr := f.readListing(path.Join(f.built, name))
		if cmp.Or(err, newErr) != nil || before.Format != now.Format {
			return nil, inTheWay(name, "is not from an earlier run of this command")
		}
		before.collect(path.Dir(name), listed)
	}
	for _, name := range files {
		if !f.lacks(name) {
			sum := f.checksum(name)
			if sum == "" || sum != listed[name] && sum != f.checksum(path.Join(f.built, name)) {
				return nil, inTheWay(name, "is not as an earlier run left it")
			}
			old = append(old, name)
		}
		delete(listed, name)
	}
	for name, sum := range listed {
		if sum != "" && f.checksum(name) == sum {
			old = append(old, name)
		}
	}
	return old, nil
}

func inTheWay(name, why string) error {
	return fmt.Errorf("%w: %s %s; remove it, or choose another folder", fs.ErrExist, name, why)
}

// Listed returns the files in dir that its manifest lists, which a new run may replace.
func Listed(dir string) (paths []string) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil
	}
	defer func() { _ = root.Close() }()                    // it was only read
	earlier, _ := folder{Root: root}.readListing(Manifest) // one that cannot be read replaces nothing
	sums := map[string]string{}
	earlier.collect(dir, sums)
	return slices.Collect(maps.Keys(sums))
}

// A listing is what the manifests of all formats have in common.
type listing struct {
	Format string
	Name   string // of a case's folder
	Files  []struct{ Name, SHA256 string }
	Cases  []listing
}

func (f folder) readListing(name string) (l listing, err error) {
	text, err := f.ReadFile(name)
	if err == nil {
		err = json.Unmarshal(text, &l)
	}
	return l, err
}

// collect adds each file's checksum to sums.
func (l listing) collect(dir string, sums map[string]string) {
	for _, file := range l.Files {
		sums[path.Join(dir, file.Name)] = file.SHA256
	}
	for _, c := range l.Cases {
		c.collect(path.Join(dir, c.Name), sums)
	}
}

func (f folder) lacks(name string) bool {
	_, err := f.Lstat(name)
	return errors.Is(err, fs.ErrNotExist)
}

// checksum returns the SHA-256 of a regular file that can be read, and else "".
func (f folder) checksum(name string) string {
	if info, err := f.Lstat(name); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := f.Open(name)
	if err != nil {
		return ""
	}
	sum := sha256.New()
	if _, err := io.Copy(sum, file); errors.Join(err, file.Close()) != nil {
		return ""
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// apply makes the moves in order, and takes them back if one fails.
func (f folder) apply(moves []move) error {
	for i, m := range moves {
		err := f.MkdirAll(path.Dir(m.to), 0o777)
		if err == nil {
			err = f.Rename(m.from, m.to)
		}
		if err != nil {
			for _, done := range slices.Backward(moves[:i]) {
				err = errors.Join(err, f.Rename(done.to, done.from))
			}
			return err
		}
	}
	return nil
}
