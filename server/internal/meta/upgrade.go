package meta

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/version"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/folder"
	"github.com/pfs/pfs/server/internal/meta/store"
)

// A label is a format number that every release checks before it reads a record:
// that of the data folder, or of PostgreSQL's tables.
type label interface {
	Format() uint32
	RaiseFormat(uint32) error
}

// labels are all those of one namespace, in the order in which they rise.
type labels []label

// labelsOf puts a shared store first, since its label alone shuts out every older server.
func labelsOf(f *folder.Folder, db store.Store) labels {
	if shared, ok := db.(label); ok {
		return labels{shared, f}
	}
	return labels{f}
}

// raise must come before a Super of that format is stored.
func (all labels) raise(format uint32) error {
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

// An upgrader raises the cluster's format while it serves:
//
//  1. It finds that every server knows the format, and stops older ones from joining.
//  2. It raises the labels, so that no older metadata server opens the namespace.
//  3. It stores the format in Super and publishes the map, in one batch.
//  4. Each I/O server raises its own label when it gets that map.
//
// Only Super.format allows a record of the new format. So after a crash at any step
// the namespace is whole at one format or the other, and the steps can be repeated.
type upgrader struct {
	server *Server
	labels labels
	// turn is held by the one call that is taking the steps.
	turn chan struct{}
	// target is the format that the call is raising the cluster to, or 0. It is under Server.mu.
	target uint32
}

func newUpgrader(s *Server) *upgrader {
	return &upgrader{server: s, labels: labelsOf(s.config.Folder, s.store), turn: make(chan struct{}, 1)}
}

func (u *upgrader) route(r *rpc.Server) {
	rpc.Handle(r, wire.GetUpgrade, func(ctx context.Context, _ *wire.Empty) (*wire.UpgradeState, error) { return u.inspect(ctx, nil) })
	rpc.Handle(r, wire.FinishUpgrade, u.finish)
}

// admit refuses an I/O server that would overlook what the cluster stores. It is called under Server.mu.
func (u *upgrader) admit(req *wire.RegisterRequest) error {
	known := max(req.Format, wire.FirstFormat)
	if format := u.server.super.Format; known < format {
		return refuse("the cluster has format %d, and this I/O server knows formats up to %d: upgrade pfs on its machine", format, known)
	}
	if known < u.target {
		return wire.Failf(wire.CodeUnavailable, "the cluster is rising to format %d, which this I/O server does not know", u.target)
	}
	return nil
}

// inspect returns the state. If then is not nil, it runs under Server.mu while that state still holds.
func (u *upgrader) inspect(ctx context.Context, then func(*txn, *wire.UpgradeState) error) (_ *wire.UpgradeState, err error) {
	state := &wire.UpgradeState{Meta: &wire.Daemon{Version: version.String(), Format: wire.NewestFormat}}
	if shared, ok := u.server.store.(sharedStore); ok {
		if state.Standbys, err = shared.Standbys(ctx); err != nil {
			return nil, wire.Failf(wire.CodeUnavailable, "cannot list the standby metadata servers: %v", err)
		}
	}
	highest := slices.MaxFunc(u.labels, func(a, b label) int { return cmp.Compare(a.Format(), b.Format()) }).Format()
	return state, u.server.run(ctx, 0, func(tx *txn) error {
		state.Format = max(tx.super.Format, wire.FirstFormat)
		state.Interrupted = highest > state.Format && u.target == 0
		for _, server := range tx.cluster.Servers() {
			c := tx.contacts.of(server.Id)
			d := &wire.Daemon{Id: server.Id, Addr: server.Addr, Version: c.version, Down: !server.Awake(tx.now)}
			if server.Up(tx.now) {
				d.Format = max(c.format, wire.FirstFormat)
			}
			state.Servers = append(state.Servers, d)
		}
		if then == nil {
			return nil
		}
		return then(tx, state)
	})
}

func (u *upgrader) finish(ctx context.Context, req *wire.FinishUpgradeRequest) (*wire.UpgradeState, error) {
	select {
	case u.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, errStopping
	}
	defer func() {
		u.server.mu.Lock()
		u.target = 0
		u.server.mu.Unlock()
		<-u.turn
	}()
	state, err := u.inspect(ctx, func(tx *txn, state *wire.UpgradeState) error {
		if obstacles := state.Obstacles(req.Format); len(obstacles) > 0 {
			return wire.Errorf(syscall.EBUSY, "the cluster can't rise to format %d yet: %s", req.Format, strings.Join(obstacles, "; "))
		}
		u.target = req.Format
		return tx.checkRestored()
	})
	if err != nil || state.Format >= req.Format {
		return state, err
	}
	if err := u.labels.raise(req.Format); err != nil {
		return nil, fmt.Errorf("%w; mend that, and run pfs upgrade --finish again", err)
	}
	err = u.server.run(ctx, 0, func(tx *txn) error {
		tx.super.Format = req.Format
		tx.cluster.Republish()
		tx.saveCluster()
		return nil
	})
	if err != nil {
		return nil, err
	}
	u.server.config.Log.Info("raised the cluster's format", zap.Uint32("format", req.Format))
	state.Format, state.Interrupted = req.Format, false
	return state, nil
}
