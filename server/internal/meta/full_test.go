package meta

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/folder"
	"github.com/pfs/pfs/server/internal/meta/store"
)

// startOnSmallDisk returns a site whose metadata is on a disk of its own, and that disk.
func startOnSmallDisk(t *testing.T) (*site, string) {
	testenv.Root(t)
	s, disk := newSite(t), t.TempDir()
	if err := unix.Mount("tmpfs", disk, "tmpfs", 0, "size=32m"); err != nil {
		testenv.Missing(t, "needs to mount a tmpfs: "+err.Error())
	}
	t.Cleanup(func() { s.ok(unix.Unmount(disk, unix.MNT_DETACH)) })
	s.dir = filepath.Join(disk, "meta")
	s.startAll(1)
	return s, disk
}

func (s *site) wantNoGrowth(c *client.Client, existing string) {
	s.Helper()
	ctx := s.Context()
	for i, err := range []error{
		c.WriteFile(ctx, "/new", nil, 0o644), c.Mkdir(ctx, "/new", 0o755), c.Symlink(ctx, "x", "/new"), c.Link(ctx, existing, "/new"),
	} {
		if !errors.Is(err, syscall.ENOSPC) {
			s.Fatalf("call %d on a full disk gave %v", i, err)
		}
	}
}

func TestRemovingFreesADiskThatMetadataFilled(t *testing.T) {
	t.Parallel()
	s, _ := startOnSmallDisk(t)
	ctx, c := t.Context(), s.dial()
	inline := layout.Layout{InlineSize: 64 << 10}
	kept := s.put(c, "/kept", 60<<10, inline)
	for round := range 2 {
		s.ok(c.Mkdir(ctx, "/many", 0o755))
		count := 0
		for ; ; count++ {
			err := c.WriteFile(ctx, fmt.Sprint("/many/", count), randomBytes(60<<10), 0o644, client.WithLayout(inline))
			if errors.Is(err, syscall.ENOSPC) {
				break
			}
			s.ok(err)
		}
		t.Logf("round %d: %d files fitted", round, count)
		s.wantFile(c, "/kept", kept)
		s.ok(c.RemoveAll(ctx, "/many"))
		s.eventually("room", func() bool { return s.state().Inodes == 2 && !s.store.Full() })
	}
	s.wantClean()
}

// fillDisk takes what is free now, and so none of the reserve that is given up meanwhile.
func (s *site) fillDisk(disk string) (filler string) {
	var usage unix.Statfs_t
	s.ok(unix.Statfs(disk, &usage))
	filler = filepath.Join(disk, "filler")
	if err := os.WriteFile(filler, make([]byte, usage.Bavail*uint64(usage.Bsize)), 0o600); !errors.Is(err, syscall.ENOSPC) {
		s.ok(err)
	}
	return filler
}

func TestADiskWithNoRoomAtAllIsRefused(t *testing.T) {
	t.Parallel()
	s, disk := startOnSmallDisk(t)
	s.stopMeta()
	s.ok(os.Remove(filepath.Join(s.dir, "ballast")))
	filler := s.fillDisk(disk)
	f, err := folder.Open(s.dir, folder.Meta)
	s.ok(err)
	if _, err := store.OpenLocal(f, zap.NewNop()); err == nil || !strings.Contains(err.Error(), "is full") {
		t.Fatalf("opening the store gave %v", err)
	}
	s.ok(f.Close())
	s.ok(os.Remove(filler))
	s.startMeta()
}

func TestADiskThatOthersFilledStillServes(t *testing.T) {
	t.Parallel()
	s, disk := startOnSmallDisk(t)
	ctx, c := t.Context(), s.dial()
	kept := s.put(c, "/kept", 100, narrow)
	for _, name := range []string{"/cut", "/removed", "/rewritten"} {
		s.put(c, name, 100, narrow)
	}
	filler := s.fillDisk(disk)
	s.ok(errors.Join(c.Truncate(ctx, "/cut", 1), c.Remove(ctx, "/removed"), c.Rename(ctx, "/kept", "/moved")))
	s.wantNoGrowth(c, "/moved")
	s.ok(c.Close())

	s.stopMeta()
	s.startMeta()
	c = s.dial()
	s.wantNoGrowth(c, "/moved")
	s.wantFile(c, "/moved", kept)
	s.wantFile(c, "/rewritten", s.put(c, "/rewritten", 1000, narrow))
	if s.at("rewritten").Child.Inline {
		t.Error("a write went to the full disk")
	}
	s.ok(os.Remove(filler))
	s.eventually("room", func() bool { return !s.store.Full() })
	s.put(c, "/new", 1, narrow)
}

func TestAProgramThatGoesOnFillingTheDiskGetsOnlyAPartOfTheReserve(t *testing.T) {
	t.Parallel()
	s, disk := startOnSmallDisk(t)
	ctx, c := t.Context(), s.dial()
	s.put(c, "/0", 100, narrow)
	for round := range 2 {
		s.ok(os.Rename(s.fillDisk(disk), filepath.Join(disk, fmt.Sprint(round))))
		for i := round * 200; i < (round+1)*200; i++ { // which is more than the log has room for
			s.ok(c.Rename(ctx, fmt.Sprint("/", i), fmt.Sprint("/", i+1)))
		}
	}
}
