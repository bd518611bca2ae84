package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A listing holds the stub of each package under its file name: layout.bank.txt for
// layout/bank, and root.txt for the module's root.
type listing map[string]string

const rootFile = "root.txt"

func list(m module) (listing, error) {
	l := listing{}
	for _, p := range m.public {
		name := rootFile
		if dir, ok := strings.CutPrefix(p.PkgPath, m.path+"/"); ok {
			name = strings.ReplaceAll(dir, "/", ".") + ".txt"
		}
		text, err := stubOf(p.Types)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", p.PkgPath, err)
		}
		l[name] = text
	}
	return l, nil
}

func readListing(dir string) (listing, error) {
	entries, err := os.ReadDir(dir)
	l := listing{}
	for _, e := range entries {
		text, readErr := os.ReadFile(filepath.Join(dir, e.Name()))
		l[e.Name()], err = string(text), errors.Join(err, readErr)
	}
	return l, err
}

// write replaces the folder dir.
func (l listing) write(dir string) error {
	err := os.RemoveAll(dir)
	for name, text := range l {
		err = errors.Join(err, writeFile(filepath.Join(dir, name), text))
	}
	return err
}

// differences names the files that are not the same in both listings.
func (l listing) differences(other listing) []string {
	both := maps.Clone(l)
	maps.Copy(both, other)
	maps.DeleteFunc(both, func(name, _ string) bool { return l[name] == other[name] })
	return slices.Sorted(maps.Keys(both))
}

// writeModule makes dir a module that compiles, with the path and the requirements of like.
func (l listing) writeModule(dir string, like module) error {
	files := map[string]string{}
	for _, name := range []string{"go.mod", "go.sum"} {
		text, err := os.ReadFile(filepath.Join(like.dir, name))
		if err != nil {
			return err
		}
		files[name] = string(text)
	}
	for name, text := range l {
		folder := strings.ReplaceAll(strings.TrimSuffix(name, ".txt"), ".", "/")
		if name == rootFile {
			folder = "."
		}
		files[filepath.Join(folder, "api.go")] = withBodies(text)
	}
	var err error
	for name, text := range files {
		err = errors.Join(err, writeFile(filepath.Join(dir, name), text))
	}
	return err
}

func writeFile(path, text string) error {
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(text), 0o666))
}
