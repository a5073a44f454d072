package convert

import (
	"syscall"

	"github.com/pfs/pfs/internal/wire"
)

// ErrTooLarge refuses a conversion that would fill a disk. Smaller files may still fit.
var ErrTooLarge = wire.Errorf(syscall.ENOSPC, "it would fill one of the disks that it was to go to: see pfs df")

// checkRoom counts all that the running conversions have yet to write, and each disk's share of the pool's trash.
// A move of the cluster's own must also leave the disks above their low marks, so that programs still find room.
func (v *conversion) checkRoom(a *attempt) (err error) {
	if v.to.equal(Target{}) {
		return nil // a write has nothing to go on to, so it may as well try
	}
	needs := map[string]int64{} // by disk
	add := func(d *wire.Disk, bytes int64) { needs[d.GetId()] += bytes }
	v.eachShare(a, add)
	for _, other := range v.running {
		if other.current != nil {
			v.eachShare(other.current, add)
		}
	}
	pool := a.donor.InPool()
	width, _ := v.Cluster.Width(pool) // it has just been placed there
	trash := max(v.Files.Inodes.Counts.ShelfIn(pool), 0) / int64(max(width, 1))
	v.eachShare(a, func(d *wire.Disk, _ int64) {
		room := int64(d.GetAvailable()) + trash
		if low, _ := d.LowMarks(); v.to.Pace != nil {
			room -= int64(low)
		}
		if d != nil && needs[d.Id] > room {
			err = ErrTooLarge
		}
	})
	if err != nil {
		v.refusals++
	}
	return err
}

// eachShare visits the disk of each copy of the donor's objects, with about what that has yet to take.
func (c *Converter) eachShare(a *attempt, visit func(d *wire.Disk, bytes int64)) {
	share := max(a.source.Taken()-a.copied.Load(), 0) / int64(len(a.donor.Groups))
	for _, group := range a.donor.AllGroups() {
		for _, d := range c.Cluster.Disks(group) {
			visit(d, share)
		}
	}
}
