package heartbeat

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/server/internal/object/pause"
)

// hangPoll is how often the disk's progress is looked at.
const hangPoll = 250 * time.Millisecond

// diskWatch stops the heartbeats of a server whose disk hangs. Without them
// it is failed over like a dead one, and it carries on when the disk does.
type diskWatch struct {
	// stalled returns for how long reads or writes have waited without any of them ending.
	stalled func() time.Duration
	limit   atomic.Int64 // 0 until the lease is known
}

// err returns nil unless the disk hangs.
func (w *diskWatch) err() error {
	if limit, stalled := time.Duration(w.limit.Load()), w.stalled(); limit > 0 && stalled > limit {
		return fmt.Errorf("the disk hangs: it has left reads or writes unfinished for %v", stalled.Round(100*time.Millisecond))
	}
	return nil
}

// hold holds up a heartbeat for as long as the disk hangs.
func (w *diskWatch) hold(ctx context.Context, lease time.Duration) {
	for w.limit.Store(int64(lease / 2)); w.err() != nil && ctx.Err() == nil; {
		pause.For(ctx, hangPoll)
	}
}

// log says when a hang begins and ends. The heartbeat can't, since it may be stuck on the disk itself.
func (w *diskWatch) log(ctx context.Context, log *zap.Logger) {
	for hung := false; ctx.Err() == nil; pause.For(ctx, hangPoll) {
		err := w.err()
		if err != nil && !hung {
			log.Error("sending no heartbeats, so that other copies take over: check the disk", zap.Error(err))
		} else if err == nil && hung {
			log.Info("the disk works again")
		}
		hung = err != nil
	}
}
