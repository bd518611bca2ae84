package manifest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/parallel"
)

// ResultFile returns the file of one case's result, given it or the folder that has it as got.bin.
func ResultFile(path string) string {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return filepath.Join(path, "got.bin")
	}
	return path
}

// EachResult calls visit for each of some cases, with the path of its result in the
// folder got: the file NAME.bin, or without that the folder NAME, if there is one.
func EachResult(ctx context.Context, got string, names []string, visit func(ctx context.Context, i int, result string)) error {
	if info, err := os.Stat(got); err != nil {
		return err
	} else if !info.IsDir() {
		return fmt.Errorf("%w: %s is a file, but the results of a folder of cases are a folder, with NAME.bin or NAME/got.bin for each", lowp.ErrOption, got)
	}
	ctx, progress := parallel.Begin(ctx, int64(len(names)))
	for i := 0; i < len(names) && ctx.Err() == nil; i++ {
		result := filepath.Join(got, names[i]+".bin")
		if _, err := os.Stat(result); err != nil {
			if info, err := os.Stat(filepath.Join(got, names[i])); err == nil && info.IsDir() {
				result = filepath.Join(got, names[i])
			}
		}
		visit(ctx, i, result)
		progress.Add(1)
	}
	return ctx.Err()
}
