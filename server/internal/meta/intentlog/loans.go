package intentlog

import (
	"fmt"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// A Lender keeps the loans of inode numbers. Its methods need the DB's lock.
type Lender interface {
	Lend(tx *txn.Tx, session uint64, count uint32) *wire.Loan
	Redeem(tx *txn.Tx, session, ino uint64) (objectsOf uint64, stale bool, _ error)
}

// Loans has the rules for the inode numbers that sessions with delegations give out by themselves.
type Loans struct{ Lender Lender }

// Offer returns inode numbers for a caller that wants them, if a folder has been delegated to it in one of the views.
func (l Loans) Offer(tx *files.Tx, count uint32, views ...*wire.View) *wire.Loan {
	for _, view := range views {
		if count > 0 && view.Delegated && view.Inode.IsDir() {
			return l.Lender.Lend(tx.Tx, tx.Call.Session(), count)
		}
	}
	return nil
}

// Redeem makes sure that a number is the caller's to give, so that no inode is overwritten.
func (l Loans) Redeem(tx *files.Tx, ino uint64) (objectsOf uint64, _ error) {
	objectsOf, stale, err := l.Lender.Redeem(tx.Tx, tx.Call.Session(), ino)
	if err != nil || !stale {
		return objectsOf, err
	}
	existing, err := tx.Inodes.GetOrNil(ino)
	if err == nil && existing != nil {
		err = fmt.Errorf("inode %d exists already", ino)
	}
	return objectsOf, err
}
