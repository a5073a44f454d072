package quota

import (
	"cmp"
	"fmt"
	"syscall"
	"time"

	"github.com/docker/go-units"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// A grant is how much a file may grow before its writer has to ask again. It is a share of the
// room that is left, which other writers may still use. So it is what each writer may add after
// the others have used that room up. On the wire it is View.allowance.
const (
	grantShare = 16
	minGrant   = 1 << 20
	maxGrant   = 64 << 20
)

// reapPoll is how often an operation looks whether removed files have made room.
const reapPoll = 25 * time.Millisecond

// An Enforcer refuses what would take an account past a limit, and tells writers how far they
// may go unasked. It only reads the ledger and the grants. The DB's lock guards it.
type Enforcer struct {
	ledger *Ledger
	grants *Grants
	// refuseAt is until when an operation waits for removed files to make room.
	refuseAt txn.Local[time.Time]
	refusals map[Kind]uint64
}

// AddGrant tells a view's holder how far the file may grow unasked.
func (e *Enforcer) AddGrant(tx *inodes.Tx, view *wire.View, n *wire.Inode) {
	ownersLimited := e.ledger.limitsOwners()
	if !n.IsRegular() || n.Tree == 0 && !ownersLimited {
		return
	}
	view.OwnersLimited = ownersLimited
	now := tx.Txn().Now
	for a := range e.ledger.payers(inodes.UsageOf(n)) {
		limits, share := e.ledger.limitsOf(a.Quota, Bytes), int64(maxGrant)
		if limit := limits.inForce(now); limit > 0 {
			room := limit - e.usedWith(tx, a, n)
			share = max(0, min(room, max(room/grantShare, minGrant), maxGrant))
		} else if limits.soft == 0 {
			continue
		}
		if limits.soft > 0 && !limits.expired(now) {
			life := limits.grace
			if !limits.graceEnd.IsZero() {
				life = limits.graceEnd.Sub(now)
			}
			view.AllowanceLife = min(cmp.Or(view.AllowanceLife, int64(life)), int64(life))
		}
		if view.Allowance == nil || share < *view.Allowance {
			view.Allowance = &share
		}
	}
}

// usedWith returns the bytes of one of a file's accounts, with this attempt's changes to the file.
func (e *Enforcer) usedWith(tx *inodes.Tx, a *account, n *wire.Inode) int64 {
	used := a.Bytes + n.Taken()
	if before := tx.StoredUsage(n); e.ledger.pays(a, before) {
		used -= before.Bytes
	}
	return used
}

// CheckGrowth checks that a file may take that many more bytes.
func (e *Enforcer) CheckGrowth(tx *txn.Tx, n *wire.Inode, bytes int64) error {
	return e.checkAll(tx, inodes.UsageOf(n), Totals{Bytes: max(bytes, 0)})
}

// CheckNew checks that a user and a group may have one more inode in a folder. pool is as in [inodes.Usage].
func (e *Enforcer) CheckNew(tx *txn.Tx, dir *wire.Inode, uid, gid uint32, pool string) error {
	if dir.Tree == 0 && !e.ledger.limitsOwners() {
		return nil
	}
	return e.checkAll(tx, inodes.Usage{UID: uid, GID: gid, Tree: dir.Tree, Pool: pool}, Totals{Files: 1})
}

// CheckOwner checks that an inode may be given the owner and the group that a change names.
func (e *Enforcer) CheckOwner(tx *txn.Tx, n *wire.Inode, c *wire.AttrChange) error {
	from, to := inodes.UsageOf(n), inodes.Usage{UID: *cmp.Or(c.Uid, &n.Uid), GID: *cmp.Or(c.Gid, &n.Gid), Pool: inodes.PoolOf(n)}
	for a := range e.ledger.payers(to) {
		if e.ledger.pays(a, from) {
			continue
		}
		if err := e.check(tx, a, Totals{from.Bytes, 1}); err != nil {
			return err
		}
	}
	return e.checkOvershoot(tx, to, &from, from.Bytes+e.grants.ofFile(n.Ino).total())
}

// CheckPool checks that a file may go to a pool, which is as in [inodes.Usage]. donor is nil for an
// empty file. Otherwise it has the new content, and the accounts that pay for it have made room already.
func (e *Enforcer) CheckPool(tx *txn.Tx, n *wire.Inode, pool string, donor *wire.Inode) error {
	from, more := inodes.UsageOf(n), Totals{Files: 1}
	to := from
	if to.Pool = pool; donor != nil {
		more.Bytes = donor.Taken()
	}
	for a := range e.ledger.payers(to) {
		if e.ledger.pays(a, from) || donor != nil && e.ledger.pays(a, inodes.UsageOf(donor)) {
			continue
		}
		if err := e.check(tx, a, more); err != nil {
			return err
		}
	}
	return nil
}

// CheckRestore checks that an inode may come back from the trash, into a tree.
func (e *Enforcer) CheckRestore(tx *txn.Tx, n *wire.Inode, tree uint64) error {
	for a := range e.ledger.payers(inodes.Usage{UID: n.Uid, GID: n.Gid, Tree: tree, Pool: inodes.PoolOf(n)}) {
		if !n.Shelved() && e.ledger.pays(a, inodes.UsageOf(n)) {
			continue
		}
		if err := e.check(tx, a, Totals{n.Taken(), 1}); err != nil {
			return err
		}
	}
	return nil
}

func (e *Enforcer) checkAll(tx *txn.Tx, payers inodes.Usage, more Totals) error {
	for a := range e.ledger.payers(payers) {
		if err := e.check(tx, a, more); err != nil {
			return err
		}
	}
	return nil
}

// check fails if more usage would leave an account past a limit.
func (e *Enforcer) check(tx *txn.Tx, a *account, more Totals) error {
	if limit := e.ledger.limitsOf(a.Quota, Bytes).inForce(tx.Now); limit > 0 && more.Bytes > limit-a.Bytes {
		return e.refuse(tx, a, Bytes)
	}
	if limit := e.ledger.limitsOf(a.Quota, Files).inForce(tx.Now); limit > 0 && more.Files > 0 && a.Files >= limit {
		return e.refuse(tx, a, Files)
	}
	return nil
}

// checkOvershoot checks that the payers stay within the overshoot with that many more bytes.
// If the bytes are moved from other payers, it leaves out the accounts that both have.
func (e *Enforcer) checkOvershoot(tx *txn.Tx, payers inodes.Usage, from *inodes.Usage, bytes int64) error {
	if bytes <= 0 {
		return nil
	}
	for a := range e.ledger.payers(payers) {
		limit := e.ledger.limitsOf(a.Quota, Bytes).inForce(tx.Now)
		if limit > 0 && (from == nil || !e.ledger.pays(a, *from)) && bytes-overshoot(limit) > limit-a.Bytes-e.grants.of(a) {
			return e.refuse(tx, a, Bytes)
		}
	}
	return nil
}

// refuse returns the error for an account that has no room. It first waits for what has just
// been removed, so that removing a file makes room for the next call.
func (e *Enforcer) refuse(tx *txn.Tx, a *account, r Resource) error {
	refuseAt, _ := e.refuseAt.Of(tx)
	if refuseAt.IsZero() {
		*refuseAt = a.freedBy
	}
	if tx.Now.Before(*refuseAt) {
		return txn.RetryWhen(nil, tx.Now.Add(reapPoll))
	}
	e.refusals[KindOf(a.Quota)]++
	limits := e.ledger.limitsOf(a.Quota, r)
	limit := amount(r, limits.inForce(tx.Now)) + InPool(a.Quota)
	if limits.expired(tx.Now) {
		limit += ", now that its grace time has run out"
	}
	if a.Tree != 0 {
		return wire.Errorf(syscall.EDQUOT, "disk quota exceeded: the folder, or one above it, may hold %s", limit)
	}
	return wire.Errorf(syscall.EDQUOT, "disk quota exceeded: %s may have %s", OwnerName(a.Quota), limit)
}

func amount(r Resource, n int64) string {
	if r == Bytes {
		return units.BytesSize(float64(n))
	}
	return fmt.Sprint(n, " files")
}
