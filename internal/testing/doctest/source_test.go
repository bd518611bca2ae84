package doctest

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
)

const (
	module = "github.com/lowp/lowp"
	root   = "../../.."
)

// source is what the repository holds that a page can name.
type source struct {
	files    []string            // from the root, with slashes
	packages map[string]string   // the folder of each package, by name; a public one hides an internal one
	declared map[string]bool     // pkg.Name, pkg.Type.Member and Type.Member
	words    map[string]bool     // the identifiers and the words in strings; of tests, only their names
	tests    map[string][]string // the functions of each folder's tests
	switches map[string]bool     // the LOWP_ variables that something reads
}

var (
	wordPattern   = regexp.MustCompile(`\w+`)
	switchPattern = regexp.MustCompile(`LOWP_[A-Z_]+`)
	funcPattern   = regexp.MustCompile(`(?m)^func ((?:Test|Benchmark|Fuzz|Example)\w*)`)
)

func must[T any](x T, err error) T {
	if err != nil {
		panic(err)
	}
	return x
}

func read(name string) string { return string(must(os.ReadFile(filepath.Join(root, name)))) }

func exists(name string) bool {
	_, err := os.Stat(filepath.Join(root, name))
	return err == nil
}

// readSource also shows go test what the results depend on, since it cannot see what a child process reads.
func readSource() (*source, error) {
	s := &source{
		packages: map[string]string{}, declared: map[string]bool{}, words: map[string]bool{},
		tests: map[string][]string{}, switches: map[string]bool{},
	}
	return s, fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && isForeign(name):
			return fs.SkipDir
		case entry.Type().IsRegular() && name != ".git":
			s.files = append(s.files, name)
			if path.Ext(name) == ".go" && path.Dir(name) != "internal/testing/doctest" {
				return s.addGo(name, read(name))
			}
			if path.Dir(name) == "api/bindings/current" || name == ".ci/lib.sh" {
				s.addWords(read(name))
			}
		}
		return nil
	})
}

// isForeign reports whether a folder in the checkout belongs to a tool, as the peers' environment does.
func isForeign(dir string) bool {
	hidden := dir != "." && dir != ".ci" && strings.HasPrefix(path.Base(dir), ".")
	return hidden || dir == "vendor" || exists(dir+"/conda-meta") || exists(dir+"/pyvenv.cfg")
}

// addWords takes the names of the C library, of the Python package or of a script.
func (s *source) addWords(text string) {
	for _, word := range wordPattern.FindAllString(text, -1) {
		s.words[word], s.switches[word] = true, true
	}
	for _, m := range qualifiedName.FindAllStringSubmatch(text, -1) {
		s.declared[m[1]] = true
	}
}

func (s *source) addGo(name, text string) error {
	dir := path.Dir(name)
	for _, variable := range switchPattern.FindAllString(text, -1) {
		s.switches[variable] = true
	}
	if strings.HasSuffix(name, "_test.go") {
		for _, m := range funcPattern.FindAllStringSubmatch(text, -1) {
			s.tests[dir], s.words[m[1]] = append(s.tests[dir], m[1]), true
		}
		return nil
	}
	file, err := parser.ParseFile(token.NewFileSet(), name, text, parser.SkipObjectResolution)
	if err != nil {
		return err
	}
	pkg := file.Name.Name
	if s.packages[pkg] == "" || !strings.Contains(dir, "internal/") {
		s.packages[pkg] = dir
	}
	for n := range ast.Preorder(file) {
		switch n := n.(type) {
		case *ast.Ident:
			s.words[n.Name] = true
		case *ast.BasicLit:
			for _, word := range wordPattern.FindAllString(n.Value, -1) {
				s.words[word] = true
			}
		case *ast.FuncDecl:
			s.declare(pkg, receiver(n), n.Name)
		case *ast.ValueSpec:
			s.declare(pkg, "", n.Names...)
		case *ast.TypeSpec:
			s.declare(pkg, "", n.Name)
			for member := range ast.Preorder(n.Type) {
				if field, ok := member.(*ast.Field); ok {
					s.declare(pkg, n.Name.Name, field.Names...)
				}
			}
		}
	}
	return nil
}

func (s *source) declare(pkg, typ string, names ...*ast.Ident) {
	for _, name := range names {
		if typ == "" {
			s.declared[pkg+"."+name.Name] = true
		} else {
			s.declared[pkg+"."+typ+"."+name.Name], s.declared[typ+"."+name.Name] = true, true
		}
	}
}

// receiver returns the name of a method's type, or "" for a function.
func receiver(f *ast.FuncDecl) string {
	if f.Recv != nil {
		for n := range ast.Preorder(f.Recv.List[0].Type) {
			if name, ok := n.(*ast.Ident); ok {
				return name.Name
			}
		}
	}
	return ""
}

// importPath returns the path of a package that a user can import, or "".
func (s *source) importPath(name string) string {
	if dir := s.packages[name]; dir != "" && !strings.Contains(dir, "internal/") {
		return path.Join(module, dir)
	}
	return outsiders[name]
}
