package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/test/internal/cluster"
)

// If a new go-fuse chose its number of readers in another way, tune.LimitReaders would gain nothing.
func TestABurstLeavesFewThreadsWaitingForTheKernel(t *testing.T) {
	testenv.Root(t)
	c := start(t)
	m := c.Mount()
	const callers = 24
	for i := range callers {
		check(t, os.Mkdir(m.Path(fmt.Sprint(i)), 0o755))
	}
	var burst sync.WaitGroup
	for i := range callers {
		burst.Go(func() {
			for j := range 10 {
				if err := os.Mkdir(m.Path(fmt.Sprint(i), fmt.Sprint(j)), 0o755); err != nil {
					t.Error(err)
				}
			}
		})
	}
	burst.Wait()
	cluster.Await(t, "a thread to wait for the kernel", func() bool { return fuseReaders(t, m.PID()) > 0 })
	if got, most := fuseReaders(t, m.PID()), max(runtime.NumCPU(), 4)+1; got > most {
		t.Errorf("%d threads wait for the kernel, and %d would do", got, most)
	}
}

// fuseReaders counts the threads of a process that are reading /dev/fuse.
func fuseReaders(t *testing.T, pid int) (readers int) {
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/syscall", pid))
	check(t, err)
	for _, path := range threads {
		// A thread may have ended or be running, and then it is in no call.
		var call, fd int
		text, _ := os.ReadFile(path)
		if _, err := fmt.Sscan(string(text), &call, &fd); err != nil || call != unix.SYS_READ {
			continue
		}
		if target, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", pid, fd)); target == "/dev/fuse" {
			readers++
		}
	}
	return readers
}
