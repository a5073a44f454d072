package meta

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/inodes"
)

func (s *site) trash(path string, action *wire.TrashCommand) error {
	c := &wire.Command{Path: []byte(strings.TrimPrefix(path, "/")), Kind: &wire.Command_Trash{Trash: action}}
	return admin.RunCommand(s.Context(), s.pool(), wire.RootIno, c, func(output io.Reader) error {
		_, err := admin.ReadOutput[wire.TrashReport](output)
		return err
	})
}

func (s *site) undelete(path, to string) error {
	options := &wire.TrashRestore{}
	if to != "" {
		options.To = []byte(to[1:])
	}
	return s.trash(path, &wire.TrashCommand{Action: &wire.TrashCommand_Restore{Restore: options}})
}

// turnOffTrash is for a test that needs what it removes to be deleted.
func (s *site) turnOffTrash() {
	s.Helper()
	s.ok(s.trash("/", &wire.TrashCommand{Action: &wire.TrashCommand_Set{Set: &wire.TrashSet{Keep: new(uint32)}}}))
}

func TestTheTrashCountsForNoQuotaOnceAFileIsClosed(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	ctx, c := t.Context(), s.dial()
	s.ok(c.Mkdir(ctx, "/tree", 0o755))
	tree := &wire.QuotaSubject{Ino: s.at("tree").Child.Ino}
	_, err := rpc.Call(ctx, s.pool(), wire.SetQuota, &wire.SetQuotaRequest{Subject: tree, MaxFiles: new(int64(2))})
	s.ok(err)
	want := s.put(c, "/tree/f", 100<<10, narrow)
	ino := s.at("tree", "f").Child.Ino
	f, err := c.OpenFile(ctx, "/tree/f", os.O_WRONLY|os.O_APPEND, 0)
	s.ok(err)
	s.ok(c.Remove(ctx, "/tree/f"))
	expect.Error(t, "a create while the removed file is open", c.Mkdir(ctx, "/tree/g", 0o755), syscall.EDQUOT)
	_, err = f.Write([]byte("more"))
	s.ok(err)
	s.ok(f.Close())
	s.eventually("room in the quota", func() bool { return c.Mkdir(ctx, "/tree/g", 0o755) == nil })

	// Nobody can come back to it by its number, and write where no quota counts.
	session, err := rpc.Call(ctx, s.pool(), wire.OpenSession, &wire.OpenSessionRequest{Version: "test"})
	s.ok(err)
	_, err = rpc.Call(ctx, s.pool(), wire.Acquire, &wire.AcquireRequest{Caller: &wire.Caller{Session: session.Session}, Ino: ino, Want: wire.Want_WANT_WRITE})
	expect.Error(t, "a lease on it", err, syscall.ESTALE)

	expect.Error(t, "a restore past the quota", s.undelete("/tree/f", ""), syscall.EDQUOT)
	s.ok(s.undelete("/tree/f", "/outside"))
	s.wantFile(c, "/outside", append(want, "more"...))
	s.wantClean()
}

func TestARestoreRespectsFlags(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	ctx, c := t.Context(), s.dial()
	s.ok(c.Mkdir(ctx, "/frozen", 0o755))
	s.put(c, "/frozen/f", 10, narrow)
	s.ok(c.Link(ctx, "/frozen/f", "/kept"))
	s.ok(c.Link(ctx, "/frozen/f", "/spare"))
	s.ok(c.Remove(ctx, "/spare"))
	s.put(c, "/frozen/g", 10, narrow)
	s.ok(c.Remove(ctx, "/frozen/g"))
	s.ok(c.Close())
	for _, n := range []*wire.Inode{s.at("frozen").Child, s.at("kept").Child} {
		s.edit(func(tx *files.Tx) error {
			n, err := tx.Inodes.Get(n.Ino)
			n.Flags = wire.FlagImmutable
			tx.Inodes.Save(n)
			return err
		})
	}
	expect.Error(t, "a restore into an immutable folder", s.undelete("/frozen/g", ""), syscall.EPERM)
	expect.Error(t, "a new name for an immutable file", s.undelete("/spare", ""), syscall.EPERM)
	s.ok(s.undelete("/frozen/g", "/g"))
}

func TestTheTrashSurvivesARestoreAndKeepsItsDamageOnRecord(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	ctx, c := t.Context(), s.dial()
	want := map[string][]byte{"/small": s.put(c, "/small", 100, narrow), "/large": s.put(c, "/large", 100<<10, narrow)}
	for name := range want {
		s.ok(c.Remove(ctx, name))
	}
	s.ok(c.Close())
	s.restore(s.backup())
	s.awaitUp(1)
	c = s.dial()
	s.wantClean()
	for name, data := range want {
		s.ok(s.undelete(name, ""))
		s.wantFile(c, name, data)
	}

	s.addIO("other")
	s.io[0].stop()
	s.removeLost(1)
	s.awaitDamaged(1)
	s.ok(c.Remove(ctx, "/large"))
	s.wantDamaged()
	s.wantClean()
	s.ok(s.undelete("/large", ""))
	s.wantDamaged("/large")
}

func TestALargeTreeComesBackAndGivesWayToAFullMetadataDisk(t *testing.T) {
	t.Parallel()
	s, disk := startOnSmallDisk(t)
	ctx, c := t.Context(), s.dial()
	const count = inodes.PageEntries + 50
	s.ok(c.Mkdir(ctx, "/many", 0o755))
	for i := range count {
		s.ok(c.Symlink(ctx, "target", fmt.Sprint("/many/", i)))
	}
	s.ok(c.RemoveAll(ctx, "/many"))
	s.ok(s.undelete("/many", ""))
	entries, err := c.ReadDir(ctx, "/many")
	s.ok(err)
	expect.Equal(t, "the entries that are back", len(entries), count)

	s.ok(c.RemoveAll(ctx, "/many"))
	s.fillDisk(disk)
	s.eventually("ENOSPC", func() bool { return errors.Is(c.Mkdir(ctx, "/"+rand.Text(), 0o755), syscall.ENOSPC) })
	expect.Equal(t, "the entries in the trash by then", s.state().Trash.Entries, 0)
	expect.Equal(t, "those that gave way", s.state().Trash.GaveWay, count+1)
}
