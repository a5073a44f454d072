package meta

import (
	"context"
	"math"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// The sequence orders the writes to files against the times at which copies were
// current. It is a counter, and never a clock.

// resumeSequence goes on with the sequence at a start. A server of the first release
// may have run since it was last kept, and then any file may have been written.
func (tx *txn) resumeSequence() {
	if tx.super.SequencedEpoch == tx.super.Epoch-1 {
		tx.cluster.Advance(0)
	} else {
		// That server may have restored a backup, and so set the sequence back.
		tx.cluster.Advance(uint64(max(0, tx.now.UnixMicro())))
		tx.super.SequencedSince = tx.cluster.State().Sequence
	}
	tx.super.SequencedEpoch = tx.super.Epoch
	tx.saveCluster()
}

// advanceSequence raises the sequence, if anything has been stored since it was last raised here.
func (tx *txn) advanceSequence() {
	if tx.journal.Newest() != tx.sequenced && tx.confirmed && tx.super.Behind == 0 {
		tx.cluster.Advance(0)
		tx.saveCluster()
		tx.sequenced = tx.stateBatch
	}
}

// shareSequence gives the I/O servers a moment to learn the last sequence, before a stop.
func (s *Server) shareSequence() {
	ctx, cancel := context.WithTimeout(context.Background(), tick)
	defer cancel()
	shared := func() (all bool) {
		return s.run(ctx, 0, func(tx *txn) error {
			tx.advanceSequence()
			all = true
			for _, server := range s.cluster.Servers() {
				c := s.contacts.of(server.Id)
				all = all && (!server.Up(tx.now) || c.stored == 0 || c.stored >= s.super.Sequence)
			}
			return nil
		}) != nil || all
	}
	for !shared() && sleep(ctx, nil, 2*time.Millisecond) == nil {
	}
}

// noteWritten records that a file's objects may have changed until now.
func (tx *txn) noteWritten(n *wire.Inode) { n.Written = tx.super.Sequence }

// lastWritten returns a sequence after which the file's objects have not changed,
// or the highest number if that is not known.
func (tx *txn) lastWritten(n *wire.Inode) uint64 {
	// A restore ends all sessions, and marks each file as if its writer had been lost.
	restored := tx.super.BackupIno != 0 && tx.super.SequencedSince <= tx.super.RestoredIno && n.Written < tx.super.RestoredIno
	if n.Writing != wire.Writing_WRITING_NONE && (!restored || tx.leases.Written(n.Ino)) {
		return math.MaxUint64
	}
	return max(n.Written, tx.super.SequencedSince)
}
