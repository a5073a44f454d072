package upgrade

import (
	"os"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv/expect"
)

func TestTheReleaseLowersTheCopiesOfSharedFolders(t *testing.T) {
	t.Parallel()
	s := startRelease(t, 2, "")
	for _, server := range append(s.metas, s.IO...) {
		s.today.run(server)
		server.Restart()
	}
	old := s.mount(s.old, "old")
	for name, mode := range map[string]uint32{"scratch": 0o1777, "lab": 0o775} {
		check(t, os.Mkdir(old.Path(name), 0o700))
		check(t, unix.Chmod(old.Path(name), mode))
		s.await(s.old, "layout", "set", "--copies", "2", "pfs:/"+name)
		s.pfs(s.old, "layout", "set", "--copies", "1", "pfs:/"+name)
		s.wantCopies(name, 1, 0)
		s.pfs(s.old, "layout", "set", "--copies", "2", old.Path(name))
	}

	// The kernel lets only the owner and root set the xattrs of a sticky folder.
	s.pfs(s.old, "layout", "set", "--copies", "1", old.Path("scratch"))
	s.wantCopies("scratch", 1, 0)
	expect.Error(t, "lowering them in a group's folder", unix.Setxattr(old.Path("lab"), "user.pfs.copies", []byte("1"), 0), syscall.EPERM)
	s.wantCopies("lab", 2, 0)
}
