package txn

import (
	"context"
	"errors"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// A retry is the error by which an attempt asks to be run again.
type retry struct {
	// Either there is work to do, or else the operation sleeps.
	work  func(context.Context) error
	woken <-chan struct{}
	until time.Time
}

func (*retry) Error() string { return "the operation must be tried again" }

// Retry returns an error that has work done without the lock, and then the operation
// tried again. If the work fails, so does the operation.
func Retry(work func(context.Context) error) error { return &retry{work: work} }

// RetryAfter is Retry for a sleep that ends when woken is ready, or after d.
func RetryAfter(woken <-chan struct{}, d time.Duration) error {
	return Retry(func(ctx context.Context) error { return Sleep(ctx, woken, d) })
}

// RetryWhen is RetryAfter for a wait for another client, which fails once the operation
// is older than [MaxWait]. until may be zero.
func RetryWhen(woken <-chan struct{}, until time.Time) error {
	return &retry{woken: woken, until: until}
}

// IsRetry reports whether an error asks for another attempt, and so must be passed on.
func IsRetry(err error) bool {
	_, ok := errors.AsType[*retry](err)
	return ok
}

func (r *retry) wait(ctx context.Context, tx *Tx) error {
	if r.work != nil {
		return r.work(ctx)
	}
	giveUp := tx.Began.Add(MaxWait)
	if !tx.Now.Before(giveUp) {
		return wire.Failf(wire.CodeUnavailable, "another client is slow to give up its lease")
	}
	if r.until.IsZero() {
		return Sleep(ctx, r.woken, time.Until(giveUp))
	}
	return Sleep(ctx, r.woken, time.Until(r.until))
}

// ErrStopping is what a wait gives when its context ends.
var ErrStopping = wire.Failf(wire.CodeUnavailable, "the metadata server is stopping")

// Sleep waits until woken is ready, or for d. woken may be nil.
func Sleep(ctx context.Context, woken <-chan struct{}, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-woken:
	case <-timer.C:
	case <-ctx.Done():
		return ErrStopping
	}
	return nil
}

// A Signal wakes all who wait for it. Its owner's lock must be held for both methods.
type Signal struct{ c chan struct{} }

// Wait returns a channel that the next Fire closes.
func (s *Signal) Wait() <-chan struct{} {
	if s.c == nil {
		s.c = make(chan struct{})
	}
	return s.c
}

// Fire wakes those who have called Wait.
func (s *Signal) Fire() {
	if s.c != nil {
		close(s.c)
		s.c = nil
	}
}
