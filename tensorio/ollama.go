package tensorio

import (
	"slices"
	"strings"
)

// Ollama's metadata has these keys for a blob, and after a tensor's name and a dot for that tensor.
var ollamaKeys = []string{"quant_type", "group_size"}

var ollamaMetadata = metadataKeys{
	owns: func(key, value string) bool {
		_, leaf := splitName(key)
		return leaf == "quant_type" && slices.Contains(ollamaTypes, strings.ToLower(value)) || leaf == "group_size"
	},
	describe: func(metadata map[string]string, copies []Tensor, _ []string) {
		for _, t := range copies {
			for _, key := range ollamaKeys {
				for _, key := range []string{key, t.name + "." + key} {
					if value, ok := t.codes.header.metadata[key]; ok {
						metadata[key] = value
					}
				}
			}
		}
	},
}

var ollamaTypes = []string{"mxfp4", "mxfp8", "nvfp4"}

// readOllamaType takes the format from the metadata, if that names one.
func readOllamaType(c *claim) bool {
	metadata := c.codeArray.header.metadata
	kind, ok := metadata[c.name+".quant_type"]
	if !ok {
		kind, ok = metadata["quant_type"]
	}
	if ok && !slices.Contains(ollamaTypes, strings.ToLower(kind)) {
		return c.refuse("cannot decode Ollama's quant_type %q", kind)
	}
	return c.keepModes(strings.ToLower(kind))
}
