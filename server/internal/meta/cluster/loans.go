package cluster

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// A loan is inode numbers that a session may give to the inodes that it makes by intents. A number
// counts as issued only once its inode has been stored. So if the metadata goes back in time,
// the objects of the files that are lost by that don't pass for those of deleted ones.
//
// A loan from before the open name range is stale: another history may have used its numbers. No
// object is named after those any more, and the loan is kept for good.

// loans has the unused numbers of each loan, in order. A record is replaced, never changed.
type loans []*records.Loan

// find returns the position of the loan that has the number.
func (all loans) find(ino uint64) (int, bool) {
	at, _ := slices.BinarySearchFunc(all, ino+1, func(l *records.Loan, end uint64) int { return cmp.Compare(l.End, end) })
	return at, at < len(all) && all[at].First <= ino
}

func (o *Numbers) stale(l *records.Loan) bool { return l.First < o.open().GetFirst() }

// Lend sets at least count numbers aside for a session. Files are spread by their numbers, so with
// loans of one size, sessions that make one file each could all hit the same I/O server.
func (o *Numbers) Lend(tx *txn.Tx, session uint64, count uint32) *wire.Loan {
	const goldenRatio = 0x9e3779b97f4a7c15
	super, extra := o.super.Edit(tx), session*goldenRatio>>59
	loan := &records.Loan{Session: session, First: super.NextIno, End: super.NextIno + uint64(min(count, wire.MaxLoan)) + extra}
	super.NextIno = loan.End
	o.db.Put(tx, tables.Loans.Key(loan.End), loan)
	tx.OnCommit(func() { o.loans = append(o.loans, loan) })
	return &wire.Loan{First: loan.First, End: loan.End}
}

// Redeem takes a number from a session's loan, which must be used in order, and returns what a
// file's objects are to be named after. If stale is set, the number may have been redeemed before.
func (o *Numbers) Redeem(tx *txn.Tx, session, ino uint64) (objectsOf uint64, stale bool, _ error) {
	at, found := o.loans.find(ino)
	if !found || o.loans[at].Session != session {
		return 0, false, fmt.Errorf("inode number %d is not on loan to the client", ino)
	}
	if o.stale(o.loans[at]) {
		fresh := o.NewIno(tx)
		return cmp.Or(o.ObjectsOf(fresh), fresh), true, nil
	}
	rest := &records.Loan{Session: session, First: ino + 1, End: o.loans[at].End}
	if key := tables.Loans.Key(rest.End); rest.First < rest.End {
		o.db.Put(tx, key, rest)
		tx.OnCommit(func() { o.loans[at] = rest })
	} else {
		o.db.Delete(tx, key)
		tx.OnCommit(func() { o.loans = slices.Delete(o.loans, at, at+1) })
	}
	return o.ObjectsOf(ino), false, nil
}

// firstLive returns the position of the first loan that is not stale.
func (o *Numbers) firstLive() int {
	at, _ := o.loans.find(o.open().GetFirst())
	return at
}

// EndLoans gives up the numbers that a session has left. The caller must commit. While the
// metadata may be an older copy, nothing says that they were never used, so they stay on loan.
func (c *Cluster) EndLoans(tx *txn.Tx, session uint64) {
	o := c.Numbers
	if !c.Gate.Current() {
		return
	}
	first := o.firstLive()
	live := slices.DeleteFunc(o.loans[first:], func(l *records.Loan) bool {
		if l.Session == session {
			o.db.Delete(tx, tables.Loans.Key(l.End))
		}
		return l.Session == session
	})
	o.loans = o.loans[:first+len(live)]
}

// Unused is the numbers that objects could still be named after at some moment. It needs no lock.
type Unused struct {
	next  uint64
	loans loans
}

// Unused returns those that no inode has had yet.
func (o *Numbers) Unused() Unused {
	return Unused{o.NextIno(), slices.Clone(o.loans[o.firstLive():])}
}

// Has reports whether the number is one of them.
func (u Unused) Has(ino uint64) bool {
	_, lent := u.loans.find(ino)
	return lent || ino >= u.next
}
