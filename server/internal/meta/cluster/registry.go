package cluster

import (
	"cmp"
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/pending"
	"github.com/pfs/pfs/server/internal/meta/placement"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// A Registry answers the I/O servers. It has no state of its own.
type Registry struct {
	Cluster  *Cluster
	Pending  *pending.Queue
	Upgrader *Upgrader
	// LiveSessions returns the sessions of all namespaces in order. It is called under the DB's lock.
	LiveSessions func() []uint64
	// Snapshots returns [wire.Sessions.Snapshots], and is called in the same way.
	Snapshots func() uint64
	// Encrypt makes the I/O servers require TLS.
	Encrypt bool
	// Dial is nil on a real network.
	Dial rpc.Dialer
}

// Route serves the requests of I/O servers, and those for the map.
func (r *Registry) Route(s *rpc.Server) {
	c := r.Cluster
	rpc.Handle(s, wire.Register, r.Register)
	rpc.Handle(s, wire.Beat, r.Heartbeat)
	rpc.HandleRelay(s, r.Dial, r.locate)
	rpc.Handle(s, wire.ReportProgress, OnceRestored(c.Gate, r.reportProgress))
	rpc.Handle(s, wire.Member, OnceRestored(c.Gate, r.member))
	rpc.Handle(s, wire.GetMapSince, OnceRestored(c.Gate, c.Map))
	rpc.Handle(s, wire.GetMap, OnceRestored(c.Gate, func(ctx context.Context, _ *wire.Empty) (*wire.ClusterMap, error) { return c.Map(ctx, nil) }))
}

// Register lets an I/O server in, or says why not.
func (r *Registry) Register(ctx context.Context, req *wire.RegisterRequest) (reply *wire.RegisterReply, err error) {
	c, outdated := r.Cluster, false
	err = c.db.Run(ctx, func(tx *txn.Tx) error {
		var before *wire.Server
		if known := c.placement.Server(req.Server.GetId()); known != nil {
			before = known.Server
		}
		admitted, err := r.admit(tx, req)
		if err != nil {
			return err
		}
		if pool := c.placement.Server(admitted.Server).InPool(); before != nil && before.InPool() != pool {
			c.log.Warn("an I/O server has changed pools, so its data moves to the servers of the old one",
				zap.Uint32("id", admitted.Server), zap.String("from", string(before.InPool())), zap.String("to", string(pool)))
		}
		contact, super := c.contacts.of(admitted.Server), c.Super()
		contact.version, contact.format, contact.told, outdated = req.Version, req.Format, 0, admitted.Outdated
		reply = &wire.RegisterReply{
			Cluster: super.Cluster, Id: admitted.Server, Epoch: super.Epoch,
			Map: c.wholeMap(), Sessions: r.sessions(), Lease: int64(c.placement.Lease()),
			Encrypt: r.Encrypt, Now: tx.Now.UnixNano(), Progress: admitted.Progress, Sequence: super.Sequence,
		}
		return nil
	})
	switch {
	case err != nil:
	case outdated:
		c.log.Warn("an I/O server's folder has gone back in time, so its copies count as outdated", zap.Uint32("id", reply.Id), zap.String("addr", req.Server.Addr))
	case req.Ready:
		c.log.Info("an I/O server registered", zap.Uint32("id", reply.Id), zap.String("addr", req.Server.Addr))
	}
	return reply, err
}

func (r *Registry) admit(tx *txn.Tx, req *wire.RegisterRequest) (none placement.Admission, _ error) {
	c := r.Cluster
	c.Gate.hearReport(tx, req)
	if err := c.Gate.CheckRestored(); err != nil {
		return none, err
	}
	if req.Cluster != "" && req.Cluster != c.Super().Cluster {
		return none, refuse("the data folder belongs to another cluster: check --dir and --meta")
	}
	if err := cmp.Or(r.Upgrader.admit(req), r.Upgrader.checkReplace(tx, req.Replace)); err != nil {
		return none, err
	}
	if req.Epoch > c.Super().Epoch {
		return none, c.Gate.fallBehind(tx, req)
	}
	admitted, err := c.placement.Register(req, tx.Now)
	c.save(tx)
	if _, behind := errors.AsType[*placement.BehindError](err); behind {
		return none, c.Gate.fallBehind(tx, req)
	}
	if err == nil {
		c.Gate.confirm(tx)
	}
	return admitted, err
}

// sessions tells an I/O server whom not to fence.
func (r *Registry) sessions() *wire.Sessions {
	return &wire.Sessions{Next: r.Cluster.Super().NextSession, Live: r.LiveSessions(), Snapshots: r.Snapshots()}
}

// member takes a primary's word on another server of its group.
func (r *Registry) member(ctx context.Context, req *wire.MemberRequest) (*wire.Empty, error) {
	c := r.Cluster
	return &wire.Empty{}, c.db.Run(ctx, func(tx *txn.Tx) error {
		defer c.save(tx)
		return c.placement.Report(req, tx.Now)
	})
}

// reportProgress answers once an I/O server's progress is durable.
func (r *Registry) reportProgress(ctx context.Context, req *wire.BeatRequest) (*wire.Empty, error) {
	c := r.Cluster
	return &wire.Empty{}, c.db.Run(ctx, func(tx *txn.Tx) error {
		defer c.saveProgress(tx)
		return c.placement.NoteProgress(req)
	})
}
