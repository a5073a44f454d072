package objects

import (
	"cmp"
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

const (
	// firstHaste is how long a server may be silent before a read first turns to parity.
	firstHaste = time.Second
	// probePause spaces the attempts to reach a server that is avoided.
	probePause = 250 * time.Millisecond
)

// hastily makes one attempt at a request that other objects can stand in for. If the server is down, or has answered
// nobody for the time of haste, the error is [rpc.Temporary]. Later attempts then fail at once, until it is back.
func (c *Client) hastily(ctx context.Context, f File, index int, haste time.Duration, request func(context.Context, File) error) error {
	routes, err := c.cluster.routes(ctx, f.MapVersion)
	if err != nil {
		return err
	}
	r, err := routes.to(f.Inode.GroupOf(index))
	if err != nil {
		c.cluster.suspectMap()
		return wire.Failf(wire.CodeUnavailable, "%v", err)
	}
	if r.server.avoided.Load() {
		return errAvoided(r.server)
	}
	attempt, cancel := context.WithCancel(ctx)
	defer cancel()
	defer time.AfterFunc(haste, func() {
		for !r.server.silent(haste) && pause(attempt, probePause) {
		}
		cancel()
	}).Stop()

	f.hasty = true
	switch err = request(attempt, f); {
	case err == nil || ctx.Err() != nil || errors.Is(err, ErrUnreadable):
		return err
	case attempt.Err() != nil || unanswered(err):
		c.avoid(r.server, f, index)
		return errAvoided(r.server)
	case wire.CodeOf(err) == wire.Code(syscall.EIO) && !errors.Is(err, rpc.ErrClosed):
		return wire.Failf(wire.CodeUnavailable, "%v", err)
	}
	return err
}

func unanswered(err error) bool { return rpc.Temporary(err) && !answered(err) }

func errAvoided(s *server) error {
	return wire.Failf(wire.CodeUnavailable, "I/O server %d: %v", s.id, cmp.Or(s.contact.Err(), errSilent))
}

// avoids reports whether a hasty request to a group would fail at once.
func (c *Client) avoids(group uint32) bool {
	r, known := c.cluster.current.Load().groups[group]
	return !known || r.server.avoided.Load()
}

// avoid keeps hasty requests from a server until a request about that object of a hasty file is answered.
func (c *Client) avoid(s *server, f File, index int) {
	// The probes end when nobody may need the server any more. The next read that does starts them again.
	const longest = time.Minute
	c.cluster.mu.Lock()
	defer c.cluster.mu.Unlock()
	if c.cluster.ctx.Err() != nil || s.avoided.Swap(true) {
		return
	}
	c.cluster.tasks.Go(func() {
		defer s.avoided.Store(false)
		ctx, cancel := context.WithTimeout(c.cluster.ctx, longest)
		defer cancel()
		for {
			if _, err := c.ask(ctx, f, []int{index}, wire.Stat); !unanswered(err) || !pause(ctx, probePause) {
				return
			}
		}
	})
}

// pause reports false if the context ends first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
