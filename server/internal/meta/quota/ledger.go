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
// tree. It observes the inodes, so usage changes in the batch that changes them. It is guarded
// by the DB's lock. Its accounts change only while a transaction commits, and each change ends in save.
type Ledger struct {
	db txn.Keyspace
	accounts
	// Of this record only GroupsCounted is the ledger's.
	state *txn.Cell[*records.QuotaState]
	// These count the accounts that have limits of their own, defaults included.
	limitedUsers, limitedGroups int
	// uncounted has the trees whose accounts are marked as Counting.
	uncounted map[uint64]struct{}
	// pools has each pool in which there has been an account.
	pools map[string]struct{}
}

func loadLedger(db txn.Keyspace, state *txn.Cell[*records.QuotaState]) (*Ledger, error) {
	l := &Ledger{db: db, accounts: accounts{}, state: state, uncounted: map[uint64]struct{}{}, pools: map[string]struct{}{}}
	load := func(_ string, q *wire.Quota) bool {
		l.setQuota(q)
		return true
	}
	return l, cmp.Or(txn.Scan(db, tables.Quotas.Key(), "", load), txn.Scan(db, tables.GroupQuotas.Key(), stateKey+"\x00", load),
		txn.Scan(db, tables.PoolQuotas.Key(), "", load))
}

// open returns an account, which it makes if need be.
func (l *Ledger) open(id accountID) *account {
	if id.pool != "" {
		l.pools[id.pool] = struct{}{}
	}
	return l.accounts.open(id)
}

// setQuota replaces the record of an account, which it makes if need be.
func (l *Ledger) setQuota(q *wire.Quota) *account {
	a := l.open(idOf(q))
	l.countLimited(a, -1)
	a.Quota = q
	l.countLimited(a, 1)
	if q.Counting {
		l.uncounted[q.Tree] = struct{}{}
	}
	return a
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

func (l *Ledger) limitsOwners() bool { return l.limitedUsers+l.limitedGroups > 0 }

// Uncounted returns how many trees have yet to be counted.
func (l *Ledger) Uncounted() int { return len(l.uncounted) }

// endCount marks a tree as having all of its content.
func (l *Ledger) endCount(tree *account) {
	tree.Counting = false
	delete(l.uncounted, tree.Tree)
}

// lift takes away an account's limits. It stays for as long as an inode is charged to it.
func (a *account) lift() { a.MaxBytes, a.MaxFiles, a.BytesTerms, a.FilesTerms = 0, 0, nil, nil }

// clear lifts all limits of a tree. The caller saves its whole account.
func (l *Ledger) clear(tx *txn.Tx, tree *account) {
	for _, a := range l.inPools(idOf(tree.Quota)) {
		a.lift()
		l.save(tx, a)
	}
	tree.lift()
	l.endCount(tree)
}

// Stored implements [inodes.Observer].
func (l *Ledger) Stored(tx *txn.Tx, n *wire.Inode, before inodes.Usage) {
	l.recharge(tx, n.Ino, before, inodes.UsageOf(n))
}

// Deleted implements [inodes.Observer].
func (l *Ledger) Deleted(tx *txn.Tx, n *wire.Inode) {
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
		for payer := range l.payers(u) {
			a := l.open(idOf(payer.Quota))
			a.Bytes, a.Files = a.Bytes+sign*u.Bytes, a.Files+sign*u.Files
			if to.Removed && !from.Removed {
				a.freedBy = tx.Now.Add(reapDelay)
			}
			if to.Removed && a.Folder == ino {
				l.clear(tx, a)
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
	id := idOf(a.Quota)
	if isTree := id.tree != 0 && id.pool == ""; a.Files == 0 && a.Bytes == 0 && !a.configured() && (!isTree || !l.bounds(a)) {
		delete(l.accounts, id)
		l.db.Delete(tx, id.key())
	} else {
		l.db.PutLive(tx, id.key(), a.Quota)
	}
}
