package sim

import (
	"io"
	"net"
	"os"
	"slices"
	"syscall"
	"time"
)

// A conn is one end of a stream. A write never waits. The network's mutex guards it.
type conn struct {
	plug     *plug
	peer     *conn
	inbox    []packet
	deadline time.Time
	err      error // why this end is of no more use
	news     chan struct{}
	// opener has opened the connection, to the host target.
	opener *plug
	target string
}

// A packet without data is the end of the stream.
type packet struct {
	data []byte
	due  time.Time
}

func newConn(p, opener *plug, target string) *conn {
	return &conn{plug: p, news: make(chan struct{}, 1), opener: opener, target: target}
}

func (c *conn) wake() {
	select {
	case c.news <- struct{}{}:
	default:
	}
}

func (c *conn) send(data []byte) {
	delay, _ := c.plug.net.transit(c.plug, c.peer.plug)
	c.peer.inbox = append(c.peer.inbox, packet{data, time.Now().Add(delay)})
	c.peer.wake()
}

func (c *conn) end(err error) {
	c.err, c.inbox = err, nil
	delete(c.plug.net.conns, c)
	c.wake()
}

func (c *conn) abort() { c.end(syscall.ECONNRESET) }

func (c *conn) close() {
	c.send(nil)
	c.end(net.ErrClosed)
}

func (c *conn) Read(p []byte) (int, error) {
	for {
		n, retry, err := c.receive(p)
		switch {
		case n > 0 || err != nil || len(p) == 0:
			return n, err
		case retry.IsZero():
			<-c.news
		default:
			timer := time.NewTimer(time.Until(retry))
			select {
			case <-c.news:
			case <-timer.C:
			}
			timer.Stop()
		}
	}
}

// receive takes what has arrived, or says when to look again if there is no news before.
func (c *conn) receive(p []byte) (n int, retry time.Time, err error) {
	c.plug.net.mu.Lock()
	defer c.plug.net.mu.Unlock()
	if err := c.usable(); err != nil || len(c.inbox) == 0 {
		return 0, c.deadline, err
	}
	next := &c.inbox[0]
	_, open := c.plug.net.transit(c.peer.plug, c.plug)
	switch {
	case !open || c.plug.net.stops(c.opener, c.target, false) || !c.deadline.IsZero() && next.due.After(c.deadline):
		return 0, c.deadline, nil
	case next.due.After(time.Now()):
		return 0, next.due, nil
	case next.data == nil:
		return 0, retry, io.EOF
	}
	n = copy(p, next.data)
	if next.data = next.data[n:]; len(next.data) == 0 {
		c.inbox = c.inbox[1:]
	}
	return n, retry, nil
}

func (c *conn) usable() error {
	if c.err == nil && !c.deadline.IsZero() && !time.Now().Before(c.deadline) {
		return os.ErrDeadlineExceeded
	}
	return c.err
}

func (c *conn) Write(p []byte) (int, error) {
	c.plug.net.mu.Lock()
	defer c.plug.net.mu.Unlock()
	if err := c.usable(); err != nil || len(p) == 0 {
		return 0, err
	}
	c.send(slices.Clone(p))
	return len(p), nil
}

func (c *conn) Close() error {
	c.plug.net.mu.Lock()
	defer c.plug.net.mu.Unlock()
	c.close()
	return nil
}

func (c *conn) SetDeadline(t time.Time) error {
	c.plug.net.mu.Lock()
	defer c.plug.net.mu.Unlock()
	c.deadline = t
	c.wake()
	return nil
}

func (c *conn) SetReadDeadline(t time.Time) error  { return c.SetDeadline(t) }
func (c *conn) SetWriteDeadline(t time.Time) error { return c.SetDeadline(t) }
func (c *conn) LocalAddr() net.Addr                { return hostAddr(c.plug.host) }
func (c *conn) RemoteAddr() net.Addr               { return hostAddr(c.peer.plug.host) }

type hostAddr string

func (a hostAddr) Network() string { return "tcp" }
func (a hostAddr) String() string  { return string(a) + addrSuffix }
