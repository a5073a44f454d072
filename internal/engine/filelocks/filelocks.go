// Package filelocks takes and frees the locks of fcntl and flock. The metadata server
// decides who gets a lock. This package remembers what the session holds, so that it can
// be reclaimed after the server's restart, and sees to it that an unlock is never lost.
package filelocks

import (
	"context"
	"errors"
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
	SendLock(ctx context.Context, s *session.Session, req *wire.LockRequest, apply func(*wire.LockReply)) (reply *wire.LockReply, repeat bool, err error)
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
	// Locks returns the state that all files of the inode share.
	Locks() *Inode
}

// An Inode is the state of one cached inode. The monitor's mutex guards it.
type Inode struct {
	// unlocking counts the unlocks that have failed and are being tried again. The
	// inode's Changed fires when one has ended.
	unlocking int
}

// A Manager has the locks of one client. The monitor's mutex guards it.
//
// A lock enters held only once the server has granted it, and leaves before the server
// is asked to free it. So a reclaim never asks for more than the client has.
type Manager struct {
	mon    *monitor.Monitor
	server Server

	held locks.Table
}

// NewManager returns a manager that holds no locks.
func NewManager(mon *monitor.Monitor, server Server) *Manager {
	return &Manager{mon: mon, server: server}
}

// Set sets or removes a lock, or fails with EAGAIN. With wait it waits for the lock
// until ctx ends.
func (m *Manager) Set(ctx context.Context, f File, l locks.Lock, wait bool) error {
	l.Session = 0
	held, holds := m.held.Held(f.Ino(), l.Owner)
	unlocking := l.Type == wire.LockType_LOCK_TYPE_UNLOCK
	// As on Linux, a flock changes type by letting go first. Otherwise two holders
	// who both want more would wait for each other.
	if holds && (unlocking || l.Flock && held.Type != l.Type) {
		if err := m.unlock(f, l); err != nil {
			return err
		}
	}
	if unlocking {
		_, broken := f.State()
		return broken
	}
	for f.Locks().unlocking > 0 {
		if err := m.mon.Wait(ctx, f.Changed()); err != nil {
			return err
		}
	}
	_, err := m.send(ctx, f, l, wire.LockAction_LOCK_ACTION_TRY)
	for wait && errors.Is(err, syscall.EAGAIN) {
		_, err = m.send(ctx, f, l, wire.LockAction_LOCK_ACTION_WAIT)
	}
	return err
}

// unlock frees the range of l. No program asks twice for that, so a request that
// fails is repeated in the background, and new locks on the file wait for it.
func (m *Manager) unlock(f File, l locks.Lock) error {
	life := m.mon.Life()
	l.Type = wire.LockType_LOCK_TYPE_UNLOCK
	m.held.Set(f.Ino(), l)
	_, err := m.send(life, f, l, wire.LockAction_LOCK_ACTION_TRY)
	if err != nil {
		unpin := f.Pin()
		f.Locks().unlocking++
		m.mon.Background(func() {
			for failure := err; failure != nil && life.Err() == nil; {
				m.server.AwaitRenewal(time.Second)
				_, failure = m.send(life, f, l, wire.LockAction_LOCK_ACTION_TRY)
			}
			unpin()
			f.Locks().unlocking--
			f.Changed().Fire()
		})
	}
	return err
}

// Test returns a lock that is in the way of l, if there is one.
func (m *Manager) Test(ctx context.Context, f File, l locks.Lock) (conflict locks.Lock, found bool, err error) {
	reply, err := m.send(ctx, f, l, wire.LockAction_LOCK_ACTION_TEST)
	return locks.FromWire(0, reply.GetConflict()), reply.GetConflict() != nil, err
}

// Closing tells the server that the owner's locks, if it has any, may be about to go.
func (m *Manager) Closing(ctx context.Context, f File, owner locks.Owner) error {
	held, holds := m.held.Held(f.Ino(), owner)
	if !holds {
		return nil
	}
	_, err := m.send(ctx, f, held, wire.LockAction_LOCK_ACTION_CLOSING)
	return err
}

func (m *Manager) send(ctx context.Context, f File, l locks.Lock, action wire.LockAction) (*wire.LockReply, error) {
	takes := l.Type != wire.LockType_LOCK_TYPE_UNLOCK && action <= wire.LockAction_LOCK_ACTION_WAIT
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
		req := &wire.LockRequest{Caller: &wire.Caller{}, Lock: l.Wire(f.Ino()), Action: action}
		reply, repeat, err := m.server.SendLock(ctx, s, req, func(reply *wire.LockReply) {
			if !takes {
				return
			}
			m.held.Set(f.Ino(), l)
			s.RaiseMapVersion(reply.MapVersion)
			if closed, _ := f.State(); closed {
				// The grant became known after the caller had given up and gone.
				m.mon.Background(func() { _ = m.unlock(f, l) })
			}
		})
		if errors.Is(err, syscall.EINTR) {
			return nil, ctx.Err()
		}
		if !repeat {
			return reply, err
		}
	}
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

// LoseAll forgets the locks of a session that has ended, and calls lost with the inode of each.
func (m *Manager) LoseAll(lost func(ino uint64)) {
	for ino := range m.held.All() {
		lost(ino)
	}
	m.held = locks.Table{}
}
