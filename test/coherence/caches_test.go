package coherence

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

// Each scene looks on one mount first, so that its caches are warm, then makes a
// change on the other, and looks again at once.
func TestChangesShowAtOnce(t *testing.T) {
	play(t,
		scene{"names", namesComeAndGo},
		scene{"attributes", attributesFollow},
		scene{"xattrs", xattrsFollow},
		scene{"permissions", permissionsFollow},
		scene{"rewrite", reopeningShowsRewrite},
		scene{"replace", replacingByRename},
		scene{"moved folder", movedFolderTakesItsNames},
		scene{"busy old parent", folderLeavesABusyParent},
		scene{"open reader", openReaderSeesWrites},
		scene{"buffered", truncationDiscardsBufferedWrites},
		scene{"mapping", mappingIsWrittenBack},
	)
}

func namesComeAndGo(t *testing.T, a, b folder) {
	for range rounds(30) {
		expect.Error(t, "stat", errorOf(os.Stat(b.at("f"))), fs.ErrNotExist)
		wantNames(t, b)
		put(t, a.at("f"), nil)
		stat(t, b.at("f"))
		wantNames(t, b, "f")
		check(t, os.Link(a.at("f"), a.at("g")))
		expect.Equal(t, "links", stat(t, b.at("f")).Nlink, 2)
		check(t, os.Remove(a.at("f")))
		expect.Equal(t, "links", stat(t, b.at("g")).Nlink, 1)
		check(t, os.Remove(a.at("g")))
	}
}

func attributesFollow(t *testing.T, a, b folder) {
	put(t, a.at("f"), nil)
	for i := range rounds(30) {
		times := []unix.Timespec{{Sec: int64(i)}, {Sec: int64(i), Nsec: 7}}
		check(t, errors.Join(os.Chmod(a.at("f"), fs.FileMode(0o600+i)), os.Truncate(a.at("f"), int64(i*100_001)), unix.UtimesNano(a.at("f"), times)))
		for range 4 { // the kernel is not let to cache the first answers
			st := stat(t, b.at("f"))
			expect.Equal(t, "mode", int(st.Mode&0o777), 0o600+i)
			expect.Equal(t, "size", st.Size, int64(i*100_001))
			expect.Equal(t, "mtime", st.Mtim, times[1])
		}
	}
}

func xattrsFollow(t *testing.T, a, b folder) {
	put(t, a.at("f"), nil)
	buf := make([]byte, 64)
	for i := range rounds(20) {
		expect.Error(t, "getxattr", errorOf(unix.Getxattr(b.at("f"), "user.k", buf)), unix.ENODATA)
		for _, value := range []string{"first", strconv.Itoa(i)} {
			check(t, unix.Setxattr(a.at("f"), "user.k", []byte(value), 0))
			n, err := unix.Getxattr(b.at("f"), "user.k", buf)
			check(t, err)
			expect.Equal(t, "value", string(buf[:n]), value)
		}
		check(t, unix.Removexattr(a.at("f"), "user.k"))
	}
}

func permissionsFollow(t *testing.T, a, b folder) {
	testenv.Root(t)
	const stranger = 4321
	setfacl := testenv.Program(t, "setfacl")
	put(t, a.at("f"), nil)
	wantReadable := func(after string, want bool) {
		t.Helper()
		cat := exec.Command("cat", b.at("f"), b.at("f"), b.at("f"))
		cat.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: stranger, Gid: stranger}}
		expect.Equal(t, "readable after "+after, cat.Run() == nil, want)
	}
	for range rounds(4) {
		check(t, os.Chmod(a.at("f"), 0o644))
		wantReadable("chmod 644", true)
		check(t, os.Chmod(string(a), 0o700))
		wantReadable("closing its folder", false)
		check(t, errors.Join(os.Chmod(string(a), 0o755), os.Chmod(a.at("f"), 0o640)))
		wantReadable("chmod 640", false)
		// The mode stays as it is, so only the ACL tells these apart.
		check(t, exec.Command(setfacl, "-m", fmt.Sprintf("u:%d:r", stranger), a.at("f")).Run())
		wantReadable("an ACL's grant", true)
		check(t, exec.Command(setfacl, "-x", fmt.Sprintf("u:%d", stranger), a.at("f")).Run())
		wantReadable("the grant's removal", false)
	}
}

func reopeningShowsRewrite(t *testing.T, a, b folder) {
	for i := range rounds(24) {
		data := fill(i, []int{7, 7, 2 * mib, 2 * mib}[i%4])
		put(t, a.at("f"), data)
		// With size and mtime as before, the kernel would keep its pages.
		check(t, unix.UtimesNano(a.at("f"), make([]unix.Timespec, 2)))
		expect.File(t, b.at("f"), data)
	}
}

