// Package quarantine is the client of the I/O servers' quarantines, which keep the
// objects that had to make way without a verified copy. It needs the cluster key.
package quarantine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

const (
	maxListings = 64 // at once
	// batch bounds the entries of one request.
	batch = 512
)

// An Entry is an object in one server's quarantine.
type Entry struct {
	*wire.QuarantineEntry
	Server uint32
}

// ID names the entry for an admin.
func (e Entry) ID() string { return fmt.Sprintf("%d:%d", e.Server, e.Key.Number) }

// Time returns when the object was quarantined, by its server's clock.
func (e Entry) Time() time.Time { return time.Unix(0, int64(e.Key.Number)) }

// A Survey is the quarantines of a cluster, as they were when it was taken.
type Survey struct {
	Map *wire.ClusterMap
	// Entries are in the order of servers and keys.
	Entries []Entry
	// Unreached has the servers that could not be asked. They may have entries too.
	Unreached map[uint32]error
	// AnySnapshot says whether the cluster has a snapshot.
	AnySnapshot bool

	meta  *rpc.Pool
	pools map[uint32]*rpc.Pool
}

// Take asks every I/O server, each by an endpoint that is like that one but for its
// address and identity. The survey must be closed, and meta stay open until then.
func Take(ctx context.Context, meta *rpc.Pool, like rpc.Endpoint) (*Survey, error) {
	status, err := rpc.Call(ctx, meta, wire.Status, &wire.Empty{})
	if err != nil {
		return nil, err
	}
	s := &Survey{Unreached: map[uint32]error{}, AnySnapshot: status.Snapshots.GetCount() > 0, meta: meta, pools: map[uint32]*rpc.Pool{}}
	// This fails with a user key, before every I/O server refuses that too.
	if _, err := rpc.Call(ctx, meta, wire.Owners, &wire.OwnersRequest{}); err != nil {
		return nil, err
	}
	if s.Map, err = rpc.Call(ctx, meta, wire.GetMap, &wire.Empty{}); err != nil {
		return nil, err
	}
	lists, failures := make([][]Entry, len(status.Servers)), make([]error, len(status.Servers))
	var listings errgroup.Group
	listings.SetLimit(maxListings)
	for i, known := range status.Servers {
		id := known.Server.Id
		like.Addr, like.Want = known.Server.Addr, rpc.Identity{Cluster: status.Cluster, Server: id}
		pool := rpc.NewPool(like)
		s.pools[id] = pool
		listings.Go(func() error {
			lists[i], failures[i] = list(ctx, pool, id)
			return ctx.Err()
		})
	}
	if err := listings.Wait(); err != nil {
		s.Close()
		return nil, err
	}
	for i, known := range status.Servers {
		// A server of the first release puts nothing in a quarantine.
		if failures[i] != nil && !wire.Unsupported(failures[i]) {
			s.Unreached[known.Server.Id] = failures[i]
		}
	}
	s.Entries = slices.Concat(lists...)
	return s, nil
}

func list(ctx context.Context, pool *rpc.Pool, server uint32) (entries []Entry, _ error) {
	for req := new(wire.QuarantineListRequest); ; {
		page, err := rpc.Call(ctx, pool, wire.ListQuarantine, req)
		for _, entry := range page.GetEntries() {
			entries, req.After = append(entries, Entry{entry, server}), entry.Key
		}
		if err != nil || page.Last || len(page.Entries) == 0 {
			return entries, err
		}
	}
}

// Close closes the connections to the I/O servers.
func (s *Survey) Close() {
	for _, pool := range s.pools {
		pool.Close()
	}
}

// Read fills p with an entry's bytes at an offset, which must lie below its length.
// unproven lists those that no checksum confirms.
func (s *Survey) Read(ctx context.Context, e Entry, p []byte, off int64) (unproven []*wire.Span, err error) {
	req := &wire.QuarantineReadRequest{Key: e.Key, Offset: off, Length: int64(len(p))}
	reply, err := rpc.Receive(ctx, s.pools[e.Server], wire.ReadQuarantine, req, func(reply *wire.QuarantineData, _ int) ([][]byte, error) {
		hole := min(max(reply.Start-off, 0), req.Length)
		clear(p[:hole])
		return [][]byte{p[hole:]}, nil
	})
	if err != nil {
		return nil, fmt.Errorf("the quarantine of I/O server %d: %w", e.Server, err)
	}
	return reply.Unproven, nil
}

// Purge deletes entries for good.
func (s *Survey) Purge(ctx context.Context, entries []Entry) error {
	keys := map[uint32][]*wire.QuarantineKey{}
	for _, e := range entries {
		keys[e.Server] = append(keys[e.Server], e.Key)
	}
	for server, all := range keys {
		for part := range slices.Chunk(all, batch) {
			if _, err := rpc.Call(ctx, s.pools[server], wire.PurgeQuarantine, &wire.QuarantinePurgeRequest{Keys: part}); err != nil {
				return fmt.Errorf("I/O server %d: %w", server, err)
			}
		}
	}
	return nil
}
