// Package quota counts the bytes and files of each user, each group and each limited folder,
// and enforces their limits.
//
// A [Ledger] observes the inodes, so usage changes in the batch that changes them. The requests
// of pfs quota are served by [ops.Usage]. Clients obey the grants of enforce.go, and those with
// a user key are held to them as metering.go describes.
//
// A further kind of account needs its field in wire.Quota and in inodes.Usage, and a key
// (accountID). It must then be yielded by accounts.payers, and added up in recount.go.
package quota

import (
	"cmp"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// reapDelay is by when a removed file that nobody holds has been deleted.
const reapDelay = inodes.OrphanDelay + 600*time.Millisecond

var stateKey = tables.GroupQuotas.Key()

// A Ledger has the usage and limits of every user and group that owns an inode, and of every
// tree. It is guarded by the DB's lock, and its accounts change only while a transaction commits.
type Ledger struct {
	db txn.Keyspace
	accounts
	aside setAside
	state *txn.Cell[*records.QuotaState]
	// These count the accounts that have limits of their own, defaults included.
	limitedUsers, limitedGroups int

	uncounted map[uint64]struct{} // trees
	counting  *treeCount          // of one of those, or nil
	// refuseAt is until when an operation waits for removed files to make room.
	refuseAt txn.Local[time.Time]
	refusals map[Kind]uint64
}

// Load reads the accounts of a namespace, and begins to observe its inodes.
func Load(table *inodes.Table) (_ *Ledger, err error) {
	l := &Ledger{db: table.Keyspace(), accounts: accounts{}, uncounted: map[uint64]struct{}{}, refusals: map[Kind]uint64{}}
	table.Observe(l)
	// If this record is damaged, the groups are counted anew.
	if l.state, _, err = txn.LoadCell(l.db, stateKey, new(records.QuotaState)); err != nil && !records.IsDamaged(err) {
		return nil, err
	}
	load := func(_ string, q *wire.Quota) bool {
		a := &account{Quota: q}
		if l.accounts[idOf(q)] = a; q.Counting {
			l.uncounted[q.Tree] = struct{}{}
		}
		l.countLimited(a, 1)
		return true
	}
	err = cmp.Or(txn.Scan(l.db, tables.Quotas.Key(), "", load), txn.Scan(l.db, tables.GroupQuotas.Key(), stateKey+"\x00", load))
	return l, cmp.Or(err, l.loadGrants())
}

func (l *Ledger) countLimited(a *account, sign int) {
	switch {
	case !a.Limited():
	case KindOf(a.Quota) == User:
		l.limitedUsers += sign
	case KindOf(a.Quota) == Group:
		l.limitedGroups += sign
	}
}

// LimitsGroups reports whether any group has a limit.
func (l *Ledger) LimitsGroups() bool { return l.limitedGroups > 0 }

// Stored implements [inodes.Observer].
func (l *Ledger) Stored(tx *txn.Tx, n *wire.Inode, before inodes.Usage) {
	if l.aside.files[n.Ino] != nil {
		l.changeGrants(tx, n.Ino, func(g *fileGrants) { g.follow(n) })
	}
	l.recharge(tx, n.Ino, before, inodes.UsageOf(n))
}

// Deleted implements [inodes.Observer].
func (l *Ledger) Deleted(tx *txn.Tx, n *wire.Inode) {
	if l.aside.files[n.Ino] != nil {
		l.changeGrants(tx, n.Ino, func(g *fileGrants) { g.Reset() })
	}
	l.recharge(tx, n.Ino, inodes.UsageOf(n), inodes.Usage{})
}

// recharge moves the accounts from an inode's old usage to its new one.
func (l *Ledger) recharge(tx *txn.Tx, ino uint64, from, to inodes.Usage) {
	if from == to {
		return
	}
	var changed []*account
	add := func(u inodes.Usage, sign int64) {
		if u.Files == 0 {
			return
		}
		l.open(userID(u.UID))
		l.open(groupID(u.GID))
		for a := range l.payers(u) {
			a.Bytes, a.Files = a.Bytes+sign*u.Bytes, a.Files+sign*u.Files
			if to.Removed && !from.Removed {
				a.freedBy = tx.Now.Add(reapDelay)
			}
			if to.Removed && a.Folder == ino {
				l.clear(a)
			}
			if !slices.Contains(changed, a) {
				changed = append(changed, a)
			}
		}
	}
	add(from, -1)
	add(to, 1)
	for _, a := range changed {
		l.save(tx, a)
	}
}

// save stores an account, or drops one that has neither usage nor a setting. Every change of
// usage passes through here, so this is where grace times begin and end.
func (l *Ledger) save(tx *txn.Tx, a *account) {
	l.timeGrace(a, tx.Now)
	if id := idOf(a.Quota); a.Files == 0 && a.Bytes == 0 && !a.configured() {
		delete(l.accounts, id)
		l.db.Delete(tx, id.key())
	} else {
		l.db.Put(tx, id.key(), a.Quota)
	}
}
