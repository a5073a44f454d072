// Package inodestest gives tests an empty namespace in memory.
package inodestest

import (
	"testing"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/txn"
	"github.com/pfs/pfs/server/internal/meta/txn/txntest"
)

// Numbers hands out inode numbers, and takes none back.
type Numbers struct{ last uint64 }

// NextIno implements [inodes.Numbers].
func (n *Numbers) NextIno() uint64 { return wire.RootIno + n.last + 1 }

// NewIno implements [inodes.Numbers].
func (n *Numbers) NewIno(*txn.Tx) uint64 {
	n.last++
	return wire.RootIno + n.last
}

// A Namespace is a table with a root folder. Its methods fail the test on any error.
type Namespace struct {
	*inodes.Table
	Numbers *Numbers
	t       testing.TB
}

// New returns a namespace whose root folder belongs to root.
func New(t testing.TB) *Namespace {
	ns := &Namespace{Numbers: new(Numbers), t: t}
	ns.load(txntest.New(t))
	ns.Do(func(tx *inodes.Tx) error {
		tx.NewRoot(0, 0, 0)
		return nil
	})
	return ns
}

// Restart forgets all that is not stored.
func (ns *Namespace) Restart() { ns.load(ns.Keyspace()) }

func (ns *Namespace) load(db txn.Keyspace) {
	super, _, err := txn.LoadCell(db, tables.Super.Key(), new(records.Super))
	expect.NoError(ns.t, err)
	ns.Table, err = inodes.Load(db, ns.Numbers, super)
	expect.NoError(ns.t, err)
}

// Try runs an operation, and returns its error.
func (ns *Namespace) Try(op func(*inodes.Tx) error) error {
	return ns.Keyspace().Run(ns.t.Context(), func(tx *txn.Tx) error { return op(ns.Begin(tx)) })
}

// Do runs an operation that must succeed.
func (ns *Namespace) Do(op func(*inodes.Tx) error) {
	ns.t.Helper()
	expect.NoError(ns.t, ns.Try(op))
}

// Make makes an inode with that name and mode, and lets edit change it before it is stored.
func (ns *Namespace) Make(dir uint64, name string, mode uint32, edit ...func(*wire.Inode)) (n *wire.Inode) {
	ns.t.Helper()
	ns.Do(func(tx *inodes.Tx) error {
		p, err := tx.FindFree(&wire.Name{Dir: dir, Name: []byte(name)})
		if err != nil {
			return err
		}
		n = tx.New(mode, 0, 0)
		for _, e := range edit {
			e(n)
		}
		tx.Attach(p, n)
		return nil
	})
	return n
}

// Inode returns an inode as it is stored, or nil.
func (ns *Namespace) Inode(ino uint64) *wire.Inode {
	ns.t.Helper()
	n, err := ns.Stored(ino)
	expect.NoError(ns.t, err)
	return n
}
