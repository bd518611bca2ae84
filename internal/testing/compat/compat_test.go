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

// checkVersion checks every sample in dir, and that it has them all and no others. When a
// later version gains a sample, exempt the earlier ones here.
func checkVersion(t *testing.T, dir string) {
	samples := maps.Clone(tensorSamples)
	maps.Copy(samples, goldenSamples)
	for _, name := range slices.Sorted(maps.Keys(samples)) {
		t.Run(name, func(t *testing.T) { samples[name](t, filepath.Join(dir, name)) })
	}
	for _, entry := range must(os.ReadDir(dir)) {
		if samples[entry.Name()] == nil {
			t.Errorf("nothing checks %s", entry.Name())
		}
	}
}

func TestStoredSamplesStillOpen(t *testing.T) {
	for _, version := range must(os.ReadDir("testdata")) {
		t.Run(version.Name(), func(t *testing.T) { checkVersion(t, filepath.Join("testdata", version.Name())) })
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
	checkVersion(t, dir)
}
