package engine

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/telemetry/meter"
	"github.com/pfs/pfs/internal/wire"
)

// Stats is a client's work so far, and its state now.
type Stats struct {
	// Meta and Data count the requests that servers have answered.
	Meta, Data meter.Reading
	// These are bytes of the memory bound.
	Cached, Dirty, Ahead, Limit int64
	// Evictions counts the sessions that the metadata server has ended.
	Evictions uint64
}

// Stats returns a snapshot.
func (e *Engine) Stats() Stats {
	e.mon.Lock()
	defer e.mon.Unlock()
	return Stats{
		Meta: meter.Sum(&e.metaMeter), Data: meter.Sum(&e.dataMeter),
		Cached: e.nodes.Used(), Dirty: e.data.WriteBehind.Used(), Ahead: e.data.ReadAhead.Used(), Limit: e.config.Memory,
		Evictions: e.meta.Evictions(),
	}
}

// Messages returns the number of requests sent so far to the metadata server,
// heartbeats and releases aside, and to the I/O servers.
func (e *Engine) Messages() (meta, data uint64) { return e.meta.Messages(), e.objects.Messages() }

// Health returns why calls would have to wait for the metadata server, if they would.
func (e *Engine) Health() error { return e.meta.Health() }

// Status describes the cluster.
func (e *Engine) Status(ctx context.Context) (*wire.StatusReply, error) {
	return session.Send(ctx, e.meta, session.Ordinary, wire.Status, &wire.Empty{})
}

// Capacity describes the cluster, and the quotas that would be charged for the asker's new file at an inode.
func (e *Engine) Capacity(ctx context.Context, ino uint64, asker *wire.Creator) (*wire.CapacityReply, error) {
	return session.Send(ctx, e.meta, session.Ordinary, wire.Capacity, &wire.InodeRequest{Ino: ino, Asker: asker})
}

// MetaEndpoint says how to reach this client's metadata server, for calls that need no session.
// Its timeout is how long the client's own calls wait.
func (e *Engine) MetaEndpoint() rpc.Endpoint {
	c := e.config
	return rpc.Endpoint{Addr: c.Meta, Dial: c.Dial, Key: c.Key, TLS: true, Want: rpc.Identity{Cluster: e.meta.Cluster()}, Timeout: c.patience(), Meter: &e.metaMeter}
}

// KnownInode returns a copy of an inode as the server last showed it to this client, or nil. It asks
// no server, so that a simulator can look on without disturbing any lease.
func (e *Engine) KnownInode(ino uint64) *wire.Inode {
	e.mon.Lock()
	defer e.mon.Unlock()
	if n := e.nodes.Get(ino); n != nil {
		return proto.CloneOf(n.lease.Shown())
	}
	return nil
}
