package quota

import (
	"fmt"
	"syscall"
	"time"

	"github.com/docker/go-units"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// A grant is how much a file may grow before its writer has to ask again. It is a share of the
// room that is left, and is not set aside. So it is what each writer may add after the others
// have used that room up. On the wire it is View.allowance.
const (
	grantShare = 16
	minGrant   = 1 << 20
	maxGrant   = 64 << 20
)

// reapPoll is how often an operation looks whether removed files have made room.
const reapPoll = 25 * time.Millisecond

// AddGrant tells a view's holder how far the file may grow unasked.
func (l *Ledger) AddGrant(tx *inodes.Tx, view *wire.View, n *wire.Inode) {
	if !n.IsRegular() || n.Tree == 0 && l.limitedUsers == 0 {
		return
	}
	view.OwnersLimited = l.limitedUsers > 0
	// The accounts don't have this attempt's changes yet.
	now, before := inodes.UsageOf(n), tx.StoredUsage(n)
	for a := range l.payers(now) {
		if a.MaxBytes == 0 {
			continue
		}
		room := a.MaxBytes - a.Bytes - now.Bytes
		if a.Tree != 0 || before.UID == now.UID {
			room += before.Bytes
		}
		share := max(0, min(room, max(room/grantShare, minGrant), maxGrant))
		if view.Allowance == nil || share < *view.Allowance {
			view.Allowance = &share
		}
	}
}

// CheckGrowth checks that a file may take that many more bytes.
func (l *Ledger) CheckGrowth(tx *txn.Tx, n *wire.Inode, bytes int64) error {
	return l.check(tx, inodes.Usage{UID: n.Uid, Tree: n.Tree, Bytes: max(bytes, 0)})
}

// CheckNew checks that a user may have one more inode in a folder.
func (l *Ledger) CheckNew(tx *txn.Tx, dir *wire.Inode, uid uint32) error {
	return l.check(tx, inodes.Usage{UID: uid, Tree: dir.Tree, Files: 1})
}

// CheckOwner checks that a user, if there is one, may be given an inode.
func (l *Ledger) CheckOwner(tx *txn.Tx, n *wire.Inode, uid *uint32) error {
	if uid == nil || *uid == n.Uid {
		return nil
	}
	return l.check(tx, inodes.Usage{UID: *uid, Bytes: n.Taken(), Files: 1})
}

// check fails if more usage would leave an account past a limit. It first waits for what has
// just been removed, so that removing a file makes room for the next call.
func (l *Ledger) check(tx *txn.Tx, more inodes.Usage) error {
	for a := range l.payers(more) {
		var limit string
		switch {
		case a.MaxBytes > 0 && more.Bytes > a.MaxBytes-a.Bytes:
			limit = units.BytesSize(float64(a.MaxBytes))
		case a.MaxFiles > 0 && more.Files > 0 && a.Files >= a.MaxFiles:
			limit = fmt.Sprint(a.MaxFiles, " files")
		default:
			continue
		}
		refuseAt, _ := l.refuseAt.Of(tx)
		if refuseAt.IsZero() {
			*refuseAt = a.freedBy
		}
		if tx.Now.Before(*refuseAt) {
			return txn.RetryWhen(nil, tx.Now.Add(reapPoll))
		}
		if a.Tree != 0 {
			return wire.Errorf(syscall.EDQUOT, "disk quota exceeded: the folder, or one above it, may hold %s", limit)
		}
		return wire.Errorf(syscall.EDQUOT, "disk quota exceeded: user %d may have %s", a.Uid, limit)
	}
	return nil
}
