package doctest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// A shell runs the steps of pages against one build of the command.
type shell struct {
	source *source
	bin    string // the head of the PATH
	help   map[string]string
}

func newShell(t *testing.T, src *source) *shell {
	if _, err := exec.LookPath("sh"); err != nil || runtime.GOOS == "windows" {
		t.Skip("the manual's commands are for a POSIX shell")
	}
	if host, err := goCommand("env", "GOHOSTARCH"); err != nil || strings.TrimSpace(host) != runtime.GOARCH {
		t.Skipf("this machine's Go does not build for %s by itself", runtime.GOARCH)
	}
	sh := &shell{source: src, bin: t.TempDir()}
	if out, err := goCommand("build", "-buildvcs=false", "-ldflags=-s", "-o", sh.bin, "./cmd/lowp"); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	if python := os.Getenv("LOWP_PYTHON"); python != "" {
		// A link would lose a virtual environment, and a bare name would find the wrapper itself.
		wrapper := fmt.Sprintf("#!/bin/sh\nexec '%s' \"$@\"\n", must(exec.LookPath(python)))
		for _, name := range []string{"python", "python3"} {
			writeFile(t, filepath.Join(sh.bin, name), wrapper)
		}
	}
	sh.help = map[string]string{}
	sh.readHelp("lowp")
	return sh
}

func goCommand(args ...string) (string, error) {
	cmd := exec.Command("go", args...)
	cmd.Dir = root
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func writeFile(t *testing.T, path, text string) {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o777); err != nil {
		t.Fatal(err)
	}
}

// script runs text in dir. The switches of the tests do not reach it, so a
// page's own "go test ./..." does not start the slow commands again.
func (sh *shell) script(dir, text string) (string, error) {
	cmd := exec.Command("sh", "-c", text)
	cmd.Dir = dir
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "LOWP_") })
	cmd.Env = append(cmd.Env, "PATH="+sh.bin+string(filepath.ListSeparator)+os.Getenv("PATH"))
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// run runs the steps of a page whose needs are met, as one script.
func (sh *shell) run(t *testing.T, p *page, snippets map[*step]string) {
	dir := t.TempDir()
	var script strings.Builder
	var steps []*step
	for _, s := range p.steps {
		if unmet := s.unmet(); len(unmet) > 0 {
			t.Logf("%s:%d: not run, for want of %s: %s", p.path, s.line, strings.Join(unmet, ", "), s.text)
			continue
		}
		// The command on the PATH is that package, built once for all pages.
		text := strings.Replace(s.text, "go run ./cmd/lowp", "lowp", 1)
		if s.isGo {
			text = snippets[s]
		}
		if inClone := len(steps) > 0 && steps[len(steps)-1].clone; len(steps) == 0 || s.clone != inClone {
			fmt.Fprintf(&script, "cd '%s' || exit\n", sh.folder(t, dir, s.clone))
		}
		if s.published {
			script.WriteString(sh.publish(t, dir))
		}
		fmt.Fprintf(&script, "{\n%s\n} > '%s/%d.out' 2>&1; echo $? > '%[2]s/%[3]d.status'\n", text, dir, len(steps))
		steps = append(steps, s)
	}
	if out, err := sh.script(dir, script.String()); err != nil || out != "" {
		p.errorf(1, "the shell gives %v: %s", err, out)
	}
	for i, s := range steps {
		status, _ := os.ReadFile(fmt.Sprintf("%s/%d.status", dir, i)) // a step that never ran has none, and fails
		output, _ := os.ReadFile(fmt.Sprintf("%s/%d.out", dir, i))
		s.judge(p, strings.TrimSpace(string(status)), string(output))
	}
}

// folder returns a page's empty folder or its copy of the repository, made on first use.
func (sh *shell) folder(t *testing.T, dir string, clone bool) string {
	if !clone {
		if err := os.MkdirAll(filepath.Join(dir, "empty"), 0o777); err != nil {
			t.Fatal(err)
		}
		return filepath.Join(dir, "empty")
	}
	dir = filepath.Join(dir, "clone")
	if _, err := os.Stat(dir); err != nil {
		for _, name := range sh.source.files {
			writeFile(t, filepath.Join(dir, name), read(name))
		}
	}
	return dir
}

// publish serves the working tree as a release from a folder, with its dependencies
// from the module cache, and returns the line that points go there.
func (sh *shell) publish(t *testing.T, dir string) string {
	proxy := filepath.Join(dir, "proxy")
	if _, err := os.Stat(proxy); err == nil {
		return ""
	}
	const commit = "git init -q && git add -A && git -c user.name=test -c user.email= commit -qm test"
	if out, err := sh.script(sh.folder(t, dir, true), commit+` && go run -C internal/release ./modzip "$PWD" v1.0.0 "$PWD/../proxy"`); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	cache := strings.TrimSpace(must(goCommand("env", "GOMODCACHE")))
	return fmt.Sprintf("export GOPROXY='file://%s,file://%s/cache/download' GOMODCACHE='%s/modules' GOBIN='%[3]s/bin' "+
		"GONOPROXY=none GOSUMDB=off GOFLAGS=-modcacherw\n", proxy, cache, dir)
}
