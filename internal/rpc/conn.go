package rpc

import (
	"bufio"
	"io"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/buffer"
)

const (
	// readAhead lets one read take in a frame with a page of payload.
	readAhead = 8 << 10
	// A piece below tinyPiece costs less to copy than to describe to the kernel.
	tinyPiece = 512
	// maxVector is Linux's IOV_MAX.
	maxVector = 1024
)

// A conn moves frames over a stream. One goroutine uses it at a time.
type conn struct {
	stream io.ReadWriter
	in     *bufio.Reader
	// raw is the stream's socket, or nil if TLS lies in between.
	raw syscall.RawConn
	// received is the size of the last reply's payload.
	received int

	// These are fields so that a call allocates none of them.
	vector [][]byte    // scratch for the pieces of one frame
	rest   net.Buffers // what of vector has not been moved yet
	readv  func(fd uintptr) bool
	failed error // why readv stopped
}

func newConn(stream io.ReadWriter) (*conn, error) {
	c := &conn{stream: stream, in: bufio.NewReaderSize(stream, readAhead)}
	c.readv = c.readRest
	var err error
	if socket, ok := stream.(*net.TCPConn); ok {
		c.raw, err = socket.SyscallConn()
	}
	return c, err
}

// measure returns the bytes in all pieces, and in the tiny ones.
func measure(pieces [][]byte) (total, tiny int) {
	for _, p := range pieces {
		total += len(p)
		if len(p) < tinyPiece {
			tiny += len(p)
		}
	}
	return total, tiny
}

// plan sets c.rest to the pieces, with stretches of stage standing in for the
// tiny ones. The first head bytes of stage go before them all.
func (c *conn) plan(stage []byte, head int, pieces [][]byte) {
	c.vector = c.vector[:0]
	n := head
	for _, p := range pieces {
		if len(p) < tinyPiece {
			n += len(p)
			continue
		}
		if n > 0 {
			c.vector, stage, n = append(c.vector, stage[:n]), stage[n:], 0
		}
		c.vector = append(c.vector, p)
	}
	if n > 0 {
		c.vector = append(c.vector, stage[:n])
	}
	c.rest = c.vector
}

// forget keeps an idle connection from holding on to its last caller's memory.
func (c *conn) forget() { clear(c.vector) }

func (c *conn) write(f frame) error {
	stage := f.buf.Bytes[f.head:]
	for _, p := range f.payload {
		if len(p) < tinyPiece {
			stage = stage[copy(stage, p):]
		}
	}
	c.plan(f.buf.Bytes, f.head, f.payload)
	defer c.forget()
	if len(c.rest) == 1 {
		_, err := c.stream.Write(c.rest[0])
		return err
	}
	_, err := c.rest.WriteTo(c.stream)
	return err
}

// readPieces fills the pieces, of which tiny bytes are in tiny ones.
func (c *conn) readPieces(pieces [][]byte, tiny int) error {
	b := buffer.Get(tiny)
	defer b.Free()
	c.plan(b.Bytes, 0, pieces)
	defer c.forget()
	for len(c.rest) > 0 && (c.in.Buffered() > 0 || c.raw == nil) {
		n, err := c.in.Read(c.rest[0])
		if c.advance(n); err != nil && len(c.rest) > 0 {
			return err
		}
	}
	if len(c.rest) > 0 {
		if err := c.raw.Read(c.readv); err != nil {
			return err
		}
		if c.failed != nil {
			return c.failed
		}
	}
	stage := b.Bytes
	for _, p := range pieces {
		if len(p) < tinyPiece {
			stage = stage[copy(p, stage):]
		}
	}
	return nil
}

// readRest fills c.rest from the socket. It returns false to wait for more bytes.
func (c *conn) readRest(fd uintptr) bool {
	for len(c.rest) > 0 && c.failed == nil {
		n, err := unix.Readv(int(fd), c.rest[:min(len(c.rest), maxVector)])
		switch {
		case err == unix.EAGAIN:
			return false
		case err == unix.EINTR:
		case err != nil:
			c.failed = os.NewSyscallError("readv", err)
		case n == 0:
			c.failed = io.ErrUnexpectedEOF
		default:
			c.advance(n)
		}
	}
	return true
}

func (c *conn) advance(n int) {
	for n > 0 && n >= len(c.rest[0]) {
		n -= len(c.rest[0])
		c.rest = c.rest[1:]
	}
	if n > 0 {
		c.rest[0] = c.rest[0][n:]
	}
}
