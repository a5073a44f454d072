package socket

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// A mover makes one of the two system calls that move a socket's bytes. It keeps their arguments
// and results, because a closure that held them would cost three allocations for each call.
type mover struct {
	raw syscall.RawConn
	// call is the system call, as raw takes it.
	call func(fd uintptr)

	buffers [][]byte
	flags   int
	n       int
	err     error
}

func newSender(raw syscall.RawConn) *mover {
	m := &mover{raw: raw}
	m.call = func(fd uintptr) { m.n, m.err = unix.SendmsgBuffers(int(fd), m.buffers, nil, nil, m.flags) }
	return m
}

func newReceiver(raw syscall.RawConn) *mover {
	m := &mover{raw: raw}
	m.call = func(fd uintptr) { m.n, _, _, _, m.err = unix.RecvmsgBuffers(int(fd), m.buffers, nil, m.flags) }
	return m
}

// move takes as many of the buffers as one system call can, and keeps none of them.
func (m *mover) move(buffers [][]byte, flags int) (int, error) {
	m.buffers, m.flags = append(m.buffers[:0], buffers[:min(len(buffers), maxVector)]...), flags
	closed := m.raw.Control(m.call)
	if clear(m.buffers); closed != nil {
		return 0, closed
	}
	return m.n, m.err
}
