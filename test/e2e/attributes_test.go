package e2e

import (
	"fmt"
	"os"
	"slices"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
)

func TestTimesHaveNanoseconds(t *testing.T) {
	_, a, b := startTwo(t)
	times := []unix.Timespec{{Sec: -86400, Nsec: 1}, {Sec: 5_000_000_000, Nsec: 999_999_999}}
	for _, size := range []int{10, 2 * mib} {
		// As cp does, set them while writes are still buffered.
		name := fmt.Sprint(size)
		f := open(t, a.Path(name), os.O_CREATE|os.O_WRONLY)
		writeAt(t, f, noise(size), 0)
		check(t, unix.UtimesNano(a.Path(name), times))
		check(t, f.Close())
		st := lstat(t, b.Path(name))
		expect.Equal(t, "atime", st.Atim, times[0])
		expect.Equal(t, "mtime", st.Mtim, times[1])

		writeAt(t, open(t, a.Path(name), os.O_WRONLY), noise(1), 0)
		after := lstat(t, b.Path(name))
		if after.Ctim.Nano() <= st.Ctim.Nano() || after.Mtim.Sec > after.Ctim.Sec || after.Mtim.Nano() < st.Ctim.Nano() {
			t.Errorf("a write after %v left the mtime %v and the ctime %v", st.Ctim, after.Mtim, after.Ctim)
		}
	}
}

func TestXattrs(t *testing.T) {
	_, a, b := startTwo(t)
	put(t, a.Path("f"), nil)
	values := map[string][]byte{"user.empty": nil, "user.large": noise(64 * kib), "user.\xff": {0, 1}}
	for name, value := range values {
		expect.Error(t, "XATTR_REPLACE of nothing", unix.Setxattr(a.Path("f"), name, value, unix.XATTR_REPLACE), syscall.ENODATA)
		check(t, unix.Setxattr(a.Path("f"), name, value, unix.XATTR_CREATE))
		expect.Error(t, "XATTR_CREATE again", unix.Setxattr(b.Path("f"), name, value, unix.XATTR_CREATE), syscall.EEXIST)
		expect.Equal(t, name+" is kept", getXattr(t, b.Path("f"), name) == string(value), true)
	}
	_, err := unix.Getxattr(b.Path("f"), "user.large", make([]byte, 10))
	expect.Error(t, "a short buffer", err, syscall.ERANGE)
	check(t, unix.Removexattr(a.Path("f"), "user.large"))
	expect.Error(t, "removing it again", unix.Removexattr(b.Path("f"), "user.large"), syscall.ENODATA)
	if got := slices.Sorted(slices.Values(listXattrs(t, b.Path("f")))); !slices.Equal(got, []string{"user.empty", "user.\xff"}) {
		t.Errorf("the list is %q", got)
	}
}

func TestACLs(t *testing.T) {
	testenv.Root(t)
	setfacl, getfacl := testenv.Program(t, "setfacl"), testenv.Program(t, "getfacl")
	c, a, b := startTwo(t)
	reads := func(user int, name string) bool { return c.Try(as(t, user, "cat", b.Path(name))...).Status == 0 }

	check(t, os.WriteFile(a.Path("f"), noise(10), 0o600))
	expect.Equal(t, "reads without an entry", reads(nobody, "f"), false)
	c.Run(setfacl, "-m", fmt.Sprintf("u:%d:r", nobody), a.Path("f"))
	expect.Equal(t, "reads with an entry", reads(nobody, "f"), true)
	expect.Equal(t, "another user reads", reads(stranger, "f"), false)
	expect.Equal(t, "mode, which shows the mask", lstat(t, b.Path("f")).Mode&0o777, 0o640)
	check(t, os.Chmod(a.Path("f"), 0o600))
	expect.Equal(t, "reads after chmod has cleared the mask", reads(nobody, "f"), false)

	check(t, os.Mkdir(a.Path("d"), 0o755))
	c.Run(setfacl, "-d", "-m", fmt.Sprintf("u:%d:rwx,o::-", nobody), a.Path("d"))
	check(t, os.Mkdir(a.Path("d", "sub"), 0o777))
	check(t, os.WriteFile(a.Path("d", "sub", "f"), nil, 0o666))
	expect.Equal(t, "mode, with no umask under a default ACL", lstat(t, b.Path("d", "sub", "f")).Mode&0o777, 0o660)
	expect.Text(t, c.Run(getfacl, "-n", b.Path("d", "sub")), fmt.Sprintf("default:user:%d:rwx", nobody))
	expect.Equal(t, "reads with an inherited entry", reads(nobody, "d/sub/f"), true)
	expect.Equal(t, "another user reads", reads(stranger, "d/sub/f"), false)
}

func TestSetgidAndStickyFolders(t *testing.T) {
	testenv.Root(t)
	c, a, b := startTwo(t)
	const team = 4242
	check(t, os.Mkdir(a.Path("d"), 0o755))
	check(t, os.Chown(a.Path("d"), 0, team))
	check(t, unix.Chmod(a.Path("d"), unix.S_ISGID|unix.S_ISVTX|0o777))

	c.Run(as(t, nobody, "touch", a.Path("d", "f"))...)
	c.Run(as(t, nobody, "mkdir", a.Path("d", "sub"))...)
	for name, mode := range map[string]uint32{"f": 0o644, "sub": unix.S_ISGID | 0o755} {
		st := lstat(t, b.Path("d", name))
		expect.Equal(t, "owner, group and mode of "+name, [3]uint32{st.Uid, st.Gid, st.Mode & 0o7777}, [3]uint32{nobody, team, mode})
	}
	expect.Equal(t, "status of another's rm", c.Try(as(t, stranger, "rm", "-f", b.Path("d", "f"))...).Status, 1)
	expect.Equal(t, "status of another's mv", c.Try(as(t, stranger, "mv", b.Path("d", "f"), b.Path("d", "g"))...).Status, 1)
	c.Run(as(t, nobody, "rm", b.Path("d", "f"))...)
}

func TestAWriteClearsSetuid(t *testing.T) {
	testenv.Root(t)
	c, a, b := startTwo(t)
	put(t, a.Path("f"), noise(10))
	check(t, unix.Chmod(a.Path("f"), unix.S_ISUID|unix.S_ISGID|0o777))
	c.Run(as(t, nobody, "sh", "-c", `echo more >>"$0"`, a.Path("f"))...)
	expect.Equal(t, "mode", lstat(t, b.Path("f")).Mode&0o7777, 0o777)
}
