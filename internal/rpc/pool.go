package rpc

import (
	"cmp"
	"context"
	"net"
	"os"
	"slices"
	"sync"
	"time"
)

const (
	defaultConns = 64
	// Beyond keepIdle, a connection that no call needed for idleTime is closed.
	keepIdle = 2
	idleTime = 30 * time.Second
)

// A Pool holds the connections to one server. It is safe for concurrent use.
type Pool struct {
	endpoint Endpoint
	// slots holds a token for each call in flight.
	slots chan struct{}
	// open ends at Close.
	open  context.Context
	close context.CancelFunc

	mu    sync.Mutex
	links map[*link]struct{}
	// idle is a stack, so that the links at its bottom stay unused.
	idle []*link
	// unused is the least that idle has held since the sweeper was set.
	unused  int
	sweeper *time.Timer
}

// NewPool returns a pool that dials when a call needs a connection.
func NewPool(e Endpoint) *Pool {
	p := &Pool{endpoint: e.Together(), slots: make(chan struct{}, cmp.Or(e.Conns, defaultConns)), links: map[*link]struct{}{}}
	p.open, p.close = context.WithCancel(context.Background())
	return p
}

// Close closes all connections. Calls in flight and later ones fail with [ErrClosed].
func (p *Pool) Close() {
	p.close()
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		l.cut()
	}
	clear(p.links)
	p.idle, p.unused = nil, 0
	if p.sweeper != nil {
		p.sweeper.Stop()
	}
}

// Connect makes sure of a connection, without making a call. It returns who
// answered, and this machine's end of the connection.
func (p *Pool) Connect(ctx context.Context) (Identity, net.Addr, error) {
	l, err := p.take(ctx)
	if err != nil {
		return Identity{}, nil, err
	}
	defer p.give(l)
	return l.server, l.socket.LocalAddr(), nil
}

// take returns a link with its deadline set. The caller ends with give or drop.
func (p *Pool) take(ctx context.Context) (*link, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var deadline time.Time
	if p.endpoint.Timeout > 0 {
		deadline = time.Now().Add(p.endpoint.Timeout)
	}
	select {
	case p.slots <- struct{}{}:
	default:
		if err := p.awaitFreeSlot(ctx); err != nil {
			return nil, p.explain(ctx, err)
		}
	}
	l := p.popIdle()
	if l == nil {
		var err error
		if l, err = p.dial(ctx, deadline); err != nil {
			<-p.slots
			return nil, p.explain(ctx, err)
		}
	}
	if !deadline.IsZero() {
		if err := l.socket.SetDeadline(deadline); err != nil {
			p.drop(l)
			return nil, p.explain(ctx, err)
		}
	}
	return l, nil
}

func (p *Pool) awaitFreeSlot(ctx context.Context) error {
	var late <-chan time.Time
	if p.endpoint.Timeout > 0 {
		late = time.After(p.endpoint.Timeout)
	}
	select {
	case p.slots <- struct{}{}:
		return nil
	case <-late:
		return os.ErrDeadlineExceeded
	case <-ctx.Done():
		return ctx.Err()
	case <-p.open.Done():
		return ErrClosed
	}
}

func (p *Pool) popIdle() *link {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.idle) - 1
	if last < 0 {
		return nil
	}
	if p.idle[last].left() {
		p.closeOldest(len(p.idle))
		return nil
	}
	l := p.idle[last]
	p.idle, p.unused = slices.Delete(p.idle, last, last+1), min(p.unused, last)
	return l
}

func (p *Pool) dial(ctx context.Context, deadline time.Time) (*link, error) {
	if p.open.Err() != nil {
		return nil, ErrClosed
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.open, cancel)()
	l, err := p.endpoint.reach(ctx, deadline)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open.Err() != nil {
		l.cut()
		return nil, ErrClosed
	}
	p.links[l], l.guard = struct{}{}, newGuard(&p.endpoint, l)
	return l, nil
}

// give takes back a link that is between frames.
func (p *Pool) give(l *link) {
	p.mu.Lock()
	if p.open.Err() == nil {
		p.idle = append(p.idle, l)
		p.setSweeper()
	}
	p.mu.Unlock()
	<-p.slots
}

// drop takes back a link that can carry no more calls.
func (p *Pool) drop(l *link) {
	l.cut()
	p.mu.Lock()
	delete(p.links, l)
	p.mu.Unlock()
	<-p.slots
}

// dropIdle follows a failure, which has most likely hit the idle links too.
func (p *Pool) dropIdle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closeOldest(len(p.idle))
}

func (p *Pool) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closeOldest(max(min(p.unused, len(p.idle)-keepIdle), 0))
	p.sweeper = nil
	p.setSweeper()
}

// setSweeper needs p.mu.
func (p *Pool) setSweeper() {
	if p.sweeper == nil && len(p.idle) > keepIdle {
		p.unused, p.sweeper = len(p.idle), time.AfterFunc(idleTime, p.sweep)
	}
}

// closeOldest needs p.mu.
func (p *Pool) closeOldest(n int) {
	for _, l := range p.idle[:n] {
		l.cut()
		delete(p.links, l)
	}
	p.idle, p.unused = slices.Delete(p.idle, 0, n), 0
}

func (p *Pool) explain(ctx context.Context, cause error) error {
	if p.open.Err() != nil && ctx.Err() == nil {
		return ErrClosed
	}
	return p.endpoint.explain(ctx, cause)
}
