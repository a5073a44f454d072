package meta

import (
	"fmt"
	"syscall"

	"github.com/docker/go-units"

	"github.com/pfs/pfs/internal/wire"
)

// An allowance is a share of the room that is left, and is not set aside. So it
// is what each writer may add after the others have used that room up.
const (
	allowanceShare = 16
	minAllowance   = 1 << 20
	maxAllowance   = 64 << 20
)

// addAllowance tells a view's holder how far the file may grow unasked.
func (tx *txn) addAllowance(view *wire.View, n *wire.Inode) {
	if !n.IsRegular() || n.Tree == 0 && tx.ledger.limitedUsers == 0 {
		return
	}
	view.OwnersLimited = tx.ledger.limitedUsers > 0
	// The accounts don't have this txn's changes yet.
	now := chargeOf(n)
	before := now
	for _, open := range tx.inodes {
		if open.Inode == n {
			before = open.charged
		}
	}
	for a := range tx.ledger.payers(now) {
		if a.MaxBytes == 0 {
			continue
		}
		room := a.MaxBytes - a.Bytes - now.bytes
		if a.Tree != 0 || before.uid == now.uid {
			room += before.bytes
		}
		share := max(0, min(room, max(room/allowanceShare, minAllowance), maxAllowance))
		if view.Allowance == nil || share < *view.Allowance {
			view.Allowance = &share
		}
	}
}

func (tx *txn) allowGrowth(req *wire.AllowRequest) (*wire.View, error) {
	n, err := tx.inode(req.Ino)
	if err != nil {
		return nil, err
	}
	view := &wire.View{}
	tx.addAllowance(view, n)
	return view, tx.afford(charge{uid: n.Uid, tree: n.Tree, bytes: max(req.Bytes, 0)})
}

// affordNew checks that a user may have one more inode in a folder.
func (tx *txn) affordNew(dir *wire.Inode, uid uint32) error {
	return tx.afford(charge{uid: uid, tree: dir.Tree, files: 1})
}

// affordOwner checks that a user, if there is one, may be given an inode.
func (tx *txn) affordOwner(n *wire.Inode, uid *uint32) error {
	if uid == nil || *uid == n.Uid {
		return nil
	}
	return tx.afford(charge{uid: *uid, bytes: n.Taken(), files: 1})
}

// afford fails if the charge would leave an account past a limit. It first waits
// for what has just been removed, so that removing makes room for the next call.
func (tx *txn) afford(c charge) error {
	for a := range tx.ledger.payers(c) {
		var limit string
		switch {
		case a.MaxBytes > 0 && c.bytes > a.MaxBytes-a.Bytes:
			limit = units.BytesSize(float64(a.MaxBytes))
		case a.MaxFiles > 0 && c.files > 0 && a.Files >= a.MaxFiles:
			limit = fmt.Sprint(a.MaxFiles, " files")
		default:
			continue
		}
		if tx.refuseAt.IsZero() {
			tx.refuseAt = a.freedBy
		}
		if tx.now.Before(tx.refuseAt) {
			tx.wakeAt = tx.now.Add(tick / 8)
			return errAgain
		}
		if a.Tree != 0 {
			return wire.Errorf(syscall.EDQUOT, "disk quota exceeded: the folder, or one above it, may hold %s", limit)
		}
		return wire.Errorf(syscall.EDQUOT, "disk quota exceeded: user %d may have %s", a.Uid, limit)
	}
	return nil
}
