package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Signals, pipes and limits need lowp in a process of its own. The test program
// becomes lowp when it is started under that name.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "lowp" {
		main()
	}
	os.Exit(m.Run())
}

// program returns the test program, or another build that LOWP_TEST_PROGRAM names.
var program = sync.OnceValues(func() (string, error) {
	self, err := os.Executable()
	self = cmp.Or(os.Getenv("LOWP_TEST_PROGRAM"), self)
	return self, errors.Join(err, (&exec.Cmd{Path: self, Args: words("lowp --version")}).Run())
})

// A process is a shell that has lowp on its PATH.
type process struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr strings.Builder
}

// shell prepares a script. If it is not done in a minute, it is killed with all that it started.
func shell(t *testing.T, script string) *process {
	t.Helper()
	self, err := program()
	if errors.Is(err, syscall.ENOEXEC) {
		t.Skip("an emulated test program cannot start itself")
	}
	bin := t.TempDir()
	if err := errors.Join(err, os.Symlink(self, filepath.Join(bin, "lowp"))); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	p := &process{Cmd: exec.CommandContext(ctx, "sh", "-c", script), t: t}
	p.Env = append(os.Environ(), "PATH="+bin+":"+os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0")
	p.Stdout, p.Stderr, p.SysProcAttr = &p.stdout, &p.stderr, &syscall.SysProcAttr{Setpgid: true}
	p.Cancel = func() error { return syscall.Kill(-p.Process.Pid, syscall.SIGKILL) }
	return p
}

func (p *process) start() *process {
	p.t.Helper()
	if err := p.Start(); err != nil {
		p.t.Fatal(err)
	}
	return p
}

func (p *process) signal(sig syscall.Signal) {
	p.t.Helper()
	if err := p.Process.Signal(sig); err != nil {
		p.t.Fatal(err)
	}
}

// wait starts the process if need be. The status is -1 if a signal killed it.
func (p *process) wait() result {
	if p.Process == nil {
		p.start()
	}
	_ = p.Wait() // the status says the same
	return result{p.ProcessState.ExitCode(), p.stdout.String(), p.stderr.String()}
}

// eventually waits for a condition.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(200 * time.Microsecond) {
		if time.Since(start) > 30*time.Second {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}
