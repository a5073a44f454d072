package session

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/rpc"
)

// A Channel is a share of the session's connections and slots. There are several,
// because calls that wait for other clients must not use up the connections on which
// those clients need this one to answer.
type Channel int

const (
	// Ordinary is for calls that may wait for a recall from another client.
	Ordinary Channel = iota
	// Priority is for calls that never wait for another client, and that a recall may wait for.
	Priority
	// lockWaits is for calls that wait for a file lock.
	lockWaits
	channelCount
)

type channel struct {
	pool *rpc.Pool
	// slots has the numbers of the free slots. As in NFS 4.1, the server remembers the
	// last reply of each slot, so that it can answer a repeat without acting again.
	slots chan uint32
	sent  atomic.Uint64
}

func (c *Client) connect(endpoint rpc.Endpoint) {
	endpoint.Timeout = pollTimeout
	c.polls = rpc.NewPool(endpoint)
	var slot uint32
	open := func(which Channel, width int, timeout time.Duration) {
		endpoint.Conns, endpoint.Timeout = width, timeout
		ch := &c.channels[which]
		ch.pool, ch.slots = rpc.NewPool(endpoint), make(chan uint32, width)
		for range width {
			ch.slots <- slot
			slot++
		}
	}
	open(Ordinary, 64, min(callTimeout, c.config.Timeout))
	open(Priority, 32, min(callTimeout, c.config.Timeout))
	open(lockWaits, 512, callTimeout)
}

func (c *Client) takeSlot(ctx context.Context, ch *channel) (slot uint32, err error) {
	select {
	case slot = <-ch.slots:
		return slot, nil
	default:
	}
	c.mon.Unlocked(func() {
		select {
		case slot = <-ch.slots:
		case <-ctx.Done():
			err = ctx.Err()
		case <-c.mon.Life().Done():
			err = rpc.ErrClosed
		case <-time.After(time.Until(c.mon.Deadline())):
			err = monitor.ErrTimeout
		}
	})
	return slot, err
}

// Messages returns the number of requests sent so far, leaving out heartbeats,
// Release, ReportReads, FindQuiet and FetchMap. It needs no mutex.
func (c *Client) Messages() (sent uint64) {
	for i := range c.channels {
		sent += c.channels[i].sent.Load()
	}
	return sent
}
