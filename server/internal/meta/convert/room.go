package convert

import (
	"syscall"

	"github.com/pfs/pfs/internal/wire"
)

// ErrTooLarge refuses a move of the cluster's own that would fill a disk. Smaller files may still fit.
var ErrTooLarge = wire.Errorf(syscall.ENOSPC, "the disks that it would go to have too little room for it: see pfs df")

// checkRoom counts all that the running conversions will write, and all that the pool's trash would give up.
// Disks are to stay above their low marks, so that programs still find room.
func (c *Converter) checkRoom(a *attempt) error {
	needs := map[string]int64{} // by disk
	c.eachShare(a, func(d *wire.Disk, bytes int64) { needs[d.GetId()] += bytes })
	for _, other := range c.running {
		if other.current != nil {
			c.eachShare(other.current, func(d *wire.Disk, bytes int64) { needs[d.GetId()] += bytes })
		}
	}
	var err error
	trash := max(c.Files.Inodes.Counts.ShelfIn(a.donor.InPool()), 0)
	c.eachShare(a, func(d *wire.Disk, _ int64) {
		if low, _ := d.LowMarks(); d != nil && needs[d.Id] > int64(d.Available)-int64(low)+trash {
			err = ErrTooLarge
		}
	})
	return err
}

// eachShare visits the disk of each copy of the donor's objects, with about what that will take.
func (c *Converter) eachShare(a *attempt, visit func(d *wire.Disk, bytes int64)) {
	for _, group := range a.donor.AllGroups() {
		for _, d := range c.Cluster.Disks(group) {
			visit(d, a.source.Taken()/int64(len(a.donor.Groups)))
		}
	}
}
