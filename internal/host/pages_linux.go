package host

import (
	"syscall"

	"github.com/lowp/lowp/internal/format/native"
)

// leastHuge is the least size that is sure to hold a whole page of 2 MiB.
const leastHuge = 4 << 20

// PreferHugePages asks for huge pages under a large new buffer if lowp [OwnsProcess], as numpy does for its
// arrays. Many systems give them only on request, and with small ones a streaming kernel waits on the TLB.
func PreferHugePages(b []byte) {
	if OwnsProcess && len(b) >= leastHuge {
		skip := -native.Address(b) % uintptr(syscall.Getpagesize())
		_ = syscall.Madvise(b[skip:], syscall.MADV_HUGEPAGE) // a system without them refuses, and loses only speed
	}
}
