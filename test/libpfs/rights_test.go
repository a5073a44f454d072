package libpfs

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

// asUser runs the program as a user who owns nothing, after a shell command that runs as root.
func (r rig) asUser(first string, args []string) string {
	r.t.Helper()
	testenv.Root(r.t)
	setpriv := []string{testenv.Program(r.t, "setpriv"), "--reuid=4001", "--regid=4001", "--clear-groups", "--pdeathsig=keep"}
	return r.Run(slices.Concat([]string{"sh", "-c", first + ` && exec "$@"`, "sh"}, setpriv, []string{static.path(r.t, "check")}, args)...)
}

func TestTheDescriptorGivesTheRights(t *testing.T) {
	r := start(t)
	f := r.a.Path("f")
	expect.NoError(t, os.WriteFile(f, nil, 0))
	expect.Equal(t, "the write", r.asUser("exec 3>"+f, comb.args("write", "3", 'x')), comb.listed('x'))
	expect.Equal(t, "the read", r.asUser("exec 3<"+f, comb.args("read", "3", 'x')), comb.listed('x'))
	expect.File(t, r.b.Path("f"), comb.over(nil, 'x'))
}

func TestListClearsSetIDBits(t *testing.T) {
	r := start(t, "-o", "suid")
	cluster.Put(t, r.a.Path("f"), nil)
	expect.NoError(t, syscall.Chmod(r.a.Path("f"), 0o6777))
	expect.Equal(t, "the write", r.asUser("true", comb.args("write", r.a.Path("f"), 'x')), comb.listed('x'))
	for _, m := range []*cluster.Mount{r.a, r.b} {
		info, err := os.Stat(m.Path("f"))
		expect.NoError(t, err)
		expect.Equal(t, "the mode", info.Mode(), 0o777)
	}
}

func TestFlagsHoldAgainstAnOpenDescriptor(t *testing.T) {
	r := start(t)
	chattr := testenv.Program(t, "chattr")
	for _, flag := range []string{"+i", "+a"} {
		r.write(r.a.Path(flag), comb, 'x')
		first := "exec 3<>" + r.a.Path(flag) + " && " + strings.Join([]string{chattr, flag, r.b.Path(flag)}, " ")
		expect.Equal(t, "a write after chattr "+flag, r.asUser(first, comb.args("write", "3", 'y')), refusedBy(syscall.EPERM))
		r.read(r.b.Path(flag), comb, 'x')
	}
}

func TestListsKeepToQuotasAndSizes(t *testing.T) {
	r := start(t)
	expect.NoError(t, os.Mkdir(r.a.Path("d"), 0o755))
	r.PFS("quota", "set", "--bytes", "2M", r.a.Path("d"))
	sparse := pattern{length: 4096, stride: 1 << 20, count: 50}
	r.write(r.a.Path("d", "fits"), sparse, 'x')
	sparse.count = 900
	expect.Equal(t, "a write past the quota", r.check(sparse.args("write", r.a.Path("d", "over"), 'x')...), refusedBy(syscall.EDQUOT))
	sparse.offset = 1 << 62
	expect.Equal(t, "a write past the largest file", r.check(sparse.args("write", r.a.Path("far"), 'x')...), refusedBy(syscall.EFBIG))
}

// The container has its own users, processes and root, no /proc, and one file of the mount.
func TestListsWorkInAContainer(t *testing.T) {
	r := start(t)
	testenv.Root(t)
	expect.NoError(t, os.Mkdir(r.Path("root"), 0o755))
	r.Run("cp", static.path(t, "check"), "root/")
	cluster.Put(t, r.Path("root", "f"), nil)
	cluster.Put(t, r.a.Path("f"), nil)
	contained := func(mode string, args []string) string {
		const script = `mount --bind -o "$0,nosuid,nodev" "$1" root/f && shift && exec chroot root /check "$@"`
		return r.Run(slices.Concat([]string{testenv.Program(t, "unshare"), "--map-root-user", "--mount", "--net", "--pid", "--kill-child",
			"sh", "-c", script, mode, r.a.Path("f")}, args)...)
	}
	expect.Equal(t, "the write", contained("rw", rake.args("write", "/f", 'x')), rake.listed('x'))
	expect.Equal(t, "the read through a read-only mount", contained("ro", rake.args("read", "/f", 'x')), rake.listed('x'))
	expect.File(t, r.b.Path("f"), rake.over(nil, 'x'))
}

func TestListsWorkOnAMountOfAFolder(t *testing.T) {
	r := start(t)
	expect.NoError(t, os.Mkdir(r.a.Path("d"), 0o755))
	folder := r.Mount("--subfolder", "/d")
	r.write(folder.Path("f"), comb, 'x')
	r.read(folder.Path("f"), comb, 'x')
	expect.File(t, r.b.Path("d", "f"), comb.over(nil, 'x'))
}
