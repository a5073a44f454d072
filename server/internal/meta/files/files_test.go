package files_test

import (
	"errors"
	"fmt"
	"math"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/files/filestest"
	"github.com/pfs/pfs/server/internal/meta/inodes"
)

// beginWriting gives a new session the file to write.
func beginWriting(t *testing.T, ns *filestest.Namespace, ino uint64, how wire.Writing) (session, seq uint64) {
	session = ns.Open(t.Context())
	expect.NoError(t, ns.Files.Run(t.Context(), session, func(tx *files.Tx) error {
		n, err := tx.Inodes.Get(ino)
		if err == nil {
			seq = tx.Call.Grant(ino, wire.Lease_LEASE_EXCLUSIVE, false)
			tx.BeginWriting(n, how)
		}
		return err
	}))
	return session, seq
}

func settle(t *testing.T, ns *filestest.Namespace, ino uint64) error {
	return ns.Files.Run(t.Context(), 0, func(tx *files.Tx) error {
		n, err := tx.Inodes.Get(ino)
		if err != nil {
			return err
		}
		return tx.Settle(n)
	})
}

func TestWhatBecomesOfAFileWhenItsWriterGoes(t *testing.T) {
	for name, c := range map[string]struct {
		how      wire.Writing
		released bool
		want     string // the size, the generation and the pending truncates
	}{
		"released":             {wire.Writing_WRITING_EXCLUSIVE, true, "100 0 0"},
		"lost":                 {wire.Writing_WRITING_EXCLUSIVE, false, "100 1 1"},
		"lost while it shared": {wire.Writing_WRITING_SHARED, false, "900 0 0"},
	} {
		t.Run(name, func(t *testing.T) {
			ns := filestest.New(t)
			ns.Cluster.States = []objects.State{{Length: 900}}
			ino := ns.Make(wire.RootIno, "f", syscall.S_IFREG, filestest.OneObject(100)).Ino
			session, seq := beginWriting(t, ns, ino, c.how)
			expect.NoError(t, settle(t, ns, ino))
			expect.Equal(t, "the last write while it has a writer", ns.Files.LastWritten(ns.Inode(ino)), math.MaxUint64)
			if c.released {
				expect.NoError(t, ns.Files.Run(t.Context(), session, func(tx *files.Tx) error { return tx.Release(&wire.Held{Ino: ino, Seq: seq}) }))
			}
			_, err := ns.Files.Sessions.Close(t.Context(), &wire.Caller{Session: session})
			expect.NoError(t, errors.Join(err, settle(t, ns, ino)))
			n := ns.Inode(ino)
			expect.Equal(t, "the file", fmt.Sprint(n.Size, n.Generation, len(ns.Pending())), c.want)
			expect.NoError(t, ns.Files.Pending.Finish(t.Context(), ns.Pending()))
			n = ns.Inode(ino)
			expect.Equal(t, "the mark and the cuts at the end", fmt.Sprint(n.Writing, n.Cuts), "WRITING_NONE []")
		})
	}
}

func TestAnOrphanGoesOnlyWhenNobodyHoldsItAndTheMetadataIsCurrent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ns := filestest.New(t)
		ino := ns.Make(wire.RootIno, "f", syscall.S_IFREG, filestest.OneObject(100)).Ino
		session, _ := beginWriting(t, ns, ino, wire.Writing_WRITING_EXCLUSIVE)
		ns.Do(func(tx *inodes.Tx) error {
			tx.Orphan(&wire.Inode{Ino: ino})
			return nil
		})
		reap := func(current bool) string {
			time.Sleep(2 * inodes.OrphanDelay)
			expect.NoError(t, ns.Files.ReapOrphans(t.Context(), func() bool { return current }))
			return fmt.Sprint(ns.Inode(ino) == nil, len(ns.Pending()))
		}
		expect.Equal(t, "a held orphan", reap(true), "false 0")
		_, err := ns.Files.Sessions.Close(t.Context(), &wire.Caller{Session: session})
		expect.NoError(t, err)
		expect.Equal(t, "an orphan in doubtful metadata", reap(false), "false 0")
		expect.Equal(t, "a free orphan", reap(true), "true 1")
	})
}

// The metadata may be an older copy, in which the file is shorter than what was synced later.
func TestNothingIsCutOnAServerThatHasNotReported(t *testing.T) {
	ns := filestest.New(t)
	ino := ns.Make(wire.RootIno, "f", syscall.S_IFREG, filestest.OneObject(100), func(n *wire.Inode) { n.Writing = wire.Writing_WRITING_EXCLUSIVE }).Ino
	ns.Cluster.Unheard = 2
	if err := settle(t, ns, ino); wire.CodeOf(err) != wire.CodeUnavailable || len(ns.Pending()) > 0 {
		t.Errorf("got %v, and %v is pending", err, ns.Pending())
	}
	ns.Cluster.Unheard = 0
	expect.NoError(t, settle(t, ns, ino))
	expect.Equal(t, "the pending truncates after the report", len(ns.Pending()), 1)
}
