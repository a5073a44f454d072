package e2e

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

func TestLinks(t *testing.T) {
	_, a, b := startTwo(t)
	put(t, a.Path("f"), noise(mib))
	check(t, os.MkdirAll(a.Path("d", "sub"), 0o755))
	check(t, os.Link(a.Path("f"), a.Path("d", "hard")))
	expect.Equal(t, "inode of a hard link", lstat(t, b.Path("d", "hard")).Ino, lstat(t, b.Path("f")).Ino)
	expect.Equal(t, "links of a file", lstat(t, b.Path("f")).Nlink, 2)
	expect.Equal(t, "links of a folder", lstat(t, b.Path("d")).Nlink, 3)
	check(t, os.Remove(a.Path("f")))
	expect.Equal(t, "links after an unlink", lstat(t, b.Path("d", "hard")).Nlink, 1)

	check(t, os.Symlink("d/hard", a.Path("soft")))
	expect.File(t, b.Path("soft"), noise(mib))
	longest := strings.Repeat("\xff", 4095)
	check(t, os.Symlink(longest, a.Path("long")))
	target, err := os.Readlink(b.Path("long"))
	check(t, err)
	expect.Equal(t, "the longest target is kept", target == longest, true)
	expect.Equal(t, "size of a symbolic link", lstat(t, b.Path("long")).Size, 4095)
}

func TestSpecialFiles(t *testing.T) {
	c, a, b := startTwo(t)
	for name, kind := range map[string]uint32{"fifo": unix.S_IFIFO, "socket": unix.S_IFSOCK} {
		check(t, unix.Mknod(a.Path(name), kind|0o640, 0))
		expect.Equal(t, "mode of a "+name, lstat(t, b.Path(name)).Mode, kind|0o640)
	}
	expect.Equal(t, "what crossed the fifo", c.Run("sh", "-c", `echo hello >"$0" & cat "$0"`, b.Path("fifo")), "hello\n")

	testenv.Root(t)
	for name, kind := range map[string]uint32{"char": unix.S_IFCHR, "block": unix.S_IFBLK} {
		device := unix.Mkdev(4000, 70000)
		check(t, unix.Mknod(a.Path(name), kind|0o600, int(device)))
		st := lstat(t, b.Path(name))
		expect.Equal(t, "mode of a device", st.Mode, kind|0o600)
		expect.Equal(t, "number of a device", st.Rdev, device)
	}
}

func TestRenameFlags(t *testing.T) {
	_, a, b := startTwo(t)
	rename := func(from, to string, flags uint) error {
		return unix.Renameat2(unix.AT_FDCWD, a.Path(from), unix.AT_FDCWD, a.Path(to), flags)
	}
	check(t, os.MkdirAll(a.Path("parent", "d"), 0o755))
	put(t, a.Path("parent", "d", "inner"), noise(1))
	put(t, a.Path("f"), noise(2))
	put(t, b.Path("taken"), noise(3))

	expect.Error(t, "NOREPLACE onto a name", rename("f", "taken", unix.RENAME_NOREPLACE), syscall.EEXIST)
	check(t, rename("f", "free", unix.RENAME_NOREPLACE))
	wantMissing(t, b.Path("f"))
	expect.Error(t, "EXCHANGE with no name", rename("free", "f", unix.RENAME_EXCHANGE), syscall.ENOENT)
	check(t, rename("free", "parent/d", unix.RENAME_EXCHANGE))
	expect.File(t, b.Path("parent", "d"), noise(2))
	expect.File(t, b.Path("free", "inner"), noise(1))
	expect.File(t, b.Path("taken"), noise(3))
	expect.Equal(t, "links of the folder's old parent", lstat(t, b.Path("parent")).Nlink, 2)
	expect.Error(t, "replacing a folder that has entries", rename("free", "parent", 0), syscall.ENOTEMPTY)
}

