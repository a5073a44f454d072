package libpfs

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

const throughNode = " through the node"

func TestLargeListsGoThroughTheNodeWhereTheyCan(t *testing.T) {
	r := start(t)
	expect.NoError(t, os.Mkdir(r.a.Path("d"), 0o755))
	f := r.a.Path("d", "f")
	expect.Equal(t, "the write", r.check(rake.args("write", f, 'x')...), rake.listed('x')+throughNode)
	expect.Equal(t, "another user's read", r.asUser("true", rake.args("read", f, 'x')), rake.listed('x')+throughNode)
	expect.Equal(t, "a write with a limit on sizes", r.asUser("ulimit -f 100000 && exec 3<>"+f, rake.args("write", "3", 'y')), rake.listed('y'))
	expect.Equal(t, "a read in a closed folder", r.asUser("exec 3<"+f+" && chmod 700 "+r.a.Path("d"), rake.args("read", "3", 'y')), rake.listed('y'))
	expect.Equal(t, "a read of a removed file", r.asUser("exec 3<"+f+" && rm -r "+r.a.Path("d"), rake.args("read", "3", 'y')), rake.listed('y'))
}

// nodeName asks a mount, with a probe.
func nodeName(t *testing.T, f *os.File) string {
	t.Helper()
	var frame [8184]byte
	binary.NativeEndian.PutUint16(frame[4:], 1)
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, f.Fd(), 0xdff870c2, uintptr(unsafe.Pointer(&frame))); errno != 0 {
		t.Fatal(errno)
	}
	return string(bytes.TrimRight(frame[48:], "\x00"))
}

func TestFileWithTheNodesNameIsNotTakenForIt(t *testing.T) {
	r := start(t)
	expect.NoError(t, os.Mkdir(r.Path("local"), 0o755))
	impostor := r.Path("local", nodeName(t, cluster.Open(t, r.a.Path("f"), os.O_RDWR|os.O_CREATE)))
	cluster.Put(t, impostor, nil)
	cluster.Put(t, r.Path("local", "f"), nil)
	testenv.Root(t)
	bound := []string{"unshare", "--mount", "sh", "-c", `mount --bind "$0" local/f && exec "$@"`, r.a.Path("f"), sanitized.path(t, "check")}
	expect.Equal(t, "the write", r.Run(slices.Concat(bound, rake.args("write", r.Path("local", "f"), 'x'))...), rake.listed('x'))
	expect.File(t, r.b.Path("f"), rake.over(nil, 'x'))
	expect.File(t, impostor, nil)
}

func TestNodeIsGoodForNothingElse(t *testing.T) {
	r := start(t)
	cluster.Put(t, r.a.Path("f"), []byte("kept"))
	file := cluster.Open(t, r.a.Path("f"), os.O_RDWR)
	path := r.a.Path(nodeName(t, file))
	node, other := int(cluster.Open(t, path, os.O_RDWR).Fd()), int(file.Fd())
	for name, call := range map[string]func() error{
		"read":      func() error { return errorOf(unix.Pread(node, make([]byte, 9), 0)) },
		"write":     func() error { return errorOf(unix.Pwrite(node, make([]byte, 9), 0)) },
		"sendfile":  func() error { return errorOf(unix.Sendfile(other, node, new(int64), 9)) },
		"copy from": func() error { return errorOf(unix.CopyFileRange(node, new(int64), other, new(int64), 9, 0)) },
		"copy to":   func() error { return errorOf(unix.CopyFileRange(other, new(int64), node, new(int64), 4, 0)) },
		"truncate":  func() error { return unix.Ftruncate(node, 0) },
		"O_TRUNC":   func() error { return errorOf(unix.Open(path, unix.O_WRONLY|unix.O_TRUNC, 0)) },
		"chmod":     func() error { return unix.Fchmod(node, 0) },
		"fsync":     func() error { return unix.Fsync(node) },
		"fallocate": func() error { return unix.Fallocate(node, 0, 0, 9) },
		"seek":      func() error { return errorOf(unix.Seek(node, 0, unix.SEEK_HOLE)) },
		"flock":     func() error { return unix.Flock(node, unix.LOCK_EX) },
		"lock":      func() error { return unix.FcntlFlock(uintptr(node), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}) },
		"getlk":     func() error { return unix.FcntlFlock(uintptr(node), unix.F_GETLK, &unix.Flock_t{Type: unix.F_WRLCK}) },
		"lsattr":    func() error { return errorOf(unix.IoctlGetInt(node, unix.FS_IOC_GETFLAGS)) },
		"setxattr":  func() error { return unix.Fsetxattr(node, "user.a", nil, 0) },
		"link":      func() error { return unix.Link(path, r.a.Path("link")) },
		"rename":    func() error { return unix.Rename(path, r.a.Path("f")) },
		"replace":   func() error { return unix.Rename(r.a.Path("f"), path) },
		"unlink":    func() error { return unix.Unlink(path) },
	} {
		// A handler that has panicked gives EIO.
		if err := call(); err == nil || errors.Is(err, syscall.EIO) {
			t.Errorf("%s gave %v", name, err)
		}
	}
	entries, err := os.ReadDir(r.a.Dir)
	expect.NoError(t, err)
	expect.Equal(t, "the number of names", len(entries), 1)
	expect.File(t, r.b.Path("f"), []byte("kept"))
}

