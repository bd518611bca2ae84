package doctest

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// outsiders are the packages of other modules that a page may name.
var outsiders = map[string]string{
	"cmp": "cmp", "context": "context", "errors": "errors", "fmt": "fmt", "log": "log", "math": "math", "os": "os",
	"slices": "slices", "strconv": "strconv", "testing": "testing",
	"float16": "github.com/x448/float16", "rapid": "pgregory.net/rapid",
}

const prelude = `package snippets

import "context"

var ctx = context.Background()

func mustBeNil(err error) {
	if err != nil {
		panic(err)
	}
}
`

var (
	printPattern    = regexp.MustCompile(`(?m)^\s*fmt\.Println\(.*\) +// (.*)$`)
	testFuncPattern = regexp.MustCompile(`(?m)^func (Test\w+)`)
)

// buildSnippets compiles the Go blocks of all pages into one test binary, and
// returns the shell command that runs each.
func (sh *shell) buildSnippets(t *testing.T, pages []*page) (map[*step]string, error) {
	dir := t.TempDir()
	binary, files := filepath.Join(dir, "snippets"), []string{filepath.Join(dir, "prelude_test.go")}
	writeFile(t, files[0], prelude)
	commands := map[*step]string{}
	for _, p := range pages {
		for _, s := range p.steps {
			if !s.isGo {
				continue
			}
			name := fmt.Sprint("TestSnippet", len(files))
			code := fmt.Sprintf("func %s(*testing.T) {\n//line %s:%d\n%s\n}", name, p.path, s.line, s.text)
			if m := testFuncPattern.FindStringSubmatch(s.text); m != nil {
				name, code = m[1], fmt.Sprintf("//line %s:%d\n%s", p.path, s.line, s.text)
			}
			file, err := sh.completeFile(code)
			if err != nil {
				return nil, err
			}
			files = append(files, filepath.Join(dir, fmt.Sprint(len(files), "_test.go")))
			writeFile(t, files[len(files)-1], file)
			commands[s] = fmt.Sprintf("'%s' -test.run '^%s$'", binary, name)
			s.showsOutput = true
			for _, m := range printPattern.FindAllStringSubmatch(s.text, -1) {
				s.output = append(s.output, m[1])
			}
			s.output = append(s.output, "PASS")
		}
	}
	if out, err := goCommand(append([]string{"test", "-c", "-cover=false", "-vet=off", "-ldflags=-s", "-o", binary}, files...)...); err != nil {
		return nil, fmt.Errorf("%w\n%s", err, out)
	}
	return commands, nil
}

// completeFile adds to declarations what the pages leave out: imports and checks of errors.
func (sh *shell) completeFile(code string) (string, error) {
	const header = "package snippets\n"
	file, err := parser.ParseFile(token.NewFileSet(), "", header+code, 0)
	if err != nil {
		return "", err
	}
	imports, checks := map[string]bool{}, []int{}
	ast.Inspect(file, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.SelectorExpr:
			if x, ok := n.X.(*ast.Ident); ok && sh.source.importPath(x.Name) != "" {
				imports[sh.source.importPath(x.Name)] = true
			}
		case *ast.BlockStmt:
			for i, statement := range n.List {
				if setsErr(statement) && (i+1 == len(n.List) || setsErr(n.List[i+1]) || !mentionsErr(n.List[i+1])) {
					checks = append(checks, int(statement.End()-file.FileStart)-len(header))
				}
			}
		}
		return true
	})
	slices.Sort(checks)
	for _, at := range slices.Backward(checks) {
		code = code[:at] + "; mustBeNil(err)" + code[at:]
	}
	for _, path := range slices.Sorted(maps.Keys(imports)) {
		code = fmt.Sprintf("import %q\n%s", path, code)
	}
	return header + strings.TrimSpace(code) + "\n", nil
}

func setsErr(statement ast.Stmt) bool {
	assignment, ok := statement.(*ast.AssignStmt)
	return ok && mentionsErr(assignment.Lhs[len(assignment.Lhs)-1])
}

func mentionsErr(node ast.Node) bool {
	for n := range ast.Preorder(node) {
		if name, ok := n.(*ast.Ident); ok && name.Name == "err" {
			return true
		}
	}
	return false
}
