package main

import (
	"errors"
	"math"
	"runtime"
	"runtime/debug"
	"testing"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/pfs/pfs/cmd/internal/tune"
	"github.com/pfs/pfs/internal/testenv/expect"
)

func TestTheMemoryLimitStaysAboveWhatIsInUse(t *testing.T) {
	const used, floor = 64 << 20, 1 << 20
	t.Setenv("GOMEMLIMIT", "")
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	tune.Daemon(floor)
	block := make([]byte, used)
	defer runtime.KeepAlive(block)
	runtime.GC()

	holdMemory(64*used, 1<<40)()
	if got := debug.SetMemoryLimit(-1); got != 64*used+floor {
		t.Errorf("with room to spare the limit is %d, not the target and the floor", got)
	}
	holdMemory(used/2, 1<<40)()
	if got := debug.SetMemoryLimit(-1); got <= used || got > 4*used {
		t.Errorf("with %d bytes in use the limit is %d", used, got)
	}
}

func TestTheMemoryLimitFollowsUseAndWhatIsAvailable(t *testing.T) {
	for name, c := range map[string]struct{ available, inUse, want int64 }{
		"few leases on a large machine":  {64_000, 400, 800},
		"many leases on a large machine": {64_000, 4640, 8800},
		"many leases on a small machine": {4000, 2000, 3200},
		"a cgroup below the target":      {500, 200, 400},
		"more in use than fits":          {500, 480, 600},
	} {
		expect.Equal(t, name, memoryLimit(800, c.available, c.inUse), c.want)
	}
}

func TestTheLeastKnownMemoryCounts(t *testing.T) {
	unreadable := func() (uint64, error) { return 0, errors.New("no cgroup is mounted") }
	unset := memlimit.Limit(math.MaxInt64)
	expect.Equal(t, "the least", leastMemory(memlimit.Limit(8<<30), unreadable, memlimit.Limit(2<<30), unset), 2<<30)
	expect.Equal(t, "with no source", leastMemory(unreadable, unset), 1<<30)
}
