package snapshots

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pfs/pfs/server/internal/meta/txn"
)

// maxPause bounds the wait after a pass that has failed, as while an I/O server is down.
const maxPause = 10 * time.Second

// A Collector frees what deleted snapshots have held. Each step can be repeated, and an inode stays
// on its deadlist until the last, so it may stop at any point.
type Collector struct {
	Namespace
	pause    time.Duration
	resumeAt time.Time
	unsure   unsureFiles
}

// Run works through the deadlists of the deleted snapshots, and then looks at the files that may
// have been saved in vain. Only one goroutine may call it.
func (c *Collector) Run(ctx context.Context) (failure error) {
	var deleted []uint64
	var current bool
	c.db().Locked(func() {
		current = c.Cluster.Current()
		if _, count := c.catalog().Count(); count == 0 {
			return
		}
		for s := range c.catalog().All() {
			if s.Deleted {
				deleted = append(deleted, s.Id)
			}
		}
	})
	if !current || time.Now().Before(c.resumeAt) {
		return nil
	}
	slices.Sort(deleted)
	for _, id := range deleted {
		if err := c.drain(ctx, id); err != nil {
			failure = cmp.Or(failure, fmt.Errorf("freeing what a deleted snapshot has held: %w", err))
		}
	}
	if failure = cmp.Or(failure, c.unsure.resolve(ctx, c.Namespace)); failure == nil {
		c.pause = 0
	} else {
		c.pause = min(max(2*c.pause, time.Second/4), maxPause)
		c.resumeAt = time.Now().Add(c.pause)
	}
	return failure
}

// drain empties a deadlist. An inode that can't be freed yet holds up no other.
func (c *Collector) drain(ctx context.Context, snapshot uint64) (failure error) {
	err := eachDead(ctx, c.db(), snapshot, func(inos []uint64) error {
		for _, ino := range inos {
			failure = cmp.Or(failure, c.tidy(ctx, ino, snapshot))
		}
		return c.db().Flush()
	})
	if err := errors.Join(err, failure); err != nil {
		return err
	}
	// Tidying puts nothing on the list of a snapshot that is deleted, so it stays empty.
	return c.db().Run(ctx, func(tx *txn.Tx) error {
		c.catalog().Forget(tx, snapshot)
		return nil
	})
}
