package e2e

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/test/internal/cluster"
)

const (
	kib = 1 << 10
	mib = 1 << 20
)

func TestMain(m *testing.M) {
	syscall.Umask(0o022)
	testenv.Overlap(4)
	os.Exit(m.Run())
}

// start runs a cluster of four I/O servers, for a test that is parallel.
func start(t *testing.T) *cluster.Cluster {
	t.Helper()
	t.Parallel()
	testenv.FUSE(t)
	return cluster.Start(t, cluster.Config{Servers: 4})
}

// startTwo adds two mounts. What is done on one is checked on the other, so that
// no cache can answer in place of the servers.
func startTwo(t *testing.T) (c *cluster.Cluster, a, b *cluster.Mount) {
	t.Helper()
	c = start(t)
	return c, c.Mount(), c.Mount()
}

var (
	check = expect.NoError
	put   = cluster.Put
	open  = cluster.Open
)

// noise returns bytes that are the same for the same length.
func noise(n int) []byte { return gen.Bytes(uint64(n), n) }

func writeAt(t *testing.T, f *os.File, data []byte, off int64) {
	t.Helper()
	_, err := f.WriteAt(data, off)
	check(t, err)
}

func lstat(t *testing.T, path string) (st unix.Stat_t) {
	t.Helper()
	if err := unix.Lstat(path, &st); err != nil {
		t.Fatalf("lstat %s: %v", path, err)
	}
	return st
}

func wantMissing(t *testing.T, path string) {
	t.Helper()
	_, err := os.Lstat(path)
	expect.Error(t, path, err, fs.ErrNotExist)
}

func getXattr(t *testing.T, path, name string) string {
	t.Helper()
	value := make([]byte, 64*kib)
	n, err := unix.Lgetxattr(path, name, value)
	if err != nil {
		t.Fatalf("getxattr %s %s: %v", path, name, err)
	}
	return string(value[:n])
}

func listXattrs(t *testing.T, path string) []string {
	t.Helper()
	list := make([]byte, 64*kib)
	n, err := unix.Llistxattr(path, list)
	check(t, err)
	return strings.FieldsFunc(string(list[:n]), func(r rune) bool { return r == 0 })
}

// describe has a line for each name in a tree, with all that a faithful copy keeps.
func describe(t *testing.T, root string) string {
	t.Helper()
	var b strings.Builder
	check(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		st := lstat(t, path)
		fmt.Fprintf(&b, "%q %o %d:%d %d", strings.TrimPrefix(path, root), st.Mode, st.Uid, st.Gid, st.Mtim.Nano())
		var content []byte
		switch entry.Type() {
		case 0:
			content, err = os.ReadFile(path)
			fmt.Fprintf(&b, " %d links, %d bytes, sum %x", st.Nlink, st.Size, crc32.ChecksumIEEE(content))
		case fs.ModeSymlink:
			var target string
			target, err = os.Readlink(path)
			fmt.Fprintf(&b, " -> %q", target)
		}
		xattrs := map[string]string{}
		for _, name := range listXattrs(t, path) {
			if strings.HasPrefix(name, "user.") {
				xattrs[name] = getXattr(t, path, name)
			}
		}
		fmt.Fprintf(&b, " %q\n", xattrs)
		return err
	}))
	return b.String()
}

type serverStatus struct {
	ID    int    `json:"id"`
	Addr  string `json:"addr"`
	State string `json:"state"`
}

func servers(t *testing.T, c *cluster.Cluster) []serverStatus {
	t.Helper()
	var status struct {
		Servers []serverStatus `json:"servers"`
	}
	check(t, json.Unmarshal([]byte(c.Status("--json")), &status))
	return status.Servers
}

// wantRefusal checks for a failure of one line, which has the cause and the way out.
func wantRefusal(t *testing.T, r cluster.Result, parts ...string) {
	t.Helper()
	if r.Status != 1 || r.Stdout != "" || strings.Count(r.Stderr, "\n") != 1 || strings.Contains(r.Stderr, "pfs: pfs:") {
		t.Errorf("want status 1 and one line of error; got status %d, output %q and:\n%s", r.Status, r.Stdout, r.Stderr)
	}
	expect.Text(t, r.Stderr, parts...)
}

// Users who own nothing. Each has a group of the same number.
const (
	nobody   = 65534
	stranger = 65533
)

// as returns a command line that runs args as another user.
func as(t *testing.T, id int, args ...string) []string {
	t.Helper()
	testenv.Root(t)
	return append([]string{testenv.Program(t, "setpriv"), fmt.Sprint("--reuid=", id), fmt.Sprint("--regid=", id), "--clear-groups", "--pdeathsig=keep"}, args...)
}
