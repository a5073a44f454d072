package rpc

import (
	"bufio"
	"io"

	"github.com/pfs/pfs/internal/rpc/buffer"
	"github.com/pfs/pfs/internal/rpc/socket"
)

const (
	// readAhead lets one read take in a frame with a page of payload.
	readAhead = 8 << 10
	// A piece below tinyPiece costs less to copy than to describe to the kernel.
	tinyPiece = 512
)

// A conn moves frames over a stream. One goroutine uses it at a time.
type conn struct {
	stream io.ReadWriter
	in     *bufio.Reader
	// received is the size of the last reply's payload.
	received int
	// plain is the stream as a socket, or nil if TLS lies in between.
	plain *socket.Conn
	// vector is scratch for the pieces of one frame.
	vector [][]byte
}

func newConn(stream io.ReadWriter) *conn {
	plain, _ := stream.(*socket.Conn)
	return &conn{stream: stream, in: bufio.NewReaderSize(stream, readAhead), plain: plain}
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

// plan sets c.vector to the pieces, with stretches of stage standing in for the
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
	if c.plain != nil {
		_, err := c.plain.WriteVector(c.vector)
		return err
	}
	for _, p := range c.vector {
		if _, err := c.stream.Write(p); err != nil {
			return err
		}
	}
	return nil
}

// readPieces fills the pieces, of which tiny bytes are in tiny ones.
func (c *conn) readPieces(pieces [][]byte, tiny int) error {
	b := buffer.Get(tiny)
	defer b.Free()
	c.plan(b.Bytes, 0, pieces)
	defer c.forget()
	for rest := c.vector; len(rest) > 0; {
		n, err := c.readSome(rest)
		if rest = socket.Advance(rest, n); err != nil && len(rest) > 0 {
			return err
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

func (c *conn) readSome(pieces [][]byte) (int, error) {
	if c.in.Buffered() > 0 || c.plain == nil {
		return c.in.Read(pieces[0])
	}
	return c.plain.ReadVector(pieces)
}
