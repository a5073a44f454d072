// Package quota counts the bytes and files of each user and of each limited folder, and
// enforces their limits.
//
// A [Ledger] observes the inodes, so usage changes in the batch that changes them. The requests
// of pfs quota are served by [ops.Usage].
//
// There are two kinds of account, and wire.Quota tells them apart by its tree, which is 0 for a
// user. A third kind needs its field in wire.Quota and in inodes.Usage, and a key (accountID). It
// must then be yielded by accounts.payers, enforced in enforce.go, and added up in recount.go.
package quota

import (
	"iter"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// reapDelay is by when a removed file that nobody holds has been deleted.
const reapDelay = inodes.OrphanDelay + 600*time.Millisecond

// A Ledger has the usage and limits of every user who owns an inode, and of every tree. It is
// guarded by the DB's lock, and changes only while a transaction commits.
type Ledger struct {
	db txn.Keyspace
	accounts
	limitedUsers int
	uncounted    map[uint64]struct{} // trees
	counting     *treeCount          // of one of those, or nil
	// refuseAt is until when an operation waits for removed files to make room.
	refuseAt txn.Local[time.Time]
}

// An accountID names a tree, or else a user.
type accountID struct {
	tree uint64
	uid  uint32
}

func (id accountID) key() string { return tables.Quotas.Key(id.tree, uint64(id.uid)) }

func idOf(q *wire.Quota) accountID { return accountID{q.Tree, q.Uid} }

type account struct {
	*wire.Quota
	// freedBy is when the files removed so far will have been deleted, unless they are open.
	freedBy time.Time
}

type accounts map[accountID]*account

// open returns an account, which it makes if need be.
func (all accounts) open(id accountID) *account {
	if all[id] == nil {
		all[id] = &account{Quota: &wire.Quota{Tree: id.tree, Uid: id.uid}}
	}
	return all[id]
}

// around yields a tree and those around it, also those whose limits have been cleared.
func (all accounts) around(tree uint64) iter.Seq[*account] {
	return func(yield func(*account) bool) {
		for at := tree; at != 0; {
			a := all[accountID{tree: at}]
			if a == nil || !yield(a) {
				return
			}
			at = a.Outer
		}
	}
}

// payers yields the accounts that an inode's usage is charged to.
func (all accounts) payers(u inodes.Usage) iter.Seq[*account] {
	return func(yield func(*account) bool) {
		if owner := all[accountID{uid: u.UID}]; owner == nil || yield(owner) {
			all.around(u.Tree)(yield)
		}
	}
}

// Load reads the accounts of a namespace, and begins to observe its inodes.
func Load(table *inodes.Table) (*Ledger, error) {
	l := &Ledger{db: table.Keyspace(), accounts: accounts{}, uncounted: map[uint64]struct{}{}}
	table.Observe(l)
	return l, txn.Scan(l.db, tables.Quotas.Key(), "", func(_ string, q *wire.Quota) bool {
		l.accounts[idOf(q)] = &account{Quota: q}
		if q.Counting {
			l.uncounted[q.Tree] = struct{}{}
		}
		if q.Tree == 0 && q.Limited() {
			l.limitedUsers++
		}
		return true
	})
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
		l.open(accountID{uid: u.UID})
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

// save stores an account, or drops one that has neither usage nor a limit.
func (l *Ledger) save(tx *txn.Tx, a *account) {
	if id := idOf(a.Quota); a.Files == 0 && a.Bytes == 0 && !a.Limited() {
		delete(l.accounts, id)
		l.db.Delete(tx, id.key())
	} else {
		l.db.Put(tx, id.key(), a.Quota)
	}
}
