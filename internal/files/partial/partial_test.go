package partial

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestAbandonRemovesAllAndRefusesMore(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Cleanup(func() { abandoned = false })
	nothing := func() error { return nil }
	must(Create("file"))
	inner := filepath.Join(must(Mkdir(".")).Path, "inner")
	if err := errors.Join(os.WriteFile(inner, nil, 0o666), Publish(inner, nothing)); err != nil {
		t.Fatal(err)
	}
	if Abandon() {
		t.Error("a file in a hidden folder counts as an output")
	}
	_, err := Create("later")
	if left := must(os.ReadDir(".")); len(left) > 0 || !errors.Is(err, context.Canceled) || !errors.Is(Publish("later", nothing), context.Canceled) {
		t.Errorf("%v is left, and Create gave %v", left, err)
	}
	abandoned = false
	if Publish("output", nothing) != nil || !Abandon() {
		t.Error("an output that is in place does not count")
	}
	published.Store(false)
}

func TestLocksExcludeInAnyOrder(t *testing.T) {
	a, b := t.TempDir(), t.TempDir()
	holder := filepath.Join(a, "holder")
	var runs sync.WaitGroup
	for _, dirs := range [][]string{{a, b}, {b, a}, {a, a + "/."}} {
		runs.Go(func() {
			for range 20 {
				unlock := must(Lock(dirs...))
				if err := errors.Join(os.Mkdir(holder, 0o777), os.Remove(holder)); err != nil {
					t.Error(err)
				}
				unlock()
			}
		})
	}
	runs.Wait()
	if left := append(must(os.ReadDir(a)), must(os.ReadDir(b))...); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}

func TestAKilledRunsLockIsTakenOver(t *testing.T) {
	defer func(usual time.Duration) { staleAfter = usual }(staleAfter)
	staleAfter = 20 * time.Millisecond
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, lockName), nil, 0o666); err != nil {
		t.Fatal(err)
	}
	must(Lock(dir))()
	if left := must(os.ReadDir(dir)); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}
