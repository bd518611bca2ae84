// Command api lists the exported API of a module, and holds it to that of the last release.
//
//	api ROOT check    fail on an incompatible change, or if api/current is out of date
//	api ROOT record   write api/current, unless a change is incompatible
//	api ROOT release  write api/current and api/released, whatever has changed
//
// A listing is Go source without function bodies. It is therefore both what a reviewer
// reads and the old side for apidiff, and it depends on no Go version and no git history.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const (
	currentDir  = "api/current"
	releasedDir = "api/released"
)

func main() {
	err := errors.New("usage: api ROOT check|record|release")
	if len(os.Args) == 3 {
		err = run(os.Args[1], os.Args[2])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "api:", err)
		os.Exit(1)
	}
}

func run(root, verb string) error {
	if verb != "check" && verb != "record" && verb != "release" {
		return fmt.Errorf("%q is not check, record or release", verb)
	}
	code, err := load(root)
	if err != nil {
		return err
	}
	now, err := list(code)
	if err != nil {
		return err
	}
	current, released := filepath.Join(root, currentDir), filepath.Join(root, releasedDir)
	if verb == "release" {
		// Any difference at all would be a part of the API that the listing fails to state.
		if err := compare(now, code, "the listing does not describe the code"); err != nil {
			return err
		}
		return errors.Join(now.write(current), now.write(released))
	}

	promised, err := readListing(released)
	if err != nil {
		return err
	}
	if err := compare(promised, code, "these changes break the promise of "+releasedDir, "-incompatible"); err != nil {
		return err
	}
	if verb == "record" {
		return now.write(current)
	}
	recorded, err := readListing(current)
	if err != nil {
		return err
	}
	if stale := recorded.differences(now); len(stale) > 0 {
		return fmt.Errorf("%s is out of date in %s; run `.ci/api record`", currentDir, strings.Join(stale, ", "))
	}
	return nil
}
