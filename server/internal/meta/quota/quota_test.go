package quota

import (
	"errors"
	"fmt"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/inodes/inodestest"
)

func taking(uid uint32, bytes int64) func(*wire.Inode) {
	return func(n *wire.Inode) { n.Uid, n.Used = uid, []int64{bytes} }
}

func TestANewTreeIsCountedAndThenLimited(t *testing.T) {
	ns := inodestest.New(t)
	q, err := Load(ns.Table)
	expect.NoError(t, err)
	top := ns.Make(wire.RootIno, "top", syscall.S_IFDIR)
	deep := ns.Make(top.Ino, "deep", syscall.S_IFDIR)
	file := ns.Make(deep.Ino, "file", syscall.S_IFREG, taking(7, 600))
	outside := ns.Make(wire.RootIno, "outside", syscall.S_IFREG, taking(7, 50))
	ns.Do(func(tx *inodes.Tx) error {
		return q.Editor.SetLimits(tx, ns.Numbers, &wire.SetQuotaRequest{Subject: &wire.QuotaSubject{Ino: top.Ino}, MaxBytes: new(int64(1000))})
	})

	ns.Restart() // in the middle of the count
	q, err = Load(ns.Table)
	expect.NoError(t, errors.Join(err, q.Trees.Count(t.Context(), ns.Table)))
	file = ns.Inode(file.Ino)
	tree, user := q.Reporter.OfTrees(file, nil)[0], q.Reporter.OfUser(7)
	expect.Equal(t, "the usage", fmt.Sprint(tree.Bytes, tree.Files, tree.Counting, user.Bytes, user.Files), "600 3 false 650 2")

	grow := func(n *wire.Inode, bytes int64) error {
		return ns.Try(func(tx *inodes.Tx) error { return q.Enforcer.CheckGrowth(tx.Txn(), n, bytes) })
	}
	if expect.NoError(t, errors.Join(grow(file, 400), grow(outside, 1<<40))); !errors.Is(grow(file, 401), syscall.EDQUOT) {
		t.Error("a file may grow past its tree's limit")
	}
	err = ns.Try(func(tx *inodes.Tx) error {
		_, err := q.Trees.TreeOfMove(tx, ns.Inode(deep.Ino), ns.Inode(wire.RootIno))
		return err
	})
	if !errors.Is(err, syscall.EXDEV) {
		t.Errorf("a move out of the tree gave %v", err)
	}
}

func TestARecountCorrectsByTheDifference(t *testing.T) {
	ns := inodestest.New(t)
	unseen := ns.Make(wire.RootIno, "unseen", syscall.S_IFREG, taking(7, 100))
	q, err := Load(ns.Table)
	expect.NoError(t, err)
	r := NewRecount()
	r.AddInode(unseen)
	miscounts := r.Miscounts()
	ns.Make(wire.RootIno, "since", syscall.S_IFREG, taking(7, 20))
	ns.Do(func(tx *inodes.Tx) error {
		expect.Equal(t, "the correction", len(miscounts) == 1 && q.Ledger.Correct(tx.Txn(), miscounts[0]), true)
		return nil
	})
	expect.Equal(t, "the usage", fmt.Sprint(q.Reporter.OfUser(7).Bytes, q.Reporter.OfUser(7).Files), "120 2")
}
