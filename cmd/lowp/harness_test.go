package main

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cmd/lowp/internal/matarg"
	"github.com/lowp/lowp/tensorio"
)

// A result is what a command line did.
type result struct {
	status         int
	stdout, stderr string
}

// run executes a command line in this process. Tests that use files call
// t.Chdir(t.TempDir()) first and name them plainly.
func run(t *testing.T, args ...string) result {
	t.Helper()
	var stdout, stderr strings.Builder
	status := execute(t.Context(), args, &stdout, &stderr)
	return result{status, stdout.String(), stderr.String()}
}

// mustRun requires success and returns the standard output.
func mustRun(t *testing.T, args ...string) string {
	t.Helper()
	r := run(t, args...)
	if r.status != exitOK || r.stderr != "" {
		t.Fatalf("lowp %s: status %d: %s%s", strings.Join(args, " "), r.status, r.stdout, r.stderr)
	}
	return r.stdout
}

// mustFail requires exit status 2 and a message that contains want.
func mustFail(t *testing.T, want string, args ...string) {
	t.Helper()
	if r := run(t, args...); r.status != exitError || !strings.Contains(r.stderr, want) {
		t.Errorf("lowp %s: status %d and message %q, want 2 and %q", strings.Join(args, " "), r.status, r.stderr, want)
	}
}

// runJSON requires success under --json and decodes the report.
func runJSON[T any](t *testing.T, args ...string) T {
	t.Helper()
	var report T
	out := mustRun(t, append(args[:len(args):len(args)], "--json")...)
	if err := json.Unmarshal([]byte(out), &report); err != nil {
		t.Fatalf("%v in\n%s", err, out)
	}
	return report
}

// saveMatrix writes m in the format that the extension of path picks.
func saveMatrix(t *testing.T, path string, m lowp.Matrix) {
	t.Helper()
	if err := tensorio.Save(path, "x", m, nil); err != nil {
		t.Fatal(err)
	}
}

// loadMatrix reads a matrix argument.
func loadMatrix(t *testing.T, arg string) lowp.Matrix {
	t.Helper()
	m, err := matarg.ReadMatrix(t.Context(), arg)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func writeFile(t *testing.T, path string, data []byte) {
	t.Helper()
	if err := os.WriteFile(path, data, 0o666); err != nil {
		t.Fatal(err)
	}
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}
