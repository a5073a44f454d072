// Package verifier finds out whether writes that were not yet synced have been lost in an
// I/O server's power cut. As in NFS, each write and each sync is answered with a write
// verifier, and the writes are durable only if the two match. Here the verifier is the
// group's count of losses, which rises whenever it may have lost unsynced writes.
//
// It does no I/O.
package verifier

import (
	"maps"
	"syscall"

	"github.com/pfs/pfs/internal/ledger"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
)

// ErrLost is the error of a sync that finds that writes may be gone.
var ErrLost = wire.Errorf(syscall.EIO, "an I/O server lost power before it had synced writes to the file")

// A receipt says that an object took writes under a verifier.
type receipt struct {
	objectIno uint64
	index     int
	group     uint32
	verifier  uint64
}

// A Log has the receipts of a file's writes that no sync has dealt with. A sync works on
// a copy, and takes nothing out until it has ended. So each of several syncs checks every
// write that came before it, and one that fails forgets none.
//
// The monitor's mutex guards the log, and the zero value is empty.
type Log struct {
	// receipts has the number of the last write under each.
	receipts map[receipt]uint64
	writes   uint64
}

// Add records an object's answer to a write, and reports whether its receipt is a new one.
func (l *Log) Add(in *wire.Inode, state objects.State) bool {
	return l.add(receipt{in.ObjectIno(), state.Index, in.Groups[state.Index], state.Losses})
}

func (l *Log) add(r receipt) (isNew bool) {
	if l.receipts == nil {
		l.receipts = map[receipt]uint64{}
	}
	l.writes++
	before := len(l.receipts)
	l.receipts[r] = l.writes
	return len(l.receipts) > before
}

// Record returns the receipts for a successor.
func (l *Log) Record() (records []*ledger.Receipt) {
	for r := range l.receipts {
		records = append(records, &ledger.Receipt{ObjectIno: r.objectIno, Index: uint32(r.index), Group: r.group, Verifier: r.verifier})
	}
	return records
}

// Inherit adds a predecessor's receipts.
func (l *Log) Inherit(records []*ledger.Receipt) {
	for _, r := range records {
		l.add(receipt{r.ObjectIno, int(r.Index), r.Group, r.Verifier})
	}
}

// Pending reports whether any write has yet to be verified.
func (l *Log) Pending() bool { return len(l.receipts) > 0 }

// A Check is the writes that one sync has to verify. It never changes.
type Check struct {
	receipts  map[receipt]uint64
	objectIno uint64
	groups    []uint32
}

// Begin starts a sync of the objects that are named after objectIno, and lie in these groups.
func (l *Log) Begin(objectIno uint64, groups []uint32) Check {
	return Check{maps.Clone(l.receipts), objectIno, groups}
}

func (c Check) current(r receipt) bool {
	return r.objectIno == c.objectIno && r.index < len(c.groups) && r.group == c.groups[r.index]
}

// Written returns the indexes of the objects that must be synced. migrated is set if some
// writes went to objects that the file has since been moved from. A migration syncs its
// copy, but may have copied what a power cut had left, so their groups must be asked.
func (c Check) Written() (indexes map[int]bool, migrated bool) {
	indexes = map[int]bool{}
	for r := range c.receipts {
		if c.current(r) {
			indexes[r.index] = true
		} else {
			migrated = true
		}
	}
	return indexes, migrated
}

// End finishes a sync, given the states of the synced objects and, after a migration, the
// verifier of each group. It fails if it is the first to find that writes may be gone.
func (l *Log) End(c Check, synced []objects.State, ofGroup map[uint32]uint64) (err error) {
	ofObject := map[int]uint64{}
	for _, state := range synced {
		ofObject[state.Index] = state.Losses
	}
	for r, write := range c.receipts {
		now := ofGroup[r.group]
		if c.current(r) {
			now = ofObject[r.index]
		}
		last, pending := l.receipts[r]
		if pending && now != r.verifier {
			err = ErrLost
		}
		if last == write {
			delete(l.receipts, r)
		}
	}
	if len(l.receipts) == 0 {
		l.receipts = nil
	}
	return err
}
