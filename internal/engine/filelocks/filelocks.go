// Package filelocks takes and frees the locks of fcntl and flock. The metadata server
// decides who gets a lock. This package remembers what the session holds, so that it can
// be reclaimed after the server's restart, and sees to it that an unlock is never lost.
package filelocks

import (
	"context"
	"errors"
	"maps"
	"slices"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/namespace/locks"
	"github.com/pfs/pfs/internal/wire"
)

// A Server is the session with the metadata server, as [session.Client] keeps it.
type Server interface {
	Await(context.Context) (*session.Session, error)
	AwaitRenewal(time.Duration)
	SendLock(ctx, abandon context.Context, s *session.Session, change session.LockChange) (session.LockOutcome, error)
}

// A File is the open file that a lock is set through.
type File interface {
	Ino() uint64
	// State returns whether the file has been closed, and why it is broken, if it is.
	State() (closed bool, broken error)
	// Pin keeps the inode cached until unpin is called.
	Pin() (unpin func())
	// Changed returns the signal that calls on the inode wait for.
	Changed() *monitor.Signal
	// WriteFailed reports whether a write that failed or was given up may still reach its
	// server. Changed fires when that is over.
	WriteFailed() bool
	// Locks returns the state that all files of the inode share.
	Locks() *Inode
}

// An Inode is the state of one cached inode. The monitor's mutex guards it, and the inode's
// Changed fires when anything in it has ended.
type Inode struct {
	// unlocking counts the unlocks that are being made in the background.
	unlocking int
	// unresolved has the owner of each request that was given up, and may yet turn out to
	// have been granted.
	unresolved []locks.Owner
}

// A Manager has the locks of one client. The monitor's mutex guards it.
//
// A lock enters held only once the server has granted it, and leaves before the server
// is asked to free it. So a reclaim never asks for more than the client has.
type Manager struct {
	mon    *monitor.Monitor
	server Server

	held  locks.Table
	waits map[*wire.LockWait]struct{}
}

// NewManager returns a manager that holds no locks.
func NewManager(mon *monitor.Monitor, server Server) *Manager {
	return &Manager{mon: mon, server: server, waits: map[*wire.LockWait]struct{}{}}
}

// Set sets or removes a lock, or fails with EAGAIN. With a waiter it waits for the lock until
// ctx ends. It waits for the answer to a request that it has sent until abandon ends.
func (m *Manager) Set(ctx, abandon context.Context, f File, l locks.Lock, waiter func() wire.Waiter) error {
	l.Session = 0
	held, holds := m.held.Held(f.Ino(), l.Owner)
	unlocking := l.Type == wire.LockType_LOCK_TYPE_UNLOCK
	// As on Linux, a flock changes type by letting go first. Otherwise two holders
	// who both want more would wait for each other.
	if holds && (unlocking || l.Flock && held.Type != l.Type) || unlocking && slices.Contains(f.Locks().unresolved, l.Owner) {
		if err := m.unlock(abandon, f, l); err != nil {
			return err
		}
	}
	if unlocking {
		_, broken := f.State()
		return broken
	}
	for f.Locks().unlocking > 0 || slices.Contains(f.Locks().unresolved, l.Owner) {
		if err := m.mon.Wait(ctx, f.Changed()); err != nil {
			return err
		}
	}
	reply, err := m.send(ctx, abandon, f, &wire.LockRequest{Lock: l.Wire(f.Ino()), Queue: waiter != nil})
	if waiter == nil || reply.GetTicket() == 0 && !errors.Is(err, syscall.EAGAIN) {
		return err
	}
	return m.wait(ctx, abandon, f, &wire.LockWait{Lock: l.Wire(f.Ino()), Ticket: reply.GetTicket()}, waiter)
}

// wait asks again and again, since the server holds a request for only a few seconds.
func (m *Manager) wait(ctx, abandon context.Context, f File, place *wire.LockWait, waiter func() wire.Waiter) error {
	m.waits[place] = struct{}{}
	defer delete(m.waits, place)
	req := &wire.LockRequest{Lock: place.Lock, Action: wire.LockAction_LOCK_ACTION_WAIT, Ticket: place.Ticket}
	m.mon.Unlocked(func() { req.Waiter = waiter() })
	for {
		if _, err := m.send(ctx, abandon, f, req); !errors.Is(err, syscall.EAGAIN) {
			return err
		}
	}
}

