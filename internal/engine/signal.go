package engine

import (
	"context"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// A signal wakes all who wait for it.
type signal struct{ c chan struct{} }

func (s *signal) fire() {
	if s.c != nil {
		close(s.c)
		s.c = nil
	}
}

var errStuck = wire.Errorf(syscall.EIO, "gave up waiting for the cluster")

// wait returns when the signal fires. It fails if that takes the whole timeout.
func (e *Engine) wait(ctx context.Context, s *signal) error {
	return e.waitFor(ctx, s, e.config.Timeout)
}

func (e *Engine) waitFor(ctx context.Context, s *signal, d time.Duration) error {
	if s.c == nil {
		s.c = make(chan struct{})
	}
	fired := s.c
	e.mu.Unlock()
	defer e.mu.Lock()
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-fired:
		return nil
	case <-timer.C:
		return errStuck
	case <-e.life.Done():
		return rpc.ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

// await waits, however long it takes, until done is true or the engine closes.
// It is for background work, which nobody waits for without a timeout.
func (e *Engine) await(s *signal, done func() bool) {
	for !done() && e.life.Err() == nil {
		_ = e.wait(e.life, s)
	}
}

// unlocked runs work without the mutex.
func (e *Engine) unlocked(work func()) {
	e.mu.Unlock()
	defer e.mu.Lock()
	work()
}
