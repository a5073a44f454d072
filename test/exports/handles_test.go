package exports

import (
	"errors"
	"fmt"
	"io"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

var check = expect.NoError

func start(t *testing.T) (*cluster.Cluster, *cluster.Mount) {
	t.Helper()
	testenv.Root(t)
	testenv.FUSE(t)
	c := cluster.Start(t, cluster.Config{Servers: 1})
	return c, c.Mount()
}

func handleOf(t *testing.T, path string) unix.FileHandle {
	t.Helper()
	h, _, err := unix.NameToHandleAt(unix.AT_FDCWD, path, 0)
	check(t, err)
	return h
}

// newFile makes a file whose content is its path, with the folders above it.
func newFile(t *testing.T, m *cluster.Mount, dir, name string) unix.FileHandle {
	t.Helper()
	check(t, os.MkdirAll(m.Path(dir), 0o755))
	cluster.Put(t, m.Path(dir, name), []byte(dir+"/"+name))
	return handleOf(t, m.Path(dir, name))
}

// using calls use with the file that a handle leads to on a mount.
func using(m *cluster.Mount, h unix.FileHandle, flags int, use func(*os.File) error) error {
	root, err := os.Open(m.Dir)
	if err != nil {
		return err
	}
	defer root.Close()
	fd, err := unix.OpenByHandleAt(int(root.Fd()), h, flags|unix.O_CLOEXEC)
	if err != nil {
		return err
	}
	f := os.NewFile(uintptr(fd), "handle")
	return errors.Join(use(f), f.Close())
}

func tryOpen(m *cluster.Mount, h unix.FileHandle, flags int) error {
	return using(m, h, flags, func(*os.File) error { return nil })
}

func wantContent(t *testing.T, m *cluster.Mount, h unix.FileHandle, want string) {
	t.Helper()
	check(t, using(m, h, unix.O_RDONLY, func(f *os.File) error {
		got, err := io.ReadAll(f)
		return errors.Join(err, expect.SameBytes(got, []byte(want)))
	}))
}

// wantPath checks that the kernel has connected a folder to the root of the mount.
func wantPath(t *testing.T, m *cluster.Mount, h unix.FileHandle, want string) {
	t.Helper()
	check(t, using(m, h, unix.O_DIRECTORY, func(f *os.File) error {
		got, err := os.Readlink(fmt.Sprint("/proc/self/fd/", f.Fd()))
		expect.Equal(t, "the folder's path", got, m.Path(want))
		return err
	}))
}

func wantStale(t *testing.T, what string, m *cluster.Mount, h unix.FileHandle) {
	t.Helper()
	expect.Error(t, what, tryOpen(m, h, unix.O_RDONLY), unix.ESTALE)
}

func TestHandlesOutliveRenamesAndRemounts(t *testing.T) {
	c, a := start(t)
	file, removed := newFile(t, a, "x/y/z", "f"), newFile(t, a, "x/empty", "removed")
	check(t, os.Symlink("target", a.Path("link")))
	root, folder, empty, link := handleOf(t, a.Dir), handleOf(t, a.Path("x/y/z")), handleOf(t, a.Path("x/empty")), handleOf(t, a.Path("link"))
	b := c.Mount()
	wantContent(t, b, file, "x/y/z/f")
	wantPath(t, b, folder, "x/y/z")
	check(t, using(b, file, unix.O_WRONLY|unix.O_TRUNC, func(f *os.File) error {
		_, err := f.WriteString("new")
		return err
	}))
	expect.File(t, a.Path("x/y/z/f"), []byte("new"))

	// An open file keeps the inode in the cluster, but not for others to open.
	held := cluster.Open(t, a.Path("x/empty/removed"), os.O_RDONLY)
	check(t, errors.Join(os.Rename(a.Path("x/y/z/f"), a.Path("g")), os.Rename(a.Path("x/y"), a.Path("moved")), os.RemoveAll(a.Path("x/empty"))))
	wantContent(t, a, removed, "x/empty/removed")
	wantStale(t, "a removed file", b, removed)
	check(t, held.Close())
	wantContent(t, b, file, "new")

	a.Restart()
	wantContent(t, a, file, "new")
	wantPath(t, a, folder, "moved/z")
	wantPath(t, a, root, "")
	check(t, tryOpen(a, link, unix.O_PATH))
	wantStale(t, "a removed file", a, removed)
	wantStale(t, "a removed folder", a, empty)

	_, other := start(t)
	twin := newFile(t, other, "x/y/z", "f")
	expect.Equal(t, "the other cluster's node id", string(twin.Bytes()[:8]), string(file.Bytes()[:8]))
	wantStale(t, "the same number in another cluster", other, file)
}

func TestHandleOfACachedFileThatWasRemovedElsewhere(t *testing.T) {
	c, a := start(t)
	b := c.Mount()
	file := newFile(t, a, "d", "f")
	cluster.Open(t, a.Path("d/f"), os.O_RDONLY) // so the cluster keeps the inode
	cluster.Open(t, b.Path("d/f"), unix.O_PATH) // and so does the kernel of b
	check(t, os.Remove(a.Path("d/f")))
	cluster.Await(t, "the handle to go stale", func() bool { return errors.Is(tryOpen(b, file, unix.O_RDONLY), unix.ESTALE) })
}

func TestHandlesStayWithinASubfolder(t *testing.T) {
	c, all := start(t)
	inside, outside, leaving := newFile(t, all, "p/top/d/e", "f"), newFile(t, all, "p/other", "f"), newFile(t, all, "p/top/leaves", "f")
	unplaced := newFile(t, all, "p/other", "linked")
	check(t, errors.Join(os.Link(all.Path("p/other/linked"), all.Path("p/top/linked")), os.Remove(all.Path("p/top/linked"))))
	sub := c.Mount("--subfolder", "/p/top")
	wantContent(t, sub, inside, "p/top/d/e/f")
	wantPath(t, sub, handleOf(t, all.Path("p/top/d/e")), "d/e")
	wantStale(t, "a file outside", sub, outside)
	wantStale(t, "a file that once had a name inside", sub, unplaced)
	for _, dir := range []string{"p", "p/other", "p/top"} {
		wantStale(t, "the folder "+dir, sub, handleOf(t, all.Path(dir)))
	}
	wantPath(t, sub, handleOf(t, all.Dir), "")

	folder := handleOf(t, sub.Path("leaves"))
	cluster.Open(t, sub.Path("leaves/f"), unix.O_PATH) // so the kernel keeps both inodes
	check(t, os.Rename(all.Path("p/top/leaves"), all.Path("p/left")))
	wantStale(t, "a folder that was moved out", sub, folder)
	cluster.Await(t, "the file in it to go stale", func() bool { return errors.Is(tryOpen(sub, leaving, unix.O_RDONLY), unix.ESTALE) })
	check(t, os.Rename(all.Path("p/left"), all.Path("p/top/back")))
	wantContent(t, sub, leaving, "p/top/leaves/f")
}

func TestHandlesStayWithinAUsersRights(t *testing.T) {
	c, all := start(t)
	public, hidden, private := newFile(t, all, "open", "f"), newFile(t, all, "closed/inner", "f"), newFile(t, all, "open", "private")
	check(t, errors.Join(os.Chmod(all.Path("closed"), 0o700), os.Chmod(all.Path("open/private"), 0o600)))
	c.PFS("key", "issue", "--user", "4001", "--groups", "4001", c.Path("user.key"))
	user := c.Mount("--key", c.Path("user.key"))
	wantContent(t, user, public, "open/f")
	wantStale(t, "a file below a closed folder", user, hidden)
	wantStale(t, "a folder below it", user, handleOf(t, all.Path("closed/inner")))
	expect.Error(t, "reading a private file", tryOpen(user, private, unix.O_RDONLY), unix.EACCES)
	expect.Error(t, "writing another's file", tryOpen(user, public, unix.O_WRONLY), unix.EACCES)
}

func TestHandlesAfterARestore(t *testing.T) {
	c, a := start(t)
	kept := newFile(t, a, "d", "kept")
	c.PFS("backup", c.Path("backup"))
	later, laterFolder := newFile(t, a, "later", "f"), handleOf(t, a.Path("later"))
	c.Meta.Kill()
	check(t, os.RemoveAll(c.Meta.Dir))
	c.Meta.Args = append(c.Meta.Args, "--restore", c.Path("backup"))
	c.Meta.Start()
	c.Meta.AwaitOutput("the restore is complete")
	b := c.Mount()
	newFile(t, b, "later", "f")
	for _, m := range []*cluster.Mount{b, a} {
		wantContent(t, m, kept, "d/kept")
		cluster.Await(t, "the handles to go stale", func() bool {
			return errors.Is(tryOpen(m, later, unix.O_RDONLY), unix.ESTALE) && errors.Is(tryOpen(m, laterFolder, unix.O_RDONLY), unix.ESTALE)
		})
	}
}
