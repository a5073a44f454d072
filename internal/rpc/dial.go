package rpc

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/rpc/socket"
	"github.com/pfs/pfs/internal/telemetry/meter"
	"github.com/pfs/pfs/internal/wire"
)

// Identity says which server of which cluster. Server 0 is the metadata server.
type Identity struct {
	Cluster string
	Server  uint32
}

func (id Identity) role() string {
	if id.Server == 0 {
		return "the metadata server"
	}
	return fmt.Sprintf("I/O server %d", id.Server)
}

// A Dialer stands in for the network. It returns once ctx has ended, if not before.
type Dialer func(ctx context.Context, addr string) (net.Conn, error)

// An Endpoint says how to reach a server.
type Endpoint struct {
	// Addr is host:port, or several with commas between, of which one is active at a time.
	Addr string
	// Dial is nil on a real network.
	Dial Dialer
	Key  auth.Key
	// TLS insists on TLS. It is also used when the server insists.
	TLS bool
	// Relay, if not nil, is the server that passes the connections on. See [HandleRelay].
	Relay *Endpoint
	// Want is who must answer. An empty Cluster accepts any cluster.
	Want Identity
	// Conns bounds the calls in flight, and further ones wait. 0 means 64.
	Conns int
	// Timeout is the longest that one call may take, waiting and dialing
	// included. Past it the call fails with a temporary error. 0 means no limit.
	Timeout time.Duration
	// Meter, if not nil, counts the calls that are answered.
	Meter *meter.Meter

	route *route // nil for a single address
}

// A link is a client's connection to a server that has proved the key.
type link struct {
	*conn
	socket net.Conn
	server Identity
	// cut closes the socket, from any goroutine.
	cut    func()
	target *target // nil for a single address
	guard  *guard  // nil outside a pool
}

// dial connects and shakes hands, by the deadline unless it is zero.
func (e Endpoint) dial(ctx context.Context, deadline time.Time) (*link, error) {
	if limit := time.Now().Add(handshakeTimeout); deadline.IsZero() || limit.Before(deadline) {
		deadline = limit
	}
	connected, err := e.connect(ctx, deadline)
	if err != nil {
		return nil, err
	}
	l := &link{socket: connected, cut: func() { connected.Close() }}
	stop := context.AfterFunc(ctx, l.cut)
	err = e.greet(l, deadline)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		l.cut()
		return nil, err
	}
	return l, nil
}

func (e Endpoint) connect(ctx context.Context, deadline time.Time) (net.Conn, error) {
	if e.Relay != nil {
		return e.tunnel(ctx, deadline)
	}
	if e.Dial != nil {
		ctx, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		return e.Dial(ctx, e.Addr)
	}
	tcp, err := (&net.Dialer{Deadline: deadline}).DialContext(ctx, "tcp", e.Addr)
	if _, ok := errors.AsType[*net.AddrError](err); ok {
		return nil, refusal("is not an address; write it as host:port")
	} else if err != nil {
		return nil, err
	}
	return socket.Adopt(tcp.(*net.TCPConn))
}

func (e Endpoint) greet(l *link, deadline time.Time) (err error) {
	if err := l.socket.SetDeadline(deadline); err != nil {
		return err
	}
	if l.conn, l.server, err = greetServer(l.socket, e.Key, e.TLS, e.Relay != nil); err != nil {
		return err
	}
	if e.Want.Cluster != "" && l.server.Cluster != e.Want.Cluster {
		return refusal(fmt.Sprintf("belongs to another cluster, %s and not %s; check the address", l.server.Cluster, e.Want.Cluster))
	}
	if l.server.Server != e.Want.Server {
		return refusal(fmt.Sprintf("is %s, not %s; check the address", l.server.role(), e.Want.role()))
	}
	return l.socket.SetDeadline(time.Time{})
}

// explain turns the failure of a connection into the error of its call.
func (e Endpoint) explain(ctx context.Context, cause error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	// A dial can see ctx's deadline pass before ctx does.
	if deadline, ok := ctx.Deadline(); ok && !time.Now().Before(deadline) {
		return context.DeadlineExceeded
	}
	if wire.CodeOf(cause) == wire.CodeRefused {
		return cause
	}
	if r, ok := errors.AsType[refusal](cause); ok {
		return wire.Failf(wire.CodeRefused, "%s %s", e.Addr, r)
	}
	return &transportError{e.Addr, cause}
}
