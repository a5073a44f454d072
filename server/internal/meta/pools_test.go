package meta

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/meta/files"
)

func TestPoolsOutlastTheTrashFsckAndARestore(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	s.addIOIn("ssd", "fast")
	ctx, c, ssd := t.Context(), s.dial(), layout.Layout{Pool: "ssd"}
	want := s.put(c, "/kept", 100<<10, ssd)
	s.put(c, "/removed", 200<<10, ssd)
	inTrash, user := s.at("removed").Child.Taken(), &wire.QuotaSubject{Uid: s.at("kept").Child.Uid, Pool: "ssd"}
	_, err := admin.SetQuota(ctx, s.pool(), &wire.SetQuotaRequest{Subject: user, MaxFiles: new(int64(2))})
	s.ok(err)
	s.ok(c.Remove(ctx, "/removed"))
	s.ok(c.Close())
	shelves := func() (text string) {
		counts := s.ns().files.Inodes.Counts
		s.db.Locked(func() { text = fmt.Sprint(counts.ShelfIn("ssd"), counts.ShelfIn(layout.DefaultPool)) })
		return text
	}
	s.eventually("the trash to count for its pool", func() bool { return shelves() == fmt.Sprint(inTrash, 0) })
	s.edit(func(tx *files.Tx) error {
		s.ns().files.Inodes.Counts.AddToShelfIn(tx.Tx, "ssd", 5)
		return nil
	})
	expect.Equal(t, "the repairs", len(s.fsck(&wire.FsckRequest{Repair: true})), 1)

	s.restore(s.backup())
	s.awaitUp(2)
	s.wantFile(s.dial(), "/kept", want)
	expect.Equal(t, "the trash", shelves(), fmt.Sprint(inTrash, 0))
	s.ok(s.undelete("/removed", ""))
	quotas, err := admin.GetQuota(ctx, s.pool(), user)
	s.ok(err)
	expect.Equal(t, "the files in the pool, their limit and the trash", fmt.Sprint(quotas[0].Files, quotas[0].MaxFiles, " ", shelves()), "2 2 0 0")
	expect.Equal(t, "the pool after the trash", s.at("removed").Child.InPool(), "ssd")
	s.wantClean()
}

func (s *site) wantPool(want layout.Pool, names ...string) {
	s.Helper()
	expect.Equal(s.T, fmt.Sprint("the pool of ", names), s.at(names...).Child.InPool(), want)
}

func TestAFolderCanNameTheDefaultPool(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	s.addIOIn("ssd", "fast")
	ctx, c := t.Context(), s.dial()
	s.ok(c.Mkdir(ctx, "/d", 0o755))
	s.ok(c.SetLayout(ctx, "/d", layout.Layout{Servers: []layout.ServerID{2}}))
	s.put(c, "/d/f", 100<<10, layout.Layout{})
	s.wantPool("ssd", "d", "f")

	s.ok(c.SetLayout(ctx, "/d", layout.Layout{Pool: layout.DefaultPool}))
	expect.Equal(t, "the folder's layout", s.at("d").Child.Layout.Value().String(), "pool=default")
	s.migrate(c, "/d/f", layout.Layout{})
	s.wantPool(layout.DefaultPool, "d", "f")
	s.wantClean()
}

func TestAMigrationGoesToThePoolThatIsImplied(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	s.addIOIn("ssd", "fast")
	ctx, c, onSSD := t.Context(), s.dial(), layout.Layout{Servers: []layout.ServerID{2}}
	s.ok(c.Mkdir(ctx, "/d", 0o755))
	s.put(c, "/d/f", 100<<10, layout.Layout{})
	s.migrate(c, "/d/f", onSSD)
	s.wantPool("ssd", "d", "f")

	// A folder that only spills wants its files in the pool of those that name none.
	s.ok(c.SetLayout(ctx, "/d", layout.Layout{Spill: "ssd"}))
	s.migrate(c, "/d/f", layout.Layout{})
	s.wantPool(layout.DefaultPool, "d", "f")
	s.ok(c.SetLayout(ctx, "/d", onSSD))
	s.migrate(c, "/d/f", layout.Layout{})
	s.wantPool("ssd", "d", "f")
}

