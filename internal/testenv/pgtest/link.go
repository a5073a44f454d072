package pgtest

import (
	"net"
	"sync"
)

// A Link is a way to a server that a test can cut. While it is cut it holds the bytes back, as a
// network that drops packets does, and it delivers them late unless it is reset first.
type Link struct {
	// Addr is where clients connect.
	Addr string

	mu                        sync.Mutex
	changed                   sync.Cond
	conns                     map[net.Conn]bool
	holdRequests, holdReplies bool
}

// NewLink returns a link to the server that works.
func (s *Server) NewLink() *Link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.pair.check(err)
	l := &Link{Addr: listener.Addr().String(), conns: map[net.Conn]bool{}}
	l.changed.L = &l.mu
	var accepting, carrying sync.WaitGroup
	accepting.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			server, err := net.Dial("tcp", s.Addr())
			if err != nil {
				client.Close()
				continue
			}
			l.update(func() { l.conns[client], l.conns[server] = true, true })
			carrying.Go(func() { l.carry(client, server, &l.holdRequests) })
			carrying.Go(func() { l.carry(server, client, &l.holdReplies) })
		}
	})
	s.pair.t.Cleanup(func() {
		listener.Close()
		accepting.Wait()
		l.Reset()
		carrying.Wait()
	})
	return l
}

func (l *Link) carry(from, to net.Conn, held *bool) {
	defer l.update(func() {
		to.Close()
		delete(l.conns, to)
	})
	for buf := make([]byte, 64<<10); ; {
		n, err := from.Read(buf)
		l.mu.Lock()
		for *held && l.conns[to] {
			l.changed.Wait()
		}
		l.mu.Unlock()
		if _, failed := to.Write(buf[:n]); err != nil || failed != nil {
			return
		}
	}
}

func (l *Link) update(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
	l.changed.Broadcast()
}

// Cut holds back all bytes, on new connections too.
func (l *Link) Cut() { l.update(func() { l.holdRequests, l.holdReplies = true, true }) }

// CutReplies lets the server carry out requests, but holds back what it answers.
func (l *Link) CutReplies() { l.update(func() { l.holdReplies = true }) }

// Repair delivers what was held back, and all that follows.
func (l *Link) Repair() { l.update(func() { l.holdRequests, l.holdReplies = false, false }) }

// Reset breaks the connections that are open, and loses what was held back.
func (l *Link) Reset() {
	l.update(func() {
		for conn := range l.conns {
			conn.Close()
		}
		clear(l.conns)
	})
}
