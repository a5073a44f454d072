package rpc

import (
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/wire"
)

// A gate is a listener that stands by until it is opened.
type gate struct {
	net.Listener
	open    atomic.Bool
	refused atomic.Int32
}

func (g *gate) Accept() (net.Conn, error) {
	for {
		socket, err := g.Listener.Accept()
		if err != nil || g.open.Load() {
			return socket, err
		}
		socket.Close()
		g.refused.Add(1)
	}
}

func startStandby(t *testing.T) *gate {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	g, r := &gate{Listener: l}, newRig(false)
	go r.Serve(g) //nolint:errcheck // nil after Close
	t.Cleanup(r.Close)
	return g
}

// takeOver opens the gate once it has been asked twice in vain.
func (g *gate) takeOver(t *testing.T) {
	for g.refused.Load() < 2 && t.Context().Err() == nil {
		time.Sleep(5 * time.Millisecond)
	}
	g.open.Store(true)
}

// frozen returns an address whose connections get no answer.
func frozen(t *testing.T) string {
	return fake(t, func(net.Conn) { <-t.Context().Done() })
}

func several(addrs ...string) Endpoint {
	return Endpoint{Addr: strings.Join(addrs, ","), Key: testKey, Want: testIdentity, Timeout: time.Minute}
}

func TestDialWaitsForAStandby(t *testing.T) {
	t.Parallel()
	next := startStandby(t)
	go next.takeOver(t)
	check(t, ping(pool(t, several(frozen(t), startStandby(t).Addr().String(), next.Addr().String()))))
}

func TestWaitingCallsMoveTogether(t *testing.T) {
	t.Parallel()
	old, next := newRig(false).start(t), startStandby(t)
	e := several(old.addr, next.Addr().String()).Together()
	e.Timeout = 0
	a, b, idle := pool(t, e), pool(t, e), pool(t, e)
	check(t, ping(idle))
	calls := []<-chan error{old.startBlocked(t.Context(), a), old.startBlocked(t.Context(), b)}
	next.refused.Store(0)
	next.takeOver(t)
	for _, call := range calls {
		if err := <-call; !Temporary(err) {
			t.Errorf("a call to a server that was succeeded gives %v", err)
		}
	}
	old.Close()
	for _, p := range []*Pool{a, b, idle} {
		check(t, ping(p))
	}
}

func TestNoneActive(t *testing.T) {
	t.Parallel()
	standby, active := startStandby(t).Addr().String(), newRig(false).start(t)
	e := several(standby, frozen(t))
	e.Timeout = 2 * time.Second
	if err := ping(pool(t, e)); !Temporary(err) || !strings.Contains(err.Error(), standby+": it stands by") {
		t.Errorf("with no active server: %v", err)
	}
	e = several(standby, active.addr)
	e.Key = auth.Generate()
	if err := ping(pool(t, e)); wire.CodeOf(err) != wire.CodeRefused || !strings.HasPrefix(err.Error(), active.addr) {
		t.Errorf("with a wrong key: %v", err)
	}
}
