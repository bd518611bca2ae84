package outdir

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A tree is the content of each file, by its name with slashes.
type tree map[string]string

// withManifest returns files of the form CASE/FILE, and their manifest.
func withManifest(format string, files tree) tree {
	var cases []string
	for _, name := range slices.Sorted(maps.Keys(files)) {
		cases = append(cases, fmt.Sprintf(`{"name":%q,"files":[{"name":%q,"sha256":"%x"}]}`,
			path.Dir(name), path.Base(name), sha256.Sum256([]byte(files[name]))))
	}
	return union(files, tree{Manifest: fmt.Sprintf(`{"format":%q,"cases":[%s]}`, format, strings.Join(cases, ","))})
}

func union(a, b tree) tree {
	all := maps.Clone(a)
	maps.Copy(all, b)
	return all
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func plant(t *testing.T, dir string, files tree) {
	t.Helper()
	for name, content := range files {
		name = filepath.Join(dir, name)
		check(t, os.MkdirAll(filepath.Dir(name), 0o777))
		check(t, os.WriteFile(name, []byte(content), 0o666))
	}
}

func write(t *testing.T, dir string, files tree) error {
	t.Helper()
	d, err := Create(dir)
	if err != nil {
		return err
	}
	plant(t, d.Path(""), files)
	return d.Commit()
}

func mustHold(t *testing.T, dir string, want tree) {
	t.Helper()
	got := tree{}
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() && !strings.HasSuffix(name, ".partial") {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, name))
		got[name] = string(content)
		return err
	}))
	if !maps.Equal(got, want) {
		t.Errorf("%s holds %v, want %v", dir, got, want)
	}
}

func TestMakesParentsOnlyOnCommit(t *testing.T) {
	t.Chdir(t.TempDir())
	d, err := Create("a/b/c/")
	check(t, err)
	d.Discard()
	if left, _ := os.ReadDir("."); len(left) != 0 {
		t.Errorf("a discarded folder left %v", left)
	}
	check(t, write(t, "a/b/c/", tree{"x": "1"}))
	mustHold(t, ".", tree{"a/b/c/x": "1"})
	for _, dir := range []string{"", "a/b/c/x", "a/b/c/x/y"} {
		if _, err := Create(dir); err == nil || strings.Contains(err.Error(), "partial") {
			t.Errorf("Create(%q): %v", dir, err)
		}
	}
}

func TestReplacesOnlyAnEarlierRun(t *testing.T) {
	t.Chdir(t.TempDir())
	before, err := os.Stat(".")
	check(t, err)
	check(t, write(t, ".", withManifest("f", tree{"one/a": "1", "one/b": "2", "one/edited": "3", "gone/a": "4"})))
	mine := tree{"notes": "5", "one/got": "6", "one/edited": "7"}
	plant(t, ".", union(mine, tree{"two/same": "8"}))
	second := withManifest("f", tree{"one/a": "9", "two/same": "8"})
	for range 2 {
		check(t, write(t, ".", second))
		mustHold(t, ".", union(second, mine))
	}
	if after, err := os.Stat("."); err != nil || !os.SameFile(before, after) || !missing("gone") {
		t.Errorf("the folder was replaced, or an empty case's was kept: %v", err)
	}
}

func TestRefusesToLoseFiles(t *testing.T) {
	first := withManifest("f", tree{"one/a": "1"})
	for name, there := range map[string]tree{
		"a file of the user's":  {"one/a": "mine"},
		"an edited file":        union(first, tree{"one/a": "mine"}),
		"a folder for a file":   {"one/a/x": "mine"},
		"another manifest":      {Manifest: `{"name":"app"}`},
		"a manifest of no JSON": {Manifest: "?"},
		"another suite":         withManifest("g", tree{"two/a": "1"}),
	} {
		dir := t.TempDir()
		plant(t, dir, there)
		if err := write(t, dir, withManifest("f", tree{"one/a": "2", "new/a": "3"})); !errors.Is(err, fs.ErrExist) {
			t.Errorf("%s: %v", name, err)
		}
		mustHold(t, dir, there)
	}
}

func TestManifestCannotReachOutside(t *testing.T) {
	t.Chdir(t.TempDir())
	plant(t, "out", withManifest("f", tree{"../kept": "1"}))
	next := withManifest("f", tree{})
	check(t, write(t, "out", next))
	mustHold(t, ".", tree{"kept": "1", "out/" + Manifest: next[Manifest]})
}

func TestFailedMoveIsTakenBack(t *testing.T) {
	dir := t.TempDir()
	plant(t, dir, tree{"a": "1"})
	root, err := os.OpenRoot(dir)
	check(t, err)
	if err := (folder{Root: root}).apply([]move{{"a", "b"}, {"absent", "c"}}); err == nil {
		t.Error("moving a missing file succeeded")
	}
	check(t, root.Close())
	mustHold(t, dir, tree{"a": "1"})
}

func TestCreateEmpty(t *testing.T) {
	t.Chdir(t.TempDir())
	_, err := CreateEmpty(".") // and is killed
	check(t, err)
	d, err := CreateEmpty(".")
	check(t, err)
	plant(t, d.Path(""), tree{"x": "1"})
	check(t, d.Commit())
	if _, err := CreateEmpty("."); err == nil || missing("x") {
		t.Error("the working folder lacks its file, or was accepted with it")
	}
}

func TestTwoRunsThatMakeOneFolderTakeTurns(t *testing.T) {
	first, second := withManifest("f", tree{"a/x": "1", "a/y": "1"}), withManifest("f", tree{"a/x": "2"})
	for _, mustBeEmpty := range []bool{false, true} {
		t.Chdir(t.TempDir())
		create, want := Create, second
		if mustBeEmpty {
			create, want = CreateEmpty, first
		}
		d, err := create("out")
		check(t, errors.Join(err, write(t, "out", first)))
		plant(t, d.Path(""), second)
		if err := d.Commit(); (err != nil) != mustBeEmpty {
			t.Errorf("the later run gave %v", err)
		}
		mustHold(t, "out", want)
	}
}
