package status

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pfs/pfs/cmd/pfs/internal/health"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/rpc"
)

const (
	probeTimeout = 5 * time.Second
	maxProbes    = 256 // at once
)

// A reach says whether this machine can connect to a server.
type reach struct {
	Reachable bool   `json:"reachable"`
	Error     string `json:"error,omitempty"`
}

func reachOf(err error) reach {
	if err != nil {
		return reach{Error: err.Error()}
	}
	return reach{Reachable: true}
}

// A prober has each server prove that it is the one expected. Without a key, it
// can only see that the port is open.
type prober struct {
	cluster string
	key     *auth.Key
}

// probe fills in how the servers can be reached, and lists the metadata servers.
func (s *status) probe(ctx context.Context, a locate.Answer) error {
	p := prober{s.Cluster, a.Key}
	var probes errgroup.Group
	probes.SetLimit(maxProbes)
	for addr := range strings.SplitSeq(a.Addrs, ",") {
		s.MetaServers = append(s.MetaServers, metaStatus{Addr: addr, State: health.Active, Version: a.Reply.Version, reach: reachOf(nil)})
	}
	if len(s.MetaServers) > 1 { // a single one has just answered
		for i := range s.MetaServers {
			probes.Go(func() error {
				p.probeMeta(ctx, &s.MetaServers[i])
				return ctx.Err()
			})
		}
	}
	for i, server := range s.Servers {
		probes.Go(func() error {
			s.Servers[i].reach = reachOf(p.greet(ctx, server.Addr, server.ID))
			return ctx.Err()
		})
	}
	return probes.Wait()
}

// probeMeta takes a server for a standby if it accepts a connection and hangs up at once.
func (p prober) probeMeta(ctx context.Context, m *metaStatus) {
	err := p.greet(ctx, m.Addr, 0)
	switch {
	case err == nil && p.key != nil:
		return
	case p.key != nil && rpc.Temporary(err) && connect(ctx, m.Addr) == nil:
		m.State, m.Version = health.Standby, ""
	default:
		m.State, m.Version, m.reach = health.Unknown, "", reachOf(err)
	}
}

func (p prober) greet(ctx context.Context, addr string, id uint32) error {
	if p.key == nil {
		return connect(ctx, addr)
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	pool := rpc.NewPool(rpc.Endpoint{Addr: addr, Key: *p.key, Want: rpc.Identity{Cluster: p.cluster, Server: id}})
	defer pool.Close()
	_, _, err := pool.Connect(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("cannot reach %s: no answer in time", addr)
	}
	return err
}

func connect(ctx context.Context, addr string) error {
	socket, err := (&net.Dialer{Timeout: probeTimeout}).DialContext(ctx, "tcp", addr)
	if e, ok := errors.AsType[*net.OpError](err); ok {
		return fmt.Errorf("cannot reach %s: %w", addr, e.Err)
	} else if err != nil {
		return err
	}
	return socket.Close()
}
