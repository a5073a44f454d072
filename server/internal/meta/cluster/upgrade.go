package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/telemetry/version"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/meta/placement"
	"github.com/pfs/pfs/server/internal/meta/store"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// A Label is a format number that every release checks before it reads a record: that of
// the data folder, or of PostgreSQL's tables.
type Label interface {
	Format() uint32
	RaiseFormat(uint32) error
}

// Labels are all those of one metadata server, in the order in which they rise.
type Labels []Label

// LabelsOf puts a shared store first, since its label alone shuts out every older server.
func LabelsOf(folder Label, s store.Store) Labels {
	if shared, ok := s.(Label); ok {
		return Labels{shared, folder}
	}
	return Labels{folder}
}

// Raise must come before a superblock of that format is stored.
func (all Labels) Raise(format uint32) error {
	if format > wire.NewestFormat {
		return fmt.Errorf("the namespace has format %d, and this program knows formats up to %d; upgrade pfs", format, wire.NewestFormat)
	}
	for _, l := range all {
		if err := l.RaiseFormat(format); err != nil {
			return err
		}
	}
	return nil
}

// A sharedStore is one that other metadata servers stand by for.
type sharedStore interface {
	Standbys(context.Context) ([]*wire.Daemon, error)
}

// An Upgrader raises the cluster's format while it serves:
//
//  1. It finds that every server knows the format, and stops older ones from joining.
//  2. It raises the labels, so that no older metadata server opens the store.
//  3. It stores the format in the superblock and publishes the map, in one batch.
//  4. Each I/O server raises its own label when it gets that map.
//
// Only the superblock's format allows a record of the new format. So after a crash at any
// step the metadata is whole at one format or the other, and the steps can be repeated.
type Upgrader struct {
	cluster *Cluster
	labels  Labels
	shared  sharedStore // or nil
	// running is held by the one call that is taking the steps.
	running chan struct{}
	// target is the format that the call is raising the cluster to, or 0. The DB's lock guards it.
	target uint32
}

// NewUpgrader returns the upgrader of a cluster that is kept in that folder and store.
func NewUpgrader(c *Cluster, folder Label, s store.Store) *Upgrader {
	shared, _ := s.(sharedStore)
	return &Upgrader{cluster: c, labels: LabelsOf(folder, s), shared: shared, running: make(chan struct{}, 1)}
}

// Route serves pfs upgrade.
func (u *Upgrader) Route(s *rpc.Server) {
	rpc.Handle(s, wire.GetUpgrade, func(ctx context.Context, _ *wire.Empty) (*wire.UpgradeState, error) { return u.inspect(ctx, nil) })
	rpc.Handle(s, wire.FinishUpgrade, u.finish)
}

// admit refuses an I/O server that would overlook what the cluster stores.
func (u *Upgrader) admit(req *wire.RegisterRequest) error {
	known := max(req.Format, wire.FirstFormat)
	if format := u.cluster.Super().Format; known < format {
		return refuse("the cluster has format %d, and this I/O server knows formats up to %d: upgrade pfs on its machine", format, known)
	}
	if known < u.target {
		return wire.Failf(wire.CodeUnavailable, "the cluster is rising to format %d, which this I/O server does not know", u.target)
	}
	// After the restore of an older backup a server keeps the pool that it had, or the format could not be raised again.
	pool := wire.StoredPool(layout.Pool(req.Server.GetPool()))
	if had := u.cluster.placement.Server(req.Server.GetId()); pool != "" && u.cluster.Super().Format < wire.PoolsFormat && (had == nil || had.Pool != pool) {
		return refuse("%v; until then, start this I/O server without --pool", wire.ErrPoolsFormat)
	}
	return nil
}

// checkReplace keeps an empty folder from taking the place of a group's last member, while
// the first release may still come back. That would heal the older copies from the empty one.
func (u *Upgrader) checkReplace(tx *txn.Tx, server uint32) error {
	c, hasOldCopy := u.cluster, func(loss placement.Loss) bool { return loss.Salvager != 0 }
	if server == 0 || c.Super().Format > wire.FirstFormat || !slices.ContainsFunc(c.placement.IfLost(server, tx.Now), hasOldCopy) {
		return nil
	}
	return refuse("I/O server %d has the only current copy of data that others have older copies of: bring it back, or go on with those by pfs remove --lost %[1]d, or run pfs upgrade --finish first", server)
}

// inspect returns the state. If then is not nil, it runs under the lock while that state still holds.
func (u *Upgrader) inspect(ctx context.Context, then func(*wire.UpgradeState) error) (_ *wire.UpgradeState, err error) {
	c, state := u.cluster, &wire.UpgradeState{Meta: &wire.Daemon{Version: version.String(), Format: wire.NewestFormat}}
	if u.shared != nil {
		if state.Standbys, err = u.shared.Standbys(ctx); err != nil {
			return nil, wire.Failf(wire.CodeUnavailable, "cannot list the standby metadata servers: %v", err)
		}
	}
	highest := slices.MaxFunc(u.labels, func(a, b Label) int { return cmp.Compare(a.Format(), b.Format()) }).Format()
	return state, c.db.Run(ctx, func(tx *txn.Tx) error {
		state.Format = max(c.Super().Format, wire.FirstFormat)
		state.Interrupted = highest > state.Format && u.target == 0
		for _, server := range c.placement.Servers() {
			contact := c.contacts.of(server.Id)
			d := &wire.Daemon{Id: server.Id, Addr: server.Addr, Version: contact.version, Down: !server.Awake(tx.Now)}
			if server.Up(tx.Now) {
				d.Format = max(contact.format, wire.FirstFormat)
			}
			state.Servers = append(state.Servers, d)
		}
		if then == nil {
			return nil
		}
		return then(state)
	})
}

func (u *Upgrader) finish(ctx context.Context, req *wire.FinishUpgradeRequest) (*wire.UpgradeState, error) {
	c := u.cluster
	select {
	case u.running <- struct{}{}:
	case <-ctx.Done():
		return nil, txn.ErrStopping
	}
	defer func() {
		c.db.Locked(func() { u.target = 0 })
		<-u.running
	}()
	state, err := u.inspect(ctx, func(state *wire.UpgradeState) error {
		if obstacles := state.Obstacles(req.Format); len(obstacles) > 0 {
			return wire.Errorf(syscall.EBUSY, "the cluster can't rise to format %d yet: %s", req.Format, strings.Join(obstacles, "; "))
		}
		u.target = req.Format
		return c.Gate.CheckRestored()
	})
	if err != nil || state.Format >= req.Format {
		return state, err
	}
	if err := u.labels.Raise(req.Format); err != nil {
		return nil, fmt.Errorf("%w; fix that, and run pfs upgrade --finish again", err)
	}
	err = c.db.Run(ctx, func(tx *txn.Tx) error {
		c.super.Edit(tx).Format = req.Format
		c.placement.Republish()
		c.save(tx)
		return nil
	})
	if err != nil {
		return nil, err
	}
	c.log.Info("raised the cluster's format", zap.Uint32("format", req.Format))
	state.Format, state.Interrupted = req.Format, false
	return state, nil
}
