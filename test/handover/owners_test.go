package handover

import (
	"os"
	"strings"
	"testing"

	"github.com/pfs/pfs/internal/handover"
	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

func as(uid string, args ...string) []string {
	return append([]string{"setpriv", "--reuid", uid, "--regid", uid, "--groups", "77"}, args...)
}

func daemonOf(t *testing.T, dir string) *handover.Predecessor {
	t.Helper()
	p, err := handover.Find(dir)
	check(t, err)
	p.Close()
	return p
}

func TestOnlyTheOwnerOrRootMayTakeOver(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "fusermount3")
	c, ours, _ := startTwo(t, cluster.Config{})
	r := c.Try(as("1001", "pfsmount", "--take-over", ours.Dir)...)
	expect.Equal(t, "the status for another user", r.Status, 1)
	expect.Text(t, r.Stderr, "belongs to uid 0: only that user or root")

	// Not every machine lets users at the device, so this one has a namespace with its own.
	c.PFS("key", "issue", "--user", "65534", "--groups", "65534", c.Path("user.key"))
	check(t, os.Mkdir(c.Path("home"), 0o755))
	c.Run("chown", "65534", c.Path("user.key"), c.Path("home"))
	put(t, ours.Path("f"), []byte("content"))
	const script = `set -e
		mkdir dev; mount -t tmpfs none dev; mknod -m 666 dev/fuse c 10 229; mount --bind dev/fuse /dev/fuse
		user() { setpriv --reuid 65534 --regid 65534 --groups 77 "$@"; }
		daemon() { for pid in $(pgrep -x pfsmount); do [ "$(readlink /proc/$pid/ns/mnt)" != "$(readlink /proc/self/ns/mnt)" ] || echo "$pid"; done; }
		trap 'umount -fl home' EXIT
		user pfsmount --daemon --meta "$0" --key user.key home
		user pfsmount --take-over home
		! setpriv --reuid 1001 --regid 1001 --clear-groups pfsmount --take-over home
		pfsmount --take-over home
		until [ "$(daemon | wc -l)" = 1 ]; do sleep 0.05; done
		grep -E '^(Uid|Groups)' "/proc/$(daemon)/status"
		user cat home/f`
	r = c.Try("unshare", "--mount", "--propagation", "private", "sh", "-c", script, c.Addr)
	expect.Text(t, r.Stderr, "belongs to uid 65534")
	expect.Text(t, r.Stdout, "taken over from the last daemon", "A daemon of uid 65534", "Uid:\t65534\t65534\t65534\t65534", "Groups:\t77", "content")
}

func TestAnUpgradeReplacesTheDaemonsOfItsOwnProgram(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	c, other, _ := startTwo(t, cluster.Config{})
	program, dir := c.Path("pfsmount"), c.Path("background")
	install := func() { c.Run("cp", "--remove-destination", c.Program("pfsmount"), program) }
	install()
	check(t, os.Symlink(program, c.Path("mount.pfs")))
	c.Run(program, "--daemon", "--meta", c.Addr, "--key", "cluster.key", "--timeout", "7s", dir)
	foreground := c.Daemon("foreground", cluster.Mounted, program, "--meta", c.Addr, "--key", c.KeyFile, c.Path("foreground"))
	foreground.Start()
	put(t, dir+"/f", []byte("content"))
	f, last := open(t, dir+"/f", os.O_RDONLY), daemonOf(t, dir)

	// --outdated also meets the mounts of other tests, whose daemons may be frozen.
	run := func(args []string) string {
		r := c.Try(args...)
		if strings.Contains(r.Stderr, c.Dir) || r.Status != 0 && !strings.Contains(r.Stderr, "does not answer") {
			t.Fatalf("%q gave status %d: %s", args, r.Status, r.Stderr)
		}
		return r.Stdout
	}
	for _, upgrade := range [][]string{{program, "--take-over", "--outdated"}, {c.Path("mount.pfs"), c.Addr, dir, "-o", "remount"}} {
		run(upgrade)
		expect.Equal(t, "the daemon when nothing was installed", daemonOf(t, dir).PID, last.PID)
		install()
		out := run(upgrade)
		next := daemonOf(t, dir)
		if next.PID == last.PID || !next.Background {
			t.Errorf("after %q the daemon is %+v", upgrade, next)
		}
		expect.Text(t, strings.Join(next.Arguments, " "), "--timeout=7s", "--key="+c.KeyFile)
		if last = next; upgrade[0] == program {
			expect.Text(t, out, `foreground" runs in the foreground`)
		}
		wantAt(t, f, 0, []byte("content"))
	}
	expect.Equal(t, "the others run on", foreground.Running() && other.Running(), true)

	other.Freeze()
	r := c.Try(program, "--take-over", "--outdated")
	other.Thaw()
	expect.Equal(t, "the status with a daemon that is stopped", r.Status, 1)
	expect.Text(t, r.Stderr, other.Dir, "does not answer")
}

func TestARestartRunsTheSameProgramThoughItsFileHasGone(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	c, _, _ := startTwo(t, cluster.Config{})
	c.Run("cp", c.Program("pfsmount"), c.Path("pfsmount"))
	m := &cluster.Mount{Dir: c.Path("a folder's 'name' with $HOME")}
	m.Process = c.Daemon("mount", cluster.Mounted, c.Path("pfsmount"), "--restart=true", "--meta", c.Addr, "--key", c.KeyFile, m.Dir)
	m.Start()
	check(t, os.Remove(c.Path("pfsmount")))
	m.Crash()
	m.Crash()
	put(t, m.Path("f"), nil)
	expect.Equal(t, "its name", statusOf(m.Daemon(), "Name"), "pfsmount")
}

func TestWithNothingToTakeOver(t *testing.T) {
	t.Parallel()
	c, _, dead := startTwo(t, cluster.Config{})
	dead.Kill()
	for _, dir := range []string{dead.Dir, c.Path("missing")} {
		r := c.Try("pfsmount", "--take-over", dir)
		expect.Equal(t, "the status", r.Status, 1)
		expect.Text(t, r.Stderr, "no live pfs mount is on "+dir)
		c.Daemon("mount", cluster.Mounted, "pfsmount", "--take-over", "--meta", c.Addr, "--key", c.KeyFile, dir).Start()
		put(t, dir+"/f", nil)
	}
	expect.Text(t, c.Try("pfsmount", "--outdated").Stderr, "--outdated goes with --take-over")
}
