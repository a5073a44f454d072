package linux

import (
	"fmt"
	"os"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

func TestMain(m *testing.M) {
	syscall.Umask(0o022)
	testenv.Overlap(4)
	os.Exit(m.Run())
}

var (
	check = expect.NoError
	put   = cluster.Put
	open  = cluster.Open
)

// startTwo runs a cluster with two mounts, for a test that is parallel.
func startTwo(t *testing.T) (c *cluster.Cluster, a, b *cluster.Mount) {
	t.Helper()
	t.Parallel()
	testenv.FUSE(t)
	c = cluster.Start(t, cluster.Config{Servers: 2})
	return c, c.Mount(), c.Mount()
}

func lstat(t *testing.T, path string) (st unix.Stat_t) {
	t.Helper()
	check(t, os.NewSyscallError("lstat "+path, unix.Lstat(path, &st)))
	return st
}

func errorOf[T any](_ T, err error) error { return err }

// tryOpen returns the error of an open.
func tryOpen(path string, flags int) error {
	f, err := os.OpenFile(path, flags, 0o644)
	if err != nil {
		return err
	}
	return f.Close()
}

// user owns nothing, and has a group of the same number.
const user = 4001

// asUser returns a command line that runs args as user, with one more group.
func asUser(t *testing.T, group int, args ...string) []string {
	t.Helper()
	testenv.Root(t)
	setpriv := []string{testenv.Program(t, "setpriv"), fmt.Sprint("--reuid=", user), fmt.Sprint("--regid=", user), fmt.Sprint("--groups=", group), "--pdeathsig=keep"}
	return append(setpriv, args...)
}
