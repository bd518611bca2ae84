// Command compat keeps one small file of each format that lowp writes, so that its tests can
// show that every later lowp still reads them.
//
//	go run ./internal/testing/compat internal/testing/compat/testdata/v3
//
// adds a version, for when a format has changed. A version is never written again or removed.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
)

func main() {
	err := errors.New("usage: compat NEW-FOLDER")
	if len(os.Args) == 2 {
		err = writeVersion(context.Background(), os.Args[1])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "compat:", err)
		os.Exit(1)
	}
}

// writeVersion writes every sample into dir, which must not exist.
func writeVersion(ctx context.Context, dir string) error {
	if err := os.Mkdir(dir, 0o777); err != nil {
		return err
	}
	err := errors.Join(writePlain(dir), writeScaled(dir), writeCheckpoints(ctx, dir), writeNeighbours(dir), writeCopy(ctx, dir), writeAxes(dir), writeGGUF(dir), writeGoldens(ctx, dir))
	if err != nil {
		return errors.Join(err, os.RemoveAll(dir))
	}
	return nil
}
