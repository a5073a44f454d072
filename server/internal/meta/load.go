package meta

import (
	"context"
	"fmt"
	"time"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/folder"
	"github.com/pfs/pfs/server/internal/meta/backups"
	"github.com/pfs/pfs/server/internal/meta/cluster"
	"github.com/pfs/pfs/server/internal/meta/damage"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/owners"
	"github.com/pfs/pfs/server/internal/meta/pending"
	"github.com/pfs/pfs/server/internal/meta/rebuild"
	"github.com/pfs/pfs/server/internal/meta/revocation"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// load reads all parts from the store, and begins a new epoch.
func (s *Server) load(namespaces int) error {
	if err := s.loadCluster(); err != nil {
		return err
	}
	if err := s.loadNamespaces(namespaces); err != nil {
		return err
	}
	if err := s.loadUpkeep(); err != nil {
		return err
	}
	s.supervisor.lastRun = time.Now()
	s.db.Admit = func(tx *txn.Tx) error {
		s.excuseStall(tx.Now)
		return s.revoked.Check(tx.User)
	}
	// A new cluster's root folder must be in the same batch as its superblock.
	err := s.db.Run(context.Background(), func(tx *txn.Tx) error {
		for _, ns := range s.namespaces {
			if ns.isNew {
				ns.files.Inodes.Begin(tx).NewRoot(s.config.RootUID, s.config.RootGID, wire.DefaultKeep)
			}
		}
		s.cluster.BeginEpoch(tx)
		for _, ns := range s.namespaces {
			if ns.files.Sessions.BeginEpoch(); ns.isNew {
				ns.files.Sessions.UnreportedReads.BeginNamespace(tx)
			}
			ns.quotas.Ledger.BeginEpoch(tx, s.cluster.Super().SequencedSince, ns.isNew)
		}
		return nil
	})
	label := s.config.Folder.Label()
	if err != nil || label.Cluster != "" {
		return err
	}
	label.Cluster = s.cluster.Super().Cluster
	return s.config.Folder.SetLabel(label)
}

// loadSuper reads the superblock, and checks that it belongs with the data folder.
func (s *Server) loadSuper() error {
	super, found, err := txn.LoadCell(s.db, tables.Super.Key(), cluster.NewSuper())
	switch label, path := s.config.Folder.Label(), s.config.Folder.Path(); {
	case err != nil:
		return err
	case label.Cluster == "":
	case !found && label.Kind == folder.Standby:
		return fmt.Errorf("the database is empty, but %s has served a cluster: check --store, or restore from a backup", path)
	case !found:
		return fmt.Errorf("%s has lost its namespace: restore the folder from a backup", path)
	case label.Cluster != super.Get().Cluster:
		return fmt.Errorf("the namespace is that of another cluster than the label in %s names", path)
	}
	s.super = super
	return cluster.LabelsOf(s.config.Folder, s.store).Raise(super.Get().Format)
}

func (s *Server) loadCluster() (err error) {
	if err := s.loadSuper(); err != nil {
		return err
	}
	c := s.config
	s.cluster, err = cluster.Load(s.db, s.super, cluster.Config{SessionTimeout: c.SessionTimeout, HealAfter: c.HealAfter, GroupsPerHome: c.GroupsPerHome, Log: c.Log})
	if err != nil {
		return err
	}
	s.upgrader = cluster.NewUpgrader(s.cluster, c.Folder, s.store)
	s.pending = pending.New(s.db, s.cluster, s.truncated)
	s.objects = objects.New(objects.Config{
		Dial: c.Dial, Key: c.Key, Cluster: s.cluster.Super().Cluster, Timeout: txn.MaxWait,
		FetchMap: func(ctx context.Context) (*wire.ClusterMap, error) { return s.cluster.Map(ctx, nil) },
	})
	s.revoked, err = revocation.Load(s.db)
	return err
}

func (s *Server) loadUpkeep() (err error) {
	var all []*files.Namespace
	for _, ns := range s.namespaces {
		all = append(all, ns.files)
	}
	s.owners = owners.New(s.db, s.cluster.Numbers, all)
	primaries := damage.ClusterPrimaries{DB: s.db.DB, Cluster: s.cluster, Objects: s.objects}
	if s.damage, err = damage.Load(s.db, s.cluster, s.owners, primaries, s.config.Log); err != nil {
		return err
	}
	for _, ns := range all {
		ns.Inodes.Observe(s.damage)
	}
	s.rebuilder = &rebuild.Rebuilder{DB: s.db, Cluster: s.cluster, Owners: s.owners, Records: &s.damage.Records, Objects: s.objects, Log: s.config.Log}
	s.loadSnapshots()
	s.backups = &backups.Source{
		DB: s.db, Cluster: s.cluster, Super: s.super, Jobs: s.jobs,
		Endpoint: rpc.Endpoint{Dial: s.config.Dial, Key: s.config.Key, Want: rpc.Identity{Cluster: s.cluster.Super().Cluster}},
	}
	return nil
}