// unlock frees the range of l. No program asks twice for that, so a request that fails or
// is given up is repeated in the background, and new locks on the file wait for it.
//
// It comes after whatever the owner has given up: a request that might take the lock again,
// and a write that might land on those of the next holder.
func (m *Manager) unlock(ctx context.Context, f File, l locks.Lock) (err error) {
	l.Type = wire.LockType_LOCK_TYPE_UNLOCK
	settled := func() bool { return !f.WriteFailed() && !slices.Contains(f.Locks().unresolved, l.Owner) }
	free := func(ctx context.Context) error {
		m.held.Set(f.Ino(), l)
		_, err := m.send(ctx, ctx, f, &wire.LockRequest{Lock: l.Wire(f.Ino())})
		return err
	}
	for err == nil && !settled() {
		err = m.mon.Wait(ctx, f.Changed())
	}
	if err == nil {
		err = free(ctx)
	}
	if err == nil {
		return nil
	}
	unpin := f.Pin()
	f.Locks().unlocking++
	m.mon.Background(func() {
		m.mon.Await(f.Changed(), settled)
		for !m.mon.Stopped() && free(m.mon.Life()) != nil {
			m.server.AwaitRenewal(time.Second)
		}
		unpin()
		f.Locks().unlocking--
		f.Changed().Fire()
	})
	return err
}

// Test returns a lock that is in the way of l, if there is one.
func (m *Manager) Test(ctx context.Context, f File, l locks.Lock) (conflict locks.Lock, found bool, err error) {
	reply, err := m.send(ctx, ctx, f, &wire.LockRequest{Lock: l.Wire(f.Ino()), Action: wire.LockAction_LOCK_ACTION_TEST})
	return locks.FromWire(0, reply.GetConflict()), reply.GetConflict() != nil, err
}

// Closing tells the server that the owner's locks, if it has any, may be about to go.
func (m *Manager) Closing(ctx context.Context, f File, owner locks.Owner) error {
	held, holds := m.held.Held(f.Ino(), owner)
	if !holds {
		return nil
	}
	_, err := m.send(ctx, ctx, f, &wire.LockRequest{Lock: held.Wire(f.Ino()), Action: wire.LockAction_LOCK_ACTION_CLOSING})
	return err
}

// send sends copies of a request that lacks its caller, until one has an answer that counts.
func (m *Manager) send(ctx, abandon context.Context, f File, req *wire.LockRequest) (*wire.LockReply, error) {
	takes := req.Lock.Type != wire.LockType_LOCK_TYPE_UNLOCK && req.Action <= wire.LockAction_LOCK_ACTION_WAIT
	for r := new(monitor.Retries); ; {
		if err := m.mon.Backoff(ctx, r); err != nil {
			return nil, err
		}
		s, err := m.server.Await(ctx)
		if err == nil && takes {
			err = usable(f)
		}
		if err == nil {
			err = ctx.Err()
		}
		if err != nil {
			return nil, err
		}
		change := session.LockChange{
			Request: &wire.LockRequest{Caller: &wire.Caller{}, Lock: req.Lock, Action: req.Action, Queue: req.Queue, Ticket: req.Ticket, Waiter: req.Waiter},
			Apply:   func(*wire.LockReply) {},
		}
		var outcome session.LockOutcome
		if takes {
			outcome, err = m.take(ctx, abandon, s, f, change)
		} else {
			outcome, err = m.server.SendLock(ctx, abandon, s, change)
		}
		if errors.Is(err, syscall.EINTR) {
			return nil, ctx.Err()
		}
		if !outcome.Repeat {
			return outcome.Reply, err
		}
	}
}

// take sends a request for a lock, and records the grant, however late that becomes known.
func (m *Manager) take(ctx, abandon context.Context, s *session.Session, f File, change session.LockChange) (session.LockOutcome, error) {
	l, inode, unpin := locks.FromWire(0, change.Request.Lock), f.Locks(), f.Pin()
	change.Apply = func(reply *wire.LockReply) {
		if reply.Ticket != 0 {
			return
		}
		m.held.Set(f.Ino(), l)
		s.RaiseMapVersion(reply.MapVersion)
		if closed, _ := f.State(); closed {
			// The grant became known after the caller had given up and gone.
			m.mon.Background(func() { _ = m.unlock(m.mon.Life(), f, l) })
		}
	}
	change.Resolved = func(*wire.LockReply) {
		at := slices.Index(inode.unresolved, l.Owner)
		inode.unresolved = slices.Delete(inode.unresolved, at, at+1)
		f.Changed().Fire()
		unpin()
	}
	outcome, err := m.server.SendLock(ctx, abandon, s, change)
	if outcome.Unknown {
		inode.unresolved = append(inode.unresolved, l.Owner)
	} else {
		unpin()
	}
	return outcome, err
}

func usable(f File) error {
	closed, broken := f.State()
	if closed {
		return syscall.EBADF
	}
	return broken
}

// Reclaim returns the locks to claim from a server that has restarted.
func (m *Manager) Reclaim() (held []*wire.Lock) {
	for ino, l := range m.held.All() {
		held = append(held, l.Wire(ino))
	}
	return held
}

// Waits returns the places to claim from a server that has restarted.
func (m *Manager) Waits() []*wire.LockWait { return slices.Collect(maps.Keys(m.waits)) }

// LoseAll forgets the locks of a session that has ended, and calls lost with the inode of each.
func (m *Manager) LoseAll(lost func(ino uint64)) {
	for ino := range m.held.All() {
		lost(ino)
	}
	m.held.DropSession(0)
}
