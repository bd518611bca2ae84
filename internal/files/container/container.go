// Package container tells the kinds of tensor file apart, by their names or their content.
package container

import "strings"

// A Kind is a kind of file.
type Kind uint8

// The kinds.
const (
	Raw         Kind = iota // little-endian elements and nothing else
	NPY                     // one array of numpy's
	NPZ                     // a zip of those
	Safetensors             // a whole checkpoint, or a shard of one
	GGUF                    // ggml's
	Index                   // the list of a checkpoint's shards
)

// IndexName is the usual name of the index of a checkpoint's shards.
const IndexName = "model.safetensors.index.json"

var extensions = [...]string{NPY: ".npy", NPZ: ".npz", Safetensors: ".safetensors", GGUF: ".gguf", Index: ".index.json"}

// Of returns the kind that the extension of path stands for, in any letter
// case. Every unknown extension stands for [Raw].
func Of(path string) Kind {
	path = strings.ToLower(path)
	for k := NPY; k <= Index; k++ {
		if strings.HasSuffix(path, extensions[k]) {
			return k
		}
	}
	return Raw
}

// String returns raw, npy, npz, safetensors, gguf or index.
func (k Kind) String() string {
	return [...]string{"raw", "npy", "npz", "safetensors", "gguf", "index"}[k]
}
