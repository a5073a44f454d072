package meta

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/backup"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/folder"
	"github.com/pfs/pfs/server/internal/meta/backups"
	"github.com/pfs/pfs/server/internal/meta/files"
)

func (s *site) backup() []byte {
	var file bytes.Buffer
	_, err := admin.Backup(s.Context(), s.pool(), &file)
	s.ok(err)
	return file.Bytes()
}

func (s *site) restoreInto(dir string, file []byte) error {
	image, err := backup.Load(io.NewSectionReader(bytes.NewReader(file), 0, int64(len(file))))
	if err != nil {
		return err
	}
	return s.restoreImage(dir, image)
}

func (s *site) restoreImage(dir string, image *backup.Image) error {
	f, err := folder.Open(dir, folder.Meta)
	s.ok(err)
	if err := backups.Restore(f, image, s.logger()); err != nil {
		s.ok(f.Discard())
		return err
	}
	return f.Close()
}

// restore puts a restored server in the place of the running one.
func (s *site) restore(backup []byte) {
	s.stopMeta()
	s.dir = s.TempDir()
	s.ok(s.restoreInto(s.dir, backup))
	s.startMeta()
}

func TestRestoreMeetsNewerObjects(t *testing.T) {
	t.Parallel()
	s := startSite(t, 2)
	s.turnOffTrash()
	ctx, c := t.Context(), s.dial()
	want := map[string][]byte{}
	for name, size := range map[string]int{"/small": 100, "/same": 300 << 10, "/grown": 100 << 10, "/cut": 300 << 10, "/spilled": 10, "/removed": 100 << 10} {
		want[name] = s.put(c, name, size, narrow)
	}
	for i := range 20 { // more than one piece
		s.put(c, "/"+strings.Repeat("x", 1+i), 60<<10, layout.Layout{InlineSize: 64 << 10})
	}
	backup := s.backup()

	removed, cut := s.at("removed").Child.Ino, s.at("cut").Child
	s.ok(errors.Join(c.Remove(ctx, "/removed"), c.Truncate(ctx, "/cut", 70<<10)))
	want["/cut"] = want["/cut"][:70<<10]
	f, err := c.OpenFile(ctx, "/grown", os.O_WRONLY|os.O_APPEND, 0)
	s.ok(err)
	_, err = f.Write(want["/same"])
	s.ok(errors.Join(err, f.Close()))
	want["/grown"] = slices.Concat(want["/grown"], want["/same"])
	s.put(c, "/spilled", 300<<10, narrow)
	s.addIO("late")
	s.put(c, "/newer", 300<<10, narrow)
	newer := s.at("newer").Child.Ino
	s.eventually("the pending deletes and truncates", func() bool { return len(s.objectFiles(removed))+len(s.at("cut").Child.Cuts) == 0 })
	s.stopMeta()
	s.startMeta() // a higher epoch than the backup has
	s.awaitUp(3)

	s.restore(backup)
	s.awaitUp(3)
	delete(want, "/removed")
	fresh := s.dial()
	for name, data := range want {
		s.wantFile(fresh, name, data)
	}
	if _, err := fresh.ReadFile(ctx, "/removed"); !errors.Is(err, syscall.EIO) {
		t.Errorf("reading a file whose objects were deleted gave %v", err)
	}
	s.eventually("the old client to see the restored namespace", func() bool {
		_, err := c.Stat(ctx, "/newer")
		return errors.Is(err, fs.ErrNotExist)
	})
	if now := s.at("cut").Child; now.Generation <= cut.Generation {
		t.Errorf("the truncated file is still at generation %d", now.Generation)
	}
	// The objects that it grew into after the backup must not fill this hole.
	f, err = fresh.OpenFile(ctx, "/spilled", os.O_WRONLY, 0)
	s.ok(err)
	_, err = f.WriteAt([]byte{1}, 200<<10)
	s.ok(errors.Join(err, f.Close()))
	s.wantFile(fresh, "/spilled", slices.Concat(want["/spilled"], make([]byte, 200<<10-10), []byte{1}))
	s.put(fresh, "/after", 1, narrow)
	if ino := s.at("after").Child.Ino; ino <= newer {
		t.Errorf("inode %d was handed out after %d", ino, newer)
	}

	if got := slices.Compact(s.fsck(repairing)); !slices.Equal(got, []string{"MISSING /removed", "NEWER cluster"}) {
		t.Errorf("fsck found %q", got)
	}
	s.ok(fresh.Remove(ctx, "/removed"))
	if got := s.fsck(&wire.FsckRequest{Repair: true, DeleteNewer: true}); len(got) != 5 || slices.Compact(got)[0] != "NEWER cluster repaired" {
		t.Errorf("want the five newer objects to have been kept until now, but fsck found %q", got)
	}
	s.eventually("the newer objects to go", func() bool { return len(s.objectFiles(newer)) == 0 })
	s.wantClean()
}

