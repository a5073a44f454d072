package meta

import (
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// acceptPause follows a failure to accept, most likely for want of descriptors.
const acceptPause = 50 * time.Millisecond

// A door is a port that outlasts terms. While no server is active behind it, it
// closes every connection unanswered, which tells a client to try the others.
type door struct {
	listener net.Listener
	hall     atomic.Pointer[hall] // of the latest term
}

// keep returns when the listener is closed.
func (d *door) keep() {
	for {
		socket, err := d.listener.Accept()
		switch h := d.hall.Load(); {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(acceptPause)
		case h == nil || !h.admit(socket):
			socket.Close()
		}
	}
}

// A hall is the listener of one term.
type hall struct {
	addr    net.Addr
	held    func() error
	sockets chan net.Conn
	closed  chan struct{}
	closing sync.Once
}

func newHall(addr net.Addr, held func() error) *hall {
	return &hall{addr: addr, held: held, sockets: make(chan net.Conn), closed: make(chan struct{})}
}

func (h *hall) admit(socket net.Conn) bool {
	if h.held() != nil {
		return false
	}
	select {
	case h.sockets <- socket:
		return true
	case <-h.closed:
		return false
	}
}

func (h *hall) Accept() (net.Conn, error) {
	select {
	case socket := <-h.sockets:
		return socket, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

func (h *hall) Close() error {
	h.closing.Do(func() { close(h.closed) })
	return nil
}

func (h *hall) Addr() net.Addr { return h.addr }
