package rpc

import (
	"context"
	"fmt"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/telemetry/meter"
	"github.com/pfs/pfs/internal/wire"
)

// Call makes one attempt at a request. The server's failure is a *wire.Error.
// If ctx ends first the error is ctx's own, and the server may still act.
func Call[Q, R proto.Message](ctx context.Context, p *Pool, m wire.Method[Q, R], req Q) (R, error) {
	return call(ctx, p, m, req, nil, nil)
}

// Send is [Call] for a request with a payload: the pieces, in order. It changes
// neither them nor the slice, and uses neither after it returns.
func Send[Q, R proto.Message](ctx context.Context, p *Pool, m wire.Method[Q, R], req Q, pieces [][]byte) (R, error) {
	return call(ctx, p, m, req, pieces, nil)
}

// Receive is [Call] for a reply with a payload. Once the reply's header has come,
// into gets it and the payload's size, which may be 0. It returns the pieces to
// fill, of that size in all, or an error for Receive to return. After a failure
// the pieces may be partly filled; they are never touched after Receive returns.
func Receive[Q, R proto.Message](ctx context.Context, p *Pool, m wire.Method[Q, R], req Q, into func(reply R, size int) ([][]byte, error)) (R, error) {
	return call(ctx, p, m, req, nil, into)
}

func call[Q, R proto.Message](ctx context.Context, p *Pool, m wire.Method[Q, R], req Q, pieces [][]byte, into func(R, int) ([][]byte, error)) (R, error) {
	var none R
	request, err := encode(uint16(m.Op), req, pieces)
	if err != nil {
		return none, err
	}
	l, err := p.take(ctx)
	if err != nil {
		request.buf.Free()
		return none, err
	}
	l.guard.begin(ctx)
	reply := newMessage[R]()
	var failure error
	began := meter.Now()
	broken := l.write(request)
	request.buf.Free()
	if broken == nil {
		failure, broken = readReply(l.conn, reply, into)
	}
	if broken == nil {
		p.endpoint.count(m.Op, began, pieces, l.received, failure)
	}
	switch intact := l.guard.end(broken == nil); {
	case intact && broken == nil:
		p.give(l)
	case intact:
		p.dropIdle()
		fallthrough
	default:
		p.drop(l)
	}
	if broken != nil {
		return none, p.explain(ctx, broken)
	}
	if failure != nil {
		return none, failure
	}
	return reply, nil
}

// readReply tells a failure of the request, after which c is good for another
// call, from a broken connection.
func readReply[R proto.Message](c *conn, reply R, into func(R, int) ([][]byte, error)) (failure, broken error) {
	p, err := c.readPrefix()
	if err != nil {
		return nil, err
	}
	c.received = p.payload
	if p.payload > 0 && (p.tag != 0 || into == nil) {
		return nil, fmt.Errorf("%w: a payload where none belongs", errMalformed)
	}
	if p.tag != 0 {
		text, err := c.readBytes(p.header)
		return &wire.Error{Code: wire.Code(p.tag), Message: string(text)}, err
	}
	if err := c.readMessage(p.header, reply); err != nil || into == nil {
		return nil, err
	}
	pieces, failure := into(reply, p.payload)
	total, tiny := measure(pieces)
	if failure == nil && total != p.payload {
		failure = wire.Errorf(syscall.EIO, "the server sent %d bytes where %d were due", p.payload, total)
	}
	if failure != nil {
		_, err := c.in.Discard(p.payload)
		return failure, err
	}
	return nil, c.readPieces(pieces, tiny)
}
