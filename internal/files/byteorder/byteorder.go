// Package byteorder moves elements between a file's byte order and the machine's.
package byteorder

import (
	"slices"

	"golang.org/x/sys/cpu"
)

// Swap turns items of size bytes from the machine's order into a file's, or back, in place.
func Swap(data []byte, size int, bigEndian bool) {
	if size > 1 && bigEndian != cpu.IsBigEndian {
		for item := range slices.Chunk(data, size) {
			slices.Reverse(item)
		}
	}
}
