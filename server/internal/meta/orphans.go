package meta

import (
	"context"
	"errors"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/journal"
)

const (
	// orphanGrace keeps an inode for a moment after its last name has gone, for
	// a client that has just looked the name up and is about to open it.
	orphanGrace = time.Second
	// reapBatch bounds the deletions of one commit.
	reapBatch = 1024
)

// orphan schedules an inode's deletion for when no session holds it.
func (tx *txn) orphan(n *wire.Inode) {
	tx.put(orphanTable.key(n.Ino), &wire.Empty{})
	tx.orphans[n.Ino] = tx.now.Add(orphanGrace)
}

// adopt undoes orphan.
func (tx *txn) adopt(n *wire.Inode) {
	tx.delete(orphanTable.key(n.Ino))
	delete(tx.orphans, n.Ino)
}

func (s *Server) reapable(ino uint64, now time.Time) bool {
	due, ok := s.orphans[ino]
	return ok && s.reclaiming == 0 && now.After(due) && !s.leases.Held(ino)
}

func (s *Server) reapOrphans(ctx context.Context) error {
	var due []uint64
	s.mu.Lock()
	now := time.Now()
	for ino := range s.orphans {
		if s.reapable(ino, now) {
			due = append(due, ino)
		}
	}
	s.mu.Unlock()

	var last journal.Batch
	var failures error
	for i, ino := range due {
		batch, err := s.start(ctx, 0, func(tx *txn) error { return tx.reap(ino) })
		last, failures = max(last, batch), errors.Join(failures, err)
		if (i+1)%reapBatch == 0 || i == len(due)-1 {
			if err := errors.Join(s.await(last), ctx.Err()); err != nil {
				return err
			}
		}
	}
	return failures
}

func (tx *txn) reap(ino uint64) error {
	if !tx.reapable(ino, tx.now) {
		return nil
	}
	n, err := tx.readInode(ino)
	if err != nil {
		return err
	}
	if n.Inline {
		tx.delete(dataTable.key(ino))
	}
	if hasObjects(n) {
		tx.queueChores(n, true, func(int) []*wire.Cut { return nil })
	}
	tx.putXattrs(n, &wire.Xattrs{})
	tx.deleteInode(n)
	tx.adopt(n)
	tx.countFile(n, -1)
	tx.super.Inodes--
	tx.put(superTable.key(), tx.super)
	return nil
}

// hasObjects reports whether any I/O server may hold an object of the inode.
func hasObjects(n *wire.Inode) bool {
	return n.IsRegular() && (!n.Inline || n.Generation > 0 || n.Writing != wire.Writing_WRITING_NONE)
}
