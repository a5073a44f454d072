package collective

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"

	"github.com/pfs/pfs/client/collective/internal/relay"
)

// maxRanks bounds Run, where one exchange takes memory for every pair of ranks.
const maxRanks = 4096

// Run calls f in n goroutines, each with its own rank of a new communicator, and
// waits for them. n is from 1 to 4,096. The result is the first error that f
// returned, in a [*RankError] unless it holds one already.
//
// Once f has returned on one rank, the others can't wait for it: their collective
// calls fail, with its error if it had one. An exchange that fails because a
// context ended fails on every rank, and leaves the communicator fit for use.
func Run(n int, f func(Comm) error) error {
	if n < 1 || n > maxRanks {
		return fmt.Errorf("collective: %w: %d ranks; use 1 to %d", fs.ErrInvalid, n, maxRanks)
	}
	h := &hub{size: n, meetings: map[uint64]*meeting{}}
	var ranks sync.WaitGroup
	for rank := range n {
		ranks.Go(func() {
			err := errors.New("its goroutine ended before its function returned")
			defer func() { h.leave(rank, err) }()
			err = f(&member{hub: h, rank: rank})
		})
	}
	ranks.Wait()
	return h.failure
}

// A hub is what the ranks of one Run share. Each rank counts its exchanges, and
// those with the same number meet. A meeting is settled once, under mu, so all
// ranks see one outcome, even those that come after it has failed.
type hub struct {
	size int

	mu       sync.Mutex
	meetings map[uint64]*meeting // those that some rank has yet to come to
	gone     error               // why no further meeting can succeed
	failure  error               // the result of Run
}

type meeting struct {
	sent    [][][]byte // by sender, then by receiver
	arrived int
	settled chan struct{}
	err     error
}

// settle gives m its outcome, unless it has one. The caller holds hub.mu.
func (m *meeting) settle(err error) {
	select {
	case <-m.settled:
	default:
		if m.err = err; err != nil {
			m.sent = nil
		}
		close(m.settled)
	}
}

func (h *hub) leave(rank int, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	cause, ok := errors.AsType[*RankError](err)
	if err == nil {
		cause = &RankError{rank, relay.ErrReturned}
	} else if !ok {
		cause = &RankError{rank, err}
		err = cause
	}
	if h.failure == nil {
		h.failure = err
	}
	if h.gone == nil {
		h.gone = cause
	}
	for _, m := range h.meetings {
		m.settle(h.gone)
	}
}

// A member is the Comm of one goroutine.
type member struct {
	hub  *hub
	rank int
	next uint64 // the number of its next exchange; guarded by hub.mu
}

func (c *member) Rank() int { return c.rank }
func (c *member) Size() int { return c.hub.size }

func (c *member) Exchange(ctx context.Context, send [][]byte) ([][]byte, error) {
	m := c.arrive(send, relay.Check(ctx, send, c.hub.size))
	select {
	case <-m.settled:
	case <-ctx.Done():
		c.hub.mu.Lock()
		m.settle(&RankError{c.rank, ctx.Err()})
		c.hub.mu.Unlock()
	}
	if m.err != nil {
		return nil, m.err
	}
	received := make([][]byte, c.hub.size)
	for from, sent := range m.sent {
		received[from] = sent[c.rank]
	}
	return received, nil
}

// arrive joins this rank's next meeting, with its messages or its failure.
func (c *member) arrive(send [][]byte, failure error) *meeting {
	h := c.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	m := h.meetings[c.next]
	if m == nil {
		m = &meeting{sent: make([][][]byte, h.size), settled: make(chan struct{})}
		if h.gone == nil {
			h.meetings[c.next] = m
		}
	}
	switch {
	case h.gone != nil:
		m.settle(h.gone)
	case failure != nil:
		m.settle(&RankError{c.rank, failure})
	case m.err == nil:
		m.sent[c.rank] = send
	}
	if m.arrived++; m.arrived == h.size {
		m.settle(nil)
		delete(h.meetings, c.next)
	}
	c.next++
	return m
}
