package meta

import (
	"errors"
	"math"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/striping"
)

func onServer(id layout.ServerID, copies int) layout.Layout {
	return layout.Layout{Servers: []layout.ServerID{id}, Copies: copies}
}

func (s *site) removeLost(id uint32) {
	s.Helper()
	s.eventually("the server to count as gone", func() bool {
		_, err := rpc.Call(s.Context(), s.pool(), wire.RemoveServer, &wire.RemoveServerRequest{Server: id, Lost: true})
		return err == nil
	})
}

// wantDamaged holds the count and the list to those paths, as soon as no audit is pending.
func (s *site) wantDamaged(want ...string) {
	s.Helper()
	var state *wire.StatusReply
	s.eventually("the audits", func() bool {
		state = s.state()
		return state.Health.Auditing+state.Health.Unavailable == 0
	})
	files, err := admin.ListDamage(s.Context(), s.pool(), 0)
	s.ok(err)
	var got []string
	for _, p := range files {
		got = append(got, admin.Subject(p))
	}
	if !slices.Equal(got, want) || state.GetDamagedFiles() != uint64(len(want)) {
		s.Fatalf("%d files count as damaged and %q are listed, want %q", state.GetDamagedFiles(), got, want)
	}
}

func (s *site) awaitDamaged(count uint64) {
	s.Helper()
	s.eventually("the count of damaged files", func() bool { return s.state().GetDamagedFiles() == count })
}

func (s *site) viewIsDamaged(name string) (damaged bool) {
	n := s.at(name).Child
	s.edit(func(tx *files.Tx) error {
		damaged = s.ns().ops.Views.Damaged(tx, n)
		return nil
	})
	return damaged
}

// pretendRelease leaves the store as if a server of the first release had run last.
func (s *site) pretendRelease(change func(tx *files.Tx)) {
	s.edit(func(tx *files.Tx) error {
		change(tx)
		s.super.Edit(tx.Tx).SequencedEpoch = 0
		tx.CommitState()
		return nil
	})
	s.restartMeta()
}

func TestDamagedFilesCountUntilTheyAreRemovedOrWhole(t *testing.T) {
	t.Parallel()
	s := startSite(t, 2)
	ctx, c := t.Context(), s.dial()
	s.ok(c.MkdirAll(ctx, "/a/b", 0o755))
	for _, name := range []string{"/a/b/linked", "/overwritten", "/removed", "/replaced", "/shortened"} {
		s.put(c, name, 100<<10, onServer(2, 1))
	}
	s.put(c, "/inline", 10, onServer(2, 1))
	s.put(c, "/safe", 100<<10, onServer(1, 1))
	s.ok(errors.Join(c.Link(ctx, "/a/b/linked", "/second"), c.Remove(ctx, "/second"), c.Close()))
	s.io[1].stop()
	s.io = s.io[:1]
	s.removeLost(2)
	all := []string{"/a/b/linked", "/overwritten", "/removed", "/replaced", "/shortened"}
	s.wantDamaged(all...)
	s.restartMeta()
	s.wantDamaged(all...)
	if !s.viewIsDamaged("removed") || s.viewIsDamaged("safe") || s.viewIsDamaged("inline") {
		t.Error("the views do not say which files are damaged")
	}

	c = s.dial()
	held, err := c.Open(ctx, "/removed")
	s.ok(err)
	defer held.Close()
	s.ok(errors.Join(c.Remove(ctx, "/removed"), c.Truncate(ctx, "/shortened", 50<<10)))
	s.put(c, "/replaced", 100<<10, onServer(1, 1))
	s.wantDamaged("/a/b/linked", "/overwritten", "/shortened")
	f, err := c.OpenFile(ctx, "/overwritten", os.O_WRONLY, 0)
	s.ok(err)
	_, err = f.Write(randomBytes(100 << 10))
	s.ok(errors.Join(err, f.Close()))
	s.awaitDamaged(2)
	s.wantDamaged("/a/b/linked", "/shortened")
}

func TestLostBytesOfAnEmptyFileAreCutOff(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	c := s.dial()
	s.put(c, "/f", 100<<10, onServer(1, 1))
	s.ok(errors.Join(c.Truncate(t.Context(), "/f", 0), c.Close()))
	n := s.at("f").Child
	s.ok(s.damage.Record(t.Context(), []*wire.Damage{{Object: &wire.Object{Ino: n.ObjectIno(), Group: n.Groups[0]}}}))
	if now := s.at("f").Child; now.Generation != n.Generation+1 {
		t.Errorf("the generation was %d, and is %d", n.Generation, now.Generation)
	}
	s.wantDamaged()
}

