package meta

import (
	"context"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/cluster"
	"github.com/pfs/pfs/server/internal/meta/commands"
	"github.com/pfs/pfs/server/internal/meta/damage"
	"github.com/pfs/pfs/server/internal/meta/fsck"
	"github.com/pfs/pfs/server/internal/meta/intentlog"
	"github.com/pfs/pfs/server/internal/meta/ops"
	"github.com/pfs/pfs/server/internal/meta/snapshots"
	"github.com/pfs/pfs/server/internal/meta/views"
)

// route makes a namespace's endpoint, which also serves the requests that concern the cluster.
func (s *Server) route(ns *servedNamespace) {
	c, config := s.cluster, s.config
	r := rpc.NewServer(rpc.ServerConfig{Key: config.Key, Identity: rpc.Identity{Cluster: config.Folder.Label().Cluster}, RequireTLS: true, Log: config.Log})
	ns.rpc = r

	(&cluster.Registry{Cluster: c, Pending: s.pending, Upgrader: s.upgrader, LiveSessions: s.liveSessions, Snapshots: s.snapshotsStamp, Encrypt: config.Encrypt, Dial: config.Dial}).Route(r)
	cluster.Admin{Cluster: c, Measure: s.objects.Measure, HasData: s.mayHaveDataIn}.Route(r)
	s.upgrader.Route(r)
	s.backups.Route(r)
	s.jobs.Route(r)
	rpc.Handle(r, wire.Charge, s.charge)
	rpc.Handle(r, wire.MakeRoom, s.makeRoom)
	rpc.Handle(r, wire.Revoke, s.revoke)
	rpc.Handle(r, wire.Owners, cluster.OnceRestored(c.Gate, s.owners.Answer))
	rpc.Handle(r, wire.GetLayers, snapshots.Layers{DB: s.db, Owners: s.owners, AwaitConfirmed: c.Gate.AwaitConfirmed}.Answer)
	rpc.Handle(r, wire.Status, s.status)
	rpc.Handle(r, wire.Activity, func(ctx context.Context, req *wire.ActivityRequest) (*wire.ActivityReply, error) {
		return s.activity(ctx, ns, req)
	})

	ns.files.Sessions.Route(r)
	granter := &views.Granter{Quotas: ns.quotas, Cluster: c, Keyspace: ns.files.Inodes.Keyspace(), Damaged: s.damage.Concerns}
	ns.ops = &ops.Service{Files: ns.files, Quotas: ns.quotas, Trash: ns.trash, Cluster: c, Numbers: c.Numbers, Loans: intentlog.Loans{Lender: c.Numbers}, Views: granter, Converter: ns.converter, WhyFull: s.refuseGrowth, Key: config.Key}
	ns.ops.Route(r)
	ns.tiers.Route(r)
	(&ops.Usage{Files: ns.files, Quotas: ns.quotas, Cluster: c, Numbers: c.Numbers, Status: s.statusForDf}).Route(r)
	commands.New(ns.files, ns.quotas, ns.trash, ns.snapshots, s.jobs).Route(r)
	damage.Reports{Tracker: s.damage, Files: ns.files, Jobs: s.jobs}.Route(r)
	(&fsck.Service{Files: ns.files, Quotas: ns.quotas.Ledger, Trash: ns.trash, Cluster: c, Owners: s.owners, Damage: s.damage, Objects: s.objects, Rebuilder: s.rebuilder, Jobs: s.jobs}).Route(r)
}
