package owners

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/files/filestest"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/txn"
	"github.com/pfs/pfs/server/internal/meta/txn/txntest"
)

// below accounts for the names under a number.
type below uint64

func (b below) Accounted(name uint64) bool { return name < uint64(b) }

func TestOnlyEvidenceMakesAnObjectGone(t *testing.T) {
	ns := filestest.New(t)
	const foreign, deleted, unissued = 200, 201, 202
	borrow := func(name uint64) func(*wire.Inode) { return func(n *wire.Inode) { n.ObjectsOf = name } }
	own := ns.Make(wire.RootIno, "own", syscall.S_IFREG, filestest.OneObject(10))
	borrower := ns.Make(wire.RootIno, "borrower", syscall.S_IFREG, filestest.OneObject(10), borrow(foreign))
	x := New(ns.Keyspace(), below(100), []*files.Namespace{ns.Files})
	go x.Build(t.Context())
	doomed := ns.Make(wire.RootIno, "doomed", syscall.S_IFREG, filestest.OneObject(10), borrow(deleted))
	ns.Do(func(tx *inodes.Tx) error {
		return tx.Delete(doomed)
	})
	check := func(name uint64, group uint32, want string) {
		t.Helper()
		list, _, err := x.Of(t.Context(), []*wire.Object{{Ino: name, Group: group}})
		expect.NoError(t, err)
		expect.Equal(t, fmt.Sprint("the owner of ", name), fmt.Sprint(list[0].Ownership, list[0].Ino), "OWNERSHIP_"+want)
	}
	check(own.Ino, 1, fmt.Sprint("LIVE ", own.Ino))
	check(foreign, 1, fmt.Sprint("LIVE ", borrower.Ino))
	check(own.Ino, 2, "UNKNOWN 0")
	check(borrower.Ino, 1, "GONE 0")
	check(deleted, 1, "GONE 0")
	check(unissued, 1, "UNKNOWN 0")

	txntest.Do(t, ns.Keyspace(), func(tx *txn.Tx) error {
		ns.Keyspace().PutRaw(tx, tables.Inodes.Key(own.Ino), []byte{0xff})
		return nil
	})
	check(own.Ino, 1, "UNKNOWN 0")
}
