package engine

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/locks"
	"github.com/pfs/pfs/internal/wire"
)

// Lock sets or removes a lock, or fails with EAGAIN. With wait it waits for the
// lock until ctx ends. A lock that is granted just as that happens is kept, and
// is a success. The lock's Session is not used.
func (f *File) Lock(ctx context.Context, l locks.Lock, wait bool) error {
	e := f.e
	e.mu.Lock()
	defer e.mu.Unlock()
	l.Session = 0
	held, holds := e.locks.Held(f.n.ino, l.Owner)
	unlocking := l.Type == wire.LockType_LOCK_TYPE_UNLOCK
	// As on Linux, a flock changes type by letting go first. Otherwise two holders
	// who both want more would wait for each other.
	if holds && (unlocking || l.Flock && held.Type != l.Type) {
		if err := f.unlock(l); err != nil {
			return err
		}
	}
	if unlocking {
		return f.broken
	}
	for f.n.unlocks > 0 {
		if err := e.wait(ctx, &f.n.changed); err != nil {
			return err
		}
	}
	_, err := f.sendLock(ctx, l, wire.LockAction_LOCK_ACTION_TRY)
	for wait && errors.Is(err, syscall.EAGAIN) {
		_, err = f.sendLock(ctx, l, wire.LockAction_LOCK_ACTION_WAIT)
	}
	return err
}

// unlock frees the range of l. Nobody asks twice for that, so a request that
// fails is repeated in the background, and new locks on the file wait for it.
func (f *File) unlock(l locks.Lock) error {
	e, n := f.e, f.n
	l.Type = wire.LockType_LOCK_TYPE_UNLOCK
	e.locks.Set(n.ino, l)
	_, err := f.sendLock(e.life, l, wire.LockAction_LOCK_ACTION_TRY)
	if err != nil {
		n.refs, n.unlocks = n.refs+1, n.unlocks+1
		e.background(func() {
			for failure := err; failure != nil && e.life.Err() == nil; {
				_ = e.waitFor(e.life, &e.renewed, time.Second)
				_, failure = f.sendLock(e.life, l, wire.LockAction_LOCK_ACTION_TRY)
			}
			n.refs, n.unlocks = n.refs-1, n.unlocks-1
			n.changed.fire()
		})
	}
	return err
}

// TestLock returns a lock that is in the way of l, if there is one.
func (f *File) TestLock(ctx context.Context, l locks.Lock) (conflict locks.Lock, found bool, err error) {
	f.e.mu.Lock()
	defer f.e.mu.Unlock()
	reply, err := f.sendLock(ctx, l, wire.LockAction_LOCK_ACTION_TEST)
	return locks.FromWire(0, reply.GetConflict()), reply.GetConflict() != nil, err
}

// Closing tells other clients that the owner's locks may be about to go, so that
// a call which would fail on them waits a moment.
func (f *File) Closing(ctx context.Context, owner locks.Owner) error {
	f.e.mu.Lock()
	defer f.e.mu.Unlock()
	held, holds := f.e.locks.Held(f.n.ino, owner)
	if !holds {
		return nil
	}
	_, err := f.sendLock(ctx, held, wire.LockAction_LOCK_ACTION_CLOSING)
	return err
}

func (f *File) sendLock(ctx context.Context, l locks.Lock, action wire.LockAction) (*wire.LockReply, error) {
	e, ino := f.e, f.n.ino
	takes := l.Type != wire.LockType_LOCK_TYPE_UNLOCK && action <= wire.LockAction_LOCK_ACTION_WAIT
	for r := new(rounds); ; {
		if err := e.nextRound(ctx, r); err != nil {
			return nil, err
		}
		s, err := e.awaitSession(ctx)
		if err == nil && takes {
			err = f.usable()
		}
		if err == nil {
			err = ctx.Err()
		}
		if err != nil {
			return nil, err
		}
		req := &wire.LockRequest{Caller: &wire.Caller{}, Lock: l.Wire(ino), Action: action}
		call := once[*wire.LockRequest, *wire.LockReply]{e.calls, wire.SetLock, req, req.Caller, func(reply *wire.LockReply) {
			if !takes {
				return
			}
			e.locks.Set(ino, l)
			s.mapVersion = max(s.mapVersion, reply.MapVersion)
			if f.closed {
				// The grant became known after the caller had given up and gone.
				e.background(func() { _ = f.unlock(l) })
			}
		}}
		restarts, stop := s.restarts, func() bool { return true }
		if action == wire.LockAction_LOCK_ACTION_WAIT {
			call.lane, stop = e.lockWaits, e.interruptOn(ctx, req.Caller)
		}
		reply, _, err := call.sendIn(e.life, e, s, time.Now().Add(e.config.Timeout))
		stop()
		switch {
		case errors.Is(err, syscall.EINTR):
			return nil, ctx.Err()
		case wire.CodeOf(err) == wire.CodeSessionLost, err == nil && (e.session != s || s.restarts != restarts):
			// The server that answered may have forgotten.
		default:
			return reply, err
		}
	}
}

// interruptOn withdraws a request if ctx ends before stop is called.
func (e *Engine) interruptOn(ctx context.Context, caller *wire.Caller) (stop func() bool) {
	return context.AfterFunc(ctx, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		// Without a number it is still waiting for a slot, and its wait is short.
		if withdrawn := (&wire.Caller{Session: caller.Session, Slot: caller.Slot, Number: caller.Number}); withdrawn.Number != 0 {
			e.background(func() {
				e.unlocked(func() { _, _, _ = send(e.life, e.answers, wire.Interrupt, withdrawn, time.Now().Add(e.config.Timeout)) })
			})
		}
	})
}
