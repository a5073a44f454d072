package engine

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

const (
	// freeRounds is more than any loop takes while things are as they should be.
	freeRounds   = 8
	longestPause = 250 * time.Millisecond
)

var errNoProgress = wire.Errorf(syscall.EIO, "gave up: the cluster answers, but the call keeps having to start again")

// rounds bounds a loop that starts again when an answer has not helped. Each of its
// steps has a timeout, but steps that succeed could go on for ever, at full speed.
type rounds struct {
	count    int
	deadline time.Time
}

// nextRound comes before each round. After the first few it pauses, without the
// mutex, and it fails once the loop has been repeating for the whole timeout.
func (e *Engine) nextRound(ctx context.Context, r *rounds) error {
	switch r.count++; {
	case r.count == 2:
		r.deadline = time.Now().Add(e.config.Timeout)
	case r.count <= freeRounds:
	case time.Now().After(r.deadline):
		return errNoProgress
	default:
		pause := min(time.Millisecond<<min(r.count-freeRounds, 10), longestPause)
		if err := e.waitFor(ctx, &signal{}, pause); !errors.Is(err, errStuck) {
			return err
		}
	}
	return nil
}
