package meta

import (
	"errors"
	"testing"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/meta/files"
)

const (
	ownerUnknown = wire.Ownership_OWNERSHIP_UNKNOWN
	ownerLive    = wire.Ownership_OWNERSHIP_LIVE
	ownerGone    = wire.Ownership_OWNERSHIP_GONE
)

// firstObject names the first object that a file of the root folder has now.
func (s *site) firstObject(name string) *wire.Object {
	n := s.at(name).Child
	return &wire.Object{Ino: n.ObjectIno(), Group: n.Groups[0]}
}

func (s *site) ownerOf(o *wire.Object) *wire.Owner {
	s.Helper()
	reply, err := rpc.Call(s.Context(), s.pool(), wire.Owners, &wire.OwnersRequest{Group: o.Group, Objects: []*wire.Object{o}})
	s.ok(err)
	return reply.Owners[0]
}

func (s *site) wantOwnership(what string, o *wire.Object, want wire.Ownership) {
	s.Helper()
	if got := s.ownerOf(o).Ownership; got != want {
		s.Errorf("the ownership of %s is %v, want %v", what, got, want)
	}
}

func (s *site) awaitInodes(count uint64) {
	s.Helper()
	s.eventually("removed files to go", func() bool { return s.state().Inodes == count })
}

func (s *site) restartMeta() {
	s.stopMeta()
	s.startMeta()
	s.awaitUp(len(s.io))
}

func TestOwnersFollowMigrations(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	s.turnOffTrash()
	c := s.dial()
	for _, name := range []string{"/before", "/after", "/removed"} {
		s.put(c, name, 100<<10, narrow)
	}
	old, removed := s.firstObject("before"), s.firstObject("removed")
	s.migrate(c, "/before", layout.Layout{StripeSize: 4096})
	s.ok(errors.Join(c.Remove(t.Context(), "/removed"), c.Close()))
	s.awaitInodes(3)
	s.restartMeta()

	// One borrowed name comes from the scan, and the other after it.
	s.wantOwnership("a removed file", removed, ownerGone)
	c = s.dial()
	s.migrate(c, "/after", layout.Layout{StripeSize: 4096})
	s.ok(c.Close())
	s.awaitInodes(3)
	for _, name := range []string{"before", "after"} {
		owner := s.ownerOf(s.firstObject(name))
		if owner.Ownership != ownerLive || owner.Ino != s.at(name).Child.Ino || owner.Object.End != 100<<10 || owner.Object.Size != 100<<10 || !owner.ExactEnd {
			t.Errorf("the owner of the object of %q is %v", name, owner)
		}
	}
	s.wantOwnership("what a migration has left", old, ownerGone)
	live := s.firstObject("after")
	s.wantOwnership("an object that its file never had", &wire.Object{Ino: live.Ino, Index: 7, Group: live.Group}, ownerUnknown)
	s.wantOwnership("a number that was not given out", &wire.Object{Ino: 1000, Group: live.Group}, ownerUnknown)
	s.wantOwnership("a foreign tag", &wire.Object{Ino: wire.TaggedName(77, removed.Ino), Group: live.Group}, ownerUnknown)
}

func TestNothingIsGoneWhileAnInodeIsDamaged(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	c := s.dial()
	s.put(c, "/f", 100<<10, narrow)
	s.migrate(c, "/f", layout.Layout{StripeSize: 4096})
	s.ok(c.Close())
	s.awaitInodes(2)
	object, ino := s.firstObject("f"), s.at("f").Child.Ino
	s.edit(func(tx *files.Tx) error {
		s.db.PutRaw(tx.Tx, tables.Inodes.Key(ino), []byte{0xff})
		return nil
	})
	s.wantOwnership("a damaged file's object", object, ownerUnknown)
	s.restartMeta()
	s.wantOwnership("that object after a restart", object, ownerUnknown)
}

func TestOwnersAfterARestore(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	s.turnOffTrash()
	ctx, c := t.Context(), s.dial()
	s.put(c, "/old", 100<<10, narrow)
	s.put(c, "/spilled", 10, narrow)
	backup := s.backup()
	s.put(c, "/spilled", 100<<10, narrow)
	s.put(c, "/newer", 100<<10, narrow)
	s.ok(c.Close())
	old, spilled, newer := s.firstObject("old"), s.firstObject("spilled"), s.firstObject("newer")
	s.restore(backup)
	s.awaitUp(1)

	c = s.dial()
	s.put(c, "/fresh", 100<<10, narrow)
	s.put(c, "/spilled", 200<<10, narrow)
	fresh := s.firstObject("fresh")
	s.wantOwnership("a restored file", old, ownerLive)
	if _, err := c.ReadFile(ctx, "/old"); err != nil || s.ownerOf(old).ExactEnd {
		t.Errorf("a restored file's end counts as exact, or its read fails: %v", err)
	}
	s.wantOwnership("a restored inline file that has grown", s.firstObject("spilled"), ownerLive)
	s.ok(errors.Join(c.Remove(ctx, "/old"), c.Remove(ctx, "/fresh"), c.Close()))
	s.awaitInodes(2)
	s.wantOwnership("a file that the backup lacks", newer, ownerUnknown)
	s.wantOwnership("what a file grew into after the backup", spilled, ownerUnknown)
	s.wantOwnership("a restored file that was removed", old, ownerGone)
	s.wantOwnership("a new file that was removed", fresh, ownerGone)
}
