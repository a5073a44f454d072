package layouts

import (
	"context"
	"fmt"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/striping"
)

// worthChecking is the least that a file must take for a look at the disks to be cheaper than a copy in vain.
const worthChecking = 1 << 20

func noRoomIn(pool layout.Pool) error {
	return fmt.Errorf("pool %s has %w", pool, wire.ErrNoRoomForFile)
}

// checkRoom refuses a copy that clearly does not fit on the donor's disks, even once the trash has
// given way. It would fill them, and so fail the writes of other programs and empty the trash for nothing.
func (m *Manager) checkRoom(ctx context.Context, ino, donorIno uint64) error {
	source := m.client.Enter(ino)
	err := source.Refresh(ctx)
	size, taken := source.Meta().GetSize(), int64(0)
	if err == nil {
		taken = source.Meta().Taken()
	}
	if source.Leave(); taken < worthChecking {
		return err
	}
	donor := m.client.Enter(donorIno)
	defer donor.Leave()
	if err := donor.Refresh(ctx); err != nil {
		return err
	}
	pool := donor.Meta().InPool()
	stripes, err := striping.New(donor.Meta().Layout.Value())
	if err != nil {
		return err
	}
	members, err := m.topology.Members(ctx, donor.Meta().Groups)
	if err != nil {
		return err
	}
	status, err := m.topology.Status(ctx)
	if err != nil {
		return err
	}
	lack := shortfall(status, members, stripes, size, taken)
	if lack <= 0 {
		return nil
	}
	withoutTrash, err := m.topology.SpaceAt(ctx, donorIno)
	if err == nil && lack > int64(withoutTrash.Available)-int64(status.OfPools(pool).Space().Available) {
		return noRoomIn(pool)
	}
	return err
}

// shortfall returns the least that disks lack for a file, whose objects are on those members. Its holes may be anywhere.
func shortfall(status *wire.StatusReply, members [][]layout.ServerID, stripes striping.Map, size, taken int64) int64 {
	left, holes := map[string]int64{}, max(size-taken, 0)
	var available, lackOfEach int64
	copies := len(members[0])
	for object, servers := range members {
		copies = min(copies, len(servers))
		for _, id := range servers {
			disk := status.Server(uint32(id)).GetDisk()
			if disk == nil {
				return 0 // it has yet to report
			}
			if _, seen := left[disk.Id]; !seen {
				left[disk.Id], available = int64(disk.Available), available+int64(disk.Available)
			}
			left[disk.Id] -= max(stripes.ObjectSize(object, size)-holes, 0)
		}
	}
	for _, bytes := range left {
		lackOfEach -= min(bytes, 0)
	}
	return max(lackOfEach, taken*int64(copies)-available)
}
