// Package objects is the client of the I/O servers. It carries out a request on
// all of a file's objects at once, and waits through a server's restart or move.
// If it can't reach a server, it goes through one that shares a group with that server.
//
// It caches no data and knows nothing of leases. A call ends promptly when its
// context does, and touches no buffer after it has returned. Errors with
// [wire.CodeSessionLost] or [wire.CodeStaleGeneration] are the caller's to act on.
package objects

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/telemetry/meter"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// Config says how to reach a cluster's I/O servers.
type Config struct {
	// Dial is nil on a real network.
	Dial    rpc.Dialer
	Key     auth.Key
	Cluster string
	// Timeout is how long a server may make no progress before a call fails.
	Timeout time.Duration
	// FetchMap returns the current map. It must return when its context ends.
	FetchMap func(context.Context) (*wire.ClusterMap, error)
	// FetchMapSince, if not nil, is tried first. It returns only a version if no
	// server or group has changed since the known one.
	FetchMapSince func(ctx context.Context, known uint64) (*wire.ClusterMap, error)
	// Meter and Log may be nil.
	Meter *meter.Meter
	Log   *zap.Logger
}

// A Client is safe for concurrent use. A session must use only one, since the
// client numbers the session's attempts.
type Client struct {
	timeout  time.Duration
	cluster  *cluster
	messages atomic.Uint64
	patience patience
	derived  derivedShards
}

// New returns a client that connects on demand.
func New(c Config) *Client {
	c.Log = cmp.Or(c.Log, zap.NewNop())
	return &Client{timeout: c.Timeout, cluster: newCluster(c), patience: patience{changes: map[*change]struct{}{}}}
}

// Close closes the connections. Calls in progress, and later ones, fail.
func (c *Client) Close() { c.cluster.close() }

// Messages returns the number of requests sent so far, repeats included.
func (c *Client) Messages() uint64 { return c.messages.Load() }

// Servers returns the primary of each group, by a map of at least that version.
func (c *Client) Servers(ctx context.Context, groups []uint32, mapVersion uint64) ([]layout.ServerID, error) {
	routes, err := c.cluster.routes(ctx, mapVersion)
	if err != nil {
		return nil, err
	}
	ids := make([]layout.ServerID, len(groups))
	for i, group := range groups {
		r, err := routes.to(group)
		if err != nil {
			return nil, err
		}
		ids[i] = layout.ServerID(r.server.id)
	}
	return ids, nil
}
