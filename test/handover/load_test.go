package handover

import (
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/ledger"
	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/test/internal/cluster"
)

// crashUnder kills the daemon that many times while each piece of work is being repeated.
func crashUnder(m *cluster.Mount, crashes int, work ...func()) {
	var workers sync.WaitGroup
	var done atomic.Bool
	defer workers.Wait()
	defer done.Store(true)
	for _, each := range work {
		workers.Go(func() {
			for !done.Load() {
				each()
			}
		})
	}
	for range crashes {
		time.Sleep(50 * time.Millisecond)
		m.Crash()
	}
}

// The daemon is then often dropping pages that a read has locked, and that thread can't die.
func TestAnEmbeddedClusterIsRestartedUnderReadersAndWriters(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	testenv.Root(t)
	box := cluster.NewSandbox(t)
	m := &cluster.Mount{Dir: box.Path("embedded")}
	m.Process = box.Daemon("embedded", cluster.Mounted, "pfsmount", "--restart=true", "--dir", "data", "--listen", box.FreeAddr(), "--metrics", box.FreeAddr(), m.Dir)
	m.Start()
	data := gen.Bytes(1, 1024*kib)
	put(t, m.Path("f"), data)
	reader := open(t, m.Path("f"), os.O_RDONLY)
	read := func() {
		got := make([]byte, len(data))
		if _, err := reader.ReadAt(got, 0); err != nil || expect.SameBytes(got, data) != nil {
			t.Errorf("a read gave other bytes, or %v", err)
		}
	}
	write := func() {
		if f, err := os.OpenFile(m.Path("f"), os.O_WRONLY, 0); err == nil {
			for i := 0; i < 20 && errorOf(f.WriteAt(data, 0)) == nil; i++ {
			}
			f.Close()
		}
	}
	crashUnder(m, 4, read, read, write, write)
}

// A process that was taking over as the daemon died may have the port for long.
func TestARestartWaitsForAnEmbeddedClustersPort(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	testenv.Root(t)
	box := cluster.NewSandbox(t)
	m, addr := &cluster.Mount{Dir: box.Path("embedded")}, box.FreeAddr()
	m.Process = box.Daemon("embedded", cluster.Mounted, "pfsmount", "--restart=true", "--dir", "data", "--listen", addr, m.Dir)
	m.Start()
	put(t, m.Path("f"), []byte("content"))
	guard := guardOf(m.PID())
	check(t, syscall.Kill(guard, syscall.SIGSTOP))
	cluster.Await(t, "the guard to stop", func() bool { return inState(guard, "T") })
	restarted := m.BeginCrash()
	cluster.Await(t, "the port", func() bool {
		taken, err := net.Listen("tcp", addr)
		if err == nil {
			time.AfterFunc(4*time.Second, func() { taken.Close() })
		}
		return err == nil
	})
	check(t, syscall.Kill(guard, syscall.SIGCONT))
	restarted()
	expect.File(t, m.Path("f"), []byte("content"))
}

func TestNoEmbeddedClusterIsStartedForAMountThatIsGone(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	testenv.Root(t)
	box := cluster.NewSandbox(t)
	m := &cluster.Mount{Dir: box.Path("embedded")}
	m.Process = box.Daemon("embedded", cluster.Mounted, "pfsmount", "--restart=true", "--dir", "data", "--listen", box.FreeAddr(), m.Dir)
	m.Start()
	m.FreezeDaemon()
	check(t, syscall.Unmount(m.Dir, syscall.MNT_FORCE|syscall.MNT_DETACH))
	check(t, os.Rename(box.Path("data"), box.Path("moved")))
	m.BeginCrash()
	awaitLog(t, m, "it has been unmounted")
	expect.Error(t, "the data folder", errorOf(os.Stat(box.Path("data"))), os.ErrNotExist)
}

func TestCrashesLeaveNoHandleBehind(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	_, ours, _ := startTwo(t, cluster.Config{})
	put(t, ours.Path("f"), nil)
	reopen := func(path string, flags int) func() {
		return func() {
			if fd, err := syscall.Open(path, flags, 0); err != nil && err != syscall.EINTR {
				t.Error(err)
			} else if err == nil {
				syscall.Close(fd)
			}
		}
	}
	file, folder := reopen(ours.Path("f"), os.O_WRONLY), reopen(ours.Dir, os.O_RDONLY)
	crashUnder(ours, 15, file, file, file, folder)
	book := sharedFile(t, ours.Daemon(), "pfs-ledger")
	cluster.Await(t, "all handles to be released", func() bool {
		records, err := ledger.Read(book)
		return err == nil && len(records.Handles) == 0
	})
}
