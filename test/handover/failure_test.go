package handover

import (
	"net"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/handover"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/test/internal/cluster"
)

// keepAppending appends under a lock until the check that it returns.
func keepAppending(t *testing.T, ours, theirs *cluster.Mount) (checkAll func()) {
	f := open(t, ours.Path("log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND)
	check(t, unix.Flock(int(f.Fd()), unix.LOCK_EX))
	var want []byte
	var writer sync.WaitGroup
	stop := make(chan struct{})
	writer.Go(func() {
		for {
			select {
			case <-stop:
				return
			case <-time.After(time.Millisecond):
			}
			record := gen.Bytes(uint64(len(want)), 100)
			if _, err := f.Write(record); err != nil {
				t.Error(err)
				return
			}
			want = append(want, record...)
		}
	})
	return func() {
		close(stop)
		writer.Wait()
		expect.File(t, theirs.Path("log"), want)
		other := open(t, theirs.Path("log"), os.O_RDONLY)
		expect.Error(t, "another's lock", unix.Flock(int(other.Fd()), unix.LOCK_SH|unix.LOCK_NB), syscall.EAGAIN)
	}
}

func TestTheOldDaemonGoesOnIfTheNewOneFails(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	c, ours, theirs := startTwo(t, cluster.Config{}, "--metrics", "127.0.0.1:0")
	taken, err := net.Listen("tcp", c.FreeAddr())
	check(t, err)
	defer taken.Close()
	c.PFS("key", "issue", "--user", "1001", "--groups", "1001", c.Path("user.key"))
	c.Run("pfs", "keygen", c.Path("other.key"))
	checkAll := keepAppending(t, ours, theirs)
	for _, failure := range []struct{ flag, value, says string }{
		{"--key", c.Path("missing.key"), "missing.key"},
		{"--subfolder", "other", "can't change at a take-over"},
		{"--dir", c.Path("data"), "an embedded cluster and a named one"},
		// These come once the old one has stopped.
		{"--metrics", taken.Addr().String(), "whose daemon goes on"},
		{"--meta", c.FreeAddr(), "connection refused"},
		{"--key", c.Path("other.key"), "whose daemon goes on"},
		{"--key", c.Path("user.key"), "another user's"},
	} {
		r := c.Try("pfsmount", "--take-over", failure.flag, failure.value, ours.Dir)
		expect.Equal(t, "the status with "+failure.flag, r.Status, 1)
		expect.Text(t, r.Stderr, failure.says)
	}
	p, err := handover.Find(ours.Dir)
	check(t, err)
	p.Close()
	expect.Equal(t, "the mount's daemon", p.PID, ours.PID())
	checkAll()
}

func TestTheOldDaemonGoesOnThoughItsKeyFileHasBeenReplaced(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	c, _, theirs := startTwo(t, cluster.Config{})
	c.PFS("key", "issue", "--user", "1001", "--groups", "1001", c.Path("user.key"))
	c.Run("pfs", "keygen", c.Path("other.key"))
	c.Run("cp", "-p", c.KeyFile, "own.key")
	ours := c.Mount("--restart=true", "--key", "own.key")
	put(t, ours.Path("f"), nil)
	check(t, unix.Flock(int(open(t, ours.Path("f"), os.O_RDWR).Fd()), unix.LOCK_EX))
	other := open(t, theirs.Path("f"), os.O_RDONLY)
	for _, key := range []string{"user.key", "other.key"} {
		c.Run("cp", key, "own.key")
		expect.Text(t, c.Try("pfsmount", "--take-over", ours.Dir).Stderr, "whose daemon goes on")
		time.Sleep(1500 * time.Millisecond) // after which a daemon reads its key file again
		put(t, ours.Path("with "+key), gen.Bytes(1, large))
		expect.Error(t, "another's lock", unix.Flock(int(other.Fd()), unix.LOCK_SH|unix.LOCK_NB), syscall.EAGAIN)
	}
}

func TestTheNewDaemonMayBeKilledAtAnyStep(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	_, ours, theirs := startTwo(t, cluster.Config{})
	random, data := gen.Rand(t), gen.Bytes(1, large)
	put(t, ours.Path("f"), data)
	f, other := open(t, ours.Path("f"), os.O_RDWR), open(t, theirs.Path("f"), os.O_RDONLY)
	check(t, unix.Flock(int(f.Fd()), unix.LOCK_EX))
	check(t, os.Remove(theirs.Path("f")))
	t.Cleanup(func() { _ = unix.Unmount(ours.Dir, unix.MNT_FORCE|unix.MNT_DETACH) }) // which ends any daemon
	for range 12 {
		next := ours.Successor()
		next.Launch()
		time.Sleep(time.Duration(random.Int64N(int64(400 * time.Millisecond))))
		next.Kill()
		wantAt(t, f, 0, data)
		expect.Error(t, "another's lock", unix.Flock(int(other.Fd()), unix.LOCK_SH|unix.LOCK_NB), syscall.EAGAIN)
	}
}

func TestANewDaemonThatHangsIsKilled(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	c, ours, theirs := startTwo(t, cluster.Config{})
	// It connects to this only once it has been given the mount.
	silent, err := net.Listen("tcp", c.FreeAddr())
	check(t, err)
	defer silent.Close()
	next := ours.Successor("--meta", silent.Addr().String()).LaunchFrozen()
	checkAll := keepAppending(t, ours, theirs)
	next.Thaw()
	conn, err := silent.Accept()
	check(t, err)
	defer conn.Close()
	next.Freeze()
	expect.Equal(t, "its status", next.Wait(), -1)
	checkAll()
}

func TestATakeOverWaitsForChangesThatCannotFinish(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	c, ours, theirs := startTwo(t, cluster.Config{})
	next := ours.Successor().LaunchFrozen()
	put(t, ours.Path("f"), gen.Bytes(1, large))
	f := open(t, ours.Path("f"), os.O_WRONLY)
	writeAt(t, f, gen.Bytes(1, large), 0)
	for _, s := range c.IO {
		s.Freeze()
	}
	writeAt(t, f, gen.Bytes(2, large), 0)
	next.Thaw()
	ours.AwaitOutput("changes did not finish")
	check(t, os.Mkdir(ours.Path("meanwhile"), 0o755))
	for _, s := range c.IO {
		s.Thaw()
	}
	expect.Equal(t, "it takes over", ours.AwaitSuccessor(next), true)
	check(t, f.Close())
	expect.File(t, theirs.Path("f"), gen.Bytes(2, large))
}
