package handover

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

func TestMain(m *testing.M) {
	testenv.Overlap(4)
	os.Exit(m.Run())
}

const (
	kib = 1 << 10
	// large is past the size of an inline file.
	large = 200 * kib
)

var (
	check = expect.NoError
	put   = cluster.Put
	open  = cluster.Open
)

// startTwo returns a mount whose daemon is restarted, with those flags, and another client's.
func startTwo(t *testing.T, config cluster.Config, flags ...string) (c *cluster.Cluster, ours, theirs *cluster.Mount) {
	testenv.Root(t)
	config.Servers = 2
	c = cluster.Start(t, config)
	c.SetLimit(time.Minute)
	return c, c.Mount(append(flags, "--restart=true")...), c.Mount()
}

// armTakeOver returns a take-over that starts no process, and so flushes no file of the test's.
func armTakeOver(t *testing.T, m *cluster.Mount, flags ...string) (takeOver func()) {
	next := m.Successor(flags...).LaunchFrozen()
	return func() {
		t.Helper()
		if next.Thaw(); !m.AwaitSuccessor(next) {
			t.Fatal("the take-over failed")
		}
	}
}

// armMeta returns the start of the next metadata server, which does not wait for the test's open files.
func armMeta(c *cluster.Cluster) (start func()) {
	next := c.Daemon("meta", cluster.Serving, c.Meta.Args...).LaunchFrozen()
	return func() {
		next.Thaw()
		next.AwaitReady()
		c.Meta.Process = next
	}
}

// awaitLog is for a daemon that a guard has started.
func awaitLog(t *testing.T, m *cluster.Mount, text string) {
	t.Helper()
	cluster.Await(t, "a mount to log "+text, func() bool { return strings.Contains(m.Output(), text) })
}

func errorOf[T any](_ T, err error) error { return err }

func writeAt(t *testing.T, f *os.File, data []byte, off int64) {
	t.Helper()
	check(t, errorOf(f.WriteAt(data, off)))
}

func wantAt(t *testing.T, f *os.File, off int64, want []byte) {
	t.Helper()
	got := make([]byte, len(want))
	check(t, errorOf(f.ReadAt(got, off)))
	check(t, expect.SameBytes(got, want))
}

func mapFile(t *testing.T, f *os.File, length, protection int) []byte {
	t.Helper()
	mapped, err := unix.Mmap(int(f.Fd()), 0, length, protection, unix.MAP_SHARED)
	check(t, err)
	t.Cleanup(func() { check(t, unix.Munmap(mapped)) })
	return mapped
}

// lockRange locks ten bytes for the open file, so that one process can stand for several.
func lockRange(f *os.File, command int, kind int16, start int64) error {
	return unix.FcntlFlock(f.Fd(), command, &unix.Flock_t{Type: kind, Start: start, Len: 10})
}

// A call is a system call that may be waiting for the mount.
type call struct {
	t      *testing.T
	thread int
	result chan error
}

func begin(t *testing.T, work func() error) *call {
	c, started := &call{t: t, result: make(chan error, 1)}, make(chan struct{})
	go func() {
		runtime.LockOSThread()
		c.thread = unix.Gettid()
		close(started)
		c.result <- work()
	}()
	<-started
	return c
}

// awaitMount returns once the call is waiting for an answer of a daemon's.
func (c *call) awaitMount() *call {
	c.t.Helper()
	cluster.Await(c.t, "a call to wait for its mount", func() bool {
		where, _ := os.ReadFile(fmt.Sprintf("/proc/self/task/%d/wchan", c.thread)) // it may have returned
		return strings.Contains(string(where), "request_wait_answer") || len(c.result) > 0
	})
	if len(c.result) > 0 {
		c.t.Fatalf("a call that was to wait has returned %v", <-c.result)
	}
	return c
}

func (c *call) wait() error { return <-c.result }
