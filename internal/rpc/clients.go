package rpc

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/wire"
)

// headerCost is how many bytes of memory one byte of a header can decode to.
const headerCost = 32

// A client is all who prove the same user's keys, or the cluster key, from one host.
type client struct {
	host string
	user bool
	uid  uint32
	// relayed keeps those whom a server passes on from using up what its own writes to other copies need.
	relayed bool
}

// A share is what a client has of the server.
type share struct {
	conns int
	bytes atomic.Int64
}

// shares holds every client to the protocol's limits.
type shares struct {
	mu sync.Mutex
	of map[client]*share
}

// A caller is the far end of one connection.
type caller struct {
	auth.Peer
	client client
	share  *share
	ctx    context.Context
	tls    bool
	// crowded is set if the connection is past its client's limit.
	crowded bool
}

type userKey struct{}

// User returns the user whose key made the call that ctx belongs to, or nil for
// the cluster key.
func User(ctx context.Context) *auth.User {
	u, _ := ctx.Value(userKey{}).(*auth.User)
	return u
}

func (s *Server) enter(h *handshake, from net.Addr) *caller {
	peer := h.peer
	c, limit := &caller{Peer: peer, ctx: s.open, tls: h.tls}, wire.MaxHostConns
	c.client.relayed = h.relayed && peer.User == nil
	c.client.host, _, _ = net.SplitHostPort(from.String())
	if peer.User != nil {
		c.client.user, c.client.uid, limit = true, peer.User.UID, wire.MaxUserConns
		c.ctx = context.WithValue(s.open, userKey{}, peer.User)
	}
	s.shares.mu.Lock()
	defer s.shares.mu.Unlock()
	if c.share = s.shares.of[c.client]; c.share == nil {
		c.share = &share{}
		s.shares.of[c.client] = c.share
	}
	c.share.conns++
	c.crowded = c.share.conns > limit
	return c
}

func (s *Server) leave(c *caller) {
	s.shares.mu.Lock()
	defer s.shares.mu.Unlock()
	if c.share.conns--; c.share.conns == 0 {
		delete(s.shares.of, c.client)
	}
}

var (
	errCrowded = wire.Failf(wire.CodeUnavailable, "this client has too many connections to the server")
	errBusy    = wire.Failf(wire.CodeUnavailable, "this client has more than %d MiB of requests in flight", wire.MaxBytesInFlight>>20)
	// These two are cured by a new connection.
	errRetired = wire.Failf(wire.CodeUnavailable, "the key of this connection has been retired")
	errPlain   = wire.Failf(wire.CodeUnavailable, "the server now requires TLS")
)

// RequireTLS makes every connection from now on use TLS, or not.
func (s *Server) RequireTLS(required bool) { s.requireTLS.Store(required) }

// standing returns why a connection may no longer be used.
func (s *Server) standing(c *caller) error {
	switch {
	case c.crowded:
		return errCrowded
	case !s.config.Key.Knows(c.Peer):
		return errRetired
	case !c.tls && s.requireTLS.Load():
		return errPlain
	case c.User != nil && c.User.Expired(time.Now()):
		return errExpired(c.User)
	}
	return nil
}

func errExpired(u *auth.User) error {
	return wire.Failf(wire.CodeRefused, "the user key expired on %s: ask an admin for a new one", u.Expires.Format(time.DateTime+" MST"))
}

var errAdmin = wire.Errorf(syscall.EPERM, "%v", auth.ErrUserKey)

// charge counts memory against the client until the call ends.
func (p *Payload) charge(bytes int) error {
	p.charged += int64(bytes)
	if p.share.bytes.Add(int64(bytes)) > wire.MaxBytesInFlight {
		p.charged -= int64(bytes)
		p.share.bytes.Add(-int64(bytes))
		return errBusy
	}
	return nil
}