func TestAMigrationCostsNoCopyThatIsWanted(t *testing.T) {
	t.Parallel()
	s := startSite(t, 2)
	s.addIOIn("ssd", "fast1")
	s.addIOIn("ssd", "fast2")
	c, two := s.dial(), layout.Layout{Copies: 2, StripeCount: 1}
	want := s.put(c, "/f", 100<<10, two)
	s.put(c, "/fewer", 100<<10, two)
	s.io[3].stop()
	s.awaitUp(3)
	_, err := c.Migrate(t.Context(), "/f", layout.Layout{Pool: "ssd"})
	expect.Error(t, "a migration to one live copy", err, syscall.EHOSTDOWN)
	s.wantPool(layout.DefaultPool, "f")
	s.migrate(c, "/fewer", layout.Layout{Pool: "ssd", Copies: 1})

	s.io[1].stop()
	s.awaitUp(2)
	s.migrate(c, "/f", layout.Layout{Pool: "ssd"})
	s.wantFile(c, "/f", want)
}

func (s *site) drain(server uint32) error {
	_, err := rpc.Call(s.Context(), s.pool(), wire.Drain, &wire.DrainRequest{Server: server})
	return err
}

func (s *site) statusOf(pool layout.Pool) *wire.PoolStatus {
	for _, p := range s.state().Pools {
		if p.Pool() == pool {
			return p
		}
	}
	return nil
}

func TestWhatSnapshotsAndTheTrashKeepStaysInItsPool(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	s.addIOIn("ssd", "fast")
	ctx, c, ssd := t.Context(), s.dial(), layout.Layout{Pool: "ssd"}
	s.ok(errors.Join(c.Mkdir(ctx, "/d", 0o755), c.Mkdir(ctx, "/other", 0o755)))
	want, name := s.put(c, "/d/f", 100<<10, ssd), s.at("d", "f").Child.ObjectIno()
	s.snapshot("d", "s")
	s.snapshot("other", "s")
	f, err := c.OpenFile(ctx, "/d/f", os.O_WRONLY, 0)
	s.ok(err)
	_, err = f.Write(randomBytes(50 << 10))
	s.ok(errors.Join(err, f.Sync(), f.Close()))
	onDefault, err := filepath.Glob(filepath.Join(s.io[0].dir, "objects", "*", "*"))
	s.ok(err)
	expect.Equal(t, "the objects and saved blocks outside the pool", len(onDefault), 0)

	s.migrate(c, "/d/f", layout.Layout{Pool: layout.DefaultPool})
	for _, path := range s.objectFiles(name) {
		expect.Text(t, path, s.io[1].dir)
	}
	expect.Error(t, "the drain of a pool that a snapshot uses", s.drain(2), syscall.ERANGE)
	s.put(c, "/removed", 100<<10, ssd)
	s.ok(c.Remove(ctx, "/removed"))

	s.io[1].stop()
	s.io[1].pool = ""
	s.launchIO(s.io[1])()
	s.eventually("the status to tell of old data", func() bool { return s.statusOf("ssd").GetOnlyRetained() })
	s.ok(s.undelete("/removed", ""))
	expect.Equal(t, "whether a live file counts as old data", s.statusOf("ssd").GetOnlyRetained(), false)
	s.migrate(c, "/removed", layout.Layout{Pool: layout.DefaultPool})
	s.eventually("the snapshot's data to be found", func() (searched bool) {
		retained := s.statusOf("ssd").GetOnlyRetained()
		s.db.Locked(func() { searched = s.poolSearches["ssd"].found == name })
		return retained && searched
	})
	s.wantFile(s.dial(), "/d/.snapshots/s/f", want)
	s.snapshotCommand("d", &wire.SnapshotCommand{Action: &wire.SnapshotCommand_Delete{Delete: []byte("s")}})
	s.eventually("the pool to be forgotten", func() bool { return s.statusOf("ssd") == nil })
}

func TestTheLastServerOfAPoolCanGoOnceThatIsEmpty(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	s.addIOIn("ssd", "fast")
	ctx, c := t.Context(), s.dial()
	want := s.put(c, "/f", 100<<10, layout.Layout{Pool: "ssd"})
	expect.Error(t, "the drain with a file", s.drain(2), syscall.ERANGE)
	s.ok(c.Remove(ctx, "/f"))
	expect.Error(t, "the drain with a file in the trash", s.drain(2), syscall.ERANGE)
	s.ok(s.undelete("/f", ""))
	s.migrate(c, "/f", layout.Layout{Pool: layout.DefaultPool})
	s.ok(s.drain(2))
	s.eventually("the removal", func() bool {
		_, err := rpc.Call(ctx, s.pool(), wire.RemoveServer, &wire.RemoveServerRequest{Server: 2})
		return err == nil
	})
	s.eventually("the pool to be forgotten", func() bool { return s.statusOf("ssd") == nil })
	s.wantFile(c, "/f", want)
}
