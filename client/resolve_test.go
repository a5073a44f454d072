package client_test

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/moby/sys/mountinfo"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/test/pfstest"
)

func TestSourcesOfMounts(t *testing.T) {
	for _, c := range []struct{ source, root, point, local, addr, name string }{
		{"head:3334", "/", "/mnt", "/mnt", "head:3334", "/"},
		{"head:3334", "/", "/", "/a", "head:3334", "/a"},
		{"[::1]:3334:/sub/folder", "/bound", "/mnt", "/mnt/a/b", "[::1]:3334", "/sub/folder/bound/a/b"},
	} {
		addr, name, err := client.InCluster(&mountinfo.Info{FSType: "fuse.pfs", Source: c.source, Root: c.root, Mountpoint: c.point}, c.local)
		if addr != c.addr || name != c.name || err != nil {
			t.Errorf("%+v gives %q, %q, %v", c, addr, name, err)
		}
	}
}

func TestResolveOutsideAMount(t *testing.T) {
	dir := t.TempDir()
	check(t, os.Symlink("loop", dir+"/loop"))
	for path, want := range map[string]error{
		dir: client.ErrNotMounted, dir + "/new/file": client.ErrNotMounted, "missing": client.ErrNotMounted,
		"": syscall.ENOENT, dir + "/new/..": syscall.ENOENT, dir + "/loop": syscall.ELOOP,
	} {
		_, _, err := client.Resolve(path)
		wantError(t, err, want)
	}
}

// mount mounts the cluster with a pfsmount process, until the test ends.
func mount(t *testing.T, cluster *pfstest.Cluster, dir string) {
	// Unlike go build, go run keeps what it has linked in the cache. Here it only copies that.
	bin := t.TempDir()
	run(t, ".", "go", "run", "-buildvcs=false", "-exec", "cp -t '"+bin+"'", module+"/cmd/pfsmount")
	cmd := exec.Command(filepath.Join(bin, "pfsmount"), "--meta", cluster.Addr, "--key", cluster.KeyFile, dir)
	cmd.Stderr = t.Output()
	out := must(cmd.StdoutPipe())
	check(t, cmd.Start())
	// Its death frees any call that is stuck in the mount.
	watchdog := time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() })
	t.Cleanup(func() {
		defer watchdog.Stop()
		_ = cmd.Process.Signal(syscall.SIGTERM)
		check(t, cmd.Wait())
	})
	check(t, errorOf(bufio.NewReader(out).ReadString('\n')))
}

func TestResolveInAMount(t *testing.T) {
	testenv.FUSE(t)
	t.Parallel()
	cluster, dir := pfstest.Start(t), t.TempDir()
	c, mnt := cluster.Dial(t), dir+"/mount point"
	check(t, c.MkdirAll(t.Context(), "a/b", 0o755))
	check(t, c.Symlink(t.Context(), dir, "out"))
	mount(t, cluster, mnt)
	want := func(t *testing.T, path, want string) {
		t.Helper()
		if addr, name, err := client.Resolve(path); addr != cluster.Addr || name != want || err != nil {
			t.Errorf("%s gives %q, %q, %v, want %q", path, addr, name, err, want)
		}
	}
	check(t, os.Symlink(mnt+"/a/b", dir+"/in"))
	check(t, os.Symlink("in/future", dir+"/dangling"))
	want(t, mnt, "/")
	want(t, mnt+"/a//new/./file/", "/a/new/file")
	want(t, dir+"/in/../new", "/a/new")
	want(t, dir+"/dangling/file", "/a/b/future/file")
	want(t, must(filepath.Rel(must(filepath.EvalSymlinks(must(os.Getwd()))), mnt))+"/a", "/a")
	_, _, err := client.Resolve(mnt + "/out/new")
	wantError(t, err, client.ErrNotMounted)

	t.Run("bind mounts", func(t *testing.T) {
		testenv.Root(t)
		bind := func(from, to string) {
			check(t, syscall.Mount(from, to, "", syscall.MS_BIND, ""))
			t.Cleanup(func() { check(t, syscall.Unmount(to, syscall.MNT_DETACH)) })
		}
		bound := t.TempDir()
		bind(mnt+"/a/b", bound)
		want(t, bound+"/new", "/a/b/new")
		bind(mnt+"/a", bound)
		want(t, bound+"/new", "/a/new")
		bind(t.TempDir(), mnt+"/a/b")
		_, _, err := client.Resolve(mnt + "/a/b/new")
		wantError(t, err, client.ErrNotMounted)
	})
}
