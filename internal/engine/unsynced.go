package engine

import (
	"context"
	"maps"
	"syscall"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
)

var errLostInRestart = wire.Errorf(syscall.EIO, "an I/O server lost power before it had synced writes to the file")

// A receipt says that an object took writes while its group had this count of losses.
// The writes are durable once a sync of the object is answered with the same count.
type receipt struct {
	objectIno uint64
	index     int
	group     uint32
	losses    uint64
}

// unsynced has the receipts of a file's writes that no sync has dealt with. A sync
// works on a copy, and takes nothing out until it has ended. So each of several
// syncs checks every write that came before it, and one that fails forgets none.
type unsynced struct {
	// receipts has the number of the last write under each.
	receipts map[receipt]uint64
	writes   uint64
}

func (u *unsynced) add(in *wire.Inode, state objects.State) {
	if u.receipts == nil {
		u.receipts = map[receipt]uint64{}
	}
	u.writes++
	u.receipts[receipt{in.ObjectIno(), state.Index, in.Groups[state.Index], state.Losses}] = u.writes
}

// settle ends a sync that began with the checked receipts, and found these counts of
// losses. It reports whether it is the first to find that writes may be gone.
func (u *unsynced) settle(checked map[receipt]uint64, losses func(receipt) uint64) (lost bool) {
	for r, write := range checked {
		last, open := u.receipts[r]
		lost = lost || open && losses(r) != r.losses
		if last == write {
			delete(u.receipts, r)
		}
	}
	if len(u.receipts) == 0 {
		u.receipts = nil
	}
	return lost
}

func (n *node) hasUnsynced() bool { return n.content != nil && len(n.content.unsynced.receipts) > 0 }

// A reach says whose writes a sync covers.
type reach bool

const (
	ownWrites reach = false
	allWrites reach = true
)

// syncObjects makes the objects durable, and fails the file if they have lost writes.
func (e *Engine) syncObjects(ctx context.Context, n *node, s *session, covers reach) error {
	if n.inline() {
		return nil
	}
	file, err := n.objectFile(s)
	if err != nil {
		return err
	}
	checked, objectIno := maps.Clone(n.content.unsynced.receipts), n.inode.ObjectIno()
	current := func(r receipt) bool {
		return r.objectIno == objectIno && r.index < len(file.Inode.Groups) && r.group == file.Inode.Groups[r.index]
	}
	written, migrated := map[int]bool{}, false
	for r := range checked {
		if current(r) {
			written[r.index] = true
		} else {
			migrated = true
		}
	}
	var indexes []int
	for i := range n.inode.Groups {
		if written[i] || covers == allWrites && (n.lease.Shared() || i < len(file.Ends) && file.Ends[i] > 0) {
			indexes = append(indexes, i)
		}
	}
	ofObject, ofGroup := map[int]uint64{}, map[uint32]uint64{}
	e.unlocked(func() {
		var states []objects.State
		states, err = e.objects.Sync(ctx, file, indexes)
		for _, state := range states {
			ofObject[state.Index] = state.Losses
		}
		// A migration syncs its copy, but may have copied what a power cut had left.
		if err == nil && migrated {
			ofGroup, err = e.objects.Losses(ctx)
		}
	})
	if err != nil {
		return err
	}
	losses := func(r receipt) uint64 {
		if current(r) {
			return ofObject[r.index]
		}
		return ofGroup[r.group]
	}
	if n.content.unsynced.settle(checked, losses) {
		n.fail(errLostInRestart)
		return errLostInRestart
	}
	return nil
}
