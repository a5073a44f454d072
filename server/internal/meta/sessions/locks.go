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
	// maxPlaces bounds the places that are kept for a session's waits between their requests.
	maxPlaces = wire.MaxSlots
)

// A lockTable has the file locks of all sessions, and the requests that wait for them.
type lockTable struct {
	held  locks.Table
	queue locks.Queue
	// lingering has, by inode, the requests that would not wait but for a file that is being closed.
	lingering map[uint64]map[*lease.Request]struct{}
}

func (t *lockTable) init() {
	t.queue.Held, t.lingering = &t.held, map[uint64]map[*lease.Request]struct{}{}
}

func (t *lockTable) linger(ino uint64, r *lease.Request) (stop func()) {
	if t.lingering[ino] == nil {
		t.lingering[ino] = map[*lease.Request]struct{}{}
	}
	t.lingering[ino][r] = struct{}{}
	return func() {
		if delete(t.lingering[ino], r); len(t.lingering[ino]) == 0 {
			delete(t.lingering, ino)
		}
	}
}

func (t *lockTable) set(ino uint64, l locks.Lock) {
	if t.held.Set(ino, l); l.Type == wire.LockType_LOCK_TYPE_WRITE {
		return
	}
	t.queue.Wake(ino)
	for r := range t.lingering[ino] {
		r.Wake()
	}
}

// reclaim restores what a session held and waited for before a restart.
func (t *lockTable) reclaim(session uint64, req *wire.ReclaimRequest) {
	for _, l := range req.Locks {
		if validLock(l) {
			t.held.Set(l.Ino, locks.FromWire(session, l))
		}
	}
	for _, wait := range req.Waits {
		if l := wait.Lock; validLock(l) && l.Type != wire.LockType_LOCK_TYPE_UNLOCK && t.queue.Count(session) < maxPlaces {
			t.queue.Place(l.Ino, locks.FromWire(session, l), wait.Ticket)
		}
	}
}

// A lockCall is what a request about a lock keeps between its attempts.
type lockCall struct {
	lingers bool
	waiter  *locks.Waiter
	// timedOut is set if the wait is to go on with another request.
	timedOut bool
}

func validLock(l *wire.Lock) bool { return l != nil && l.Start <= l.End && l.End <= locks.EndOfFile }

// NeedsWriter reports whether only a file that is open for writing can have the lock.
func NeedsWriter(l *wire.Lock) bool { return l.Type == wire.LockType_LOCK_TYPE_WRITE && !l.Flock }

// Lock sets, tests or clears a file lock. A place among the waiters stands even if the
// attempt fails, since it is how the request gets further.
func (c *Call) Lock(req *wire.LockRequest) (*wire.LockReply, error) {
	if !validLock(req.Lock) {
		return nil, syscall.EINVAL
	}
	table, ino, l := &c.table.locks, req.Lock.Ino, locks.FromWire(c.request.Session, req.Lock)
	if req.Action == wire.LockAction_LOCK_ACTION_CLOSING {
		c.tx.OnCommit(func() { table.held.MarkClosing(ino, l.Owner, c.tx.Now) })
		return &wire.LockReply{}, nil
	}
	switch held, conflicts := table.held.Conflict(ino, l); {
	case req.Action == wire.LockAction_LOCK_ACTION_TEST && !conflicts:
		return &wire.LockReply{}, nil
	case l.Type == wire.LockType_LOCK_TYPE_UNLOCK:
	case req.Action == wire.LockAction_LOCK_ACTION_WAIT:
		if err := c.waitInQueue(req, l); err != nil {
			return nil, err
		}
	case req.Queue && req.Action == wire.LockAction_LOCK_ACTION_TRY && (conflicts || table.queue.Behind(ino, l)):
		if table.queue.Count(l.Session) >= maxPlaces {
			return nil, syscall.EAGAIN
		}
		return &wire.LockReply{Ticket: table.queue.Place(ino, l, 0).Ticket()}, nil
	case conflicts:
		return c.meetConflict(req, held)
	case table.queue.Promised(ino, l):
		return nil, syscall.EAGAIN
	}
	if table.held.Count(l.Session) >= wire.MaxLocks && (l.Type != wire.LockType_LOCK_TYPE_UNLOCK || table.held.Splits(ino, l)) {
		return nil, wire.Errorf(syscall.ENOLCK, "a client may hold %d locks", wire.MaxLocks)
	}
	c.tx.OnCommit(func() { table.set(ino, l) })
	return &wire.LockReply{MapVersion: c.table.cluster.Super().MapVersion}, nil
}

var errDeadlock = wire.Errorf(syscall.EDEADLK, "waiting for the lock would deadlock")

// waitInQueue returns a retry until the request may have its lock, or has waited for long enough.
func (c *Call) waitInQueue(req *wire.LockRequest, l locks.Lock) error {
	queue, now := &c.table.locks.queue, c.tx.Now
	if c.lock.waiter == nil {
		c.lock.waiter = queue.Place(req.Lock.Ino, l, req.Ticket)
		queue.Attend(c.lock.waiter, req.Waiter, c.request.Wake)
		c.tx.Defer(func() {
			if c.lock.timedOut && queue.Count(l.Session) <= maxPlaces {
				queue.Pause(c.lock.waiter)
			} else {
				queue.Leave(c.lock.waiter)
			}
		})
	}
	left := c.tx.Began.Add(lockWait).Sub(now)
	switch {
	case queue.Try(c.lock.waiter, now):
		return nil
	case queue.Deadlocked(c.lock.waiter, now):
		return errDeadlock
	case left > 0:
		return c.RetryUntil(now.Add(min(left, locks.Recheck)))
	}
	c.lock.timedOut = true
	return syscall.EAGAIN
}

// meetConflict reports a lock that is in the way of a request that does not wait. If the
// lock's file is being closed, it first gives the lock a moment to go.
func (c *Call) meetConflict(req *wire.LockRequest, held locks.Lock) (*wire.LockReply, error) {
	ino, began := req.Lock.Ino, c.tx.Began
	until := held.Closing.Add(closeLag)
	if held.Closing.After(began) {
		until = began.Add(closeLag)
	}
	switch {
	case c.tx.Now.Before(until):
		if !c.lock.lingers {
			c.lock.lingers = true
			c.tx.Defer(c.table.locks.linger(ino, &c.request))
		}
		return nil, c.RetryUntil(until)
	case req.Action != wire.LockAction_LOCK_ACTION_TEST:
		return nil, syscall.EAGAIN
	case held.Session != c.request.Session:
		held.PID = 0
	}
	return &wire.LockReply{Conflict: held.Wire(ino)}, nil
}
