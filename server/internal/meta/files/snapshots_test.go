package files_test

import (
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/files/filestest"
	"github.com/pfs/pfs/server/internal/meta/records"
)

func TestSettlingCorrectsOnlyTheSnapshotsSinceARestore(t *testing.T) {
	ns := filestest.New(t)
	ino := ns.Make(wire.RootIno, "f", syscall.S_IFREG, filestest.OneObject(100), func(n *wire.Inode) { n.Writing = wire.Writing_WRITING_SHARED }).Ino
	run := func(op func(*files.Tx, *wire.Inode) error) {
		expect.NoError(t, ns.Files.Run(t.Context(), 0, func(tx *files.Tx) error {
			n, err := tx.Inodes.Get(ino)
			if err != nil {
				return err
			}
			return op(tx, n)
		}))
	}
	before, since := &records.Snapshot{Folder: wire.RootIno}, &records.Snapshot{Folder: wire.RootIno}
	run(func(tx *files.Tx, _ *wire.Inode) error { tx.History().Add(tx.Tx, before); return nil })
	ns.Cluster.State.RestoredIno = 10
	run(func(tx *files.Tx, _ *wire.Inode) error { tx.History().Add(tx.Tx, since); return nil })
	run(func(tx *files.Tx, n *wire.Inode) error { tx.Inodes.Touch(n); return nil })
	ns.Cluster.States = []objects.State{{Length: 300}}
	run((*files.Tx).Settle)
	for s, want := range map[*records.Snapshot]int64{before: 100, since: 300} {
		n, _, err := ns.Files.History.At(s.Id).Inode(ino)
		expect.NoError(t, err)
		expect.Equal(t, "the size", n.Size, want)
	}
}
