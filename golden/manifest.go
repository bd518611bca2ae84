package golden

import (
	"fmt"
	"io/fs"

	"github.com/lowp/lowp/internal/files/manifest"
)

// MatmulManifest is the manifest.json that [Matmul.Write] writes.
type MatmulManifest struct {
	Format  string `json:"format"`  // "lowp-golden-matmul"
	Version int    `json:"version"` // 1; it rises if a field changes its meaning, or the same parameters give other files

	// Parameters has its defaults filled in. Written again, it gives the same files.
	Parameters Matmul `json:"parameters"`
	Files      []File `json:"files"`
}

const matmulFormat, matmulVersion = "lowp-golden-matmul", 1

// ReadMatmulManifest returns the manifest of the case that this or an earlier
// release of lowp wrote in dir. The error wraps [lowp.ErrUnsupported] for a newer
// version, and [tensorio.ErrMalformed] for a damaged manifest or another format.
func ReadMatmulManifest(dir string) (MatmulManifest, error) {
	return manifest.Read[MatmulManifest](dir, matmulFormat, matmulVersion)
}

// File returns the one of Files with the given name; [Matmul.Write] lists them.
// If the case has no such file, the error wraps [fs.ErrNotExist].
func (m MatmulManifest) File(name string) (File, error) {
	var names []string
	for _, f := range m.Files {
		if f.Name == name {
			return f, nil
		}
		names = append(names, f.Name)
	}
	return File{}, fmt.Errorf("%w: the case has %q, and no %q", fs.ErrNotExist, names, name)
}
