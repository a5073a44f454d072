package quota

import (
	"cmp"
	"maps"
	"slices"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// A Recount compares the stored usage in a snapshot with what its inodes add up to, for fsck.
type Recount struct {
	stored accounts
	// counted has, for a tree, only the inodes that name it.
	counted map[accountID]Totals
	// groupsCounted is false while the stored usage of groups is not yet meant to be right.
	groupsCounted bool
}

// Totals is the usage of an account.
type Totals struct{ Bytes, Files int64 }

func (t Totals) plus(u Totals) Totals { return Totals{t.Bytes + u.Bytes, t.Files + u.Files} }

// NewRecount returns an empty recount.
func NewRecount() *Recount { return &Recount{stored: accounts{}, counted: map[accountID]Totals{}} }

// AddInode takes an inode of the snapshot.
func (r *Recount) AddInode(n *wire.Inode) {
	both := func(whole accountID) {
		r.charge(whole, n)
		if pool := inodes.PoolOf(n); pool != "" {
			r.charge(whole.in(pool), n)
		}
	}
	if n.Tree != 0 {
		both(accountID{tree: n.Tree})
	}
	both(userID(n.Uid))
	both(groupID(n.Gid))
}

func (r *Recount) charge(id accountID, n *wire.Inode) {
	if !n.Shelved() {
		r.counted[id] = r.counted[id].plus(Totals{inodes.UsageOf(n).Bytes, 1})
	}
}

// AddRecord takes a stored quota of the snapshot, and reports whether it makes sense.
func (r *Recount) AddRecord(key string, value []byte) bool {
	if key == stateKey {
		state := new(records.QuotaState)
		err := records.Decode(key, value, state)
		r.groupsCounted = err == nil && state.GroupsCounted != nil
		return err == nil
	}
	q := new(wire.Quota)
	if records.Decode(key, value, q) != nil || idOf(q).key() != key {
		return false
	}
	r.stored[idOf(q)] = &account{Quota: q}
	return true
}

// A Miscount is an account whose stored usage is wrong.
type Miscount struct {
	Stored *wire.Quota
	True   Totals
}

// Miscounts returns them in the order of their keys.
func (r *Recount) Miscounts() (list []Miscount) {
	totals := map[accountID]Totals{}
	for id := range r.stored {
		totals[id] = Totals{}
	}
	for id, own := range r.counted {
		if id.tree == 0 {
			totals[id] = own
		}
		for tree := range r.stored.around(id.tree) {
			payer := idOf(tree.Quota).in(id.pool)
			totals[payer] = totals[payer].plus(own)
		}
	}
	for _, id := range slices.SortedFunc(maps.Keys(totals), func(a, b accountID) int { return cmp.Compare(a.key(), b.key()) }) {
		if id.kind == groupKind && id.pool == "" && !r.groupsCounted {
			continue
		}
		if stored := r.stored.open(id); totals[id] != (Totals{stored.Bytes, stored.Files}) {
			stored.Folder = r.stored.peek(id.in("")).Folder
			list = append(list, Miscount{stored.Quota, totals[id]})
		}
	}
	return list
}

// Correct repairs an account by the difference, which changes since the snapshot leave as it
// is. It reports false if the account's tree is gone.
func (l *Ledger) Correct(tx *txn.Tx, m Miscount) bool {
	id := idOf(m.Stored)
	if id.tree != 0 && l.accounts[id.in("")] == nil {
		return false
	}
	tx.OnCommit(func() {
		a := l.open(id)
		a.Bytes, a.Files = a.Bytes+m.True.Bytes-m.Stored.Bytes, a.Files+m.True.Files-m.Stored.Files
		l.save(tx, a)
	})
	return true
}