func TestARecordStaysWhileAnyBlockIsBad(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	c := s.dial()
	s.put(c, "/f", 5<<20, onServer(1, 1))
	s.ok(c.Close())
	n := s.at("f").Child
	s.whileStopped(func() {
		s.flip(s.objectFiles(n.ObjectIno())[0], 1)
		s.flip(s.objectFiles(n.ObjectIno())[0], 3<<20)
	})
	s.wantDamaged()
	s.wantFsck(scrubbing, "LOST /f")
	s.wantDamaged("/f")

	c = s.dial()
	overwrite := func(off int64) {
		f, err := c.OpenFile(t.Context(), "/f", os.O_WRONLY, 0)
		s.ok(err)
		_, err = f.WriteAt(randomBytes(4096), off)
		s.ok(errors.Join(err, f.Close()))
	}
	overwrite(0)
	s.eventually("the review to find the other block", func() bool {
		review, ok := s.damage.Records.Review(n.ObjectIno())
		return ok && review.Damage[0].Offset >= 2<<20
	})
	overwrite(3 << 20)
	s.awaitDamaged(0)
}

func TestARestoreShowsFilesWhoseObjectsAreGone(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	s.turnOffTrash()
	ctx, c := t.Context(), s.dial()
	for _, name := range []string{"/cut", "/kept", "/removed"} {
		s.put(c, name, 200<<10, narrow)
	}
	backup, removed := s.backup(), s.at("removed").Child.ObjectIno()
	s.ok(errors.Join(c.Remove(ctx, "/removed"), c.Truncate(ctx, "/cut", 70<<10), c.Close()))
	s.eventually("the pending deletes and truncates", func() bool { return len(s.objectFiles(removed))+len(s.at("cut").Child.Cuts) == 0 })
	s.restore(backup)
	s.awaitUp(1)
	s.eventually("the server to be confirmed", func() bool { return !s.state().Unconfirmed })
	s.wantDamaged("/removed")
}

func TestCountsAreRightAfterTheFirstReleaseHasRun(t *testing.T) {
	t.Parallel()
	s := startSite(t, 2)
	c := s.dial()
	for name, size := range map[string]int{"/empty": 0, "/a": 10, "/b": 10, "/grown": 10, "/removed": 100 << 10, "/unnoticed": 100 << 10} {
		s.put(c, name, size, onServer(2, 1))
	}
	s.put(c, "/grown", 100<<10, onServer(2, 1))
	s.ok(errors.Join(c.Remove(t.Context(), "/grown"), c.Close()))
	if got := s.state().GetInlineFiles(); got != 2 {
		t.Errorf("%d files count as inline, want 2", got)
	}
	s.io[1].stop()
	s.io = s.io[:1]
	s.removeLost(2)
	s.wantDamaged("/removed", "/unnoticed")

	// That server removes two files behind the counts' back, and never recorded the third.
	gone, unnoticed := []inodes.Place{s.at("removed"), s.at("a")}, s.at("unnoticed").Child
	s.pretendRelease(func(tx *files.Tx) {
		for _, p := range gone {
			tx.Inodes.Detach(p)
			s.db.Delete(tx.Tx, tables.Inodes.Key(p.Child.Ino))
		}
		s.db.Delete(tx.Tx, tables.Damage.Key(unnoticed.ObjectIno()))
	})
	s.eventually("the counts to be put right", func() bool {
		_, stale := s.damage.Records.Review(gone[0].Child.ObjectIno())
		return !stale && s.state().GetInlineFiles() == 1
	})
	s.wantDamaged("/unnoticed")
}

