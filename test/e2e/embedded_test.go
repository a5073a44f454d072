package e2e

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

// embedded returns pfsmount with a cluster of its own, not yet started.
func embedded(t *testing.T) (box *cluster.Sandbox, m *cluster.Mount, addr string) {
	t.Helper()
	testenv.FUSE(t)
	box = cluster.NewSandbox(t)
	m, addr = &cluster.Mount{Dir: box.Path("not", "there yet")}, box.FreeAddr()
	m.Process = box.Daemon("pfsmount", cluster.Mounted, "pfsmount", "--dir", "data", "--listen", addr, m.Dir)
	return box, m, addr
}

func TestEmbeddedClusterKeepsItsData(t *testing.T) {
	t.Parallel()
	box, m, addr := embedded(t)
	m.Start()
	expect.Text(t, m.Output(), m.Dir, box.Path("data"), addr, "4 I/O servers")
	status := box.Run("pfs", "status", "--json", "--meta", addr, "--key", box.Path("data", "cluster.key"))
	expect.Equal(t, "servers that are up", strings.Count(status, `"state": "up"`), 4)

	source := strings.TrimSpace(box.Run("go", "env", "GOROOT")) + "/src/encoding"
	box.Run("cp", "-a", source, m.Path("tree"))
	big := noise(24*mib + 1)
	put(t, m.Path("big"), big)
	expect.Text(t, box.Run("pfs", "layout", "get", "--json", m.Path("big")), `"stripe_count": 4`)
	before := describe(t, m.Dir)

	m.StopWith(syscall.SIGINT)
	expect.Equal(t, "mounts after Ctrl-C", len(box.Mounts()), 0)
	m.Start()
	expect.Equal(t, "the tree after a new mount", describe(t, m.Dir), before)
	expect.File(t, m.Path("big"), big)
	box.Run("diff", "-r", source, m.Path("tree"))
}

// Not parallel: another test's new process would flush the open files.
func TestSignalSavesBufferedWrites(t *testing.T) {
	box, m, _ := embedded(t)
	m.Args = append([]string{"env", "--default-signal=HUP"}, m.Args...) // in case the tests run under nohup
	m.Start()
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		files := map[string][]byte{fmt.Sprint("small", int(sig)): noise(100), fmt.Sprint("large", int(sig)): noise(3*mib + 100)}
		for name, data := range files {
			writeAt(t, open(t, m.Path(name), os.O_CREATE|os.O_WRONLY), data, 0)
		}
		m.StopWith(sig)
		expect.Equal(t, "mounts after the signal", len(box.Mounts()), 0)
		m.Start()
		for name, data := range files {
			expect.File(t, m.Path(name), data)
		}
	}
}

func TestNohupIsHonoured(t *testing.T) {
	t.Parallel()
	_, m, _ := embedded(t)
	m.Args = append([]string{"nohup"}, m.Args...)
	m.Start()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", m.PID()))
	check(t, err)
	// SIGHUP is the lowest bit of the mask.
	if !regexp.MustCompile(`SigIgn:\s\w*[13579bdf]\n`).Match(status) {
		t.Errorf("the process does not ignore SIGHUP:\n%s", status)
	}
}

func TestDeadMountIsTakenOver(t *testing.T) {
	t.Parallel()
	box, m, _ := embedded(t)
	m.Start()
	put(t, m.Path("small"), noise(100))
	put(t, m.Path("large"), noise(5*mib))
	m.Kill()
	expect.Error(t, "mkdir in a dead mount", os.Mkdir(m.Path("d"), 0o755), syscall.ENOTCONN)
	wantRefusal(t, box.Try("pfs", "layout", "get", m.Path("large")), "died", "run pfsmount again")
	m.Start()
	expect.Equal(t, "mounts", len(box.Mounts()), 1)
	expect.File(t, m.Path("small"), noise(100))
	expect.File(t, m.Path("large"), noise(5*mib))
}

