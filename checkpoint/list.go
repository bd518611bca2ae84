package checkpoint

import (
	"maps"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

// A Listing is what a file's headers say.
type Listing struct {
	Files    []string          `json:"files"`
	Metadata map[string]string `json:"metadata"`
	Tensors  []TensorInfo      `json:"tensors"`
	Bytes    int64             `json:"bytes"`
}

// A TensorInfo is one tensor's line in a [Listing].
type TensorInfo struct {
	Name     string    `json:"name"`
	File     string    `json:"file"`
	Shape    []int     `json:"shape"`
	StoredAs string    `json:"stored_as"`
	Type     lowp.Type `json:"type,omitzero"` // never a packed one
	// These three are zero unless the tensor has scales.
	Format     mx.Format            `json:"format,omitzero"`
	Block      mx.Block             `json:"block,omitzero"`
	Convention *tensorio.Convention `json:"convention,omitempty"`

	Bytes int64  `json:"bytes"`
	Error string `json:"error,omitempty"` // why the tensor cannot be read
}

// List describes every tensor of src, those that cannot be read included.
func List(src *tensorio.File) Listing {
	l := Listing{Files: src.Paths(), Metadata: map[string]string{}, Tensors: []TensorInfo{}}
	maps.Copy(l.Metadata, src.Metadata())
	for _, t := range src.Tensors() {
		l.Tensors, l.Bytes = append(l.Tensors, infoOf(t)), l.Bytes+t.Size()
	}
	return l
}

func infoOf(t tensorio.Tensor) TensorInfo {
	info := TensorInfo{
		Name: t.Name(), File: t.Path(), Shape: t.Shape(), StoredAs: t.StoredAs(), Type: t.Type().Unpacked(),
		Format: t.Format(), Block: t.Block(), Bytes: t.Size(), Error: cause(t, t.Err()),
	}
	if t.Format() != 0 {
		info.Convention = new(t.Convention())
	}
	return info
}

// cause returns the text of an error about t without t's name, or "" for no error.
func cause(t tensorio.Tensor, err error) string {
	if err == nil {
		return ""
	}
	return strings.TrimPrefix(err.Error(), t.String()+": ")
}
