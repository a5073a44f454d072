package rpc

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/telemetry/meter"
	"github.com/pfs/pfs/internal/wire"
)

// maxFailureText bounds the message of an error that crosses the wire.
const maxFailureText = 16 << 10

type handler struct {
	name         string
	meter        *meter.Meter
	takesPayload bool
	countsBytes  bool
	newRequest   func() proto.Message
	run          func(context.Context, proto.Message, *Payload) (proto.Message, error)
}

// Handle makes h answer a method. It must come before Serve. h may block for
// long; its ctx ends when the server closes. Its error crosses the wire with the
// code that wire.CodeOf gives.
func Handle[Q, R proto.Message](s *Server, m wire.Method[Q, R], h func(ctx context.Context, req Q) (R, error)) {
	s.handlers[m.Op] = handler{
		name:       m.Name,
		meter:      new(meter.Meter),
		newRequest: func() proto.Message { return newMessage[Q]() },
		run: func(ctx context.Context, req proto.Message, _ *Payload) (proto.Message, error) {
			return h(ctx, req.(Q))
		},
	}
}

// HandlePayload is [Handle] for a method whose request or reply has a payload.
func HandlePayload[Q, R proto.Message](s *Server, m wire.Method[Q, R], h func(ctx context.Context, req Q, p *Payload) (R, error)) {
	s.handlers[m.Op] = handler{
		name:         m.Name,
		meter:        new(meter.Meter),
		takesPayload: true,
		countsBytes:  m.Op.MovesFileData(),
		newRequest:   func() proto.Message { return newMessage[Q]() },
		run: func(ctx context.Context, req proto.Message, p *Payload) (proto.Message, error) {
			return h(ctx, req.(Q), p)
		},
	}
}

// answer serves one request. An error ends the connection.
func (s *Server) answer(c *conn, from *caller, payload *Payload) error {
	p, err := c.readPrefix()
	if err != nil {
		return err
	}
	refuse := func(unread int, why error) error {
		if _, err := c.in.Discard(unread); err != nil {
			return err
		}
		return c.writeFailure(why)
	}
	if err := s.standing(from); err != nil {
		return cmp.Or(refuse(p.header+p.payload, err), err)
	}
	h, ok := s.handlers[wire.Op(p.tag)]
	switch {
	case !ok:
		// Not ENOSYS, which would make the kernel stop asking a mount for good.
		return refuse(p.header+p.payload, wire.Failf(wire.CodeRefused, "%s does not know request %d; upgrade it", s.config.Identity.role(), p.tag))
	case from.User != nil && !wire.Op(p.tag).OpenToUsers():
		return refuse(p.header+p.payload, errAdmin)
	case p.payload > 0 && !h.takesPayload:
		return fmt.Errorf("%w: a payload where none belongs", errMalformed)
	}
	defer payload.reset()
	if err := payload.charge(p.header * headerCost); err != nil {
		return refuse(p.header+p.payload, err)
	}
	req := h.newRequest()
	if err := c.readMessage(p.header, req); err != nil {
		return err
	}
	if p.payload > 0 {
		if payload.Received, err = payload.Buffer(p.payload); err != nil {
			return refuse(p.payload, err)
		}
		if _, err := io.ReadFull(c.in, payload.Received); err != nil {
			return err
		}
	}
	began := meter.Now()
	reply, err := h.run(from.ctx, req, payload)
	h.count(began, payload, err)
	if err != nil {
		// A failure caused by closing is no answer: the client must ask again.
		if s.open.Err() != nil {
			return s.open.Err()
		}
		return c.writeFailure(err)
	}
	f, err := encode(0, reply, payload.pieces)
	if err != nil {
		return c.writeFailure(wire.Errorf(syscall.EIO, "%s cannot reply: %v", s.config.Identity.role(), err))
	}
	defer f.buf.Free()
	// The request has had its effect, so the reply goes even past the limit. But it
	// counts against the client's next ones, if the client is slow to take it.
	payload.charged += int64(len(f.buf.Bytes))
	payload.share.bytes.Add(int64(len(f.buf.Bytes)))
	if payload.file == nil {
		return c.write(f)
	}
	prefix{header: f.head - prefixSize, payload: payload.fromFile()}.put(f.buf.Bytes)
	return c.plain.SendFile(f.buf.Bytes[:f.head], payload.file, payload.extents)
}

func (c *conn) writeFailure(err error) error {
	code := wire.CodeOf(err)
	if code == 0 {
		code = wire.Code(syscall.EIO)
	}
	text := err.Error()
	return c.writeBytes(uint16(code), []byte(text[:min(len(text), maxFailureText)]), nil)
}