func replacingByRename(t *testing.T, a, b folder) {
	for i := range rounds(30) {
		put(t, a.at("new"), fill(i, 9))
		check(t, os.Rename(a.at("new"), a.at("latest")))
		expect.File(t, b.at("latest"), fill(i, 9))
	}
}

func movedFolderTakesItsNames(t *testing.T, a, b folder) {
	check(t, os.MkdirAll(a.at("0/sub"), 0o755))
	put(t, a.at("0/sub/f"), []byte("x"))
	for i := range rounds(20) {
		from, to := strconv.Itoa(i), strconv.Itoa(i+1)
		expect.File(t, b.at(from+"/sub/f"), []byte("x"))
		check(t, os.Rename(a.at(from), a.at(to)))
		expect.Error(t, "the old path", errorOf(os.Stat(b.at(from+"/sub/f"))), fs.ErrNotExist)
	}
}

func folderLeavesABusyParent(t *testing.T, a, b folder) {
	check(t, errors.Join(os.Mkdir(a.at("in"), 0o755), os.Mkdir(a.at("done"), 0o755)))
	during(t, repeat(rounds(20), func(i int) error {
		from, to := fmt.Sprint("in/", i), fmt.Sprint("done/", i)
		return errors.Join(os.Mkdir(b.at(from), 0o755), os.Rename(a.at(from), a.at(to)), errorOf(os.Stat(b.at(to))))
	}), func() error { return errors.Join(os.Mkdir(b.at("in/busy"), 0o755), unix.Rmdir(b.at("in/busy"))) })
}

func openReaderSeesWrites(t *testing.T, a, b folder) {
	put(t, a.at("f"), fill(0, 3*mib))
	readers := []*os.File{open(t, b.at("f"), os.O_RDONLY), open(t, a.at("f"), os.O_RDONLY)}
	for _, reader := range readers {
		wantAt(t, reader, 0, fill(0, 3*mib))
	}
	writer := open(t, a.at("f"), os.O_WRONLY)
	for i := range rounds(30) {
		check(t, errorOf(writer.WriteAt(fill(i+1, 10), mib-5)))
		for _, reader := range readers {
			wantAt(t, reader, mib-5, fill(i+1, 10))
		}
	}
}

func truncationDiscardsBufferedWrites(t *testing.T, a, b folder) {
	f := open(t, a.at("f"), os.O_CREATE|os.O_RDWR)
	check(t, errorOf(f.Write(fill(1, 3*mib-1))))
	check(t, errors.Join(os.Truncate(b.at("f"), 0), os.Truncate(b.at("f"), 3*mib), f.Close()))
	expect.File(t, a.at("f"), fill(0, 3*mib))
	expect.File(t, b.at("f"), fill(0, 3*mib))
}

// The kernel holds dirty pages back during a truncation, while a recall waits
// for them to be written.
func mappingIsWrittenBack(t *testing.T, a, b folder) {
	const size = 64 * kib
	put(t, a.at("f"), fill(0, size))
	f, reader := open(t, a.at("f"), os.O_RDWR), open(t, b.at("f"), os.O_RDONLY)
	mapped, err := unix.Mmap(int(f.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	check(t, err)
	defer func() { check(t, unix.Munmap(mapped)) }()
	// The stores are made by the kernel, since a goroutine that waits in a page
	// fault would hold up the garbage collector, and so the other one.
	local := t.TempDir() + "/source"
	put(t, local, pattern(0, size+256))
	source, n := open(t, local, os.O_RDONLY), rounds(100)
	during(t, repeat(n, func(i int) error {
		return errors.Join(errorOf(source.ReadAt(mapped, int64(i+1))), f.Truncate(size))
	}), func() error { return errorOf(reader.Stat()) })
	check(t, errorOf(source.ReadAt(mapped, 0)))
	expect.File(t, b.at("f"), pattern(0, size))
}

func TestRereadingComesFromThePageCache(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	c := start(t, cluster.Config{})
	a, b := c.Mount(), c.Mount()
	want := pattern(0, 8*mib)
	put(t, a.Path("f"), want)
	// For a moment after a file was taken from its writer, it is read uncached.
	cluster.Await(t, "a read that passes no data through pfsmount", func() bool {
		before := b.Number("io", "wchar") // which counts replies to the kernel too
		expect.File(t, b.Path("f"), want)
		return b.Number("io", "wchar")-before < 64*kib
	})
	for _, server := range c.IO {
		server.Kill()
	}
	expect.File(t, b.Path("f"), want)
}
