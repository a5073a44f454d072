package objects

import (
	"slices"
	"sync"

	"github.com/pfs/pfs/internal/objects/split"
	"github.com/pfs/pfs/internal/wire"
)

const (
	// queueDepth is the number of one call's messages in flight to one object: enough
	// that the link is busy while the server's disk is.
	queueDepth = 3
	// maxBacklog bounds the summed weights of a call's messages, and so their memory,
	// to about 16 MiB. Messages hold no data, so with large stripe units this still
	// looks far enough ahead to find work for every server.
	maxBacklog = 512 << 10
)

// weight counts a message's runs and buffers, and its fixed cost in such units.
func weight(m split.Message) int { return m.Size() + 16 }

// A pipeline sends the messages of one call. Each object has a queue of its own,
// so a slow server holds up no other. After a failure no message starts, and
// those in flight run to their end, so that their fate is known.
type pipeline struct {
	send func(split.Message) (*wire.ObjectState, error)
	// ordered makes a message wait for the earlier ones whose spans overlap its own.
	ordered bool
	objects int

	// held is the first message, while it is the only one. If it stays so, finish
	// sends it with no hand-off to another goroutine.
	held split.Message

	mu      sync.Mutex
	room    sync.Cond // signalled when a message ends
	senders sync.WaitGroup
	queues  []objectQueue // by object; nil until there is a second message
	backlog int
	states  []State
	err     error
}

type objectQueue struct {
	waiting  []split.Message
	inFlight []span
}

type span struct{ start, end int64 }

func (s span) overlaps(t span) bool { return s.start < t.end && t.start < s.end }

// add takes the call's next message. It waits while the backlog is full.
func (p *pipeline) add(m split.Message) error {
	if p.queues == nil && p.held.Runs == nil {
		p.held = m
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.queues == nil {
		p.queues, p.room.L = make([]objectQueue, p.objects), &p.mu
		p.enqueue(p.held)
	}
	for p.backlog >= maxBacklog && p.err == nil {
		p.room.Wait()
	}
	p.enqueue(m)
	return p.err
}

func (p *pipeline) enqueue(m split.Message) {
	q := &p.queues[m.Object]
	q.waiting = append(q.waiting, m)
	p.backlog += weight(m)
	p.advance(q)
}

// advance starts the queue's messages that may go now.
func (p *pipeline) advance(q *objectQueue) {
	for p.err == nil && len(q.waiting) > 0 && len(q.inFlight) < queueDepth {
		m := q.waiting[0]
		var s span
		if s.start, s.end = m.Span(); p.ordered && slices.ContainsFunc(q.inFlight, s.overlaps) {
			return
		}
		q.waiting[0] = split.Message{}
		q.waiting, q.inFlight = q.waiting[1:], append(q.inFlight, s)
		p.senders.Go(func() { p.sendQueued(q, m, s) })
	}
}

func (p *pipeline) sendQueued(q *objectQueue, m split.Message, s span) {
	reply, err := p.send(m)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.record(m.Object, reply, err)
	at := slices.Index(q.inFlight, s)
	q.inFlight = slices.Delete(q.inFlight, at, at+1)
	p.backlog -= weight(m)
	p.advance(q)
	p.room.Signal()
}

func (p *pipeline) record(object int, reply *wire.ObjectState, err error) {
	if err == nil {
		p.states = addState(p.states, object, reply)
	} else if p.err == nil {
		p.err = err
	}
}

// finish waits for all messages. err is why the call has no more to add, or nil.
func (p *pipeline) finish(err error) ([]State, error) {
	if err != nil {
		p.mu.Lock()
		p.record(0, nil, err)
		p.mu.Unlock()
	} else if p.queues == nil && p.held.Runs != nil {
		reply, err := p.send(p.held)
		p.record(p.held.Object, reply, err)
	}
	p.senders.Wait()
	return p.states, p.err
}
