package meta

import (
	"context"
	"errors"
	"slices"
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

// orphanQueue has the inodes without a name, in the order in which they are to be
// looked at, so that no look goes through them all. It is used under Server.mu.
type orphanQueue struct {
	due map[uint64]time.Time // when each may be deleted
	// looks may have inodes that are no longer due at that time, or at all.
	looks []orphanLook
}

type orphanLook struct {
	ino uint64
	at  time.Time
}

func (q *orphanQueue) add(ino uint64, now time.Time) {
	q.due[ino] = now.Add(orphanGrace)
	q.looks = append(q.looks, orphanLook{ino, q.due[ino]})
}

// take returns some of the orphans whose time has come, and whether there may be more.
// They stay orphans, and come up again after the grace unless they are deleted.
func (q *orphanQueue) take(now time.Time) (inos []uint64, more bool) {
	for range reapBatch {
		if len(q.looks) == 0 || !now.After(q.looks[0].at) {
			return inos, false
		}
		look := q.looks[0]
		q.looks = q.looks[1:]
		if due, ok := q.due[look.ino]; ok && !due.After(look.at) {
			inos, q.looks = append(inos, look.ino), append(q.looks, orphanLook{look.ino, now.Add(orphanGrace)})
		}
	}
	return inos, true
}

// orphan schedules an inode's deletion for when no session holds it.
func (tx *txn) orphan(n *wire.Inode) {
	tx.put(orphanTable.key(n.Ino), &wire.Empty{})
	tx.orphans.add(n.Ino, tx.now)
}

// adopt undoes orphan.
func (tx *txn) adopt(n *wire.Inode) {
	tx.delete(orphanTable.key(n.Ino))
	delete(tx.orphans.due, n.Ino)
}

func (s *Server) reapable(ino uint64, now time.Time) bool {
	due, ok := s.orphans.due[ino]
	return ok && s.mayReap() && now.After(due) && !s.leases.Held(ino)
}

// mayReap reports whether it is known which inodes are held, and that none has got a name since.
func (s *Server) mayReap() bool { return s.reclaiming == 0 && s.confirmed && s.super.Behind == 0 }

func (s *Server) reapOrphans(ctx context.Context) (failures error) {
	began := time.Now()
	for more := true; more; {
		var due []uint64
		s.mu.Lock()
		if more = s.mayReap(); more {
			due, more = s.orphans.take(began)
		}
		due = slices.DeleteFunc(due, s.leases.Held)
		s.mu.Unlock()

		var last journal.Batch
		for _, ino := range due {
			batch, err := s.start(ctx, 0, func(tx *txn) error { return tx.reap(ino) })
			last, failures = max(last, batch), errors.Join(failures, err)
		}
		if err := errors.Join(s.await(last), ctx.Err()); err != nil {
			return err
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
