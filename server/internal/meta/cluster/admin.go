package cluster

import (
	"cmp"
	"context"
	"errors"
	"syscall"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// parallelMeasures bounds the groups that a rebalance measures at once.
const parallelMeasures = 16

// An Admin carries out the commands that change the roles of I/O servers. It has no state of its own.
type Admin struct {
	Cluster *Cluster
	// Measure returns the bytes that a group holds.
	Measure func(ctx context.Context, mapVersion uint64, group uint32) (int64, error)
	// HasData reports whether anything is kept in a pool. It may have to look at every inode.
	HasData func(context.Context, layout.Pool) (bool, error)
}

// Route serves pfs drain, remove, maintenance and rebalance.
func (a Admin) Route(s *rpc.Server) {
	rpc.Handle(s, wire.Drain, OnceRestored(a.Cluster.Gate, a.drain))
	rpc.Handle(s, wire.RemoveServer, a.remove)
	rpc.Handle(s, wire.Maintenance, a.maintenance)
	rpc.Handle(s, wire.Rebalance, OnceRestored(a.Cluster.Gate, a.rebalance))
}

func (a Admin) drain(ctx context.Context, req *wire.DrainRequest) (*wire.Empty, error) {
	c := a.Cluster
	var lastOf layout.Pool
	try := func(vacant layout.Pool) error {
		return c.db.Run(ctx, func(tx *txn.Tx) error {
			lastOf = c.placement.LastOf(req.Server)
			if err := c.placement.Admin().Vacating(vacant).Drain(req); err != nil {
				return err
			}
			c.noteRole(tx, req.Server)
			return nil
		})
	}
	refusal := try("")
	if !errors.Is(refusal, syscall.ERANGE) || lastOf == "" {
		return &wire.Empty{}, refusal
	}
	// Data that comes after this look is not at risk: the drain moves it to other pools.
	if used, err := a.HasData(ctx, lastOf); used || err != nil {
		return nil, cmp.Or(err, refusal)
	}
	return &wire.Empty{}, try(lastOf)
}

func (a Admin) remove(ctx context.Context, req *wire.RemoveServerRequest) (*wire.Empty, error) {
	c := a.Cluster
	return &wire.Empty{}, c.db.Run(ctx, func(tx *txn.Tx) error {
		if err := c.Gate.CheckRestored(); err != nil && (!req.Lost || c.Super().Behind != 0) {
			return err
		}
		if err := c.CheckRemoval(tx, req); err != nil {
			return err
		}
		if c.Super().Restoring {
			c.Gate.noteReport(tx, req.Server, givenUp) // it is retired once the groups are known
		} else {
			c.placement.Admin().Remove(req.Server, tx.Now)
			c.noteRole(tx, req.Server)
		}
		return nil
	})
}

// CheckRemoval returns why a server can't be removed as asked, or nil. An admin who has seen
// a server as down may give it up, so for such a one it waits until it is gone or back.
func (c *Cluster) CheckRemoval(tx *txn.Tx, req *wire.RemoveServerRequest) error {
	if req.Lost && c.placement.Server(req.Server).Fading(tx.Now) && tx.Now.Sub(tx.Began) <= c.placement.GoneAfter() {
		return txn.RetryAfter(nil, c.placement.HeartbeatHold()/4)
	}
	return c.placement.Admin().CheckRemoval(req, tx.Now)
}

// noteRole stores a server's new role, and acts on it.
func (c *Cluster) noteRole(tx *txn.Tx, server uint32) {
	c.log.Info("an I/O server has a new role", zap.Uint32("id", server), zap.Stringer("role", c.placement.Server(server).Role))
	c.steer(tx)
}

func (a Admin) maintenance(ctx context.Context, req *wire.MaintenanceRequest) (*wire.Empty, error) {
	c := a.Cluster
	return &wire.Empty{}, c.db.Run(ctx, func(tx *txn.Tx) error {
		c.placement.Admin().SetMaintenance(req.On)
		c.save(tx)
		return nil
	})
}

// rebalance starts to move groups from the fullest servers to the emptiest.
func (a Admin) rebalance(ctx context.Context, _ *wire.Empty) (reply *wire.RebalanceReply, err error) {
	c := a.Cluster
	m, err := c.Map(ctx, nil)
	if err == nil {
		err = c.db.Run(ctx, func(tx *txn.Tx) error { return c.placement.Admin().CheckCalm(tx.Now) })
	}
	if err != nil {
		return nil, err
	}
	sizes, err := a.measure(ctx, m)
	if err != nil {
		return nil, err
	}
	err = c.db.Run(ctx, func(tx *txn.Tx) (err error) {
		defer c.save(tx)
		reply, err = c.placement.Admin().Rebalance(sizes, tx.Now)
		return err
	})
	return reply, err
}

// measure returns the bytes of each group.
func (a Admin) measure(ctx context.Context, m *wire.ClusterMap) (map[uint32]int64, error) {
	sizes := make([]int64, len(m.Groups))
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(parallelMeasures)
	for i, g := range m.Groups {
		calls.Go(func() (err error) {
			sizes[i], err = a.Measure(ctx, m.Version, g.Id)
			return err
		})
	}
	err := calls.Wait()
	byGroup := map[uint32]int64{}
	for i, g := range m.Groups {
		byGroup[g.Id] = sizes[i]
	}
	return byGroup, err
}