func TestUnlinkedFileLivesUntilItsLastClose(t *testing.T) {
	c := start(t)
	c.PFS("trash", "set", "--keep", "off", "pfs:/")
	m := c.Mount()
	data := noise(8 * mib)
	f := open(t, m.Path("f"), os.O_CREATE|os.O_RDWR)
	writeAt(t, f, data[:4*mib], 0)
	check(t, os.Remove(m.Path("f")))
	writeAt(t, f, data[4*mib:], 4*mib)
	check(t, f.Sync())
	entries, err := os.ReadDir(m.Dir)
	check(t, err)
	expect.Equal(t, "entries", len(entries), 0)
	expect.File(t, fmt.Sprint("/proc/self/fd/", f.Fd()), data)
	expect.Equal(t, "a server holds its share", c.IO[0].DiskUsed() >= 2*mib, true)
	check(t, f.Close())
	cluster.Await(t, "the space to come back", func() bool { return c.IO[0].DiskUsed() < mib })
}

func TestTmpfileCanBeGivenAName(t *testing.T) {
	_, a, b := startTwo(t)
	f := open(t, a.Dir, unix.O_TMPFILE|os.O_WRONLY)
	writeAt(t, f, noise(2*mib), 0)
	entries, err := os.ReadDir(b.Dir)
	check(t, err)
	expect.Equal(t, "entries", len(entries), 0)
	check(t, unix.Linkat(unix.AT_FDCWD, fmt.Sprint("/proc/self/fd/", f.Fd()), unix.AT_FDCWD, a.Path("named"), unix.AT_SYMLINK_FOLLOW))
	check(t, f.Close())
	expect.File(t, b.Path("named"), noise(2*mib))
	expect.Equal(t, "links", lstat(t, b.Path("named")).Nlink, 1)
}

func TestNamesAreAnyBytes(t *testing.T) {
	_, a, b := startTwo(t)
	// The two spellings of é, and the two cases, are different names.
	names := []string{"\xff\xfe", "line\nbreak", " ", "...", `back\slash`, "\u00e9", "e\u0301", "A", "a", "\x01\x7f", strings.Repeat("n", 255)}
	for _, name := range names {
		put(t, a.Path(name), []byte(name))
	}
	listed, err := open(t, b.Dir, os.O_RDONLY).Readdirnames(0)
	check(t, err)
	if !slices.Equal(slices.Sorted(slices.Values(listed)), slices.Sorted(slices.Values(names))) {
		t.Errorf("listed %q, want %q", listed, names)
	}
	for _, name := range names {
		expect.File(t, b.Path(name), []byte(name))
	}
	expect.Error(t, "a name of 256 bytes", os.Mkdir(a.Path(strings.Repeat("n", 256)), 0o755), syscall.ENAMETOOLONG)
}

// readEntries lists a folder from an offset that an earlier entry gave.
func readEntries(t *testing.T, dir string, offset uint64) (entries []fuse.DirEntry) {
	t.Helper()
	f := open(t, dir, os.O_RDONLY)
	defer f.Close()
	_, err := unix.Seek(int(f.Fd()), int64(offset), io.SeekStart)
	check(t, err)
	for buf := make([]byte, 4*kib); ; {
		n, err := unix.ReadDirent(int(f.Fd()), buf)
		if errors.Is(err, syscall.EINTR) {
			continue
		}
		if check(t, err); n == 0 {
			return entries
		}
		for rest := buf[:n]; len(rest) > 0; {
			var e fuse.DirEntry
			rest = rest[e.Parse(rest):]
			entries = append(entries, e)
		}
	}
}

func TestInodeNumbersAndOffsetsAreStable(t *testing.T) {
	c := start(t)
	m := c.Mount()
	for i := range 300 {
		check(t, os.Symlink("target", m.Path(fmt.Sprint("name", i))))
	}
	before := readEntries(t, m.Dir, 0)
	expect.Equal(t, "entries, with . and ..", len(before), 302)
	done, rest := before[:150], before[150:]
	for _, e := range done[2:] {
		check(t, os.Remove(m.Path(e.Name)))
	}

	m.Stop()
	c.Meta.Restart()
	m.Start()
	if got := readEntries(t, m.Dir, done[len(done)-1].Off); !slices.Equal(got, rest) {
		t.Errorf("the listing went on with %v, want %v", got, rest)
	}
	expect.Equal(t, "inode number", lstat(t, m.Path(rest[0].Name)).Ino, rest[0].Ino)
	put(t, m.Path("new"), nil)
	ino := lstat(t, m.Path("new")).Ino
	expect.Equal(t, "a number is used again", slices.ContainsFunc(before, func(e fuse.DirEntry) bool { return e.Ino == ino }), false)
}
