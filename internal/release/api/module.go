package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
)

// A module is the packages of a Go module that other modules can import.
type module struct {
	dir, path string
	public    []*packages.Package
}

// environment fixes the platform, so that every machine sees the same constants and files.
func environment() []string {
	return append(os.Environ(), "GOOS=linux", "GOARCH=amd64", "CGO_ENABLED=0", "GOWORK=off")
}

func load(dir string) (module, error) {
	// From source: in export data, the compiler gives some results names of its own.
	mode := packages.NeedName | packages.NeedFiles | packages.NeedSyntax | packages.NeedTypes | packages.NeedModule
	all, err := packages.Load(&packages.Config{Dir: dir, Env: environment(), Mode: mode}, "./...")
	if err != nil {
		return module{}, err
	}
	m := module{dir: dir}
	for _, p := range all {
		for _, e := range p.Errors {
			err = errors.Join(err, e)
		}
		if err == nil && p.Name != "main" && len(p.GoFiles) > 0 && !isInternal(p.PkgPath) && !isExample(p) {
			m.path, m.public = p.Module.Path, append(m.public, p)
		}
	}
	if err == nil && len(m.public) == 0 {
		err = fmt.Errorf("%s has no public package", dir)
	}
	return m, err
}

func isInternal(path string) bool { return slices.Contains(strings.Split(path, "/"), "internal") }

func isExample(p *packages.Package) bool {
	return strings.HasPrefix(p.PkgPath, p.Module.Path+"/examples/")
}
