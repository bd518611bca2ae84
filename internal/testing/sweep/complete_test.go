package sweep

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// excused are the exported functions and methods that are not swept, and why.
var excused = map[string]string{
	"cuda.Open":     "it needs a card; acceltest gives the back end bad arguments where there is one",
	"cuda.NewQueue": "it needs a card, where acceltest runs on a queue too",
	"amx.Open":      "it needs a Xeon, and has no options",
	"acceltest.Run": "it is a test, which reports through a *testing.T",
}

func TestEveryExportIsSwept(t *testing.T) {
	exports, swept := exportedFunctions(t), map[string]bool{}
	for _, op := range operations() {
		swept[op.name] = true
	}
	for _, name := range exports {
		if _, ok := excused[name]; ok == swept[name] {
			t.Errorf("%s must be either swept (see operations_test.go) or excused", name)
		}
	}
	for name := range excused {
		if !slices.Contains(exports, name) {
			t.Errorf("%s is excused, but does not exist", name)
		}
	}
}

// exportedFunctions returns the likes of "mx.Quantize" and "mx.Matrix.Sub" for every public package, under any build tags.
func exportedFunctions(t *testing.T) (names []string) {
	const root = "../../.."
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || path == root:
			return err
		case entry.IsDir() && (slices.Contains([]string{"internal", "testdata", "examples"}, entry.Name()) || entry.Name()[0] == '.'):
			return fs.SkipDir
		case !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil || file.Name.Name == "main" {
			return err
		}
		for _, decl := range file.Decls {
			if f, ok := decl.(*ast.FuncDecl); ok && f.Name.IsExported() {
				name := f.Name.Name
				if f.Recv != nil {
					name = strings.TrimPrefix(types.ExprString(f.Recv.List[0].Type), "*") + "." + name
				}
				if token.IsExported(name) {
					names = append(names, file.Name.Name+"."+name)
				}
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return names
}
