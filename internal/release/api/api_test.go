package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const source = `package m

const Third = 1.0 / 3

type Mode uint8

const (
	Nearest Mode = iota; Up; Down
)

type Options struct {
	Rows int ` + "`json:\"rows\"`" + `
	Workers int
	hidden bool
}

func (Options) Check() error { return nil }

type Backend interface{ Name() string }

type Rule interface{ apply() }

func (Mode) apply() {}

type Number interface{ float32 | ~uint8 }

func To[T Number](x T) T { return x }

func Mul(a, b float32) {}
`

func put(t *testing.T, root, name, text string) {
	t.Helper()
	if err := writeFile(filepath.Join(root, name), text); err != nil {
		t.Fatal(err)
	}
}

// expect runs a verb, and wants an error that holds the given text, or none if that is empty.
func expect(t *testing.T, root, verb, want string) {
	t.Helper()
	if err := run(root, verb); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Fatalf("%s: got %v, want %q", verb, err, want)
	}
}

func releasedModule(t *testing.T) (root string) {
	root = t.TempDir()
	put(t, root, "go.mod", "module example.com/m\n\ngo 1.26.0\n")
	put(t, root, "go.sum", "")
	put(t, root, "m.go", source)
	put(t, root, "a/b/b.go", "package b\n\nimport \"example.com/m\"\n\nvar Default m.Options\n")
	put(t, root, "internal/c/c.go", "package c\n\ntype T int\n")
	put(t, root, "cmd/d/d.go", "package main\n\nfunc main() {}\n")
	expect(t, root, "release", "")
	return root
}

func TestBreaksFailAndCannotBeRecorded(t *testing.T) {
	root := releasedModule(t)
	for _, c := range []struct{ old, new, want string }{
		{"func Mul", "func mul", "Mul: removed"},
		{"a, b float32", "a, b float64", "Mul: changed"},
		{"Name() string", "Name() string; Close()", "Backend.Close: added"},
		{"Workers int", "", "Options.Workers: removed"},
		{"Up; Down", "Down; Up", "Down: value changed from 2 to 1"},
		{"1.0 / 3", "0.3333333333333333", "Third: value changed"},
		{"(Options) Check", "(*Options) Check", "Options.Check: removed"},
		{"hidden bool", "hidden []bool", "old is comparable"},
		{"func (Mode) apply() {}", "", "no longer implements Rule"},
		{"Mode uint8", "Mode uint16", "m.Mode is a uint8"},
		{`"rows"`, `"height"`, "m.Options.Rows has the tag"},
		{"~uint8", "uint8", "m.Number admits ~uint8"},
	} {
		put(t, root, "m.go", strings.Replace(source, c.old, c.new, 1))
		expect(t, root, "record", c.want)
		expect(t, root, "check", c.want)
	}
	put(t, root, "m.go", source)
	expect(t, root, "check", "")
	put(t, root, "a/b/b.go", "package main\n\nfunc main() {}\n")
	expect(t, root, "check", "Default: removed")
}

func TestAdditionsPassOnceRecorded(t *testing.T) {
	root := releasedModule(t)
	promised, _ := readListing(filepath.Join(root, releasedDir))
	put(t, root, "m.go", strings.NewReplacer("Down", "Down; Odd", "hidden", "Seed int; secret", "~uint8", "~uint8 | int").Replace(source))
	put(t, root, "e/e.go", "package e\n\nfunc New() {}\n")
	expect(t, root, "check", "out of date in e.txt, root.txt")
	expect(t, root, "record", "")
	expect(t, root, "check", "")
	if after, _ := readListing(filepath.Join(root, releasedDir)); len(promised) != 2 || after.differences(promised) != nil {
		t.Errorf("the released listing was\n%v\nand is\n%v", promised, after)
	}
}

func TestTheReleasedListingIsRequired(t *testing.T) {
	root := releasedModule(t)
	if err := os.RemoveAll(filepath.Join(root, releasedDir)); err != nil {
		t.Fatal(err)
	}
	expect(t, root, "record", "released")
}

func TestHiddenTypesAreRefused(t *testing.T) {
	root := releasedModule(t)
	for text, want := range map[string]string{
		"import \"example.com/m/internal/c\"\n\nvar V c.T": "from an internal package",
		"type t int\n\nvar V t":                            "does not describe the code",
		"type t int\n\nfunc F(t) {}":                       "unexported type",
		"type t struct{ F int }\n\ntype T struct{ t }":     "T.F: added",
	} {
		put(t, root, "more.go", "package m\n\n"+text+"\n")
		expect(t, root, "release", want)
	}
}
