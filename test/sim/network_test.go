package sim

import (
	"context"
	"maps"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"
)

// A network carries streams between hosts. Like TCP it loses nothing in a partition,
// and delivers what has waited once that ends.
type network struct {
	mu        sync.Mutex
	listeners map[string]*listener // by address
	conns     map[*conn]bool
	// blocks counts the partitions between two hosts. An empty name stands for all others.
	blocks map[[2]string]int
	delays map[string]time.Duration // by host
	// rules counts those of firewalls, which unlike partitions go by who has opened a connection.
	rules map[rule]int
}

func newNetwork() *network {
	return &network{listeners: map[string]*listener{}, conns: map[*conn]bool{}, blocks: map[[2]string]int{}, delays: map[string]time.Duration{}, rules: map[rule]int{}}
}

// A plug is one process's use of the network.
type plug struct {
	net     *network
	host    string
	latency time.Duration
	pulled  bool
}

// plug connects a process. One without latency is the simulator's own, and is spared all faults.
func (n *network) plug(host string, latency time.Duration) *plug {
	return &plug{net: n, host: host, latency: latency}
}

// transit returns how long a message takes, and false if none gets through.
func (n *network) transit(from, to *plug) (time.Duration, bool) {
	if from.latency == 0 || to.latency == 0 {
		return 0, true
	}
	blocks := n.blocks[[2]string{from.host, to.host}] + n.blocks[[2]string{from.host}] + n.blocks[[2]string{to.host}]
	return from.latency + n.delays[from.host] + n.delays[to.host], blocks == 0
}

// partition keeps what a sends from b, or all traffic from a if b is empty.
func (n *network) partition(a, b string) (heal func()) {
	change := func(by int) {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.blocks[[2]string{a, b}] += by
		for c := range n.conns {
			c.wake()
		}
	}
	change(1)
	return func() { change(-1) }
}

// A rule stops the connections that one host opens to another. An empty from stands for all hosts.
type rule struct {
	from, to string
	// refuses makes connections fail at once. Otherwise their packets are dropped.
	refuses bool
}

// stops reports whether there is a rule of that kind against a process's connections to a host.
func (n *network) stops(from *plug, to string, refuses bool) bool {
	return from.latency > 0 && n.rules[rule{from.host, to, refuses}]+n.rules[rule{"", to, refuses}] > 0
}

// firewall applies a rule, also to the connections that there are.
func (n *network) firewall(r rule) (lift func()) {
	change := func(by int) {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.rules[r] += by
		for _, c := range slices.Collect(maps.Keys(n.conns)) {
			if c.wake(); n.stops(c.opener, c.target, true) {
				c.abort()
			}
		}
	}
	change(1)
	return func() { change(-1) }
}

func (n *network) delay(host string, by time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.delays[host] += by
}

// reset breaks a host's connections, with what they have not delivered.
func (n *network) reset(host string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, c := range slices.Collect(maps.Keys(n.conns)) {
		if c.plug.host == host && c.peer.plug.latency > 0 {
			c.abort()
			c.peer.abort()
		}
	}
}

// pull ends a process's use of the network. Unless its machine has lost power, what
// it has sent still arrives.
func (p *plug) pull(powerCut bool) {
	p.net.mu.Lock()
	defer p.net.mu.Unlock()
	p.pulled = true
	maps.DeleteFunc(p.net.listeners, func(_ string, l *listener) bool { return l.plug == p })
	for c := range p.net.conns {
		if c.plug == p {
			if powerCut {
				c.peer.inbox = nil
			}
			c.close()
		}
	}
}

func (p *plug) Dial(ctx context.Context, addr string) (net.Conn, error) {
	for pause := time.Millisecond; ; pause = time.Second { // as TCP sends its SYN again
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if c, err := p.connect(addr); c != nil || err != nil {
			return c, err
		}
	}
}

// connect returns nothing at all if there is no answer.
func (p *plug) connect(addr string) (net.Conn, error) {
	n := p.net
	n.mu.Lock()
	defer n.mu.Unlock()
	there := &plug{host: hostOf(addr), latency: 1}
	_, out := n.transit(p, there)
	_, back := n.transit(there, p)
	if p.pulled || !out || !back || n.stops(p, there.host, false) {
		return nil, nil
	}
	l := n.listeners[addr]
	if l == nil || len(l.backlog) == cap(l.backlog) || n.stops(p, there.host, true) {
		return nil, syscall.ECONNREFUSED
	}
	near, far := newConn(p, p, there.host), newConn(l.plug, p, there.host)
	near.peer, far.peer, n.conns[near], n.conns[far] = far, near, true, true
	l.backlog <- far
	return near, nil
}

func (p *plug) Listen(addr string) (net.Listener, error) {
	p.net.mu.Lock()
	defer p.net.mu.Unlock()
	if p.pulled || p.net.listeners[addr] != nil {
		return nil, syscall.EADDRINUSE
	}
	l := &listener{plug: p, addr: addr, backlog: make(chan *conn, 256), closed: make(chan struct{})}
	p.net.listeners[addr] = l
	return l, nil
}

type listener struct {
	plug    *plug
	addr    string
	backlog chan *conn
	closed  chan struct{}
	once    sync.Once
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.backlog:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	n := l.plug.net
	n.mu.Lock()
	defer n.mu.Unlock()
	l.once.Do(func() { close(l.closed) })
	if n.listeners[l.addr] == l {
		delete(n.listeners, l.addr)
	}
	for {
		select {
		case c := <-l.backlog:
			c.close()
		default:
			return nil
		}
	}
}

func (l *listener) Addr() net.Addr { return &net.TCPAddr{Port: 1} }

// No real host has a name that ends like these.
const addrSuffix = ".invalid:1"

func hostOf(addr string) string { return addr[:max(0, len(addr)-len(addrSuffix))] }
