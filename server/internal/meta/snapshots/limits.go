package snapshots

import (
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/records"
)

// A claim is a user's wish for more snapshots of a folder, or for another schedule.
type claim struct {
	folder uint64
	uid    uint32
	admin  bool
	// schedule is the folder's record as it would be, and may be nil.
	schedule *records.SnapshotFolder
	more     uint64
}

// checkLimits counts each schedule in full from the start, so that it never finds its places taken.
func (ns Namespace) checkLimits(c claim) error {
	recordOf := func(folder uint64) *records.SnapshotFolder {
		if folder == c.folder {
			return c.schedule
		}
		return ns.catalog().Folder(folder)
	}
	ofFolder, ofUser := c.more, c.more
	count := func(folder uint64, uid uint32, snapshots uint64) {
		if folder == c.folder {
			ofFolder += snapshots
		}
		if uid == c.uid {
			ofUser += snapshots
		}
	}
	count(c.folder, c.schedule.GetUid(), c.schedule.GetSchedule().Total())
	for f := range ns.catalog().Folders() {
		if f.Ino != c.folder {
			count(f.Ino, f.Uid, f.Schedule.Total())
		}
	}
	for s := range ns.catalog().All() {
		if !s.Deleted && !expires(s, recordOf(s.Folder).GetSchedule()) {
			count(s.Folder, s.Uid, 1)
		}
	}
	switch {
	case ofFolder > wire.MaxFolderSnapshots:
		return wire.Errorf(syscall.EMLINK, "a folder may have %d snapshots, with those of its schedule: delete one first", wire.MaxFolderSnapshots)
	case ofUser > wire.MaxUserSnapshots && !c.admin:
		return wire.Errorf(syscall.EDQUOT, "a user may have %d snapshots, with those of schedules: delete one first", wire.MaxUserSnapshots)
	}
	return nil
}
