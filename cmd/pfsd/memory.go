package main

import (
	"context"
	"os"
	"runtime/metrics"
	"sync"
	"time"

	"github.com/pfs/pfs/cmd/internal/tune"
)

// metaMemory has room for the metadata server's caches and leases, and leaves
// some of 1 GiB for what the Go runtime does not count.
const metaMemory = 800 << 20

// holdMemory collects garbage more often as the process nears target bytes,
// until stop is called. GOMEMLIMIT overrides it.
func holdMemory(target int64) (stop func()) {
	if os.Getenv("GOMEMLIMIT") != "" {
		return func() {}
	}
	ctx, cancel := context.WithCancel(context.Background())
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for {
			// The limit rises with the memory in use, or a server with very many clients would only collect garbage.
			tune.LimitMemory(max(target, memoryInUse()*5/4))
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

// memoryInUse returns the bytes that no collection can free.
func memoryInUse() (total int64) {
	parts := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}, {Name: "/memory/classes/metadata/other:bytes"}}
	metrics.Read(parts)
	for _, part := range parts {
		total += int64(part.Value.Uint64())
	}
	return total
}