func TestUnmountEndsTheProcess(t *testing.T) {
	t.Parallel()
	box, m, _ := embedded(t)
	m.Start()
	box.Run(testenv.Program(t, "fusermount3"), "-uz", m.Dir)
	expect.Equal(t, "exit status", m.Wait(), 0)
}

func TestRootNeedsNoFusermount(t *testing.T) {
	t.Parallel()
	testenv.Root(t)
	box, m, _ := embedded(t)
	m.Env = []string{"PATH=" + box.Path("empty")}
	m.Start()
	put(t, m.Path("f"), noise(100))
	m.Kill()
	m.Start()
	expect.File(t, m.Path("f"), noise(100))
	m.Stop()
	expect.Equal(t, "mounts", len(box.Mounts()), 0)
}

func TestUnderSudoTheRootFolderIsThePersons(t *testing.T) {
	t.Parallel()
	testenv.Root(t)
	box, m, _ := embedded(t)
	m.Env = []string{fmt.Sprint("SUDO_UID=", nobody), fmt.Sprint("SUDO_GID=", nobody)}
	m.Start()
	st := lstat(t, m.Dir)
	expect.Equal(t, "owner and group", [2]uint32{st.Uid, st.Gid}, [2]uint32{nobody, nobody})
	box.Run(as(t, nobody, "touch", m.Path("mine"))...)
	expect.Text(t, box.Try(as(t, stranger, "touch", m.Path("theirs"))...).Stderr, "Permission denied")
}

// ordinaryUser returns what to put before a command line to run it without
// root's rights. Root lends a user a mount namespace whose /dev/fuse has the mode
// that udev gives it, since a machine without udev may keep the device to root.
func ordinaryUser(t *testing.T, box *cluster.Sandbox, home string) []string {
	t.Helper()
	check(t, os.Mkdir(home, 0o755))
	env := []string{"env", "-u", "XDG_DATA_HOME", "HOME=" + home}
	if os.Geteuid() != 0 {
		return env
	}
	check(t, os.Chown(home, nobody, nobody))
	holder := box.Daemon("namespace", "ready", testenv.Program(t, "unshare"), "--mount", "sh", "-ec", `
		mkdir dev
		mount -t tmpfs none dev
		mknod -m 666 dev/fuse c 10 229
		mount --bind dev/fuse /dev/fuse
		echo ready
		exec sleep infinity`)
	holder.Start()
	return append([]string{testenv.Program(t, "nsenter"), "--mount", fmt.Sprint("--target=", holder.PID())}, as(t, nobody, env...)...)
}

// Not parallel: a new mount namespace would keep other tests' mounts alive.
func TestOrdinaryUserMounts(t *testing.T) {
	testenv.FUSE(t)
	testenv.Program(t, "fusermount3")
	box := cluster.NewSandbox(t)
	home, addr := box.Path("home"), box.FreeAddr()
	user, point := ordinaryUser(t, box, home), home+"/pfs"
	command := func(args ...string) []string { return slices.Concat(user, args) }
	mounts := func() int { return strings.Count(box.Run(command("cat", "/proc/self/mounts")...), point+" fuse.pfs") }

	wantRefusal(t, box.Try(command("env", "PATH=/nowhere", box.Program("pfsmount"), "--listen", addr, point)...), "fusermount3", "install")
	wantMissing(t, point)

	m := box.Daemon("pfsmount", cluster.Mounted, command("pfsmount", "--listen", addr, point)...)
	m.Start()
	expect.Text(t, m.Output(), point, home+"/.local/share/pfs")
	put(t, box.Path("source"), noise(3*mib))
	box.Run(command("pfs", "layout", "set", "--stripe-size", "64k", point+"/copy")...)
	box.Run(command("cp", box.Path("source"), point+"/copy")...)

	m.Kill()
	m.Start()
	expect.Equal(t, "mounts after a takeover", mounts(), 1)
	box.Run(command("cmp", box.Path("source"), point+"/copy")...)
	expect.Text(t, box.Run(command("pfs", "layout", "get", point+"/copy")...), "64KiB")
	m.StopWith(syscall.SIGINT)
	expect.Equal(t, "mounts after Ctrl-C", mounts(), 0)
}
