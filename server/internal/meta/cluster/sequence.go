package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/pfs/pfs/server/internal/meta/placement"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// The sequence orders the writes to files against the times at which copies were
// current. It is a counter, and never a clock.

// resumeSequence goes on with the sequence at a start. A server of the first release
// may have run since it was last kept, and then any file may have been written.
func (c *Cluster) resumeSequence(tx *txn.Tx) {
	super := c.super.Edit(tx)
	if super.SequencedEpoch == super.Epoch-1 {
		c.placement.Advance(0)
	} else {
		// That server may have restored a backup, and so set the sequence back.
		c.placement.Advance(uint64(max(0, tx.Now.UnixMicro())))
		super.SequencedSince = c.placement.State().Sequence
	}
	super.SequencedEpoch = super.Epoch
	c.save(tx)
}

// advanceSequence raises the sequence, if anything has been stored since it was last raised here.
func (c *Cluster) advanceSequence(tx *txn.Tx) {
	if c.db.Newest() != c.sequenced && c.Gate.Current() {
		c.placement.Advance(0)
		c.save(tx)
		c.sequenced = tx.Needs()
	}
}

// ShareSequence waits until the I/O servers have stored the last sequence, or until ctx
// ends. It comes before a stop, so that a rollback to any earlier moment is noticed.
func (c *Cluster) ShareSequence(ctx context.Context) {
	shared := func() (all bool) {
		return c.db.Run(ctx, func(tx *txn.Tx) error {
			c.advanceSequence(tx)
			all = !slices.ContainsFunc(c.placement.Servers(), func(server *placement.Server) bool {
				stored := c.contacts.of(server.Id).stored
				return server.Up(tx.Now) && stored != 0 && stored < c.Super().Sequence
			})
			return nil
		}) != nil || all
	}
	for !shared() && txn.Sleep(ctx, nil, 2*time.Millisecond) == nil {
	}
}
