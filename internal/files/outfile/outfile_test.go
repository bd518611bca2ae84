package outfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lowp/lowp/internal/files/partial"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantEntries(t *testing.T, want ...string) {
	t.Helper()
	entries, err := os.ReadDir(".")
	check(t, err)
	if !slices.EqualFunc(entries, want, func(e os.DirEntry, name string) bool { return e.Name() == name }) {
		t.Errorf("the folder holds %v, want %v", entries, want)
	}
}

func wantContent(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s holds %q, %v; want %q", path, got, err, want)
	}
}

func TestOldFileSurvivesUntilCommit(t *testing.T) {
	t.Chdir(t.TempDir())
	check(t, WriteFile("x", []byte("old")))
	for _, commit := range []bool{false, true} {
		f, err := Create("x")
		check(t, err)
		_, err = f.Write([]byte("new"))
		check(t, err)
		wantContent(t, "x", "old")
		if commit {
			check(t, Commit(f))
		}
		f.Discard()
		wantEntries(t, "x")
	}
	wantContent(t, "x", "new")
}

func TestOneFailureCommitsNothing(t *testing.T) {
	t.Chdir(t.TempDir())
	a, errA := Create("a")
	b, errB := Create("b")
	check(t, errors.Join(errA, errB, b.temp.File.Close())) // b can no longer reach the disk
	if err := Commit(a, b); err == nil || !strings.Contains(err.Error(), "cannot write b") {
		t.Errorf("got %v", err)
	}
	wantEntries(t)
}

func TestLinksAndPermissionsAreKept(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs Unix permissions")
	}
	t.Chdir(t.TempDir())
	check(t, errors.Join(os.WriteFile("x", nil, 0o600), os.Symlink("x", "link"), WriteFile("link", []byte("new"))))
	wantContent(t, "x", "new")
	if info, _ := os.Stat("x"); info.Mode().Perm() != 0o600 {
		t.Errorf("mode %v", info.Mode())
	}
	if !Same("x", "link") || !Same("y", "./y") || Same("x", "y") || Same("y", "z") || Same("no/y", "none/y") {
		t.Error("Same is wrong")
	}
}

func TestPipeIsFed(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs /dev/fd")
	}
	r, w, err := os.Pipe()
	check(t, err)
	check(t, errors.Join(WriteFile(fmt.Sprint("/dev/fd/", w.Fd()), []byte("data")), w.Close()))
	if got, err := io.ReadAll(r); err != nil || string(got) != "data" {
		t.Errorf("read %q, %v", got, err)
	}
}

func TestRefusedNames(t *testing.T) {
	t.Chdir(t.TempDir())
	check(t, os.Mkdir("out", 0o777))
	check(t, os.WriteFile("kept", nil, 0o444))
	for _, name := range []string{"", "-", "out", "new/", "kept"} {
		if _, err := Create(name); err == nil {
			t.Errorf("%q was accepted as a file", name)
		}
	}
	wantEntries(t, "kept", "out")
}

func TestLinkToAFileToComeIsKept(t *testing.T) {
	t.Chdir(t.TempDir())
	check(t, os.Mkdir("sub", 0o777))
	if err := errors.Join(os.Symlink("sub/second", "first"), os.Symlink("target", "sub/second"), os.Symlink("loop", "loop")); err != nil {
		t.Skip(err)
	}
	if !Same("first", "sub/target") {
		t.Error("the link and its target count as two files")
	}
	check(t, WriteFile("first", []byte("new")))
	wantContent(t, "sub/target", "new")
	if WriteFile("loop", nil) == nil {
		t.Error("a link to itself was replaced")
	}
}

func commitPair(content string) error {
	a, errA := Create("a")
	b, errB := Create("b")
	if err := errors.Join(errA, errB); err != nil {
		return err
	}
	_, errA = a.Write([]byte(content))
	_, errB = b.Write([]byte(content))
	return errors.Join(errA, errB, Commit(a, b))
}

func TestRacingPairsLeaveOneRunsFiles(t *testing.T) {
	t.Chdir(t.TempDir())
	for range 150 {
		other := make(chan error)
		go func() { other <- commitPair("first") }()
		check(t, errors.Join(commitPair("second"), <-other))
		a, err := os.ReadFile("a")
		check(t, err)
		wantContent(t, "b", string(a))
	}
}

// Another run has renamed its first file and not yet its second.
func TestAPairWaitsForAnotherRunsPair(t *testing.T) {
	t.Chdir(t.TempDir())
	unlock, err := partial.Lock(".")
	check(t, errors.Join(err, WriteFile("a", []byte("first"))))
	done := make(chan error, 1)
	go func() { done <- commitPair("second") }()
	select {
	case err := <-done:
		t.Fatalf("the second run did not wait: %v", err)
	case <-time.After(100 * time.Millisecond):
	}
	check(t, WriteFile("b", []byte("first")))
	unlock()
	check(t, <-done)
	wantContent(t, "a", "second")
	wantContent(t, "b", "second")
	wantEntries(t, "a", "b")
}

func TestAFailedRenameTakesBackTheOneBefore(t *testing.T) {
	for _, old := range [][]string{{"b"}, {"a", "b"}} {
		t.Chdir(t.TempDir())
		if len(old) > 1 {
			check(t, WriteFile("a", []byte("old")))
		}
		a, errA := Create("a")
		b, errB := Create("b")
		check(t, errors.Join(errA, errB, os.MkdirAll("b/in-the-way", 0o777)))
		if Commit(a, b) == nil {
			t.Error("a file replaced a folder")
		}
		if wantEntries(t, old...); len(old) > 1 {
			wantContent(t, "a", "old")
		}
	}
}

func TestSameFollowsTheFileSystemOnCase(t *testing.T) {
	t.Chdir(t.TempDir())
	check(t, WriteFile("lower", nil))
	if _, err := os.Stat("LOWER"); Same("a.bin", "A.bin") != (err == nil) {
		t.Errorf("Same disagrees with the file system, where LOWER gives %v", err)
	}
	defer func() { lstat = os.Lstat }()
	lstat = func(path string) (os.FileInfo, error) { return os.Lstat(strings.ToLower(path)) }
	if !Same("a.bin", "A.bin") || Same("a.bin", "B.bin") {
		t.Error("Same is wrong where case is ignored")
	}
	wantEntries(t, "lower")
}

func TestAnOpenFileWithNoNameIsFed(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs /dev/fd")
	}
	t.Chdir(t.TempDir())
	file, err := os.Create("gone")
	check(t, errors.Join(err, os.Remove("gone")))
	path := fmt.Sprint("/dev/fd/", file.Fd())
	check(t, WriteFile(path, []byte("data")))
	wantContent(t, path, "data")
	wantEntries(t)
	check(t, file.Close())
}
