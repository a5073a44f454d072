package rpc

import (
	"context"
	"errors"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/wire"
)

var (
	echo = wire.Method[*wire.Xattr, *wire.Xattr]{Op: 1, Name: "echo"}
	// mirror returns its payload.
	mirror = wire.Method[*wire.Empty, *wire.Empty]{Op: 2, Name: "mirror"}
	// block waits until the server closes.
	block = wire.Method[*wire.Empty, *wire.Empty]{Op: 3, Name: "block"}
	// custom is handled by the test that needs it.
	custom = wire.Method[*wire.Xattr, *wire.Xattr]{Op: 4, Name: "custom"}

	testKey      = auth.Generate()
	testIdentity = Identity{Cluster: "c", Server: 2}
)

// A rig is a server with the methods above.
type rig struct {
	*Server
	addr    string
	blocked chan struct{}
}

func newRig(requireTLS bool) *rig {
	r := &rig{
		Server:  NewServer(ServerConfig{Key: testKey, Identity: testIdentity, RequireTLS: requireTLS}),
		addr:    "127.0.0.1:0",
		blocked: make(chan struct{}, 100),
	}
	Handle(r.Server, echo, func(_ context.Context, x *wire.Xattr) (*wire.Xattr, error) { return x, nil })
	HandlePayload(r.Server, mirror, func(_ context.Context, e *wire.Empty, p *Payload) (*wire.Empty, error) {
		cut := len(p.Received) / 3
		p.Append(p.Received[:cut])
		p.Append(p.Received[cut:])
		return e, nil
	})
	Handle(r.Server, block, func(ctx context.Context, _ *wire.Empty) (*wire.Empty, error) {
		r.blocked <- struct{}{}
		<-ctx.Done()
		return nil, ctx.Err()
	})
	return r
}

func (r *rig) start(t testing.TB) *rig {
	l, err := net.Listen("tcp", r.addr)
	check(t, err)
	r.addr = l.Addr().String()
	served := make(chan error)
	go func() { served <- r.Serve(l) }()
	t.Cleanup(func() {
		r.Close()
		check(t, <-served)
	})
	return r
}

func (r *rig) endpoint() Endpoint { return Endpoint{Addr: r.addr, Key: testKey, Want: testIdentity} }

func pool(t testing.TB, e Endpoint) *Pool {
	p := NewPool(e)
	t.Cleanup(p.Close)
	return p
}

// fake runs serve on each connection to the address that it returns.
func fake(t *testing.T, serve func(net.Conn)) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { l.Close() })
	go func() {
		for {
			socket, err := l.Accept()
			if err != nil {
				return
			}
			serve(socket)
			socket.Close()
		}
	}()
	return l.Addr().String()
}

func ping(p *Pool) error {
	reply, err := Call(context.Background(), p, echo, &wire.Xattr{Name: []byte("ping")})
	if err == nil && string(reply.Name) != "ping" {
		return errors.New("wrong reply")
	}
	return err
}

// startBlocked returns once a call is inside the block handler.
func (r *rig) startBlocked(ctx context.Context, p *Pool) <-chan error {
	done := make(chan error, 1)
	go func() {
		_, err := Call(ctx, p, block, &wire.Empty{})
		done <- err
	}()
	<-r.blocked
	return done
}

// warm leaves n idle connections in p.
func warm(t *testing.T, p *Pool, n int) {
	links := make([]*link, n)
	for i := range links {
		var err error
		links[i], err = p.take(t.Context())
		check(t, err)
	}
	for _, l := range links {
		p.give(l)
	}
}

func dialRaw(t *testing.T, addr string) net.Conn {
	socket, err := net.Dial("tcp", addr)
	check(t, err)
	t.Cleanup(func() { socket.Close() })
	check(t, socket.SetDeadline(time.Now().Add(time.Minute)))
	return socket
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantTemporary(t *testing.T, err error, text string) {
	t.Helper()
	if !Temporary(err) || wire.CodeOf(err) != wire.Code(syscall.EIO) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v (code %d), want a temporary EIO with %q", err, wire.CodeOf(err), text)
	}
}
