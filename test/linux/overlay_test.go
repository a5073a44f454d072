package linux

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
)

func TestRenameLeavesAWhiteout(t *testing.T) {
	testenv.Root(t) // before Linux 5.8 it took CAP_MKNOD
	c, a, b := startTwo(t)
	rename := func(from, to string, flags uint) error {
		return unix.Renameat2(unix.AT_FDCWD, a.Path(from), unix.AT_FDCWD, a.Path(to), unix.RENAME_WHITEOUT|flags)
	}
	put(t, a.Path("f"), []byte("data"))
	put(t, a.Path("taken"), nil)
	check(t, os.Mkdir(a.Path("d"), 0o755))
	lstat(t, b.Path("f"))
	expect.Error(t, "RENAME_NOREPLACE", rename("f", "taken", unix.RENAME_NOREPLACE), syscall.EEXIST)
	check(t, rename("f", "taken", 0))
	check(t, rename("d", "e", 0))
	check(t, rename("taken", "e/moved", 0))
	for _, m := range []string{a.Dir, b.Dir} {
		expect.Equal(t, "the tree", c.Run("sh", "-c", `cd "$0" && stat -c '%n %f %t:%T %h' * && cat e/moved`, m),
			"d 2000 0:0 1\ne 41ed 0:0 2\nf 2000 0:0 1\ntaken 2000 0:0 1\ndata")
	}
	c.PFS("fsck")
}

// overlayWork changes an overlay whose upper folder is in $0, and lists it then and after a new
// mount with the same upper folder in $1.
const overlayWork = `
mkdir -p lower/dir/deep lower/gone lower/moves merged "$0/upper" "$0/work"
for name in edited removed renamed linked swapped dir/a dir/deep/b gone/c moves/d; do echo $name >lower/$name; done
setfattr -n security.kept -v yes lower/edited
show() {
	(cd merged; find . -type f -printf '%p %m %n ' -exec cat {} \; -o -printf '%p %y\n' | sort; getfattr -n security.kept edited)
	umount merged
}
mount -t overlay overlay -o "lowerdir=lower,upperdir=$0/upper,workdir=$0/work,redirect_dir=on" merged
(
	cd merged
	echo more >>edited
	rm removed
	mv renamed dir/a
	ln linked link
	chmod 600 dir/deep/b
	rm -r gone
	mkdir gone
	mv moves moved
	echo again >removed
	ln -s edited symlink
	mkfifo fifo
	/usr/bin/python3 -c 'import ctypes; assert ctypes.CDLL(None).renameat2(-100, b"swapped", -100, b"removed", 2) == 0'
	sleep 0.3
	echo later >>dir/a
	rm link
)
show
mount -t overlay overlay -o "lowerdir=lower,upperdir=$1/upper,workdir=$1/work,redirect_dir=on" merged
show
`

func TestAMountIsAnUpperFolderAsGoodAsALocalOne(t *testing.T) {
	testenv.Root(t)
	unshare := testenv.Program(t, "unshare")
	testenv.Program(t, "setfattr")
	testenv.Program(t, "/usr/bin/python3")
	if known, _ := os.ReadFile("/proc/filesystems"); !strings.Contains(string(known), "overlay") {
		testenv.Missing(t, "the kernel has not loaded overlayfs")
	}
	c, a, b := startTwo(t)
	// Everything else is on a tmpfs of the script's own mount namespace.
	run := func(first, second string) string {
		return c.Run(unshare, "--mount", "sh", "-ec", `mount -t tmpfs tmpfs "$2"; cd "$2"`+overlayWork, first, second, t.TempDir())
	}
	want := run("local", "local")
	expect.Text(t, want, "./moved/d 644 1 moves/d", "./swapped 644 1 again", `security.kept="yes"`)
	expect.Equal(t, "the overlay", run(a.Dir, b.Dir), want)
}
