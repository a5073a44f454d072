package meta

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/cluster"
	"github.com/pfs/pfs/server/internal/meta/convert"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/history"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/ops"
	"github.com/pfs/pfs/server/internal/meta/quota"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/sessions"
	"github.com/pfs/pfs/server/internal/meta/snapshots"
	"github.com/pfs/pfs/server/internal/meta/tiering"
	"github.com/pfs/pfs/server/internal/meta/trash"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// A servedNamespace has the parts of which each namespace has its own. They share the cluster,
// and through it the numbers of inodes and sessions.
type servedNamespace struct {
	files     *files.Namespace
	quotas    *quota.Quotas
	trash     *trash.Bin
	keeper    *trash.Keeper
	yielder   *trash.Yielder
	snapshots snapshots.Namespace
	scheduler *snapshots.Scheduler
	meter     *ops.Meter
	converter *convert.Converter
	tiers     *tiering.Rules
	ops       *ops.Service
	rpc       *rpc.Server
	isNew     bool
}

// sessionsCluster gathers what package sessions needs of the cluster.
type sessionsCluster struct {
	*cluster.Cluster
	*cluster.Gate
	*cluster.Numbers
}

// loadNamespaces opens the first count namespaces. The store must have no others, since the
// objects of their files would be taken for strays and deleted.
func (s *Server) loadNamespaces(count int) error {
	var unserved error
	err := s.db.ScanRaw(tables.Namespaces.Key(uint64(count)), tables.PrefixEnd(tables.Namespaces.Key()), func(string, []byte) bool {
		unserved = fmt.Errorf("the metadata has more namespaces than the %d that this server was to serve", count)
		return false
	})
	if err := cmp.Or(err, unserved); err != nil {
		return err
	}
	for number := range uint64(count) {
		ns, err := s.loadNamespace(number)
		if err != nil {
			return err
		}
		ns.files.Sessions.LeaseBudget = sessions.LeaseBudget(s.config.Memory, s.config.SessionTimeout) / count
		s.namespaces = append(s.namespaces, ns)
	}
	return nil
}

func (s *Server) loadNamespace(number uint64) (_ *servedNamespace, err error) {
	// The first namespace has no prefix, and keeps its counts in the cluster's superblock.
	db, super, found := s.db, s.super, s.super.Get().Epoch > 0
	if number > 0 {
		db = s.db.Keyspace(tables.Namespaces.Key(number))
		if super, found, err = txn.LoadCell(db, tables.Super.Key(), new(records.Super)); err != nil {
			return nil, err
		}
	}
	c, config := s.cluster, s.config
	ns := &servedNamespace{files: &files.Namespace{Cluster: c, Names: c.Numbers, Pending: s.pending, Objects: s.objects}, isNew: !found}
	if ns.files.Inodes, err = inodes.Load(db, c.Numbers, super); err != nil {
		return nil, err
	}
	if ns.files.History, err = history.Load(ns.files.Inodes, c); err != nil {
		return nil, err
	}
	if ns.files.Sessions, err = sessions.Load(db, sessionsCluster{c, c.Gate, c.Numbers}, config.SessionTimeout, config.Log); err != nil {
		return nil, err
	}
	if ns.quotas, err = quota.Load(ns.files.Inodes); err != nil {
		return nil, err
	}
	ns.meter = &ops.Meter{Files: ns.files, Rules: ns.quotas.Meter, Grants: ns.quotas.Grants}
	ns.files.MayStillGrow = ns.quotas.Grants.MayStillGrow
	ns.files.Sessions.WatchLeases(ns.quotas.Grants.LeaseChanged)
	ns.converter = convert.New(convert.Config{Files: ns.files, Quotas: ns.quotas, Cluster: c, Objects: s.objects, BackedUp: s.backedUp, Log: config.Log})
	if ns.tiers, err = tiering.Load(ns.files, c); err != nil {
		return nil, err
	}
	return ns, s.loadTrash(ns)
}

// charge passes an I/O server's request to whichever namespace has the writer's session.
func (s *Server) charge(ctx context.Context, req *wire.ChargeRequest) (reply *wire.ChargeReply, err error) {
	for _, ns := range s.namespaces {
		if reply, err = ns.meter.Charge(ctx, req); wire.CodeOf(err) != wire.CodeSessionLost {
			break
		}
	}
	return reply, err
}

// liveSessions returns the sessions of all namespaces, in order.
func (s *Server) liveSessions() (ids []uint64) {
	for _, ns := range s.namespaces {
		ids = append(ids, ns.files.Sessions.IDs()...)
	}
	slices.Sort(ids)
	return ids
}

// truncated tells whichever namespace has the file that a group has made its cuts.
func (s *Server) truncated(tx *txn.Tx, ino uint64, object *wire.Object) error {
	for _, ns := range s.namespaces {
		if err := ns.files.Begin(tx, 0).Truncated(ino, object); err != nil {
			return err
		}
	}
	return nil
}

// revoke also ends the sessions of the keys, which fences them at the I/O servers.
func (s *Server) revoke(ctx context.Context, v *wire.Revocation) (*wire.Empty, error) {
	return &wire.Empty{}, s.db.Run(ctx, func(tx *txn.Tx) error {
		s.revoked.Revoke(tx, v)
		for _, ns := range s.namespaces {
			ns.files.Sessions.EndRevoked(tx, s.revoked.Check)
		}
		return nil
	})
}
