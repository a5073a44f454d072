package meta

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// A poolSearch is what is known of the data that snapshots have in a pool. No counter has that, so it takes
// a scan of the inodes. One is made only when a status needs it, for a pool that has no server and no other data.
type poolSearch struct {
	due bool
	// empty holds until the pool is seen in use again.
	empty bool
	// found is the name of the objects that the last scan came upon, or 0. No scan is needed while they are there.
	found uint64
}

// noteAbandonedPools settles what a status says of the pools in which no server takes new files. Their
// groups stay for good, and count as outside only while they have data. It needs the lock.
func (s *Server) noteAbandonedPools(status *wire.StatusReply) {
	status.Pools = slices.DeleteFunc(status.Pools, func(p *wire.PoolStatus) bool {
		pool := p.Pool()
		if s.cluster.CheckPool(pool) == nil || p.Groups == 0 || s.anyNamespace(func(ns *servedNamespace) bool { return ns.quotas.Ledger.BytesIn(pool) > 0 }) {
			delete(s.poolSearches, pool)
			return false
		}
		inTrash := s.anyNamespace(func(ns *servedNamespace) bool { return ns.files.Inodes.Counts.ShelfIn(pool) > 0 })
		if p.OnlyRetained = inTrash || s.snapshotsMayUse(pool); p.OnlyRetained {
			return false
		}
		p.Outside, p.Stranded = 0, 0
		return len(status.ServersIn(pool)) == 0
	})
}

func (s *Server) anyNamespace(holds func(*servedNamespace) bool) bool {
	return slices.ContainsFunc(s.namespaces, holds)
}

// snapshotsMayUse gives the last answer, and asks for a new one. It needs the lock.
func (s *Server) snapshotsMayUse(pool layout.Pool) bool {
	search := s.poolSearches[pool]
	if s.snapshotTotals().Count == 0 || search.empty {
		return false
	}
	s.poolSearches[pool] = poolSearch{due: true, found: search.found}
	return true
}

// searchPools makes the searches that are due.
func (s *Server) searchPools(ctx context.Context) error {
	var searches map[layout.Pool]poolSearch
	s.db.Locked(func() { searches = maps.Clone(s.poolSearches) })
	for pool, search := range searches {
		if !search.due {
			continue
		}
		found, err := s.findAgain(ctx, pool, search.found)
		if err != nil {
			return err
		}
		s.db.Locked(func() {
			if s.poolSearches[pool] == search {
				s.poolSearches[pool] = poolSearch{empty: found == 0, found: found}
			}
		})
	}
	return nil
}

// findAgain is findDataIn, but first looks at the objects that were found last, if any.
func (s *Server) findAgain(ctx context.Context, pool layout.Pool, name uint64) (uint64, error) {
	if name != 0 {
		var kept bool
		err := s.db.Run(ctx, func(tx *txn.Tx) error {
			file, _, err := s.owners.Find(tx, name)
			kept = file.Inode != nil && keepsDataIn(file.Inode, pool)
			return err
		})
		if kept || err != nil {
			return name, err
		}
	}
	name, _, err := s.findDataIn(ctx, pool)
	return name, err
}

// findDataIn returns the name of some objects that a file, the trash or a snapshot has in a pool,
// or 0. sure is false if a damaged inode may have some.
func (s *Server) findDataIn(ctx context.Context, pool layout.Pool) (name uint64, sure bool, err error) {
	found := errors.New("found")
	sure, err = s.owners.EachFile(ctx, func(n *wire.Inode) error {
		if !keepsDataIn(n, pool) {
			return nil
		}
		name = n.ObjectIno()
		return found
	})
	if errors.Is(err, found) {
		return name, true, nil
	}
	return 0, sure, err
}

func (s *Server) mayHaveDataIn(ctx context.Context, pool layout.Pool) (bool, error) {
	name, sure, err := s.findDataIn(ctx, pool)
	return name != 0 || !sure, err
}

func keepsDataIn(n *wire.Inode, pool layout.Pool) bool {
	// Such as the old objects of a file that has just been migrated.
	aboutToGo := n.Nlink == 0 && n.TrashLinks == 0 && !n.Retained && !n.HasHistory
	return n.InPool() == pool && !aboutToGo && (n.Disk() > 0 || len(n.Layers) > 0 || n.Writing != wire.Writing_WRITING_NONE)
}
