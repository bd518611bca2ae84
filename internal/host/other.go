//go:build !linux

package host

// shortage finds none: only Linux is asked.
func shortage(need, idle uint64) string { return "" }

// PreferHugePages does nothing outside Linux.
func PreferHugePages([]byte) {}
