package main

import (
	"bytes"
	"errors"
	"fmt"
	"go/types"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// compare returns an error under the given heading if apidiff, with the given flags, tells
// the code from the listing, or if the code has lost a fact that apidiff overlooks.
func compare(old listing, code module, heading string, flags ...string) (err error) {
	dir, err := os.MkdirTemp("", "api")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	if err := old.writeModule(dir, code); err != nil {
		return err
	}
	stubs, err := load(dir)
	if err != nil {
		return fmt.Errorf("the listing does not compile; does the API expose an unexported type? %w", err)
	}

	export := filepath.Join(dir, "export")
	if _, err := apidiff(dir, "-w", export, code.path); err != nil {
		return err
	}
	report, err := apidiff(code.dir, append(flags, export, code.path)...)
	if err != nil {
		return err
	}
	var changes []string
	for line := range strings.Lines(report) {
		// A command or an example is a package to apidiff, but is not listed.
		if strings.HasPrefix(line, "- ") && (!strings.HasPrefix(line, "- package ") || !strings.HasSuffix(line, ": added\n")) {
			changes = append(changes, line)
		}
	}
	kept := facts(code)
	for _, fact := range slices.Sorted(maps.Keys(facts(stubs))) {
		if !kept[fact] {
			changes = append(changes, "- no longer true: "+fact+"\n")
		}
	}
	if len(changes) > 0 {
		return fmt.Errorf("%s:\n%s", heading, strings.TrimSpace(strings.Join(changes, "")))
	}
	return nil
}

// apidiffPath builds the version of the tool that go.mod pins.
var apidiffPath = sync.OnceValues(func() (string, error) { return output(exec.Command("go", "tool", "-n", "apidiff")) })

func apidiff(dir string, args ...string) (string, error) {
	tool, err := apidiffPath()
	if err != nil {
		return "", err
	}
	cmd := exec.Command(strings.TrimSpace(tool), append([]string{"-m"}, args...)...)
	cmd.Dir, cmd.Env = dir, environment()
	return output(cmd)
}

func output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%v: %w\n%s", cmd, err, &stderr)
	}
	return string(out), nil
}

// facts states what users rely on and apidiff lets change: the width of a named number,
// which is the size of a stored code; a field's name in JSON; and the types in a constraint.
func facts(m module) map[string]bool {
	all := map[string]bool{}
	for _, p := range m.public {
		for _, obj := range exported(p.Types) {
			if _, ok := obj.(*types.TypeName); ok {
				for _, fact := range factsOf(obj.Type().Underlying()) {
					all[p.Name+"."+obj.Name()+fact] = true
				}
			}
		}
	}
	return all
}

func factsOf(t types.Type) (facts []string) {
	switch t := t.(type) {
	case *types.Basic:
		return []string{" is a " + types.Typ[t.Kind()].Name()}
	case *types.Struct:
		for i := range t.NumFields() {
			if f := t.Field(i); f.Exported() {
				facts = append(facts, fmt.Sprintf(".%s has the tag `%s`", f.Name(), t.Tag(i)))
			}
		}
	case *types.Interface:
		for embedded := range t.EmbeddedTypes() {
			facts = append(facts, admitted(types.NewTerm(false, embedded))...)
		}
	}
	return facts
}

func admitted(term *types.Term) (facts []string) {
	switch t := term.Type().Underlying().(type) {
	case *types.Interface:
		return factsOf(t)
	case *types.Union:
		for term := range t.Terms() {
			facts = append(facts, admitted(term)...)
		}
		return facts
	}
	return []string{" admits " + term.String()}
}
