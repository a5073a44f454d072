package linux

import (
	"encoding/json"
	"errors"
	"os"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

func awaitInodes(t *testing.T, c *cluster.Cluster, want int) {
	t.Helper()
	cluster.Await(t, "the unused inodes to be deleted", func() bool {
		var status struct{ Inodes int }
		check(t, json.Unmarshal([]byte(c.Status("--json")), &status))
		return status.Inodes == want
	})
}

func TestWhatIsInUseOutlivesItsRemovalByAnotherClient(t *testing.T) {
	c, a, b := startTwo(t)
	c.PFS("trash", "set", "--keep", "off", "pfs:/")
	ctx := t.Context()
	for _, name := range []string{"open", "closed first", "working", "moved", "replaced", "replacement", "api", "unused/deep"} {
		check(t, os.MkdirAll(a.Path(name), 0o755))
	}
	check(t, unix.Mkfifo(a.Path("fifo"), 0o644))
	put(t, a.Path("unused/deep/f"), nil)
	// Like a working folder, a descriptor with O_PATH is one that the mount never hears of.
	held := map[string]*os.File{"open": open(t, a.Path("open"), 0), "closed first": open(t, a.Path("closed first"), 0), "fifo": open(t, a.Path("fifo"), os.O_RDWR)}
	for _, name := range []string{"working", "moved", "replaced"} {
		held[name] = open(t, a.Path(name), unix.O_PATH)
	}
	api, err := c.Dial().Open(ctx, "/api")
	check(t, err)

	check(t, errors.Join(os.Rename(b.Path("moved"), b.Path("elsewhere")), unix.Rename(b.Path("replacement"), b.Path("replaced"))))
	for _, name := range []string{"open", "closed first", "working", "elsewhere", "replaced", "api", "fifo", "unused"} {
		check(t, os.RemoveAll(b.Path(name)))
	}
	awaitInodes(t, c, 1+len(held)+1)

	for name, f := range held {
		var st unix.Stat_t
		check(t, unix.Fchownat(int(f.Fd()), "", os.Getuid(), -1, unix.AT_EMPTY_PATH))
		check(t, unix.Fstat(int(f.Fd()), &st))
		expect.Equal(t, "the links of "+name, st.Nlink, 0)
	}
	fd := int(held["open"].Fd())
	check(t, errors.Join(unix.Fchmod(fd, 0o700), unix.Fsetxattr(fd, "user.k", []byte("v"), 0), api.Chtimes(time.Now(), time.Now())))
	expect.Error(t, "a listing", errorOf(held["open"].ReadDir(0)), syscall.ENOENT)
	expect.Error(t, "a listing in the Go API", errorOf(api.ReadDir(0)), syscall.ENOENT)

	delete(held, "open")
	for _, f := range held {
		check(t, f.Close())
	}
	check(t, api.Close())
	awaitInodes(t, c, 2)
	expect.Error(t, "a new entry", unix.Mkdirat(fd, "new", 0o755), syscall.ENOENT)
}

func TestAFailedLookupDoesNotKeepARemovedFolder(t *testing.T) {
	c, a, b := startTwo(t)
	check(t, os.Mkdir(a.Path("d"), 0o755))
	folder := open(t, a.Path("d"), unix.O_PATH)
	check(t, os.Remove(b.Path("d")))
	fd := int(folder.Fd())
	expect.Error(t, "a lookup", unix.Fstatat(fd, "missing", new(unix.Stat_t), 0), syscall.ENOENT)
	expect.Error(t, "a new file", errorOf(unix.Openat(fd, "new", os.O_CREATE|os.O_WRONLY, 0o644)), syscall.ENOENT)
	check(t, folder.Close())
	awaitInodes(t, c, 1)
}
