package sim

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"

	api "github.com/pfs/pfs/client"
)

// The new file's name is durable, its bytes are in the log, and the rename needs the server.
func TestRenameThatOutlastsAnEvictionLeavesAWholeFile(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 1, dir)
		w.mu.Lock()
		defer w.end()
		l := newLogRun(w, rand.New(rand.NewPCG(1, 1)))
		defer l.finish()
		wr, other := l.writers[1], l.onlooker
		name, temp := wr.ownAtSync()+"/f", wr.ownAtSync()+"/new"
		var f *api.File
		other.must("write the old file", func(ctx context.Context) error {
			return errors.Join(other.WriteFile(ctx, name, []byte("old"), 0o600), other.syncing(name).do(ctx))
		})
		w.sleep(recovery)
		if !wr.must("create the new one", func(ctx context.Context) (err error) {
			f, err = wr.Create(ctx, temp)
			return errors.Join(err, wr.syncing(wr.ownAtSync()).do(ctx))
		}) {
			return
		}

		heal := w.net.partition(wr.host, "")
		var replacing sync.WaitGroup
		var failure error
		w.spawn(&replacing, func() {
			failure = wr.call("replace the old one", func(ctx context.Context) error {
				_, err := f.Write([]byte("new"))
				if err := errors.Join(err, f.Close()); err != nil {
					return err
				}
				return wr.Rename(ctx, temp, name)
			})
		})
		w.sleep(recovery)
		heal()
		w.unlocked(replacing.Wait)

		var data []byte
		other.must("read", func(ctx context.Context) (err error) {
			data, err = other.ReadFile(ctx, name)
			return err
		})
		if string(data) != "new" && (failure == nil || string(data) != "old") {
			w.violation(nil, "the file has %q, after a replacement that gave %v", data, failure)
		}
	})
}
