//go:build mpi

package mpi

import (
	"context"
	"encoding/binary"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/pfs/pfs/client/collective"
	"github.com/pfs/pfs/client/collective/internal/relay"
)

// All tags but tagData mark a notice that its sender will finish no more exchanges.
const (
	tagData     = iota
	tagStopped  // an exchange failed
	tagReturned // the function returned nil; nothing follows
	tagFailed   // the function returned an error; nothing follows
)

// A waiting rank polls without pause for spin, and then once every pause, which
// leaves the processor to the ranks that it waits for.
const (
	spin  = 200 * time.Microsecond
	pause = 200 * time.Microsecond
)

// A comm exchanges messages from point to point, and never blocks in MPI: MPI's own
// collective calls can't be left when a context ends or another rank gives up.
type comm struct {
	ch *channel

	mu                 sync.Mutex // held through an exchange
	finished           uint64     // steps that have succeeded here
	sending, receiving []*transfer
	inbox              [][][]byte // by sender, which is at most one step ahead

	stopped error  // why steps fail, from number stopAt on
	stopAt  uint64 // an earlier one can still finish: its messages were all sent
	ended   int    // ranks whose last notice has come
	failure error  // the first error of a rank's function
	fault   error  // why MPI can't be called for this communicator any more
}

func newComm(ch *channel) *comm { return &comm{ch: ch, inbox: make([][][]byte, ch.size)} }

func (c *comm) Rank() int { return c.ch.rank }
func (c *comm) Size() int { return c.ch.size }

// Exchange has one outcome on all ranks, because it takes two steps. A rank may give
// up in the first, which carries the messages. Its empty message in the second is a
// promise not to, and nobody succeeds without all promises. That step needs no
// context: all ranks have come by then, and each will promise or send a notice.
func (c *comm) Exchange(ctx context.Context, send [][]byte) ([][]byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	received, err := c.step(ctx, send)
	if err != nil {
		return nil, err
	}
	if _, err := c.step(context.WithoutCancel(ctx), make([][]byte, c.ch.size)); err != nil {
		return nil, err
	}
	return received, nil
}

// step sends a message to every rank, and waits for one from each.
func (c *comm) step(ctx context.Context, send [][]byte) ([][]byte, error) {
	if err := c.spent(); err != nil {
		return nil, err
	}
	err := relay.Check(ctx, send, c.ch.size)
	if err == nil {
		for i := range send {
			to := (c.ch.rank + i) % c.ch.size // so that not all start at rank 0
			c.send(to, tagData, send[to])
		}
		c.wait(func() bool { return c.complete() || c.spent() != nil || ctx.Err() != nil })
		if err := c.spent(); err != nil {
			return nil, err
		}
		if c.complete() {
			return c.take(), nil
		}
		err = ctx.Err()
	}
	cause := &collective.RankError{Rank: c.ch.rank, Err: err}
	c.stopped, c.stopAt = cause, c.finished
	c.stop(tagStopped, cause)
	return nil, cause
}

// spent returns the reason why the current step can't succeed, if there is one.
func (c *comm) spent() error {
	if c.fault == nil && c.finished >= c.stopAt {
		return c.stopped
	}
	return c.fault
}

// complete reports whether the current step is over. That includes its sends,
// which might not move again until the next call to MPI.
func (c *comm) complete() bool {
	return len(c.sending) == 0 && !slices.ContainsFunc(c.inbox, func(q [][]byte) bool { return len(q) == 0 })
}

func (c *comm) take() [][]byte {
	received := make([][]byte, c.ch.size)
	for from, queue := range c.inbox {
		received[from] = queue[0]
		c.inbox[from] = slices.Delete(queue, 0, 1)
	}
	c.finished++
	return received
}

// maxNotice keeps a notice small enough for MPI to send it at once, while its
// sender goes on to other things.
const maxNotice = 1024

// stop sends a notice to every rank.
func (c *comm) stop(tag int, cause *collective.RankError) {
	notice := binary.LittleEndian.AppendUint64(nil, c.finished)
	notice = binary.LittleEndian.AppendUint32(notice, uint32(cause.Rank))
	notice = relay.Append(notice, cause.Err)
	for to := range c.ch.size {
		c.send(to, tag, notice[:min(len(notice), maxNotice)])
	}
}

func (c *comm) deliver(t *transfer) {
	if t.tag == tagData {
		c.inbox[t.peer] = append(c.inbox[t.peer], t.bytes)
		return
	}
	at := binary.LittleEndian.Uint64(t.bytes)
	cause := &collective.RankError{Rank: int(binary.LittleEndian.Uint32(t.bytes[8:])), Err: relay.Decode(t.bytes[12:])}
	if c.stopped == nil || at < c.stopAt {
		c.stopped, c.stopAt = cause, at
	}
	if t.tag != tagStopped {
		c.ended++
	}
	if t.tag == tagFailed && c.failure == nil {
		c.failure = cause
	}
}

func (c *comm) send(to, tag int, message []byte) {
	if c.fault != nil {
		return
	}
	var t *transfer
	t, c.fault = c.ch.send(to, tag, message)
	c.sending = append(c.sending, t)
}

// wait moves messages until over reports true, or MPI fails.
func (c *comm) wait(over func() bool) {
	for start := time.Now(); c.fault == nil; {
		if c.fault = c.poll(); over() {
			return
		}
		if time.Since(start) < spin || c.flowing() {
			runtime.Gosched()
		} else {
			time.Sleep(pause)
		}
	}
}

// flowing reports whether a message is under way to or from a rank that has come to
// the exchange. A long one moves only as fast as both ends poll.
func (c *comm) flowing() bool {
	return len(c.receiving) > 0 || slices.ContainsFunc(c.sending, func(t *transfer) bool { return len(c.inbox[t.peer]) > 0 })
}

func (c *comm) poll() error {
	for {
		t, err := c.ch.receive()
		if err != nil {
			return err
		}
		if t == nil {
			break
		}
		c.receiving = append(c.receiving, t)
	}
	var err error
	done := func(t *transfer) (done bool) {
		if err == nil {
			done, err = t.done()
		}
		return done
	}
	c.sending = slices.DeleteFunc(c.sending, done)

	// A short message can finish before a long one that was sent first. It must
	// wait its turn, unless it is a notice.
	behind := map[int]bool{}
	c.receiving = slices.DeleteFunc(c.receiving, func(t *transfer) bool {
		if t.tag == tagData && behind[t.peer] || !done(t) {
			behind[t.peer] = true
			return false
		}
		c.deliver(t)
		return true
	})
	return err
}
