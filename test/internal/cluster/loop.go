package cluster

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv"
)

// Filesystems has the kinds that [Server.GiveFilesystem] makes.
var Filesystems = []string{"ext4", "xfs"}

// filesystemSize is a little over the least that mkfs.xfs takes.
const filesystemSize = 320 << 20

// A Filesystem is a real one on a loop device, mounted on a server's folder. The
// device goes with the last use of the mount.
type Filesystem struct {
	server *Server
	image  string
	// device is the loop device's number while the filesystem is mounted.
	device uint64
}

// GiveFilesystem puts the server's folder on a new filesystem of that kind, with further
// options for mkfs. It must come before the server starts.
func (s *Server) GiveFilesystem(kind string, options ...string) *Filesystem {
	t := s.box.t
	t.Helper()
	testenv.Root(t)
	testenv.Loop(t, kind)
	testenv.Program(t, "xfs_io")
	f := &Filesystem{server: s, image: s.Dir + ".img"}
	s.box.check(errors.Join(os.MkdirAll(s.Dir, 0o700), os.WriteFile(f.image, nil, 0o600), os.Truncate(f.image, filesystemSize)))
	mkfs := []string{testenv.Program(t, "mkfs."+kind), "-q"}
	if kind == "ext4" {
		// So small a disk would get blocks of 1 KiB, and room that only root may use.
		mkfs = append(mkfs, "-b", "4096", "-m", "0")
	}
	s.box.Run(slices.Concat(mkfs, options, []string{f.image})...)
	f.Mount()
	s.box.check(os.RemoveAll(s.Dir + "/lost+found"))
	return f
}

// Mount mounts the filesystem, once nothing uses its last mount. Sooner, it would
// get that mount's cache back.
func (f *Filesystem) Mount() {
	box := f.server.box
	box.t.Helper()
	Await(box.t, "the last mount of "+f.image+" to end", func() bool {
		backing, _ := os.ReadFile(fmt.Sprintf("/sys/dev/block/%d:%d/loop/backing_file", unix.Major(f.device), unix.Minor(f.device)))
		return strings.TrimSpace(string(backing)) != f.image
	})
	box.Run("mount", "-o", "loop", f.image, f.server.Dir)
	f.device = f.deviceNow()
}

// Unmount is umount -l: whoever has something open there can go on using it.
func (f *Filesystem) Unmount() {
	f.server.box.t.Helper()
	f.server.box.check(unix.Unmount(f.point(), unix.MNT_DETACH))
}

// Drop is a disk that goes away: what was not synced is lost, and every call fails
// until the filesystem is mounted again.
func (f *Filesystem) Drop() {
	f.server.box.t.Helper()
	f.server.box.Run("xfs_io", "-x", "-c", "shutdown", f.point())
}

// Freeze makes every write wait, until Thaw or the end of the test.
func (f *Filesystem) Freeze() {
	box := f.server.box
	box.t.Helper()
	root, err := os.Open(f.point())
	box.check(err)
	box.mu.Lock()
	defer box.mu.Unlock()
	box.frozen[f] = root
	box.check(unix.IoctlSetInt(int(root.Fd()), freezeRequest, 0))
}

// Thaw lets the writes go on.
func (f *Filesystem) Thaw() {
	box := f.server.box
	box.t.Helper()
	box.mu.Lock()
	defer box.mu.Unlock()
	box.check(box.thaw(f))
}

// FIFREEZE and FITHAW of linux/fs.h. No process is started for them, since a
// sandbox must thaw even when nothing more may start.
const (
	freezeRequest = 0xc0045877
	thawRequest   = 0xc0045878
)

// thaw needs s.mu.
func (s *Sandbox) thaw(f *Filesystem) error {
	root := s.frozen[f]
	delete(s.frozen, f)
	return errors.Join(unix.IoctlSetInt(int(root.Fd()), thawRequest, 0), root.Close())
}

// thawAll needs s.mu. Not even SIGKILL ends a process that waits for a frozen disk.
func (s *Sandbox) thawAll() {
	for f := range s.frozen {
		if err := s.thaw(f); err != nil {
			s.t.Errorf("thawing %s: %v", f.image, err)
		}
	}
}

// point returns the mount point, and ends the test if the filesystem is not there:
// what was meant for it would hit the machine's own disk.
func (f *Filesystem) point() string {
	f.server.box.t.Helper()
	if f.deviceNow() != f.device {
		f.server.box.t.Fatalf("%s is not mounted", f.image)
	}
	return f.server.Dir
}

// deviceNow asks the mount table, since a filesystem that has dropped answers no stat.
func (f *Filesystem) deviceNow() uint64 {
	box := f.server.box
	box.t.Helper()
	mounts, err := mountinfo.GetMounts(mountinfo.SingleEntryFilter(f.server.Dir))
	if box.check(err); len(mounts) == 0 {
		box.t.Fatalf("nothing is mounted on %s", f.server.Dir)
	}
	return unix.Mkdev(uint32(mounts[0].Major), uint32(mounts[0].Minor))
}
