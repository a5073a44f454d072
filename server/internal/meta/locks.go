package meta

import (
	"context"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/locks"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/lease"
)

const (
	// lockPatience is how long one request waits for a lock.
	lockPatience = 5 * time.Second
	// closeLag is how long after a close its locks may still go. The kernel
	// tells a mount of the last close only after the call has returned.
	closeLag = 500 * time.Millisecond
)

func (s *Server) setLock(ctx context.Context, req *wire.LockRequest) (*wire.LockReply, error) {
	began := time.Now()
	var waiting *lease.Request
	defer func() {
		if waiting != nil {
			s.endLockWait(req.Lock.Ino, waiting)
		}
	}()
	return serve(ctx, s, req, func(tx *txn, req *wire.LockRequest) (*wire.LockReply, error) {
		reply, err := tx.lock(req, began)
		if !tx.wakeAt.IsZero() {
			waiting = &tx.request
			s.beginLockWait(req.Lock.Ino, waiting)
		}
		return reply, err
	})
}

func validLock(l *wire.Lock) bool { return l != nil && l.Start <= l.End && l.End <= locks.EndOfFile }

func (tx *txn) lock(req *wire.LockRequest, began time.Time) (*wire.LockReply, error) {
	ino, l := req.Lock.GetIno(), locks.FromWire(tx.request.Session, req.Lock)
	if !validLock(req.Lock) {
		return nil, syscall.EINVAL
	}
	if req.Action == wire.LockAction_LOCK_ACTION_CLOSING {
		tx.locks.MarkClosing(ino, l.Owner, tx.now)
		return &wire.LockReply{}, nil
	}
	for held := range tx.locks.Conflicts(ino, l) {
		until := held.Closing.Add(closeLag)
		if held.Closing.After(began) {
			until = began.Add(closeLag)
		}
		if req.Action == wire.LockAction_LOCK_ACTION_WAIT {
			until = began.Add(lockPatience)
		}
		switch {
		case tx.now.Before(until):
			tx.wakeAt = until
			return nil, errAgain
		case req.Action != wire.LockAction_LOCK_ACTION_TEST:
			return nil, syscall.EAGAIN
		case held.Session != l.Session:
			held.PID = 0
		}
		return &wire.LockReply{Conflict: held.Wire(ino)}, nil
	}
	if req.Action == wire.LockAction_LOCK_ACTION_TEST {
		return &wire.LockReply{}, nil
	}
	if tx.locks.Count(l.Session) >= wire.MaxLocks && (l.Type != wire.LockType_LOCK_TYPE_UNLOCK || tx.locks.Splits(ino, l)) {
		return nil, wire.Errorf(syscall.ENOLCK, "a client may hold %d locks", wire.MaxLocks)
	}
	tx.locks.Set(ino, l)
	if l.Type != wire.LockType_LOCK_TYPE_WRITE {
		tx.wakeLockWaits(ino)
	}
	return &wire.LockReply{MapVersion: tx.super.MapVersion}, nil
}

func (s *Server) beginLockWait(ino uint64, r *lease.Request) {
	if s.lockWaits[ino] == nil {
		s.lockWaits[ino] = map[*lease.Request]struct{}{}
	}
	s.lockWaits[ino][r] = struct{}{}
}

func (s *Server) endLockWait(ino uint64, r *lease.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if delete(s.lockWaits[ino], r); len(s.lockWaits[ino]) == 0 {
		delete(s.lockWaits, ino)
	}
}

func (s *Server) wakeLockWaits(ino uint64) {
	for r := range s.lockWaits[ino] {
		r.Wake()
	}
}
