package engine

import (
	"fmt"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/engine/sweep"
	"github.com/pfs/pfs/internal/wire"
)

func TestRemovalsInOrderFreeTheLeasesAhead(t *testing.T) {
	const files = 30
	config, ctx := startCluster(t), t.Context()
	remover, watcher := dial(t, config), dial(t, config)
	for i := range files {
		check(t, create(t, remover, fmt.Sprint(i)).Close(ctx))
	}
	cached := func(i int) bool {
		watcher.mon.Lock()
		defer watcher.mon.Unlock()
		child, _ := watcher.node(wire.RootIno).names.Find(fmt.Sprint(i))
		return child != nil
	}
	for i := range files {
		if must(watcher.Lookup(ctx, Name{wire.RootIno, fmt.Sprint(i)})); !cached(i) {
			t.Fatalf("name %d is not cached", i)
		}
	}
	time.Sleep(sweep.RestTime)
	check(t, remover.Remove(ctx, Name{wire.RootIno, "0"}, false))
	if !cached(files - 1) {
		t.Error("one removal cost the other names their leases")
	}
	check(t, remover.Remove(ctx, Name{wire.RootIno, "1"}, false))
	for deadline := time.Now().Add(10 * time.Second); cached(files - 1); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the second removal freed no lease ahead of it")
		}
	}
}
