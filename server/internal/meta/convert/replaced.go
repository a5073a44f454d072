package convert

import (
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

const (
	// A log that keeps up has a change within firmHold, so old objects stay that long however full their disks are.
	firmHold = 3 * time.Second
	// longestHold outlasts the wait for an hourly backup. Status warns of backups that are later than that.
	longestHold = 2 * time.Hour
	// RoomyShare of each of their disks must be available for them to stay any longer than firmHold.
	RoomyShare = 0.3
	// maxReplaced bounds the files whose old objects are kept.
	maxReplaced = 64 << 10
	// backupLookLife is how long a look at the backups stands.
	backupLookLife = 100 * time.Millisecond
)

// replaced keeps the old objects of converted files until a backup of the metadata, or its log, knows of the
// new ones. A restore would otherwise lose files that nobody has changed. It is guarded by the DB's lock.
type replaced struct {
	config Config
	// byDonor is by the unnamed file that has the old objects.
	byDonor          map[uint64]oldObjects
	backedUp, looked time.Time
}

type oldObjects struct {
	groups []uint32
	// since is when the exchange was known to be durable.
	since time.Time
}

func (r *replaced) add(donor uint64, groups []uint32, now time.Time) {
	if len(r.byDonor) < maxReplaced {
		r.byDonor[donor] = oldObjects{groups, now}
	}
}

// keeps reports whether an orphan has to stay. It forgets one that need not.
func (r *replaced) keeps(ino uint64, now time.Time) bool {
	old, ok := r.byDonor[ino]
	if !ok {
		return false
	}
	if now.Sub(r.looked) >= backupLookLife {
		r.backedUp, r.looked = r.config.BackedUp(now), now
	}
	age := now.Sub(old.since)
	if !r.backedUp.After(old.since) && (age < firmHold || age < longestHold && !slices.ContainsFunc(old.groups, r.isShort)) {
		return true
	}
	delete(r.byDonor, ino)
	return false
}

// isShort reports whether a group has a disk that needs its room back.
func (r *replaced) isShort(group uint32) bool {
	return slices.ContainsFunc(r.config.Cluster.Disks(group), func(d *wire.Disk) bool {
		return d.Low() || float64(d.GetAvailable()) < RoomyShare*float64(d.GetTotal())
	})
}
