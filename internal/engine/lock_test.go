package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/namespace/locks"
	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server"
)

func TestLockWaitersKeepTheirOrderThroughARestart(t *testing.T) {
	port, release := testenv.ReservePort(t)
	defer release()
	embedded := server.EmbeddedConfig{Dir: t.TempDir(), Listen: fmt.Sprint("127.0.0.1:", port), RootUID: uint32(os.Getuid())}
	cluster := must(server.StartEmbedded(t.Context(), embedded))
	t.Cleanup(func() { check(t, cluster.Close()) })
	config := Config{Meta: cluster.Addr(), Key: must(auth.Load(cluster.KeyFile()))}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	set := func(f *File, kind wire.LockType) error {
		return f.Lock(ctx, ctx, locks.Lock{Type: kind, End: locks.EndOfFile}, func() wire.Waiter { return wire.Waiter_WAITER_ALONE })
	}
	holder := create(t, dial(t, config), "f")
	check(t, set(holder, wire.LockType_LOCK_TYPE_WRITE))

	const waiters = 6
	served, results := make(chan int, waiters), make(chan error, waiters)
	for i := range waiters {
		e := dial(t, config)
		f := must(e.Open(ctx, holder.Ino(), os.O_RDONLY))
		before := e.meta.Messages()
		go func() {
			err := set(f, wire.LockType_LOCK_TYPE_WRITE)
			served <- i
			results <- errors.Join(err, set(f, wire.LockType_LOCK_TYPE_UNLOCK))
		}()
		// The first request gets the place, and the second waits in it.
		for e.meta.Messages() < before+2 && ctx.Err() == nil {
			time.Sleep(time.Millisecond)
		}
	}
	check(t, cluster.Close())
	cluster = must(server.StartEmbedded(t.Context(), embedded))
	check(t, set(holder, wire.LockType_LOCK_TYPE_UNLOCK))
	for i := range waiters {
		if got := <-served; got != i {
			t.Errorf("waiter %d was served in place %d", got, i)
		}
		check(t, <-results)
	}
}
