package meta

import (
	"context"
	"fmt"
	"strings"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/lease"
)

// A restored server's map may be out of date: by it, a stale copy could be
// served, or healed over the current one. Each I/O server stores its map before it
// acts on it, so the newest of theirs is the truth. Until all have reported, the
// server hands out no map, lets no client in and changes no group.

// epochLeap puts a restored server far enough ahead of the one that it replaces,
// which the I/O servers then refuse even if it is started again.
const epochLeap = 1000

// A report says why a restored server no longer waits for an I/O server.
type report int

const (
	awaited report = iota
	heard
	givenUp
)

// hearReport takes what an I/O server knows, if the server has been restored.
func (tx *txn) hearReport(req *wire.RegisterRequest) {
	if !tx.super.Restoring {
		return
	}
	if req.Cluster == "" {
		if old := tx.cluster.Server(req.Replace); old != nil && old.Gone(tx.now) {
			tx.settleReport(req.Replace, heard)
		}
		return
	}
	if req.Cluster != tx.super.Cluster {
		return
	}
	if req.Epoch >= tx.super.Epoch {
		tx.super.Epoch, tx.super.SequencedEpoch = req.Epoch+epochLeap, req.Epoch+epochLeap
		// Clients may have seen the seqs of that epoch. None has a session yet.
		tx.leases = lease.New(tx.firstSeq(), tx.sendRecall)
		tx.appendState()
	}
	if req.Known.GetVersion() > tx.super.RestoredMap {
		tx.adoptMap(req.Known)
	}
	// A folder that has been replaced doesn't speak for the one that took its place.
	if server := tx.cluster.Server(req.Server.GetId()); server != nil && server.Folder == req.Server.Folder {
		tx.cluster.Await(server.Id, req.History.GetSequence(), tx.now)
		tx.saveCluster()
		tx.settleReport(server.Id, heard)
	}
}

// giveUpOn removes a lost server, as soon as the groups are known.
func (tx *txn) giveUpOn(id uint32) { tx.settleReport(id, givenUp) }

func (tx *txn) settleReport(id uint32, r report) {
	if tx.reports[id] != r {
		tx.reports[id] = r
		tx.endRestore()
	}
}

func (tx *txn) adoptMap(m *wire.ClusterMap) {
	tx.super.RestoredMap = m.Version
	for _, id := range tx.cluster.Adopt(m, tx.now) {
		delete(tx.reports, id)
	}
	tx.saveCluster()
	tx.endRestore()
}

// awaited returns the servers that a restored server has yet to hear from.
func (s *Server) awaited() (ids []uint32) {
	for _, server := range s.cluster.Servers() {
		if s.super.Restoring && s.reports[server.Id] == awaited {
			ids = append(ids, server.Id)
		}
	}
	return ids
}

// endRestore ends the wait, if nobody is left to wait for.
func (tx *txn) endRestore() {
	if !tx.super.Restoring {
		return
	}
	if ids := tx.awaited(); len(ids) > 0 {
		tx.config.Log.Info("restored from a backup, and waiting for I/O servers to report", zap.Uint32s("servers", ids))
		return
	}
	tx.config.Log.Info("every I/O server has reported, so the restore is complete: run pfs fsck")
	tx.super.Restoring = false
	for _, server := range tx.cluster.Servers() {
		if tx.reports[server.Id] == givenUp {
			tx.retire(server.Id)
		}
	}
	tx.cluster.Fence()
	tx.saveCluster()
}

// onceRestored makes a handler refuse until a restore is complete.
func onceRestored[Q, R proto.Message](s *Server, h func(context.Context, Q) (R, error)) func(context.Context, Q) (R, error) {
	return func(ctx context.Context, req Q) (none R, _ error) {
		if err := s.run(ctx, 0, (*txn).checkRestored); err != nil {
			return none, err
		}
		return h(ctx, req)
	}
}

// checkRestored fails until a restore is complete, and while the server is behind and so needs one.
func (tx *txn) checkRestored() error {
	if !tx.super.Restoring {
		return tx.checkNotBehind()
	}
	return wire.Failf(wire.CodeUnavailable, "the metadata was restored, and waits for I/O servers %s: start them, or retire each with pfs remove --lost",
		strings.Trim(fmt.Sprint(tx.awaited()), "[]"))
}
