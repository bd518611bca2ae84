package host

import (
	"errors"
	"strings"
	"testing"
)

func TestTheTightestLimitCounts(t *testing.T) {
	const meminfo = "MemTotal: 900 kB\nMemAvailable:   100 kB\nSwapFree: 1 kB\n"
	for name, c := range map[string]struct {
		files map[string]string
		room  uint64
		limit string
	}{
		"no group": {map[string]string{}, 101 << 10, "the machine"},
		"version 2, limited by a parent": {map[string]string{
			"/proc/self/cgroup":               "0::/a/b\n",
			"/sys/fs/cgroup/a/b/memory.max":   "max\n",
			"/sys/fs/cgroup/a/memory.max":     "5000\n",
			"/sys/fs/cgroup/a/memory.current": "4000\n",
			"/sys/fs/cgroup/a/memory.stat":    "anon 3700\ninactive_file 200\nactive_file 100\n",
		}, 1300 + 1024, "the control group"},
		"version 1, in a container that sees only its own folder": {map[string]string{
			"/proc/self/cgroup":                           "5:cpu:/x\n4:memory:/docker/x\n",
			"/sys/fs/cgroup/memory/memory.limit_in_bytes": "5000\n",
			"/sys/fs/cgroup/memory/memory.usage_in_bytes": "6000\n",
		}, 1024, "the control group"},
	} {
		c.files["/proc/meminfo"] = meminfo
		if room, limit := leastRoom(func(path string) string { return c.files[path] }); room != c.room || limit != c.limit {
			t.Errorf("%s: %s has %d, want %s with %d", name, limit, room, c.limit, c.room)
		}
	}
}

func TestTooMuchIsAnErrorThatGivesTheBytes(t *testing.T) {
	if _, err := Make[[1 << 20]byte](1 << 20); !errors.Is(err, ErrShape) || !strings.Contains(err.Error(), "1099511627776 bytes") {
		t.Errorf("a TiB gave %v", err)
	}
	if s, err := Make[uint64](leastChecked / 8); err != nil || len(s) != leastChecked/8 {
		t.Errorf("%d bytes gave %v", leastChecked, err)
	}
}