func TestNoServerIsAskedAboutTheNode(t *testing.T) {
	r := start(t)
	path := r.a.Path(nodeName(t, cluster.Open(t, r.a.Path("f"), os.O_RDWR|os.O_CREATE)))
	var st unix.Statx_t
	expect.Error(t, "statx", unix.Statx(unix.AT_FDCWD, path, unix.AT_STATX_FORCE_SYNC, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &st), nil)
	expect.Equal(t, "the mode", st.Mode, unix.S_IFREG|0o666)
	expect.Error(t, "statfs", unix.Statfs(path, new(unix.Statfs_t)), nil)
	expect.Error(t, "listxattr", errorOf(unix.Listxattr(path, nil)), nil)
	expect.Error(t, "setxattr", unix.Setxattr(path, "user.pfs.layout", []byte("copies=2"), 0), syscall.EPERM)
	expect.Error(t, "removexattr", unix.Removexattr(path, "user.a"), syscall.EPERM)
	expect.Error(t, "link", unix.Link(path, r.a.Path("link")), syscall.EPERM)
}

func TestNodeCannotTakeThePlaceOfAFile(t *testing.T) {
	r := start(t)
	cluster.Put(t, r.a.Path("f"), []byte("kept"))
	name := nodeName(t, cluster.Open(t, r.a.Path("f"), os.O_RDONLY))
	cluster.Put(t, r.b.Path(name), []byte("hidden"))
	expect.Error(t, "the rename", unix.Rename(r.a.Path(name), r.a.Path("f")), syscall.EPERM)
	expect.File(t, r.b.Path("f"), []byte("kept"))
}

func TestNodeKeepsNoRemovedFolder(t *testing.T) {
	r := start(t)
	name := nodeName(t, cluster.Open(t, r.a.Path("f"), os.O_RDWR|os.O_CREATE))
	expect.NoError(t, os.Mkdir(r.a.Path("d"), 0o755))
	folder := cluster.Open(t, r.a.Path("d"), unix.O_PATH)
	look := func() error { return unix.Fstatat(int(folder.Fd()), name, new(unix.Stat_t), 0) }
	expect.NoError(t, look())
	expect.NoError(t, os.Remove(r.b.Path("d")))
	cluster.Await(t, "the node to leave the folder", func() bool { return errors.Is(look(), syscall.ENOENT) })
	expect.NoError(t, folder.Close())
	cluster.Await(t, "the folder to be deleted", func() bool {
		var status struct{ Inodes int }
		expect.NoError(t, json.Unmarshal([]byte(r.Status("--json")), &status))
		return status.Inodes == 2
	})
}

func TestListsCountAlikeByEitherCarrier(t *testing.T) {
	r := start(t)
	addr := r.FreeAddr()
	f := r.Mount("--metrics", addr).Path("f")
	expectCalls := func(want int) {
		t.Helper()
		reply, err := http.Get("http://" + addr + "/metrics")
		expect.NoError(t, err)
		defer reply.Body.Close()
		page, err := io.ReadAll(reply.Body)
		expect.NoError(t, err)
		expect.Text(t, string(page), fmt.Sprintf("pfs_mount_operation_duration_seconds_count{op=\"list\"} %d\n", want))
	}
	// Each of the two transfers is begun and then carried out, and the program ends with a probe.
	expect.Equal(t, "the write", r.check(rake.args("write", f, 'x')...), rake.listed('x')+throughNode)
	expectCalls(5)
	expect.Equal(t, "a write with a limit on sizes", r.asUser("ulimit -f 100000 && exec 3<>"+f, rake.args("write", "3", 'y')), rake.listed('y'))
	expectCalls(10)
}

func errorOf[T any](_ T, err error) error { return err }
