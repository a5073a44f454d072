package rpc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/rpc/socket"
	"github.com/pfs/pfs/internal/telemetry/meter"
	"github.com/pfs/pfs/internal/wire"
)

// relayDialTimeout lets a relay say that it has failed before its caller's handshake times out.
const relayDialTimeout = 3 * time.Second

// ErrNoRelay matches the failure of a probe that did not get as far as having its relay try
// the server. That says nothing about the server.
var ErrNoRelay = errors.New("the relay is of no use")

// HandleRelay makes a server pass connections on to I/O servers. locate gives the address
// of one, so a caller can't choose where else this server connects. dial is nil on a real network.
//
// The relay only copies bytes. The two ends shake hands through it as they would without
// it, so it gives a caller no right that the caller's own key lacks.
func HandleRelay(s *Server, dial Dialer, locate func(ctx context.Context, server uint32) (addr string, err error)) {
	if dial == nil {
		dial = func(ctx context.Context, addr string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", addr)
		}
	}
	s.handlers[wire.Relay.Op] = handler{
		name:       wire.Relay.Name,
		meter:      new(meter.Meter),
		newRequest: func() proto.Message { return &wire.RelayRequest{} },
		run: func(ctx context.Context, req proto.Message, p *Payload) (proto.Message, error) {
			addr, err := locate(ctx, req.(*wire.RelayRequest).Server)
			if err != nil {
				return nil, err
			}
			ctx, cancel := context.WithTimeout(ctx, relayDialTimeout)
			defer cancel()
			onward, err := dial(ctx, addr)
			if err != nil {
				return nil, wire.Errorf(syscall.EHOSTUNREACH, "%s cannot reach it either: %s", s.config.Identity.role(), plainly(err))
			}
			p.onward = onward
			return &wire.Empty{}, nil
		},
	}
}

// splice copies both ways between a caller and the server that it has asked for, until either
// hangs up or ctx ends. It goes below the TLS that the caller may have used so far.
func splice(ctx context.Context, caller, onward net.Conn) (err error) {
	if adopted, ok := caller.(*socket.Conn); ok {
		if caller, err = adopted.Duplex(); err != nil {
			return err
		}
	}
	hangUp := func() {
		caller.Close()
		onward.Close()
	}
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()
	// Nothing goes back before the caller has spoken, or it could take those bytes in with the reply.
	if _, err := io.CopyN(onward, caller, 1); err != nil {
		return err
	}
	var back sync.WaitGroup
	back.Go(func() {
		_, _ = io.Copy(caller, onward) // both ends hear of a failure by the hang-up
		hangUp()
	})
	_, err = io.Copy(onward, caller)
	hangUp()
	back.Wait()
	return err
}

// tunnel returns a connection to the server, by way of its relay.
func (e Endpoint) tunnel(ctx context.Context, deadline time.Time) (net.Conn, error) {
	l, err := e.Relay.Together().reach(ctx, deadline)
	if err != nil {
		return nil, e.relayFailed(err)
	}
	stop := context.AfterFunc(ctx, l.cut)
	err = l.askToRelay(e.Want.Server, deadline)
	if !stop() {
		err = ctx.Err()
	}
	if err == nil {
		return l.socket, nil
	}
	if l.cut(); wire.CodeOf(err) == wire.Code(syscall.EHOSTUNREACH) && isAnswer(err) {
		return nil, errors.New(err.Error())
	}
	return nil, e.relayFailed(err)
}

func isAnswer(err error) bool {
	_, ok := errors.AsType[*wire.Error](err)
	return ok
}

// relayFailed keeps only the text of the cause, so that the relay's refusal does not pass for the server's.
func (e Endpoint) relayFailed(cause error) error {
	return fmt.Errorf("%w (%s): %s", ErrNoRelay, e.Relay.Want.role(), plainly(cause))
}

func (l *link) askToRelay(server uint32, deadline time.Time) error {
	request, err := encode(uint16(wire.Relay.Op), &wire.RelayRequest{Server: server}, nil)
	if err != nil {
		return err
	}
	defer request.buf.Free()
	if err := l.socket.SetDeadline(deadline); err != nil {
		return err
	}
	if err := l.write(request); err != nil {
		return err
	}
	failure, broken := readReply(l.conn, &wire.Empty{}, nil)
	return errors.Join(failure, broken)
}

// Probe shakes hands with the server on a new connection, and closes that.
func (e Endpoint) Probe(ctx context.Context) error {
	l, err := e.dial(ctx, time.Time{})
	switch {
	case err == nil:
		l.cut()
		return nil
	case errors.Is(err, ErrNoRelay):
		return err
	}
	return e.explain(ctx, err)
}
