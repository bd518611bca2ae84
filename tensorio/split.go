package tensorio

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/container"
)

// The keys that number the parts of a split GGUF model.
const (
	splitIndexKey   = "split.no"
	splitCountKey   = "split.count"
	splitTensorsKey = "split.tensors.count"
)

// A splitPlace is what a GGUF file says of the model that it is a part of. It is zero for any other file.
type splitPlace struct{ index, count, tensors int64 }

func (h *header) split() splitPlace {
	return splitPlace{h.gguf.numbers[splitIndexKey], h.gguf.numbers[splitCountKey], h.gguf.numbers[splitTensorsKey]}
}

var ggufPartName = regexp.MustCompile(`(?is)^(.*)-\d{5}-of-\d{5}(\.gguf)$`)

// addSplit opens every part of a model, of which one has been parsed.
func (f *File) addSplit(given *header) error {
	place, m := given.split(), ggufPartName.FindStringSubmatch(given.path)
	pathOf := func(index int64) string { return fmt.Sprintf("%s-%05d-of-%05d%s", m[1], index+1, place.count, m[2]) }
	if m == nil || pathOf(place.index) != given.path {
		return notFound(fmt.Sprintf("%s: it is part %d of %d of a split model, and the others cannot be found unless its name ends in -%05[2]d-of-%05[3]d.gguf",
			given.path, place.index+1, place.count))
	}
	for index := range place.count {
		h, err := given, error(nil)
		if index != place.index {
			h, err = f.parseShard(pathOf(index), container.GGUF)
		}
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return fmt.Errorf("%s: a part of the split model is missing: %w", given.path, err)
		case err != nil:
			return err
		case h.split() != splitPlace{index, place.count, place.tensors}:
			return malformed("%s: its keys do not make it part %d of the same model as %s", h.path, index+1, filepath.Base(given.path))
		}
		if err := f.take(h); err != nil {
			return err
		}
	}
	if place.tensors != 0 && place.tensors != int64(len(f.arrays)) {
		return malformed("%s: the parts hold %d tensors, but %s is %d", given.path, len(f.arrays), splitTensorsKey, place.tensors)
	}
	return nil
}

// addGGUFFolder opens the one model, whole or split, that the sorted names make up.
func (f *File) addGGUFFolder(dir string, names []string) error {
	model := func(name string) string { return ggufPartName.ReplaceAllString(name, "$1-") }
	if names = slices.CompactFunc(names, func(a, b string) bool { return model(a) == model(b) }); len(names) > 1 {
		return fmt.Errorf("%s: %w: the folder has several GGUF models, so name one of %q", dir, lowp.ErrOption, names)
	}
	return f.addFile(filepath.Join(dir, names[0]))
}
