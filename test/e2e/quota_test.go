package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

func TestFolderQuotaInAMount(t *testing.T) {
	c, a, b := startTwo(t)
	check(t, os.MkdirAll(a.Path("project", "run"), 0o755))
	put(t, a.Path("project", "run", "old"), noise(mib))
	put(t, a.Path("outside"), noise(mib))
	c.PFS("quota", "set", "--bytes", "4M", "--files", "1k", a.Path("project"))
	c.PFS("quota", "set", "--bytes", "1T", "--files", "10", "pfs:/project/run")
	var st unix.Statfs_t
	check(t, unix.Statfs(b.Path("project", "run"), &st))
	expect.Equal(t, "df", fmt.Sprint(st.Blocks*4096, st.Bavail*4096, st.Files, st.Ffree), fmt.Sprint(4*mib, 3*mib, 10, 8))
	if check(t, unix.Statfs(b.Path(), &st)); st.Blocks*4096 <= 4*mib {
		t.Errorf("the root has %d blocks", st.Blocks)
	}

	expect.Error(t, "rename", os.Rename(b.Path("outside"), b.Path("project", "moved")), syscall.EXDEV)
	expect.Error(t, "link", os.Link(b.Path("outside"), b.Path("project", "moved")), syscall.EXDEV)
	c.Run("mv", b.Path("outside"), b.Path("project", "moved"))
	f := open(t, b.Path("project", "new"), os.O_RDWR|os.O_CREATE)
	expect.Error(t, "fallocate", unix.Fallocate(int(f.Fd()), 0, 0, 3*mib), syscall.EDQUOT)
	written, err := f.Write(noise(8 * mib))
	expect.Error(t, "write", err, syscall.EDQUOT)
	if written <= mib || written > 2*mib {
		t.Errorf("%d bytes were written", written)
	}
	writeAt(t, f, noise(8 * mib)[:written], 0)
	check(t, f.Close())
	expect.File(t, a.Path("project", "new"), noise(8 * mib)[:written])
	check(t, os.Remove(b.Path("project", "new")))
	put(t, b.Path("project", "next"), noise(mib))

	sparse := open(t, b.Path("project", "sparse"), os.O_RDWR|os.O_CREATE)
	check(t, sparse.Truncate(4*mib))
	pages, err := unix.Mmap(int(sparse.Fd()), 0, 4*mib, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	check(t, err)
	copy(pages, noise(4*mib))
	expect.Error(t, "msync", unix.Msync(pages, unix.MS_SYNC), syscall.EDQUOT)
	check(t, unix.Munmap(pages))

	c.PFS("quota", "clear", "pfs:/project")
	put(t, b.Path("project", "next"), noise(8*mib))
	check(t, os.Rename(b.Path("project", "next"), b.Path("next")))
}

func TestGroupQuotasAndTheCallersDf(t *testing.T) {
	c, a, b := startTwo(t)
	const user, other, team = 1001, 1002, 500
	check(t, os.Chmod(a.Path(), 0o777))
	check(t, os.Mkdir(a.Path("team"), 0o755))
	check(t, os.Chown(a.Path("team"), 0, team))
	check(t, os.Chmod(a.Path("team"), 0o777|os.ModeSetgid))
	c.PFS("quota", "set", "--default-usr", "-b", "6M", "-B", "8M", "-I", "100")
	c.PFS("quota", "set", "--user", fmt.Sprint(other), "-B", "16M")
	c.PFS("quota", "set", "--group", fmt.Sprint(team), "-B", "2M")
	df := func(uid int, dir string) string {
		out := c.Run(as(t, uid, "df", "--block-size=1M", "--output=size,used,itotal", dir)...)
		return strings.Join(strings.Fields(out)[3:], " ")
	}
	dd := func(path, count string) []string {
		return as(t, user, "dd", "if=/dev/zero", "of="+path, "bs=1M", "count="+count)
	}

	c.Run(dd(b.Path("team", "data"), "1")...)
	expect.Equal(t, "df under the default", df(user, b.Path()), "6 1 100")
	expect.Equal(t, "df of another user", df(other, b.Path()), "16 0 100")
	expect.Equal(t, "df in a setgid folder", df(other, b.Path("team")), "2 1 100")
	expect.Text(t, c.Try(dd(b.Path("team", "more"), "2")...).Stderr, "Disk quota exceeded")
	expect.Text(t, c.Try(dd(b.Path("own"), "9")...).Stderr, "Disk quota exceeded")

	f := open(t, a.Path("open"), os.O_RDWR|os.O_CREATE)
	writeAt(t, f, noise(mib), 0)
	expect.Error(t, "a chgrp of an open file", f.Chown(-1, team), syscall.EDQUOT)
	check(t, os.Chown(a.Path("team", "data"), -1, 0))
	check(t, os.Remove(a.Path("team", "more")))
	check(t, f.Chown(-1, team))
	check(t, f.Close())
	cluster.Await(t, "df to show only the file that has joined the group", func() bool { return df(other, b.Path("team")) == "2 1 100" })
}