// By the backup's map both copies are current. Only the server that is away knows better.
func TestRestoreWaitsForEveryServer(t *testing.T) {
	t.Parallel()
	s := startSite(t, 2)
	c := s.dial()
	s.put(c, "/f", 100<<10, layout.Layout{Servers: []layout.ServerID{1}, Copies: 2})
	backup := s.backup()
	s.io[0].stop()
	f, err := c.OpenFile(t.Context(), "/f", os.O_WRONLY, 0)
	s.ok(err)
	data := bytes.Repeat([]byte("newer"), 20<<10)
	_, err = f.Write(data)
	s.ok(errors.Join(err, f.Sync(), c.Close()))
	s.io[1].stop()

	s.restore(backup)
	letIn := s.launchIO(s.io[0])
	s.eventually("the stale server's report", func() bool { return slices.Equal(s.state().Awaited, []uint32{2}) })
	if _, err := client.Dial(t.Context(), s.addr, client.WithKeyFile(s.keyFile)); err == nil || !strings.Contains(err.Error(), "waits for I/O servers 2") {
		t.Fatalf("dialling gave %v", err)
	}
	s.stopMeta()
	s.startMeta()
	s.eventually("the wait to go on after a restart", func() bool { return slices.Equal(s.state().Awaited, []uint32{2}) })
	s.launchIO(s.io[1])()
	letIn()
	s.wantFile(s.dial(), "/f", data)
	s.eventually("healing", func() bool { return s.state().Health.Degraded == 0 })
	s.wantFsck(scrubbing)
}

func TestRestoreGoesOnWithoutLostServers(t *testing.T) {
	t.Parallel()
	s := startSite(t, 3)
	c := s.dial()
	kept := s.put(c, "/kept", 100<<10, layout.Layout{Servers: []layout.ServerID{1}})
	s.put(c, "/lost", 100<<10, layout.Layout{Servers: []layout.ServerID{2}})
	s.ok(c.Close())
	s.io[1].stop()
	s.io[2].stop()
	s.restore(s.backup())
	for _, id := range []uint32{2, 3} {
		s.eventually("the server to count as gone", func() bool {
			_, err := rpc.Call(t.Context(), s.pool(), wire.RemoveServer, &wire.RemoveServerRequest{Server: id, Lost: true})
			return err == nil
		})
	}
	s.awaitUp(1)
	s.eventually("the groups to find a server", func() bool { return s.state().Health.Unavailable == 0 })
	s.wantFile(s.dial(), "/kept", kept)
	s.wantFsck(&wire.FsckRequest{}, "MISSING /lost")
}

func TestRefusedRestoreChangesNothing(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	c := s.dial()
	s.put(c, "/first", 10, narrow)
	backup := s.backup()
	data := s.put(c, "/second", 10, narrow)
	flipped := slices.Clone(backup)
	flipped[len(flipped)-20] ^= 1
	for want, bad := range map[string][]byte{"cut short": backup[:len(backup)-1], "damaged": flipped, "not a file that": []byte("# notes on the cluster\n")} {
		dir := filepath.Join(t.TempDir(), "new")
		if err := s.restoreInto(dir, bad); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("the folder was left behind: %v", err)
		}
	}
	s.stopMeta()
	if err := s.restoreInto(s.dir, backup); err == nil || !strings.Contains(err.Error(), "empty folder") {
		t.Errorf("restoring over a namespace gave %v", err)
	}
	s.startMeta()
	s.wantFile(c, "/second", data)
}

func TestObjectsThatStayNewerGiveAnError(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	c := s.dial()
	s.put(c, "/f", 100<<10, narrow)
	s.ok(errors.Join(c.Truncate(t.Context(), "/f", 50<<10), c.Close()))
	s.eventually("the cut", func() bool { return len(s.at("f").Child.Cuts) == 0 })
	n := s.at("f").Child
	n.Generation--
	s.edit(func(tx *files.Tx) error {
		s.db.Put(tx.Tx, tables.Inodes.Key(n.Ino), n)
		return nil
	})
	if _, err := s.dial().ReadFile(t.Context(), "/f"); !errors.Is(err, syscall.EIO) {
		t.Fatalf("got %v", err)
	}
}
