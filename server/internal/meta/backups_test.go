package meta

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/backup"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/meta/files"
)

// awaitKept waits until just these servers hold the log, and have all of it. The whole site
// is on one disk, so it asks as if each server had its own.
func (s *site) awaitKept(keepers ...uint32) {
	s.Helper()
	s.eventually(fmt.Sprint("the log to be on servers ", keepers), func() bool {
		log := s.shipper.Status(0, func(uint32) bool { return false })
		return slices.Equal(log.Keepers, keepers) && log.AtRisk == 0
	})
}

func (io *siteIO) backups() []string {
	kept, _ := filepath.Glob(filepath.Join(io.dir, backup.Folder, "metadata-*"))
	return kept
}

// restoreFrom is restore for a path, as --restore takes it.
func (s *site) restoreFrom(path string, withLog bool) {
	s.stopMeta()
	from, err := backup.Open(s.Context(), path, withLog)
	s.ok(err)
	defer from.Close()
	s.dir = s.TempDir()
	s.ok(s.restoreImage(s.dir, from.Image))
	s.startMeta()
}

func TestLogGoesToTwoDomainsAndOutlivesRestarts(t *testing.T) {
	t.Parallel()
	s := startSite(t, 0)
	for _, domain := range []string{"a", "a", "b"} {
		s.addIO(domain)
	}
	c := s.dial()
	if log := s.state().MetadataLog; !log.Unused || len(s.io[0].backups()) > 0 {
		t.Fatalf("an empty namespace has the log %v", log)
	}
	first := s.put(c, "/first", 100, narrow)
	s.awaitKept(1, 3)
	s.whileStopped(func() {})
	second := s.put(c, "/second", 100, narrow)
	s.awaitKept(1, 3)
	if len(s.io[0].backups()) != 1 || len(s.io[1].backups()) != 0 || len(s.io[2].backups()) != 1 || s.state().BackupTime == 0 {
		t.Fatalf("the servers keep %q, %q and %q", s.io[0].backups(), s.io[1].backups(), s.io[2].backups())
	}

	_, err := rpc.Call(t.Context(), s.pool(), wire.Drain, &wire.DrainRequest{Server: 1})
	s.ok(err)
	s.awaitKept(2, 3)
	// A clean stop sends what is left.
	last := s.put(c, "/last", 100, narrow)
	s.restoreFrom(s.io[1].dir, true)
	s.awaitUp(3)
	fresh := s.dial()
	for name, data := range map[string][]byte{"/first": first, "/second": second, "/last": last} {
		s.wantFile(fresh, name, data)
	}
	s.wantClean()
	s.awaitKept(2, 3)
	if kept := s.io[2].backups(); len(kept) != 2 {
		t.Errorf("after a restore, want a new backup beside the old one, and got %q", kept)
	}
}

func TestRestoreDeletesOnlyWhatTheLogShowsAsRemoved(t *testing.T) {
	t.Parallel()
	s := startSite(t, 2)
	s.turnOffTrash()
	ctx, c := t.Context(), s.dial()
	onSecond := layout.Layout{Servers: []layout.ServerID{2}}
	inos := map[string]uint64{}
	for _, name := range []string{"held", "queued", "unnamed"} {
		s.put(c, "/"+name, 100<<10, onSecond)
		inos[name] = s.at(name).Child.Ino
	}
	for _, name := range []string{"/held", "/unnamed"} {
		_, err := c.Open(ctx, name)
		s.ok(err)
	}
	s.io[1].stop()
	s.ok(errors.Join(c.Remove(ctx, "/held"), c.Remove(ctx, "/queued"), c.Remove(ctx, "/unnamed")))
	s.edit(func(tx *files.Tx) error { // as by O_TMPFILE, so it may yet be linked
		n, err := tx.Inodes.Get(inos["unnamed"])
		if err == nil {
			n.Unnamed = true
			tx.Inodes.Save(n)
		}
		return err
	})
	s.eventually("the unheld file to be deleted", func() bool { return s.state().Inodes == 3 })
	s.awaitKept(1)

	s.restoreFrom(s.io[0].dir, true)
	s.launchIO(s.io[1])()
	s.eventually("the removed files' objects to go", func() bool { return len(s.objectFiles(inos["held"]))+len(s.objectFiles(inos["queued"])) == 0 })
	s.wantFsck(&wire.FsckRequest{}, fmt.Sprint("UNREACHABLE inode ", inos["unnamed"]))
	if len(s.objectFiles(inos["unnamed"])) != 1 {
		t.Error("a file that may have been linked has lost its object")
	}
}

func TestKeeperWhoseFilesAreRemovedGetsNewOnes(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	c := s.dial()
	s.put(c, "/first", 100, narrow)
	s.awaitKept(1)
	s.ok(os.RemoveAll(filepath.Join(s.io[0].dir, backup.Folder)))
	s.put(c, "/second", 100, narrow)
	s.awaitKept(1)
	from, err := backup.Open(t.Context(), s.io[0].dir, true)
	s.ok(err)
	defer from.Close()
	_, err = backup.NewTree(from.Image).Find("/second")
	s.ok(err)
}

func TestBackupByHandCountsInStatus(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	c := s.dial()
	s.put(c, "/f", 100, narrow)
	s.awaitKept(1)
	s.io[0].stop()
	s.ok(c.Mkdir(t.Context(), "/lonely", 0o755))
	s.eventually("the change to be at risk", func() bool {
		log := s.state().MetadataLog
		return len(log.Keepers) == 0 && log.AtRisk > int64(300*time.Millisecond)
	})
	began := time.Now()
	_, err := rpc.Call(t.Context(), s.pool(), wire.NoteBackup, &wire.BackupNote{})
	s.ok(err)
	if status := s.state(); status.BackupTime < began.UnixNano() || status.MetadataLog.AtRisk > int64(time.Since(began)) {
		t.Errorf("after a backup at %d, status has %d and %v", began.UnixNano(), status.BackupTime, status.MetadataLog)
	}
}

// The keepers here share the metadata's disk, so their backups protect nothing.
func TestBackupByHandCountsAfterALaterOneOnTheSameDisk(t *testing.T) {
	t.Parallel()
	now := time.Now()
	reply := &wire.StatusReply{BackupTime: now.UnixNano(), MetadataLog: &wire.MetadataLog{AtRisk: int64(time.Hour)}}
	countManualBackup(reply, now.Add(-time.Minute).UnixNano(), now)
	if risk := time.Duration(reply.MetadataLog.AtRisk); risk != time.Minute {
		t.Errorf("a minute after a backup by hand, the changes of %v are at risk", risk)
	}
}
