package lowp_test

import (
	"fmt"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
)

const module = "github.com/lowp/lowp"

// rows is the order of docs/architecture.md: a package imports only its parent and the rows above its own.
var rows = [][]string{
	{"internal/format"},
	{"."},
	{"internal/round", "internal/kernel"},
	{"fp8", "fp6", "fp4", "bf16"},
	{"cvt", "layout", "layout/bank"},
	{"mx"},
	{"gemm", "tensorio"},
	{"accel", "accel/cuda", "accel/amx"},
	{"golden", "golden/ascend"},
	{"checkpoint", "lowptest", "accel/acceltest"},
	{"bench/layers", "cmd/lowp", "c"},
}

func rowOf(dir string) int {
	return slices.IndexFunc(rows, func(row []string) bool { return slices.Contains(row, dir) })
}

// A graph holds the import paths in each folder of the module. It leaves out tests, and
// ignores build constraints, so that it speaks for every platform.
type graph map[string][]string

func readGraph(t *testing.T, tree fs.FS) graph {
	g := graph{}
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		if entry.IsDir() {
			if _, err := fs.Stat(tree, name+"/go.mod"); err == nil || entry.Name() == "testdata" || entry.Name()[0] == '.' {
				return fs.SkipDir
			}
		}
		if path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") {
			return nil
		}
		source, err := fs.ReadFile(tree, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.ImportsOnly)
		imports := g[path.Dir(name)]
		for _, spec := range file.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value) // the parser has checked it
			imports = append(imports, imported)
		}
		g[path.Dir(name)] = imports
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return g
}

// reach returns the folders and the outside packages that dir imports, directly or by way of
// the folders that through accepts.
func (g graph) reach(dir string, through func(dir string) bool) (folders, outside []string) {
	for queue := []string{dir}; len(queue) > 0; queue = queue[1:] {
		for _, imported := range g[queue[0]] {
			rest, ours := strings.CutPrefix(imported, module)
			if folder := path.Join(".", rest); !ours {
				outside = append(outside, imported)
			} else if !slices.Contains(folders, folder) {
				if folders = append(folders, folder); through(folder) {
					queue = append(queue, folder)
				}
			}
		}
	}
	slices.Sort(outside)
	return folders, slices.Compact(outside)
}

// offences lists the breaches of the rows. A package under internal/ with no row of its own
// passes its imports on to whatever imports it.
func (g graph) offences() (list []string) {
	for _, dir := range slices.Sorted(maps.Keys(g)) {
		folders, _ := g.reach(dir, func(dir string) bool { return rowOf(dir) < 0 })
		for _, imported := range folders {
			below := rowOf(dir) >= 0 && rowOf(imported) >= rowOf(dir) && imported != path.Dir(dir)
			if below || isExample(imported) && !isExample(dir) {
				list = append(list, fmt.Sprintf("%s may not import %s", dir, imported))
			}
		}
		if rowOf(dir) < 0 && !isInternal(dir) && !isExample(dir) {
			list = append(list, dir+" has no row")
		}
	}
	return list
}

func isInternal(dir string) bool { return strings.Contains("/"+dir, "/internal/") }
func isExample(dir string) bool  { return strings.HasPrefix(dir+"/", "examples/") }

func TestImportsFollowTheRows(t *testing.T) {
	g := readGraph(t, os.DirFS("."))
	for _, offence := range g.offences() {
		t.Error(offence)
	}
	for _, dir := range slices.Concat(rows...) {
		if _, ok := g[dir]; !ok {
			t.Errorf("%s has a row but no code", dir)
		}
	}
}

func TestArchitectureNamesEveryInternalPackage(t *testing.T) {
	page, err := os.ReadFile("docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	for dir := range readGraph(t, os.DirFS(".")) {
		_, name, internal := strings.Cut("/"+dir, "/internal/")
		if internal && !regexp.MustCompile("`(internal/)?"+name+"`").Match(page) {
			t.Errorf("docs/architecture.md does not name %s", dir)
		}
	}
}

func TestTheRowsCatchOffences(t *testing.T) {
	tree := fstest.MapFS{}
	for name, imported := range map[string]string{
		"layout/bank/a.go":    "layout",
		"gemm/a.go":           "internal/a",
		"gemm/a_test.go":      "golden",
		"cvt/a_windows.go":    "layout",
		"mx/a.go":             "internal/b",
		"internal/a/a.go":     "cvt",
		"internal/b/a.go":     "internal/c",
		"internal/c/a.go":     "gemm",
		"internal/round/a.go": "fp8",
		"golden/a.go":         "examples/a",
		"stray/a.go":          "fp8",
	} {
		tree[name] = &fstest.MapFile{Data: fmt.Appendf(nil, "package p; import %q", module+"/"+imported)}
	}
	want := []string{
		"cvt may not import layout",
		"golden may not import examples/a",
		"internal/round may not import fp8",
		"mx may not import gemm",
		"stray has no row",
	}
	if got := readGraph(t, tree).offences(); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// A program that wants only a value type gets no cgo, file format or command-line library with it.
func TestValueTypesImportLittle(t *testing.T) {
	allowed := regexp.MustCompile(`^(cmp|encoding|encoding/binary|errors|fmt|iter|maps|math(/.*)?|reflect|runtime|slices|strconv|strings|sync(/atomic)?|syscall|unicode(/utf8)?|unsafe` +
		`|github.com/x448/float16|golang.org/x/sys/cpu)$`)
	g := readGraph(t, os.DirFS("."))
	for _, dir := range rows[rowOf("fp8")] {
		_, outside := g.reach(dir, func(string) bool { return true })
		if len(outside) == 0 {
			t.Errorf("found no imports of %s", dir)
		}
		if extra := slices.DeleteFunc(outside, allowed.MatchString); len(extra) > 0 {
			t.Errorf("%s pulls in %q", dir, extra)
		}
	}
}

// Either directive would make "go install" refuse the module.
func TestGoModHasNoReplaceOrExclude(t *testing.T) {
	text, err := os.ReadFile("go.mod")
	if err != nil {
		t.Fatal(err)
	}
	if line := regexp.MustCompile(`(?m)^\s*(replace|exclude)\b.*`).Find(text); line != nil {
		t.Errorf("go.mod has %q", line)
	}
}
