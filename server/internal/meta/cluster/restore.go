package cluster

import (
	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// A restored server's map may be out of date: by it, a stale copy could be served, or
// healed over the current one. Each I/O server stores its map before it acts on it, so the
// newest of theirs is the truth. Until all have reported, the server hands out no map, lets
// no client in and changes no group.

// EpochLeap puts a restored server far enough ahead of the one that it replaces, which
// the I/O servers then refuse even if it is started again.
const EpochLeap = 1000

// A report says why a restored server no longer waits for an I/O server.
type report int

const (
	awaited report = iota
	heard
	givenUp
)

// hearReport takes what an I/O server knows, if the metadata has been restored.
func (g *Gate) hearReport(tx *txn.Tx, req *wire.RegisterRequest) {
	c := g.cluster
	if !c.Super().Restoring {
		return
	}
	if req.Cluster == "" {
		if old := c.placement.Server(req.Replace); old != nil && old.Gone(tx.Now) {
			g.noteReport(tx, req.Replace, heard)
		}
		return
	}
	if req.Cluster != c.Super().Cluster {
		return
	}
	if req.Epoch >= c.Super().Epoch {
		super := c.super.Edit(tx)
		super.Epoch, super.SequencedEpoch = req.Epoch+EpochLeap, req.Epoch+EpochLeap
		tx.CommitState()
	}
	if req.Known.GetVersion() > c.Super().RestoredMap && c.placement.Restore().Credible(req) {
		g.adoptMap(tx, req.Known)
	}
	// A folder that has been replaced doesn't speak for the one that took its place.
	if server := c.placement.Server(req.Server.GetId()); server != nil && server.Folder == req.Server.Folder {
		c.placement.Restore().Await(server.Id, req.History.GetSequence(), tx.Now)
		c.save(tx)
		g.noteReport(tx, server.Id, heard)
	}
}

func (g *Gate) noteReport(tx *txn.Tx, id uint32, r report) {
	if g.reports[id] != r {
		g.reports[id] = r
		g.endRestore(tx)
	}
}

func (g *Gate) adoptMap(tx *txn.Tx, m *wire.ClusterMap) {
	c := g.cluster
	c.super.Edit(tx).RestoredMap = m.Version
	for _, id := range c.placement.Restore().Adopt(m, tx.Now) {
		delete(g.reports, id)
	}
	c.save(tx)
	g.endRestore(tx)
}

// awaited returns the servers that a restored server has yet to hear from.
func (g *Gate) awaited() (ids []uint32) {
	for _, server := range g.cluster.placement.Servers() {
		if g.cluster.Super().Restoring && g.reports[server.Id] == awaited {
			ids = append(ids, server.Id)
		}
	}
	return ids
}

// endRestore ends the wait, if nobody is left to wait for.
func (g *Gate) endRestore(tx *txn.Tx) {
	c := g.cluster
	if !c.Super().Restoring {
		return
	}
	if ids := g.awaited(); len(ids) > 0 {
		c.log.Info("restored from a backup, and waiting for I/O servers to report", zap.Uint32s("servers", ids))
		return
	}
	c.log.Info("every I/O server has reported, so the restore is complete: run pfs fsck")
	c.super.Edit(tx).Restoring = false
	for _, server := range c.placement.Servers() {
		if g.reports[server.Id] == givenUp {
			c.log.Info("an I/O server has a new role", zap.Uint32("id", server.Id), zap.Stringer("role", wire.ServerRole_SERVER_ROLE_REMOVED))
			c.placement.Admin().Remove(server.Id, tx.Now)
		}
	}
	// All of this is one commit, so that no crash leaves a diverged server a member.
	c.placement.Restore().DemoteDiverged(tx.Now)
	c.placement.Fence()
	c.steer(tx)
}
