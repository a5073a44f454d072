package cluster

import (
	"cmp"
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
	if merged.Durable == layout.DurableAtSync && c.Super().Format < wire.DurableFormat {
		return wire.ErrDurableFormat
	}
	for _, id := range asked.Servers {
		if server := c.placement.Server(uint32(id)); server == nil || !server.Active() {
			return wire.Errorf(syscall.ENXIO, "there is no I/O server %d that takes new files: pfs status lists them", id)
		}
	}
	// An inherited stripe count may be older than the cluster's shrinking, and Place lowers it.
	if asked.StripeCount == 0 && len(asked.Servers) == 0 {
		merged.StripeCount, merged.Servers = 0, nil
	}
	if _, err := merged.Resolve(c.placement.Active()); err != nil {
		return wire.Errorf(syscall.ERANGE, "%v", err)
	}
	return nil
}

// Place resolves a file's layout and picks a group for each of its objects. It makes and
// commits the groups that are missing, which then serve other files too.
func (c *Cluster) Place(tx *txn.Tx, wanted layout.Layout, ino uint64) (*wire.Layout, []uint32, error) {
	defer c.save(tx)
	return c.placement.Place(wanted, ino, tx.Now)
}
