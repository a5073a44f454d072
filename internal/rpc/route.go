package rpc

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// headStart is how long the address that last served is tried alone.
	headStart = 250 * time.Millisecond
	// knockPause spaces the attempts at one address.
	knockPause = 200 * time.Millisecond
	// silence is a little more than the time for which a server holds a heartbeat.
	silence = 1250 * time.Millisecond
)

// A route follows the active one of several servers. The others stand by, and
// close every connection at once. So whoever completes a handshake is the active
// one, and calls that still wait for another can only wait in vain.
type route struct {
	addrs []string
	// heard is when a call was last answered, counted from born.
	heard atomic.Int64
	born  time.Time
	// looking is held by the one call that looks for a successor.
	looking sync.Mutex

	mu     sync.Mutex
	target *target
}

// A target is the address that a route leads to, for as long as it does.
type target struct {
	addr string
	open context.Context
	end  context.CancelFunc
}

// Together returns an endpoint whose pools all move to another server as soon as one does.
func (e Endpoint) Together() Endpoint {
	if addrs := strings.Split(e.Addr, ","); e.route == nil && len(addrs) > 1 {
		e.route = &route{addrs: addrs, born: time.Now()}
		e.route.moveTo(addrs[0])
	}
	return e
}

func (r *route) current() *target {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.target
}

func (r *route) moveTo(addr string) *target {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.target != nil {
		if r.target.addr == addr {
			return r.target
		}
		r.target.end()
	}
	r.target = &target{addr: addr}
	r.target.open, r.target.end = context.WithCancel(context.Background())
	return r.target
}

// reach is dial for any endpoint. The link is cut when the route moves on.
func (e Endpoint) reach(ctx context.Context, deadline time.Time) (*link, error) {
	if e.route == nil {
		return e.dial(ctx, deadline)
	}
	l, addr, err := e.race(ctx, deadline, e.route.addrs, e.route.current().addr)
	if err != nil {
		return nil, err
	}
	l.target = e.route.moveTo(addr)
	cut := l.cut
	forget := context.AfterFunc(l.target.open, cut)
	l.cut = func() {
		forget()
		cut()
	}
	return l, nil
}

// left reports whether the link leads to a server that has been succeeded.
func (l *link) left() bool { return l.target != nil && l.target.open.Err() != nil }

// watch looks for a successor while a call waits and the server is silent, as a
// frozen one is. The call ends by calling stop. The endpoint must have a route.
func (e Endpoint) watch(l *link) (stop func()) {
	r := e.route
	ctx, cancel := context.WithCancel(l.target.open)
	timer := time.AfterFunc(silence, func() {
		others := slices.DeleteFunc(slices.Clone(r.addrs), func(addr string) bool { return addr == l.target.addr })
		for ctx.Err() == nil {
			left := silence - (time.Since(r.born) - time.Duration(r.heard.Load()))
			if left <= 0 && r.looking.TryLock() {
				if found, addr, err := e.race(ctx, time.Time{}, others, ""); err == nil {
					found.cut()
					r.moveTo(addr)
				}
				r.looking.Unlock()
			}
			rest(ctx, nil, max(left, knockPause))
		}
	})
	return func() {
		timer.Stop()
		cancel()
	}
}

func (r *route) noteAnswer() { r.heard.Store(int64(time.Since(r.born))) }
