//go:build unix

package tensorio

import (
	"cmp"
	"os"
	"syscall"
)

// mapFile maps part of a file, from an offset on a page. The mapping is private,
// so a write copies the page and never reaches the file.
func mapFile(file *os.File, offset int64, size int) (region []byte, err error) {
	conn, err := file.SyscallConn()
	if err != nil {
		return nil, err
	}
	errClosed := conn.Control(func(fd uintptr) {
		region, err = syscall.Mmap(int(fd), offset, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE)
	})
	return region, cmp.Or(errClosed, err)
}

func unmap(region []byte) error { return syscall.Munmap(region) }
