package tensorio

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/lowp/lowp/internal/files/container"
)

// Folder returns the folder of a checkpoint that was opened by its folder or its
// index, and "" for a single file.
func (f *File) Folder() string {
	if f = f.orEmpty(); !f.sharded {
		return ""
	}
	return f.dir()
}

// Inputs returns every file that the tensors' values can depend on: those of
// [File.Paths], and any index and configuration beside them. A program should
// refuse to write over one.
func (f *File) Inputs() []string {
	paths := f.Paths()
	if len(paths) == 0 || container.Of(paths[0]) != container.Safetensors {
		return paths
	}
	indexes, _ := filepath.Glob(filepath.Join(f.dir(), "*.safetensors.index.json"))
	for _, path := range append(indexes, f.path, filepath.Join(f.dir(), container.IndexName), filepath.Join(f.dir(), container.ConfigName)) {
		if info, err := os.Stat(path); err == nil && !info.IsDir() && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	return paths
}
