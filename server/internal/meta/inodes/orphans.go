package inodes

import (
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
)

const (
	// OrphanDelay keeps an inode for a moment after its last name has gone, for a client
	// that has just looked the name up and is about to open it.
	OrphanDelay = time.Second
	// orphanBatch bounds the orphans that one call goes through.
	orphanBatch = 1024
)

// Orphans has the inodes without a name, in the order in which they are to be looked at, so
// that nobody goes through them all under the lock.
type Orphans struct {
	due map[uint64]time.Time // when each may be deleted
	// queue may have inodes that are no longer due at that time, or at all.
	queue []queuedOrphan
}

type queuedOrphan struct {
	ino uint64
	at  time.Time
}

func (o *Orphans) add(ino uint64, now time.Time) {
	o.due[ino] = now.Add(OrphanDelay)
	o.queue = append(o.queue, queuedOrphan{ino, o.due[ino]})
}

// Take returns some of the orphans whose time has come, and whether there may be more. They
// stay orphans, and come up again after the delay unless they are deleted.
func (o *Orphans) Take(now time.Time) (inos []uint64, more bool) {
	for range orphanBatch {
		if len(o.queue) == 0 || !now.After(o.queue[0].at) {
			return inos, false
		}
		next := o.queue[0]
		o.queue = o.queue[1:]
		if due, ok := o.due[next.ino]; ok && !due.After(next.at) {
			inos, o.queue = append(inos, next.ino), append(o.queue, queuedOrphan{next.ino, now.Add(OrphanDelay)})
		}
	}
	return inos, true
}

// Due reports whether an inode is an orphan whose delay is over.
func (o *Orphans) Due(ino uint64, now time.Time) bool {
	due, ok := o.due[ino]
	return ok && now.After(due)
}

// Count returns the number of orphans.
func (o *Orphans) Count() int { return len(o.due) }

// Orphan schedules an inode's deletion for when no session holds it.
func (t *Tx) Orphan(n *wire.Inode) {
	t.table.db.PutRaw(t.tx, tables.Orphans.Key(n.Ino), []byte{})
	t.tx.OnCommit(func() { t.table.Orphans.add(n.Ino, t.tx.Now) })
}

// Adopt undoes Orphan.
func (t *Tx) Adopt(n *wire.Inode) {
	t.table.db.Delete(t.tx, tables.Orphans.Key(n.Ino))
	t.tx.OnCommit(func() { delete(t.table.Orphans.due, n.Ino) })
}
