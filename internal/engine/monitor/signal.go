package monitor

import (
	"context"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// A Signal is a condition variable whose waits can time out. The monitor's mutex
// guards it, and the zero value is ready for use.
type Signal struct{ c chan struct{} }

// Fire wakes all who wait for the signal.
func (s *Signal) Fire() {
	if s.c != nil {
		close(s.c)
		s.c = nil
	}
}

// ErrTimeout is the error of a wait that has run out of time.
var ErrTimeout = wire.Errorf(syscall.EIO, "gave up waiting for the cluster")

// Wait lets go of the mutex until the signal fires. It fails if that takes the whole timeout.
func (m *Monitor) Wait(ctx context.Context, s *Signal) error { return m.WaitFor(ctx, s, m.timeout) }

// WaitFor is Wait with a timeout of its own.
func (m *Monitor) WaitFor(ctx context.Context, s *Signal, d time.Duration) error {
	if s.c == nil {
		s.c = make(chan struct{})
	}
	fired := s.c
	m.mu.Unlock()
	defer m.mu.Lock()
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-fired:
		return nil
	case <-timer.C:
		return ErrTimeout
	case <-m.life.Done():
		return rpc.ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Await waits, however long it takes, until done is true or the monitor stops.
// It is for background work, which nobody waits for without a timeout.
func (m *Monitor) Await(s *Signal, done func() bool) {
	for !done() && !m.Stopped() {
		_ = m.Wait(m.life, s)
	}
}
