//go:build !linux

package native

// PreferHugePages does nothing outside Linux.
func PreferHugePages([]byte) {}
