package cluster

import (
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// CheckSet refuses a parity that a pool of this cluster can't give.
func (c *Cluster) CheckSet(pool layout.Pool, scheme layout.Parity) error {
	if c.Super().Format < wire.ParityFormat {
		return wire.ErrParityFormat
	}
	return c.placement.CheckSet(pool, scheme)
}

// PlaceSet is Place for a file with parity.
func (c *Cluster) PlaceSet(tx *txn.Tx, pool layout.Pool, scheme layout.Parity, ino uint64) ([]uint32, error) {
	defer c.save(tx)
	return c.placement.PlaceSet(pool, scheme, ino, tx.Now)
}

// Tolerance returns how many more servers a file in those groups is sure to survive the loss of.
func (c *Cluster) Tolerance(groups []uint32, now time.Time) int {
	return c.placement.Tolerance(groups, now)
}

// Losses adds up how often the groups may have lost writes.
func (c *Cluster) Losses(groups []uint32) (sum uint64) {
	for _, id := range groups {
		sum += c.placement.Group(id).GetLosses()
	}
	return sum
}

// Serving returns the primary of a group, or 0 if that is not up.
func (c *Cluster) Serving(group uint32, now time.Time) uint32 {
	if g := c.placement.Group(group); c.placement.Served(g, now) {
		return g.Primary()
	}
	return 0
}

// Width returns how many servers of a pool take new files. It fails with ENODEV if none does.
func (c *Cluster) Width(pool layout.Pool) (int, error) { return c.placement.Width(pool) }

// Epochs returns the epoch of each of those groups.
func (c *Cluster) Epochs(groups []uint32) []uint64 { return c.placement.Epochs(groups) }

// HasPartialCopies reports whether a server may have taken only some of the writes to a set's groups since they had those epochs.
func (c *Cluster) HasPartialCopies(groups []uint32, since []uint64) bool {
	return c.placement.HasPartialCopies(groups, since)
}

// Disks returns that of each member of a group. One that has not been reported yet is nil.
func (c *Cluster) Disks(group uint32) (disks []*wire.Disk) {
	for _, member := range c.placement.Group(group).GetMembers() {
		disks = append(disks, c.placement.Server(member).Disk)
	}
	return disks
}
