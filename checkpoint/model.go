package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/lowp/lowp/internal/files/config"
	"github.com/lowp/lowp/tensorio"
)

// A model is what the config.json beside a checkpoint says. It is zero if there is none.
type model struct {
	config       object
	quantization object // its quantization_config, or nil
	kind         string // its model_type, by which loaders pick the code to run
	untied       bool   // the head is not the embeddings' matrix over again
	hidden       int    // the width of its layers
}

// isNative reports whether the configuration only says that the files describe themselves.
func (m model) isNative() bool { return m.quantization.Text("producer") == "lowp" }

type object = config.Object

func readObject(path string) (object, error) {
	const limit = 100_000_000
	if info, err := os.Stat(path); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() || info.Size() > limit {
		return nil, fmt.Errorf("%s: %w: not a regular file of at most %d bytes", path, tensorio.ErrMalformed, limit)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	o, err := config.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %w", path, tensorio.ErrMalformed, err)
	}
	return o, nil
}

func readModel(f *tensorio.File) (model, error) {
	all, err := readObject(filepath.Join(cmp.Or(f.Folder(), filepath.Dir(f.Paths()[0])), config.Model))
	if errors.Is(err, fs.ErrNotExist) || err != nil && f.Folder() == "" { // beside a lone file it may be anything's
		return model{}, nil
	}
	text := all.Object("text_config")
	m := model{config: all, kind: all.Text("model_type"), hidden: all.Int("hidden_size")}
	if m.quantization = all.Object(quantizationKey); m.quantization == nil {
		m.quantization = text.Object(quantizationKey)
	}
	tied := cmp.Or(config.Decode[*bool](all["tie_word_embeddings"]), config.Decode[*bool](text["tie_word_embeddings"]))
	m.untied = tied != nil && !*tied
	return m, err
}
