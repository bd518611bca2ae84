package ascend_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/golden/ascend"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

// folderKinds has a writer and a reader for each kind of folder.
var folderKinds = map[string]struct {
	write func(ctx context.Context, dir string, seed uint32) error
	read  func(dir string) error
}{
	"matmul": {func(ctx context.Context, dir string, seed uint32) error {
		m := golden.Matmul{M: 3, N: 5, K: 40, PadK: 64, Seed: uint64(seed), A: golden.MatmulOperand{Format: mx.FP8}, B: golden.MatmulOperand{Type: lowp.BF16}}
		return second(m.Write(ctx, dir))
	}, func(dir string) error { return second(golden.ReadMatmulManifest(dir)) }},
	"tcvt": {func(ctx context.Context, dir string, seed uint32) error {
		return second(ascend.WriteTCVTSuite(ctx, dir, ascend.TCVTSuiteOptions{Seed: uint64(seed)}))
	}, func(dir string) error { return second(ascend.ReadTCVTManifest(dir)) }},
	"ltmatmul": {func(ctx context.Context, dir string, seed uint32) error {
		return second(ascend.WriteLtCases(ctx, dir, []ascend.LtCase{{Name: "x", M: 2, N: 3, K: 4, Seed: seed}}, ascend.LtRunOptions{}))
	}, func(dir string) error { return second(ascend.ReadLtManifest(dir)) }},
}

func second[T any](_ T, err error) error { return err }

// eachField visits the fields of decoded JSON, and of each array's first item.
func eachField(value any, visit func(object map[string]any, name string)) {
	switch value := value.(type) {
	case []any:
		for _, item := range value[:min(len(value), 1)] {
			eachField(item, visit)
		}
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			eachField(value[name], visit)
			visit(value, name)
		}
	}
}

func TestNoFieldOfAManifestMayBeNullOrMissing(t *testing.T) {
	for kind, k := range folderKinds {
		dir := t.TempDir()
		path := filepath.Join(dir, "manifest.json")
		err := k.write(t.Context(), dir, 1)
		text, _ := os.ReadFile(path)
		var root map[string]any
		if err := errors.Join(err, k.read(dir), json.Unmarshal(text, &root)); err != nil {
			t.Fatal(err)
		}
		if cases, ok := root["cases"].([]any); ok {
			root["cases"] = cases[:1]
		}
		eachField(root, func(object map[string]any, name string) {
			kept := object[name]
			object[name] = nil
			for _, fault := range []string{"null", "missing"} {
				text, _ := json.Marshal(root)
				if err := errors.Join(os.WriteFile(path, text, 0o666), k.read(dir)); !errors.Is(err, tensorio.ErrMalformed) {
					t.Errorf("%s with %s %s: %v", kind, name, fault, err)
				}
				delete(object, name)
			}
			object[name] = kept
		})
	}
}

func TestACancelledWriteLeavesTheOldFolder(t *testing.T) {
	for kind, k := range folderKinds {
		dir := t.TempDir()
		if err := k.write(t.Context(), dir, 1); err != nil {
			t.Fatal(err)
		}
		state := func() string {
			entries, _ := os.ReadDir(dir)
			text, _ := os.ReadFile(filepath.Join(dir, "manifest.json"))
			return fmt.Sprint(entries, string(text))
		}
		before := state()
		ctx, cancel := context.WithCancel(t.Context())
		err := k.write(parallel.Watch(ctx, func(_, _ int64) { cancel() }), dir, 2)
		if !errors.Is(err, context.Canceled) || state() != before {
			t.Errorf("%s, cancelled at its first report of progress: %v, and the folder changed: %v", kind, err, state() != before)
		}
	}
}
