package rpc

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/rpc/socket"
	"github.com/pfs/pfs/internal/wire"
)

// A spy notes whether anybody has prepared to wait for its end.
type spy struct {
	context.Context
	asked bool
}

func (s *spy) Done() <-chan struct{} {
	s.asked = true
	return s.Context.Done()
}

func TestOnlyADelayedCallWatchesItsContext(t *testing.T) {
	const threads = 12
	socket.AllowThreads(threads)
	defer socket.AllowThreads(-threads)
	for _, tls := range []bool{false, true} {
		r := newRig(tls).start(t)
		p := pool(t, r.endpoint())
		// On a busy machine any one call may be delayed.
		for began, watched := time.Now(), true; watched; {
			ctx := &spy{Context: t.Context()}
			_, err := Call(ctx, p, echo, &wire.Xattr{})
			check(t, err)
			if watched = ctx.asked; watched && time.Since(began) > time.Minute {
				t.Fatal("every call watched its context")
			}
		}
		ctx, cancel := context.WithCancel(t.Context())
		done := r.startBlocked(ctx, p)
		cancel()
		if err := <-done; !errors.Is(err, context.Canceled) {
			t.Errorf("a canceled call gave %v", err)
		}
		check(t, ping(p))
	}
}
