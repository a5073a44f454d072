package failover

import (
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// acceptPause follows a failure to accept, most likely for want of descriptors.
const acceptPause = 50 * time.Millisecond

// A standbyListener is a port that stays open from one term to the next. While no server is
// active behind it, it closes every connection unanswered, which tells a client to try the others.
type standbyListener struct {
	listener net.Listener
	term     atomic.Pointer[termListener] // of the latest term
}

// serve returns when the listener is closed.
func (l *standbyListener) serve() {
	for {
		conn, err := l.listener.Accept()
		switch term := l.term.Load(); {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(acceptPause)
		case term == nil || !term.offer(conn):
			conn.Close()
		}
	}
}

// A termListener yields the connections of one term. Closing it leaves the port open.
type termListener struct {
	addr    net.Addr
	held    func() error
	conns   chan net.Conn
	closed  chan struct{}
	closing sync.Once
}

func newTermListener(addr net.Addr, held func() error) *termListener {
	return &termListener{addr: addr, held: held, conns: make(chan net.Conn), closed: make(chan struct{})}
}

// offer reports whether the term's server has taken the connection.
func (l *termListener) offer(conn net.Conn) bool {
	if l.held() != nil {
		return false
	}
	select {
	case l.conns <- conn:
		return true
	case <-l.closed:
		return false
	}
}

func (l *termListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *termListener) Close() error {
	l.closing.Do(func() { close(l.closed) })
	return nil
}

func (l *termListener) Addr() net.Addr { return l.addr }