func TestForecastTellsTheFatesApart(t *testing.T) {
	t.Parallel()
	s := startSite(t, 2)
	ctx, c := t.Context(), s.dial()
	s.put(c, "/only", 100<<10, onServer(1, 1))
	s.put(c, "/elsewhere", 100<<10, onServer(2, 1))
	s.put(c, "/inline", 10, onServer(1, 1))
	s.put(c, "/missed", 200<<10, onServer(1, 2))
	// This one is synced, but its writer keeps it.
	s.put(c, "/open", 10, onServer(1, 2))
	f, err := c.OpenFile(ctx, "/open", os.O_WRONLY, 0)
	s.ok(err)
	defer f.Close()
	_, err = f.Write(randomBytes(300 << 10))
	s.ok(errors.Join(err, f.Sync()))
	s.io[1].stop()
	s.put(c, "/missed", 200<<10, onServer(1, 2))

	if _, err := admin.Forecast(ctx, s.pool(), &wire.ForecastRequest{Server: 1, MustBeGone: true}); !errors.Is(err, syscall.EBUSY) {
		t.Errorf("a forecast for the removal of a running server gave %v", err)
	}
	got, err := admin.Forecast(ctx, s.pool(), &wire.ForecastRequest{Server: 1})
	s.ok(err)
	one := func(path string, size uint64) *wire.FileCount {
		return &wire.FileCount{Files: 1, Bytes: size, Paths: [][]byte{[]byte(path)}}
	}
	if want := (&wire.Forecast{Lost: one("/only", 100<<10), Outdated: one("/missed", 200<<10), Saved: one("/open", 300<<10)}); !proto.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestOwnersKnowNoLastWriteOfALostWriter(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	c := s.dial()
	s.put(c, "/f", 100<<10, narrow)
	object := s.firstObject("f")
	if written := s.ownerOf(object).Written; written == math.MaxUint64 {
		t.Error("a file that its writer had closed counts as being written")
	}
	s.edit(func(tx *files.Tx) error {
		n, err := tx.Inodes.Get(wire.InodeOfName(object.Ino))
		if err == nil {
			tx.BeginWriting(n, wire.Writing_WRITING_EXCLUSIVE)
		}
		return err
	})
	if written := s.ownerOf(object).Written; written != math.MaxUint64 {
		t.Errorf("a file whose writer is lost counts as last written at %d", written)
	}
}

func TestFsckKeepsObjectsOfAnotherHistory(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	c := s.dial()
	data := s.put(c, "/f", 100<<10, narrow)
	s.ok(c.Close())
	n := s.at("f").Child
	foreign, future := wire.TaggedName(77, n.Ino), uint64(1000)
	pattern, err := striping.New(n.Layout.Value())
	s.ok(err)
	for _, name := range []uint64{foreign, future} {
		_, err := s.objects.WriteDurably(t.Context(), objects.File{Inode: &wire.Inode{Ino: name, Groups: n.Groups}, Map: pattern}, []byte("data"))
		s.ok(err)
	}
	s.wantFsck(repairing, "NEWER cluster", "NEWER cluster")
	s.wantFsck(&wire.FsckRequest{Repair: true, DeleteNewer: true}, "NEWER cluster", "NEWER cluster repaired")
	s.eventually("the foreign object to go", func() bool { return len(s.objectFiles(foreign)) == 0 })
	s.wantOwnership("an object that the admin has deleted", &wire.Object{Ino: foreign, Group: n.Groups[0]}, ownerGone)
	s.wantFile(s.dial(), "/f", data)
}

func TestASalvageDamagesOnlyWhatMissedAWrite(t *testing.T) {
	t.Parallel()
	s := startSite(t, 2)
	ctx, c := t.Context(), s.dial()
	kept := s.put(c, "/kept", 100<<10, onServer(1, 2))
	s.put(c, "/missed", 100<<10, onServer(1, 2))
	s.io[1].stop()
	f, err := c.OpenFile(ctx, "/missed", os.O_WRONLY, 0)
	s.ok(err)
	_, err = f.Write([]byte("newer"))
	s.ok(errors.Join(err, f.Sync(), f.Close()))
	s.io[0].stop()
	s.removeLost(1)
	if salvages := s.state().Health.Salvages; len(salvages) != 1 || salvages[0].Server != 2 {
		t.Errorf("the salvages are %v, want those that wait for server 2", salvages)
	}
	s.launchIO(s.io[1])()
	s.wantDamaged("/missed")
	s.wantFile(c, "/kept", kept)

	// The older bytes keep the server in the cluster, though all groups have left it.
	s.eventually("the quarantine to show", func() bool { return s.state().Servers[0].Quarantined.GetObjects() == 1 })
	s.io = s.io[1:]
	s.addIO("late")
	_, err = rpc.Call(ctx, s.pool(), wire.Drain, &wire.DrainRequest{Server: 2, FewerCopies: true})
	s.ok(err)
	s.eventually("the drain", func() bool { return s.state().Servers[0].Groups == 0 })
	s.wantDamaged("/missed")
	_, err = rpc.Call(ctx, s.pool(), wire.RemoveServer, &wire.RemoveServerRequest{Server: 2})
	if !errors.Is(err, syscall.EBUSY) || !strings.Contains(err.Error(), "quarantine") {
		t.Errorf("the removal of a server with a quarantine gave %v", err)
	}
}
