package meta

import (
	"errors"
	"io"
	"os"
	"slices"
	"testing"

	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
)

func (s *site) snapshot(folder, name string) {
	s.Helper()
	s.snapshotCommand(folder, &wire.SnapshotCommand{Action: &wire.SnapshotCommand_Create{Create: []byte(name)}})
}

func (s *site) snapshotCommand(folder string, c *wire.SnapshotCommand) {
	s.Helper()
	s.ok(admin.RunCommand(s.Context(), s.pool(), wire.RootIno, &wire.Command{Path: []byte(folder), Kind: &wire.Command_Snapshot{Snapshot: c}}, func(output io.Reader) error {
		_, err := io.ReadAll(output)
		return err
	}))
}

// The folders of a file with several names are not known, so it is saved first and looked for later.
func TestLinkedFileIsSavedOnlyForSnapshotsThatHaveIt(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	ctx, c := t.Context(), s.dial()
	s.ok(errors.Join(c.MkdirAll(ctx, "/older/sub", 0o755), c.Mkdir(ctx, "/newer", 0o755)))
	want := s.put(c, "/held", 100<<10, narrow)
	s.put(c, "/apart", 100<<10, narrow)
	s.ok(errors.Join(c.Link(ctx, "/held", "/older/sub/held"), c.Link(ctx, "/apart", "/apart2")))
	s.snapshot("older", "s")
	s.snapshot("newer", "s")
	for _, name := range []string{"/held", "/apart"} {
		f, err := c.OpenFile(ctx, name, os.O_WRONLY, 0)
		s.ok(err)
		_, err = f.Write(randomBytes(50 << 10))
		s.ok(errors.Join(err, f.Sync(), f.Close()))
	}
	s.eventually("the end of the layer that no snapshot needs", func() bool { return len(s.at("apart").Child.Layers) == 0 })
	expect.Equal(t, "layers of the held file", len(s.at("held").Child.Layers), 1)
	s.wantFile(s.dial(), "/older/.snapshots/s/sub/held", want)
	s.wantClean()
}

// inode returns a stored inode, even one with no name.
func (s *site) inode(ino uint64) (n *wire.Inode) {
	s.Helper()
	s.edit(func(tx *files.Tx) (err error) {
		n, err = tx.Inodes.Read(ino)
		return err
	})
	return n
}

func TestASnapshotHasTheWritesOfLostSharingWriters(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	s.turnOffTrash()
	ctx, c := t.Context(), s.dial()
	s.ok(c.Mkdir(ctx, "/d", 0o755))
	want := map[string][]byte{}
	for _, name := range []string{"untouched", "removed", "renamed", "replaced", "linked", "cut"} {
		want[name] = s.put(c, "/d/"+name, 200<<10, narrow)
	}
	s.ok(c.Close())
	for name := range want {
		ino := s.at("d", name).Child.Ino
		s.edit(func(tx *files.Tx) error {
			n, err := tx.Inodes.Get(ino)
			n.Size, n.Ends, n.Writing = 0, nil, wire.Writing_WRITING_SHARED
			tx.Inodes.Save(n)
			return err
		})
	}
	removed := s.at("d", "removed").Child.Ino
	s.snapshot("d", "first")
	c = s.dial()
	s.ok(errors.Join(c.Remove(ctx, "/d/removed"), c.Rename(ctx, "/d/renamed", "/d/replaced"), c.Link(ctx, "/d/linked", "/link"), c.Rename(ctx, "/d/cut", "/d/short")))
	s.snapshot("d", "second")
	s.ok(c.Truncate(ctx, "/d/short", 10<<10))
	s.eventually("the removed file's end", func() bool { return s.inode(removed).Retained })
	for name, content := range want {
		s.wantFile(c, "/d/.snapshots/first/"+name, content)
	}
	s.wantFile(c, "/d/.snapshots/second/short", want["cut"])
	s.wantFile(c, "/d/.snapshots/second/replaced", want["renamed"])
	s.wantClean()
}

func TestARemovedFileIsCutToWhatSnapshotsHold(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	s.turnOffTrash()
	ctx, c := t.Context(), s.dial()
	s.ok(c.Mkdir(ctx, "/d", 0o755))
	small := s.put(c, "/d/f", 100<<10+1, narrow)
	ino := s.at("d", "f").Child.Ino
	grow := func(content []byte, size int) []byte {
		f, err := c.OpenFile(ctx, "/d/f", os.O_WRONLY, 0)
		s.ok(err)
		grown := slices.Concat(randomBytes(8<<10), content[8<<10:], randomBytes(size-len(content)))
		_, err = f.WriteAt(grown[:8<<10], 0)
		s.ok(err)
		_, err = f.WriteAt(grown[len(content):], int64(len(content)))
		s.ok(errors.Join(err, f.Close()))
		return grown
	}
	awaitCut := func(content []byte) {
		s.eventually("the cut", func() bool { n := s.inode(ino); return n.Size == int64(len(content)) && len(n.Cuts) == 0 })
	}
	s.snapshot("d", "small")
	large := grow(small, 300<<10)
	s.snapshot("d", "large")
	grow(large, 1<<20)
	s.ok(errors.Join(c.Remove(ctx, "/d/f"), c.Close()))
	awaitCut(large)
	s.wantFile(s.dial(), "/d/.snapshots/large/f", large)
	s.snapshotCommand("d", &wire.SnapshotCommand{Action: &wire.SnapshotCommand_Delete{Delete: []byte("large")}})
	awaitCut(small)
	s.wantFile(s.dial(), "/d/.snapshots/small/f", small)
	s.wantClean()
}
