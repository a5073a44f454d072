package monitor

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

const (
	// freeAttempts is more than any loop takes while the cluster is healthy.
	freeAttempts = 8
	longestPause = 250 * time.Millisecond
)

var errNoProgress = wire.Errorf(syscall.EIO, "gave up: the cluster answers, but the call keeps having to start again")

// Retries bounds a loop that starts again when an answer has not helped. Each of its
// steps has a timeout, but steps that succeed could go on for ever, at full speed.
type Retries struct {
	attempts int
	deadline time.Time
}

// Backoff comes before each attempt of a loop. After the first few it pauses, without
// the mutex, and it fails once the loop has been repeating for the whole timeout.
func (m *Monitor) Backoff(ctx context.Context, r *Retries) error {
	switch r.attempts++; {
	case r.attempts == 2:
		r.deadline = m.Deadline()
	case r.attempts <= freeAttempts:
	case time.Now().After(r.deadline):
		return errNoProgress
	default:
		pause := min(time.Millisecond<<min(r.attempts-freeAttempts, 10), longestPause)
		if err := m.WaitFor(ctx, &Signal{}, pause); !errors.Is(err, ErrTimeout) {
			return err
		}
	}
	return nil
}
