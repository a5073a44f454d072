package meta

import (
	"context"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/telemetry/version"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/folder"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// status describes the cluster, with the totals of all namespaces.
func (s *Server) status(ctx context.Context, _ *wire.Empty) (*wire.StatusReply, error) {
	disk, err := s.config.Folder.Space()
	if err != nil {
		return nil, err
	}
	reply := &wire.StatusReply{Disk: disk, Version: version.String(), DiskFull: s.db.Full(), InDatabase: s.config.Folder.Label().Kind == folder.Standby}
	if database, ok := s.store.(interface{ Risk() string }); ok {
		reply.DatabaseRisk = database.Risk()
	}
	return reply, s.db.Run(ctx, func(tx *txn.Tx) error {
		s.damage.BeginOwedAudits(tx)
		s.cluster.AddStatus(reply, tx.Now)
		s.noteAbandonedPools(reply)
		reply.DamagedFiles, reply.MetadataLog = new(s.damage.Records.Count()), s.shipper.Status(reply.BackupTime, reply.OnMetaDisk)
		if reply.Parity != nil {
			reply.Parity.RebuildingFiles = s.damage.Records.Rebuilding()
		}
		countManualBackup(reply, s.cluster.Super().ManualBackupTime, tx.Now)
		inline, allCounted := uint64(0), true
		reply.Trash, reply.Snapshots, reply.Tiering = &wire.TrashTotals{}, s.snapshotTotals(), &wire.TierTotals{}
		for _, ns := range s.namespaces {
			counts := ns.files.Inodes.Counts
			reply.Inodes += counts.Inodes()
			ns.trash.AddTotals(reply.Trash)
			ns.tiers.AddTotals(reply.Tiering)
			reply.SingleCopyFiles += counts.SingleCopyFiles()
			ns.files.Sessions.AddPartitions(tx, reply)
			reply.Sessions += uint32(ns.files.Sessions.Count())
			count, counted := counts.InlineFiles(s.cluster.Super().SequencedSince)
			inline, allCounted = inline+count, allCounted && counted
		}
		if allCounted {
			reply.InlineFiles = &inline
		}
		return nil
	})
}

// backedUp returns a time before which all durable changes are in a backup or its log, wherever that lies. It needs the lock.
func (s *Server) backedUp(now time.Time) time.Time {
	began := s.cluster.Super().BackupTime
	if log := s.shipper.Status(began, func(uint32) bool { return false }); log != nil {
		return now.Add(-time.Duration(log.AtRisk))
	}
	return time.Unix(0, began)
}

// countManualBackup lets the last pfs backup bound what is at risk. The time of the last backup of
// any kind can't do that, since a later one may lie on the metadata's own disk.
func countManualBackup(reply *wire.StatusReply, began int64, now time.Time) {
	reply.ManualBackupTime = began
	if log, age := reply.MetadataLog, now.UnixNano()-began; log != nil && began != 0 && age > 0 {
		log.AtRisk = min(log.AtRisk, age)
	}
}

// activity returns what pfs top shows.
func (s *Server) activity(ctx context.Context, ns *servedNamespace, req *wire.ActivityRequest) (*wire.ActivityReply, error) {
	reply := &wire.ActivityReply{}
	return reply, s.db.Run(ctx, func(tx *txn.Tx) error {
		reply.Meta, reply.Servers = s.supervisor.activity.Current(tx.Now), s.cluster.Activity(tx.Now)
		reply.Clients, reply.More = ns.files.Sessions.Activity(tx, req)
		return nil
	})
}

// Health returns why the server can't do all of its work at this moment, or nil. It waits for
// the store as a client's change would. A server that only waits for its first I/O server is
// healthy, since those are often started once it is.
func (s *Server) Health() error {
	if err := s.db.Run(context.Background(), func(*txn.Tx) error { return s.cluster.Gate.CheckRestored() }); err != nil {
		return err
	}
	if s.db.Full() {
		return s.whyFull()
	}
	return s.db.Flush()
}

// whyFull says what the disk of a full store lacks.
func (s *Server) whyFull() error {
	if disk, _ := s.config.Folder.Space(); disk.InodesAreScarcer() {
		return wire.Errorf(syscall.ENOSPC, "the metadata server's disk is out of inodes: remove other programs' files from that disk")
	}
	return wire.Errorf(syscall.ENOSPC, "the metadata server's disk is full: remove files, or free space on that disk")
}
