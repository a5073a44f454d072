package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

func fromJSON[T any](t *testing.T, text string) (value T) {
	t.Helper()
	check(t, json.Unmarshal([]byte(text), &value))
	return value
}

type quotaReport struct {
	Quotas []struct {
		Folder       string
		Bytes, Files int64
		MaxBytes     int64 `json:"max_bytes"`
		MaxFiles     int64 `json:"max_files"`
	}
}

func TestFolderQuotaInAMount(t *testing.T) {
	c, a, b := startTwo(t)
	check(t, os.MkdirAll(a.Path("project", "run"), 0o755))
	put(t, a.Path("project", "run", "old"), noise(mib))
	put(t, a.Path("outside"), noise(mib))
	set := fromJSON[quotaReport](t, c.PFS("quota", "set", "--json", "--bytes", " 4 MiB\n", "--files", "1k", a.Path("project"))).Quotas[0]
	if set.Folder != "/project" || set.Bytes != mib || set.Files != 3 || set.MaxBytes != 4*mib || set.MaxFiles != 1000 {
		t.Fatalf("the quota is %+v", set)
	}
	c.PFS("quota", "set", "--bytes", "1T", "--files", "10", "/project/run")
	var st unix.Statfs_t
	check(t, unix.Statfs(b.Path("project", "run"), &st))
	wantEqual(t, "df", fmt.Sprint(st.Blocks*4096, st.Bavail*4096, st.Files, st.Ffree), fmt.Sprint(4*mib, 3*mib, 10, 8))
	if check(t, unix.Statfs(b.Path(), &st)); st.Blocks*4096 <= 4*mib {
		t.Errorf("the root has %d blocks", st.Blocks)
	}

	wantErr(t, "rename", os.Rename(b.Path("outside"), b.Path("project", "moved")), syscall.EXDEV)
	wantErr(t, "link", os.Link(b.Path("outside"), b.Path("project", "moved")), syscall.EXDEV)
	c.Run("mv", b.Path("outside"), b.Path("project", "moved"))
	f := open(t, b.Path("project", "new"), os.O_RDWR|os.O_CREATE)
	wantErr(t, "fallocate", unix.Fallocate(int(f.Fd()), 0, 0, 3*mib), syscall.EDQUOT)
	written, err := f.Write(noise(8 * mib))
	wantErr(t, "write", err, syscall.EDQUOT)
	if written <= mib || written > 2*mib {
		t.Errorf("%d bytes were written", written)
	}
	writeAt(t, f, noise(8 * mib)[:written], 0)
	check(t, f.Close())
	wantContent(t, a.Path("project", "new"), noise(8 * mib)[:written])
	check(t, os.Remove(b.Path("project", "new")))
	put(t, b.Path("project", "next"), noise(mib))

	sparse := open(t, b.Path("project", "sparse"), os.O_RDWR|os.O_CREATE)
	check(t, sparse.Truncate(4*mib))
	pages, err := unix.Mmap(int(sparse.Fd()), 0, 4*mib, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	check(t, err)
	copy(pages, noise(4*mib))
	wantErr(t, "msync", unix.Msync(pages, unix.MS_SYNC), syscall.EDQUOT)
	check(t, unix.Munmap(pages))

	wantText(t, c.PFS("quota", "list"), "/project/run", "4MiB", "user ")
	wantEqual(t, "quotas above", len(fromJSON[quotaReport](t, c.PFS("quota", "get", "--json", b.Path("project", "run", "old"))).Quotas), 2)
	wantText(t, c.PFS("quota", "clear", "/project"), "No folder quota")
	put(t, b.Path("project", "next"), noise(8*mib))
	check(t, os.Rename(b.Path("project", "next"), b.Path("next")))

	wantOneLineError(t, c, "not a folder", "pfs", "quota", "set", "--files", "1", "/next")
	wantOneLineError(t, c, "no limit was given", "pfs", "quota", "set", "/project")
	wantOneLineError(t, c, "either a folder or", "pfs", "quota", "clear")
	wantOneLineError(t, c, "has no user", "pfs", "quota", "get", "--user", "no such user")
	for _, bad := range []string{"", "-1", "lots", "0.1", "99999P", "nan", "inf"} {
		wantOneLineError(t, c, "is not a limit", "pfs", "quota", "set", "--bytes="+bad, "/project")
	}
}

func TestDuAndAUserKey(t *testing.T) {
	c := start(t)
	a, key := c.Mount(), c.Path("user.key")
	check(t, os.MkdirAll(a.Path("run", "private"), 0o755))
	put(t, a.Path("run", "private", "small"), noise(100))
	put(t, a.Path("run", "large"), noise(mib))
	check(t, os.Truncate(a.Path("run", "large"), 5*mib))
	check(t, os.Link(a.Path("run", "large"), a.Path("run", "again")))
	check(t, os.Chmod(a.Path("run", "private"), 0o700))
	type totals struct {
		Bytes, Files, Folders int64
		Apparent              int64 `json:"apparent_bytes"`
	}
	wantEqual(t, "du", fromJSON[totals](t, c.PFS("du", "--json", a.Path("run"))), totals{mib + 100, 2, 2, 5*mib + 100})

	c.PFS("key", "issue", "--user", fmt.Sprint(stranger), "--groups", fmt.Sprint(stranger), key)
	r := c.Try(append(c.Command("pfs", "du", "--json", "/run"), "--key", key)...)
	wantEqual(t, "a user's du", fromJSON[totals](t, r.Stdout), totals{mib, 1, 2, 5 * mib})
	wantText(t, r.Stderr, "1 folder that this key may not list")
	c.PFS("quota", "set", "--user", fmt.Sprint(stranger), "--bytes", "1.5g")
	wantText(t, c.Run(append(c.Command("pfs", "quota", "get"), "--key", key)...), "1.5GiB")
	wantRefusal(t, c.Try(append(c.Command("pfs", "quota", "get", "--user", "0"), "--key", key)...), "only its own")
	wantRefusal(t, c.Try(append(c.Command("pfs", "quota", "clear", "--user", fmt.Sprint(stranger)), "--key", key)...), "cluster key")
}
