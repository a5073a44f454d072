package sim

import (
	"context"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	api "github.com/pfs/pfs/client"
	"github.com/pfs/pfs/layout"
)

// The primary answers, but refuses each sync until the other copy is back. Meanwhile another client
// cuts the file short, so that the writer's requests are of an old generation.
func TestSyncThatIsRefusedHoldsUpNobodyAndIsNotForgotten(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 1, dir)
		w.mu.Lock()
		defer w.end()
		r := rand.New(rand.NewPCG(1, 1))
		l := newLogRun(w, r)
		defer l.finish()
		wr, other, primary, follower := l.writers[1], l.onlooker, w.servers[0], w.servers[1]
		name := wr.ownAtSync() + "/f"
		const size = 100 << 10
		var f *api.File
		if !wr.must("write", func(ctx context.Context) (err error) {
			shape := layout.Layout{Servers: []layout.ServerID{layout.ServerID(primary.id())}, Copies: 2, MinCopies: 2}
			if err := wr.SetLayout(ctx, wr.ownAtSync(), shape); err != nil {
				return err
			}
			if f, err = wr.Create(ctx, name); err == nil {
				_, err = f.Write(make([]byte, size))
			}
			if err == nil {
				_, err = f.ReadAt(make([]byte, size), 0) // which waits for the write
			}
			return err
		}) {
			return
		}
		release := follower.hold()
		follower.kill()
		wr.must("close", func(context.Context) error { return f.Close() })

		began := time.Now()
		other.must("stat", func(ctx context.Context) error {
			_, err := other.Stat(ctx, name)
			return err
		})
		if waited := time.Since(began); waited > programTimeout/4 {
			w.violation(nil, "another client has waited for %v", waited)
		}
		other.must("truncate", func(ctx context.Context) error { return other.Truncate(ctx, name, size-1) })

		var syncing sync.WaitGroup
		down := true
		w.spawn(&syncing, func() {
			if err := wr.call("fsync", wr.syncing(wr.ownAtSync()).do); err != nil || down {
				w.violation(nil, "the fsync must succeed, and only once both copies are synced: %v", err)
			}
		})
		w.sleep(recovery)
		down = false
		release()
		w.unlocked(syncing.Wait)
	})
}
