package rpc

import (
	"net"
	"syscall"

	"github.com/pfs/pfs/internal/rpc/buffer"
	"github.com/pfs/pfs/internal/rpc/socket"
)

// keptPieces bounds the scratch that an idle connection keeps.
const keptPieces = 1024

// A Payload is the raw bytes of one call, in both directions. A handler must not
// keep it, or Received, after it returns.
type Payload struct {
	// Received is the request's payload.
	Received []byte

	pieces  [][]byte
	held    []*buffer.Buffer
	share   *share
	charged int64

	sendsFiles bool
	file       syscall.Conn // nil unless the reply's payload is its extents
	extents    []socket.Extent
	sent       func()

	// onward is set by a request to relay, which is the last of its connection.
	onward net.Conn
}

// Append adds a piece to the reply's payload, without copying it. A reply that
// is an error has no payload.
func (p *Payload) Append(piece []byte) { p.pieces = append(p.pieces, piece) }

// SendsFiles reports whether SendFile may be used, which TLS rules out.
func (p *Payload) SendsFiles() bool { return p.sendsFiles }

// SendFile makes extents of a file the whole payload of the reply, with the caveats of
// [socket.Conn.SendFile]. It calls sent once the reply has gone or failed.
func (p *Payload) SendFile(file syscall.Conn, extents []socket.Extent, sent func()) {
	p.file, p.extents, p.sent = file, extents, sent
}

// fromFile returns the bytes that SendFile was given.
func (p *Payload) fromFile() (n int) {
	for _, e := range p.extents {
		n += int(e.Length)
	}
	return n
}

// Buffer returns n bytes, not zeroed, that last until the reply has gone or failed.
// It fails if the client has too much in flight.
func (p *Payload) Buffer(n int) ([]byte, error) {
	if err := p.charge(n); err != nil {
		return nil, err
	}
	b := buffer.Get(n)
	p.held = append(p.held, b)
	return b.Bytes, nil
}

func (p *Payload) reset() {
	if p.sent != nil {
		p.sent()
	}
	for _, b := range p.held {
		b.Free()
	}
	clear(p.held)
	clear(p.pieces)
	p.share.bytes.Add(-p.charged)
	*p = Payload{pieces: p.pieces[:0], held: p.held[:0], share: p.share, sendsFiles: p.sendsFiles, onward: p.onward}
	if cap(p.pieces) > keptPieces {
		p.pieces = nil
	}
}
