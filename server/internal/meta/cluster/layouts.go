package cluster

import (
	"cmp"
	"errors"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// CheckLayout refuses a layout that this cluster can't give. asked is the part of merged
// that the caller named.
func (c *Cluster) CheckLayout(asked, merged layout.Layout) error {
	if err := cmp.Or(asked.Validate(), merged.Validate()); err != nil {
		return wire.Errorf(syscall.EINVAL, "%v", err)
	}
	if merged.MinCopies > 1 && c.Super().Format < wire.MinCopiesFormat {
		return wire.ErrMinCopiesFormat
	}
	if merged.Durable == layout.DurableAtFsync && c.Super().Format < wire.DurableFormat {
		return wire.ErrDurableFormat
	}
	if wire.NeedsPools(merged) && c.Super().Format < wire.PoolsFormat {
		return wire.ErrPoolsFormat
	}
	if err := c.checkServers(asked.Servers, merged.Pool); err != nil {
		return err
	}
	merged.Pool = c.placement.PoolOf(merged)
	// An inherited stripe count may be older than the cluster's shrinking, and Place lowers it.
	if asked.StripeCount == 0 && len(asked.Servers) == 0 {
		merged.StripeCount, merged.Servers = 0, nil
	}
	// A pool that has been emptied does not stop the files that can spill.
	if err := c.checkFit(merged); err != nil && (asked.Pool != "" || !wire.Spills(merged) || !errors.Is(err, syscall.ENODEV)) {
		return err
	}
	if asked.Spill == "" || !wire.Spills(merged) {
		return nil
	}
	// A file that spills is made as narrow as it has to be, but keeps its copies.
	return c.checkFit(layout.Layout{Pool: merged.Spill, Copies: merged.Copies, MinCopies: merged.MinCopies})
}

// checkServers refuses a list unless all its servers take new files, in one pool. That may be unset.
func (c *Cluster) checkServers(ids []layout.ServerID, pool layout.Pool) error {
	for _, id := range ids {
		server := c.placement.Server(uint32(id))
		if server == nil || !server.Active() {
			return wire.Errorf(syscall.ENXIO, "there is no I/O server %d that takes new files: pfs status lists them", id)
		}
		if pool = cmp.Or(pool, server.InPool()); server.InPool() != pool {
			return wire.Errorf(syscall.ENXIO, "I/O server %d is in pool %s, and the layout is for pool %s: name servers of one pool, and that pool too", id, server.InPool(), pool)
		}
	}
	return nil
}

// checkFit refuses a layout that needs more servers than its pool has.
func (c *Cluster) checkFit(l layout.Layout) error {
	width, err := c.placement.Width(l.Pool)
	if err != nil && (c.placement.Active() > 0 || l.Pool != layout.DefaultPool) {
		return err
	}
	if _, err := l.Resolve(width); err != nil && l.Pool == layout.DefaultPool && width < c.placement.Active() {
		return wire.Errorf(syscall.ERANGE, "%v; the servers of other pools than %s do not count", err, l.Pool)
	} else if err != nil {
		return wire.Errorf(syscall.ERANGE, "%v", err)
	}
	return nil
}

// CheckPool fails with ENODEV unless a pool takes new files.
func (c *Cluster) CheckPool(pool layout.Pool) error {
	_, err := c.placement.Width(pool)
	return err
}

// PoolOf returns the pool of a new file with that layout, unless it spills.
func (c *Cluster) PoolOf(l layout.Layout) layout.Pool { return c.placement.PoolOf(l) }

// Place resolves a file's layout and picks a group for each of its objects. It makes and
// commits the groups that are missing, which then serve other files too.
func (c *Cluster) Place(tx *txn.Tx, wanted layout.Layout, ino uint64) (*wire.Layout, []uint32, error) {
	defer c.save(tx)
	return c.placement.Place(wanted, ino, tx.Now)
}
