package cluster

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv"
)

// GiveDisk puts the server's folder on a disk of that many bytes, in memory. It
// must come before the server starts.
func (s *Server) GiveDisk(size int64) {
	s.box.t.Helper()
	testenv.Root(s.box.t)
	s.box.check(os.MkdirAll(s.Dir, 0o700))
	s.box.check(unix.Mount("tmpfs", s.Dir, "tmpfs", 0, fmt.Sprint("mode=700,size=", size)))
}

// FillDisk takes all the room on a disk from [Server.GiveDisk], as another program might.
func (s *Server) FillDisk() (free func()) {
	s.box.t.Helper()
	f, err := os.CreateTemp(s.Dir, "filler")
	s.box.check(err)
	defer f.Close()
	for off, step := int64(0), int64(8<<20); step >= 4<<10; {
		// A step that fails takes all the room and gives it back, which the server may see.
		var usage unix.Statfs_t
		s.box.check(unix.Fstatfs(int(f.Fd()), &usage))
		step = min(step, max(int64(usage.Bavail/2), 1)*usage.Bsize)
		if unix.Fallocate(int(f.Fd()), 0, off, step) == nil {
			off += step
		} else {
			step /= 2
		}
	}
	return func() { s.box.check(os.Remove(f.Name())) }
}

// LimitInodes gives a disk from [Server.GiveDisk] that many inodes.
func (s *Server) LimitInodes(count int) {
	s.box.t.Helper()
	s.box.check(unix.Mount("", s.Dir, "", unix.MS_REMOUNT, fmt.Sprint("nr_inodes=", count)))
}

// TakeInodes takes all the free inodes of the server's own disk, as another program might.
func (s *Server) TakeInodes() (free func()) {
	s.box.t.Helper()
	var usage unix.Statfs_t
	if s.box.check(unix.Statfs(s.Dir, &usage)); usage.Files == 0 || usage.Files > 1<<16 {
		s.box.t.Fatalf("%s is not on a disk of its own with few inodes", s.Dir)
	}
	var names []string
	for {
		f, err := os.CreateTemp(s.Dir, "filler")
		if errors.Is(err, unix.ENOSPC) {
			break
		}
		s.box.check(err)
		s.box.check(f.Close())
		names = append(names, f.Name())
	}
	return func() {
		for _, name := range names {
			s.box.check(os.Remove(name))
		}
	}
}

// DiskUsed returns the bytes of disk that the server's folder takes.
func (s *Server) DiskUsed() (total int64) {
	// Files come and go during the walk.
	_ = filepath.WalkDir(s.Dir, func(path string, entry fs.DirEntry, err error) error {
		var st unix.Stat_t
		if err == nil && !entry.IsDir() && unix.Lstat(path, &st) == nil {
			total += st.Blocks * 512
		}
		return nil
	})
	return total
}
