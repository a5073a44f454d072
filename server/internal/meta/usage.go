package meta

import (
	"iter"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// A ledger has the usage and limits of every user who owns an inode, and of every
// tree. It changes only in txn.append, in the batch that changes the inodes, or
// where an operation can no longer fail.
type ledger struct {
	accounts     map[accountID]*account
	limitedUsers int
	uncounted    map[uint64]struct{} // trees
	counting     *treeCount          // of one of those, or nil
}

// An accountID names a tree, or else a user.
type accountID struct {
	tree uint64
	uid  uint32
}

func (id accountID) key() string { return quotaTable.key(id.tree, uint64(id.uid)) }

func idOf(q *wire.Quota) accountID { return accountID{q.Tree, q.Uid} }

type account struct {
	*wire.Quota
	// freedBy is when the files removed so far will have been deleted, unless they are open.
	freedBy time.Time
}

// A charge is what an inode adds to its owner and its trees. The zero charge is
// that of an inode that does not exist.
type charge struct {
	uid          uint32
	tree         uint64
	bytes, files int64
	removed      bool
	inline       bool
}

func chargeOf(n *wire.Inode) charge {
	return charge{uid: n.Uid, tree: n.Tree, bytes: n.Taken(), files: 1, removed: n.Nlink == 0 && !n.Unnamed, inline: isInline(n)}
}

func newLedger() ledger {
	return ledger{accounts: map[accountID]*account{}, uncounted: map[uint64]struct{}{}}
}

func (s *Server) recoverLedger() error {
	s.ledger = newLedger()
	return scan(s, quotaTable.key(), "", func(_ string, q *wire.Quota) bool {
		s.ledger.accounts[idOf(q)] = &account{Quota: q}
		if q.Counting {
			s.ledger.uncounted[q.Tree] = struct{}{}
		}
		if q.Tree == 0 && q.Limited() {
			s.ledger.limitedUsers++
		}
		return true
	})
}

// open returns an account, which it makes if need be.
func (l *ledger) open(id accountID) *account {
	if l.accounts[id] == nil {
		l.accounts[id] = &account{Quota: &wire.Quota{Tree: id.tree, Uid: id.uid}}
	}
	return l.accounts[id]
}

// around yields a tree and those around it, cleared ones too.
func (l *ledger) around(tree uint64) iter.Seq[*account] {
	return func(yield func(*account) bool) {
		for at := tree; at != 0; {
			a := l.accounts[accountID{tree: at}]
			if a == nil || !yield(a) {
				return
			}
			at = a.Outer
		}
	}
}

// payers yields the accounts that bear a charge.
func (l *ledger) payers(c charge) iter.Seq[*account] {
	return func(yield func(*account) bool) {
		if owner := l.accounts[accountID{uid: c.uid}]; owner == nil || yield(owner) {
			l.around(c.tree)(yield)
		}
	}
}

// recharge moves the accounts from an inode's old charge to its new one.
func (tx *txn) recharge(ino uint64, from, to charge) {
	if from == to {
		return
	}
	tx.inline.change(tx, from.inline, to.inline)
	var changed []*account
	add := func(c charge, sign int64) {
		if c.files == 0 {
			return
		}
		tx.ledger.open(accountID{uid: c.uid})
		for a := range tx.ledger.payers(c) {
			a.Bytes, a.Files = a.Bytes+sign*c.bytes, a.Files+sign*c.files
			if to.removed && !from.removed {
				a.freedBy = tx.now.Add(orphanGrace + 3*tick)
			}
			if to.removed && a.Folder == ino {
				tx.ledger.clear(a)
			}
			if !slices.Contains(changed, a) {
				changed = append(changed, a)
			}
		}
	}
	add(from, -1)
	add(to, 1)
	for _, a := range changed {
		tx.saveAccount(a)
	}
}

// saveAccount stores an account, or drops one that has nothing to say.
func (tx *txn) saveAccount(a *account) {
	if id := idOf(a.Quota); a.Files == 0 && a.Bytes == 0 && !a.Limited() {
		delete(tx.ledger.accounts, id)
		tx.delete(id.key())
	} else {
		tx.put(id.key(), a.Quota)
	}
}

// deleteInode deletes an inode that the txn has not changed.
func (tx *txn) deleteInode(n *wire.Inode) {
	tx.delete(inodeTable.key(n.Ino))
	tx.owners.deleted(tx, n)
	tx.damage.records.Follow(n.ObjectIno(), nil, tx.saveDamage)
	tx.recharge(n.Ino, chargeOf(n), charge{})
}
