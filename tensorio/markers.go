package tensorio

import (
	"fmt"
	"slices"
)

// Some conventions describe a tensor in a marker: JSON in a small array or in the
// file's metadata. A field that is set, and that the convention's hook does not
// list, may change what the codes mean.

// readMarker returns the text in an array of bytes.
func readMarker(a *array) ([]byte, error) {
	const longest = 1 << 16
	if a.dtype != "U8" || a.size > longest {
		return nil, fmt.Errorf("it is %s %v, not a short text in U8", a.dtype, a.shape)
	}
	text := make([]byte, a.size)
	return text, readFull(a.data, text, 0)
}

// unknownField returns the first field that is set and not among the known ones, or "".
func unknownField(fields object, known ...string) string {
	for _, key := range fields.Keys() {
		if fields.IsSet(key) && !slices.Contains(known, key) {
			return key
		}
	}
	return ""
}
