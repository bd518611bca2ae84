package outfile

import (
	"crypto/rand"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/lowp/lowp/internal/files/partial"
)

// Same reports whether two paths name one file, or would once it is written. "-" names none.
func Same(a, b string) bool {
	if a == "-" || b == "-" {
		return false
	}
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	if errA == nil && errB == nil {
		return os.SameFile(infoA, infoB) && infoA.Mode()&fs.ModeDevice == 0
	}
	if errA == nil || errB == nil {
		return false
	}
	a, b = followLinks(a), followLinks(b)
	dirA, dirB := dirOf(a), dirOf(b)
	infoA, errA = os.Stat(dirA)
	infoB, errB = os.Stat(dirB)
	if errA != nil || errB != nil {
		return filepath.Clean(a) == filepath.Clean(b)
	}
	return os.SameFile(infoA, infoB) && sameName(dirA, filepath.Base(a), filepath.Base(b))
}

// lstat is a variable so that a test can stand in for a file system that ignores case.
var lstat = os.Lstat

// sameName reports whether two names would be one file in dir. Many file systems ignore
// case or Unicode's composition, each by rules of its own, so it makes the first in a
// hidden folder and looks for the second.
func sameName(dir, a, b string) bool {
	if a == b {
		return true
	}
	trial, err := partial.Mkdir(dir)
	if err != nil {
		return false // nothing can be written there under either name
	}
	defer func() { _ = trial.Remove() }() // it is hidden and all but empty
	if os.Mkdir(trial.Path+string(filepath.Separator)+a, 0o777) != nil {
		return false
	}
	_, err = lstat(trial.Path + string(filepath.Separator) + b)
	return err == nil
}

// dirOf is [filepath.Dir] without cancelling a ".." against a folder that may be a link.
func dirOf(path string) string {
	dir, _ := filepath.Split(path)
	return dir + "."
}

// followLinks is [filepath.EvalSymlinks] for a file that need not exist yet.
func followLinks(path string) string {
	const mostLinks = 255
	for range mostLinks {
		target, err := os.Readlink(path)
		if err != nil {
			break
		}
		if dir, _ := filepath.Split(path); !filepath.IsAbs(target) {
			target = dir + target // Join would cancel a ".." against a folder that may be a link
		}
		path = target
	}
	return path
}

func hiddenBeside(path string) string {
	dir, _ := filepath.Split(path)
	return dir + strings.Replace(partial.Pattern, "*", rand.Text()[:12], 1)
}
