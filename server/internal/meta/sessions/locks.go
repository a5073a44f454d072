package sessions

import (
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/namespace/locks"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/lease"
)

const (
	// lockWait is how long one request waits for a lock.
	lockWait = 5 * time.Second
	// closeLag is how long after a close its locks may still go. The kernel tells a mount of
	// the last close only after the call has returned.
	closeLag = 500 * time.Millisecond
)

// A lockTable has the file locks of all sessions, and the requests that wait for them.
type lockTable struct {
	held    locks.Table
	waiters map[uint64]map[*lease.Request]struct{} // by inode
}

func (t *lockTable) addWaiter(ino uint64, r *lease.Request) {
	if t.waiters == nil {
		t.waiters = map[uint64]map[*lease.Request]struct{}{}
	}
	if t.waiters[ino] == nil {
		t.waiters[ino] = map[*lease.Request]struct{}{}
	}
	t.waiters[ino][r] = struct{}{}
}

func (t *lockTable) removeWaiter(ino uint64, r *lease.Request) {
	if delete(t.waiters[ino], r); len(t.waiters[ino]) == 0 {
		delete(t.waiters, ino)
	}
}

func (t *lockTable) wake(ino uint64) {
	for r := range t.waiters[ino] {
		r.Wake()
	}
}

func (t *lockTable) dropSession(id uint64) {
	for _, ino := range t.held.DropSession(id) {
		t.wake(ino)
	}
}

func validLock(l *wire.Lock) bool { return l != nil && l.Start <= l.End && l.End <= locks.EndOfFile }

// NeedsWriter reports whether only a file that is open for writing can have the lock.
func NeedsWriter(l *wire.Lock) bool { return l.Type == wire.LockType_LOCK_TYPE_WRITE && !l.Flock }

// Lock sets, tests or clears a file lock.
func (c *Call) Lock(req *wire.LockRequest) (*wire.LockReply, error) {
	if !validLock(req.Lock) {
		return nil, syscall.EINVAL
	}
	table, ino, l := &c.table.locks, req.Lock.Ino, locks.FromWire(c.request.Session, req.Lock)
	if req.Action == wire.LockAction_LOCK_ACTION_CLOSING {
		c.tx.OnCommit(func() { table.held.MarkClosing(ino, l.Owner, c.tx.Now) })
		return &wire.LockReply{}, nil
	}
	for held := range table.held.Conflicts(ino, l) {
		return c.meetConflict(req, held)
	}
	if req.Action == wire.LockAction_LOCK_ACTION_TEST {
		return &wire.LockReply{}, nil
	}
	if table.held.Count(l.Session) >= wire.MaxLocks && (l.Type != wire.LockType_LOCK_TYPE_UNLOCK || table.held.Splits(ino, l)) {
		return nil, wire.Errorf(syscall.ENOLCK, "a client may hold %d locks", wire.MaxLocks)
	}
	c.tx.OnCommit(func() {
		if table.held.Set(ino, l); l.Type != wire.LockType_LOCK_TYPE_WRITE {
			table.wake(ino)
		}
	})
	return &wire.LockReply{MapVersion: c.table.cluster.Super().MapVersion}, nil
}

// meetConflict waits for a lock that is in the way, if the request asks for that or the
// lock's file is being closed, and otherwise reports it.
func (c *Call) meetConflict(req *wire.LockRequest, held locks.Lock) (*wire.LockReply, error) {
	table, ino, began := &c.table.locks, req.Lock.Ino, c.tx.Began
	until := held.Closing.Add(closeLag)
	if held.Closing.After(began) {
		until = began.Add(closeLag)
	}
	if req.Action == wire.LockAction_LOCK_ACTION_WAIT {
		until = began.Add(lockWait)
	}
	switch {
	case c.tx.Now.Before(until):
		if !c.lockWaiter {
			c.lockWaiter = true
			table.addWaiter(ino, &c.request)
			c.tx.Defer(func() { table.removeWaiter(ino, &c.request) })
		}
		return nil, c.RetryUntil(until)
	case req.Action != wire.LockAction_LOCK_ACTION_TEST:
		return nil, syscall.EAGAIN
	case held.Session != c.request.Session:
		held.PID = 0
	}
	return &wire.LockReply{Conflict: held.Wire(ino)}, nil
}
