package host

import (
	"fmt"
	"math"
	"runtime"
	"strconv"
	"strings"
	"syscall"
)

// arena is the step in which Go's heap takes address space. Twice that covers
// the rounding, the alignment and the runtime's own records.
const arena = 64 << 20

// shortage says why the process cannot have need more bytes, or returns "". Its
// heap has idle bytes of address space that hold nothing.
func shortage(need, idle uint64) string {
	if room, limit := leastRoom(readFile); need > room && need > room+residentIdle(idle) {
		return fmt.Sprintf("%s has %d free", limit, room)
	}
	if need <= idle {
		return ""
	}
	// A trial mapping meets ulimit -v and -d and the rule on overcommitting, and touches no page.
	trial, err := syscall.Mmap(-1, 0, int(min(need+2*arena, math.MaxInt)), syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
	if err != nil {
		return "the system's limit on this process's memory (ulimit -v or -d) leaves less"
	}
	_ = syscall.Munmap(trial) // it fails only for a range that is not mapped
	return ""
}

// residentIdle returns how many of the heap's idle bytes the system still counts as in use.
func residentIdle(idle uint64) uint64 {
	if idle == 0 {
		return 0
	}
	var heap runtime.MemStats
	runtime.ReadMemStats(&heap)
	return heap.HeapIdle - heap.HeapReleased
}

// A cgroupVersion names the files of Linux's memory controller.
type cgroupVersion struct {
	controller, mount string // its name in /proc/self/cgroup, and its folder
	limit, usage      string
	cached            [2]string // the keys in memory.stat of file pages, which are given up on demand
}

var cgroupVersions = []cgroupVersion{
	{"", "/sys/fs/cgroup", "memory.max", "memory.current", [2]string{"active_file", "inactive_file"}},
	{"memory", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", [2]string{"total_active_file", "total_inactive_file"}},
}

// leastRoom returns the free bytes under the tightest limit, and whose that is:
// the machine's, or that of the process's control group or one above it.
func leastRoom(read func(path string) string) (room uint64, limit string) {
	room, limit = math.MaxUint64, "the machine"
	meminfo := read("/proc/meminfo")
	swap := valueOf(meminfo, "SwapFree:") << 10
	if available := valueOf(meminfo, "MemAvailable:") << 10; available > 0 {
		room = available + swap
	}
	for line := range strings.Lines(read("/proc/self/cgroup")) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		for _, v := range cgroupVersions {
			if len(fields) < 3 || fields[1] != v.controller {
				continue
			}
			for group := strings.TrimSuffix(fields[2], "/") + "/"; group != ""; group = group[:strings.LastIndex(group[:len(group)-1], "/")+1] {
				if free, ok := v.room(read, v.mount+group); ok && free+swap < room {
					room, limit = free+swap, "the control group"
				}
			}
		}
	}
	return room, limit
}

func (v cgroupVersion) room(read func(string) string, dir string) (free uint64, limited bool) {
	limit, err := strconv.ParseUint(strings.TrimSpace(read(dir+v.limit)), 10, 63)
	if err != nil { // "max", or no such file
		return 0, false
	}
	usage, _ := strconv.ParseUint(strings.TrimSpace(read(dir+v.usage)), 10, 63)
	stat := read(dir + "memory.stat")
	limit += valueOf(stat, v.cached[0]) + valueOf(stat, v.cached[1])
	return limit - min(usage, limit), true
}

// valueOf returns the number after the key that starts a line, or 0.
func valueOf(text, key string) (n uint64) {
	for line := range strings.Lines(text) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == key {
			n, _ = strconv.ParseUint(fields[1], 10, 63)
		}
	}
	return n
}

// readFile returns the start of a small file, or "". The value types import
// this package, and are kept free of package os.
func readFile(path string) string {
	fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer func() { _ = syscall.Close(fd) }() // nothing was written
	text := make([]byte, 8<<10)
	n, _ := syscall.Read(fd, text)
	return string(text[:max(n, 0)])
}
