package meta

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/admin"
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
