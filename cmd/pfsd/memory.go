package main

import (
	"context"
	"math"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/pfs/pfs/cmd/internal/tune"
)

// metaMemory has room for the metadata server's caches and a million leases, and leaves
// some of 1 GiB for what the Go runtime does not count.
const metaMemory = 800 << 20

// goMemLimit is the value of GOMEMLIMIT, read before anything has changed the runtime's limit.
var goMemLimit = debug.SetMemoryLimit(-1)

// availableMemory returns the least of the machine's memory, its cgroup's limit and GOMEMLIMIT.
func availableMemory() int64 {
	return leastMemory(memlimit.FromSystem, memlimit.FromCgroup, memlimit.Limit(uint64(goMemLimit)))
}

// leastMemory skips the sources that set no limit or can't be read. It assumes 1 GiB if none is left.
func leastMemory(sources ...memlimit.Provider) int64 {
	least := uint64(math.MaxInt64)
	for _, source := range sources {
		if bytes, err := source(); err == nil && bytes > 0 {
			least = min(least, bytes)
		}
	}
	if least == math.MaxInt64 {
		return 1 << 30
	}
	return int64(least)
}

// holdMemory collects garbage more often as the process nears the limit that memoryLimit gives,
// until stop is called. GOMEMLIMIT overrides it.
func holdMemory(target, available int64) (stop func()) {
	if os.Getenv("GOMEMLIMIT") != "" {
		return func() {}
	}
	ctx, cancel := context.WithCancel(context.Background())
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for {
			tune.LimitMemory(memoryLimit(target, available, memoryInUse()))
			select {
			case <-ctx.Done():
				return
			case <-time.After(time.Second):
			}
		}
	})
	return func() {
		cancel()
		watcher.Wait()
	}
}

// memoryLimit is the target, until four fifths of that are in use. Each further byte in use, which
// is most likely a lease's, brings a byte for garbage, up to four fifths of what is available. In
// any case a fifth of the limit is left for garbage, or the server would do nothing but collect it.
func memoryLimit(target, available, inUse int64) int64 {
	wanted := target + 2*max(0, inUse-target/5*4)
	return max(min(wanted, available/5*4), inUse*5/4)
}

// memoryInUse returns the bytes that no collection can free.
func memoryInUse() (total int64) {
	parts := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}, {Name: "/memory/classes/metadata/other:bytes"}}
	metrics.Read(parts)
	for _, part := range parts {
		total += int64(part.Value.Uint64())
	}
	return total
}
