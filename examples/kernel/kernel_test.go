package main

import (
	"errors"
	"os"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/golden"
)

// prepare makes the case in a new working folder, and runs a kernel on it.
func prepare(t *testing.T, kernel string) {
	t.Chdir(t.TempDir())
	for _, args := range [][]string{{"make", "case"}, {kernel, "case", "got.bin"}} {
		if _, err := step(t.Context(), args...); err != nil {
			t.Fatal(err)
		}
	}
}

func TestSoundKernelPasses(t *testing.T) {
	prepare(t, "run")
	if passed, err := step(t.Context(), "check", "case", "got.bin"); !passed || err != nil {
		t.Errorf("passed is %v, with error %v", passed, err)
	}
}

func TestFaultIsTracedToTheLastTile(t *testing.T) {
	prepare(t, "run-faulty")
	report, err := check("case", "got.bin")
	if err != nil {
		t.Fatal(err)
	}
	if report.Pass || report.Outside != m%tile*n || len(report.Causes) != 1 || report.Causes[0].Kind != golden.CauseEdge {
		t.Errorf("the last %d rows should fail as an edge tile:\n%v", m%tile, report)
	}
}

func TestOutputWithoutPaddingIsAnError(t *testing.T) {
	prepare(t, "run")
	if err := os.Truncate("got.bin", 4*m*n); err != nil {
		t.Fatal(err)
	}
	if _, err := check("case", "got.bin"); !errors.Is(err, lowp.ErrShape) {
		t.Errorf("got %v, want a bad shape", err)
	}
}
