package main

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// A sample checks the file or folder at a path.
type sample func(t *testing.T, path string)

// must is for calls that fail only if lowp can no longer read or write a sample.
func must[T any](x T, err error) T {
	if err != nil {
		panic(err)
	}
	return x
}

// checkVersion checks everything in dir, and returns the names of the samples that it lacks.
func checkVersion(t *testing.T, dir string) (lacking []string) {
	samples := maps.Clone(tensorSamples)
	maps.Copy(samples, goldenSamples)
	maps.Copy(samples, retiredSamples)
	for _, entry := range must(os.ReadDir(dir)) {
		if check := samples[entry.Name()]; check == nil {
			t.Errorf("nothing checks %s", entry.Name())
		} else {
			t.Run(entry.Name(), func(t *testing.T) { check(t, filepath.Join(dir, entry.Name())) })
		}
		delete(samples, entry.Name())
	}
	return slices.Sorted(maps.Keys(samples))
}

// A later version need keep only the samples that are new in it.
func TestStoredSamplesStillOpen(t *testing.T) {
	var lacking []string
	for _, version := range must(os.ReadDir("testdata")) {
		t.Run(version.Name(), func(t *testing.T) {
			lacking = append(lacking, checkVersion(t, filepath.Join("testdata", version.Name()))...)
		})
	}
	for _, name := range lacking {
		if len(must(filepath.Glob(filepath.Join("testdata", "*", name)))) == 0 {
			t.Errorf("no version has %s", name)
		}
	}
}

func TestANewVersionIsRightAndWrittenOnce(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	if err := writeVersion(t.Context(), dir); err != nil {
		t.Fatal(err)
	}
	if err := writeVersion(t.Context(), dir); !errors.Is(err, fs.ErrExist) {
		t.Errorf("writing it again gave %v", err)
	}
	same(t, checkVersion(t, dir), slices.Sorted(maps.Keys(retiredSamples)))
}
