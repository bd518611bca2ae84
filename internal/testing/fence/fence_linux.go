package fence

import (
	"os"
	"syscall"
	"testing"
)

func allocate(t testing.TB, n int, atEnd bool) []byte {
	page := os.Getpagesize()
	size := (n/page + 1) * page
	all, err := syscall.Mmap(-1, 0, size+2*page, syscall.PROT_NONE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Munmap(all) })
	usable := all[page : page+size]
	if err := syscall.Mprotect(usable, syscall.PROT_READ|syscall.PROT_WRITE); err != nil {
		t.Fatal(err)
	}
	if atEnd {
		return usable[size-n : size : size]
	}
	return usable[:n:n]
}
