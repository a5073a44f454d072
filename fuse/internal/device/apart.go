package device

import (
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// apartIdle is how long a thread waits for more work.
const apartIdle = 5 * time.Second

// apart runs work on threads that have file tables of their own, with next to nothing in them.
//
// A thread that waits in a notification outlives its process until the next daemon has answered
// some request. With the common table it would keep all of the process's ports and locked files, and
// a daemon that has servers to start needs those before it can answer anything.
type apart struct {
	// keep is the one descriptor that the work may use.
	keep int
	work chan func()
}

func (a *apart) run(work func()) {
	done := make(chan struct{})
	job := func() {
		defer close(done)
		work()
	}
	select {
	case a.work <- job:
	default:
		go a.serve(job)
	}
	<-done
}

func (a *apart) serve(job func()) {
	// The thread stays locked, so that it ends with this goroutine. Go never clones such a thread.
	runtime.LockOSThread()
	if unix.Gettid() == os.Getpid() {
		// /proc/self/fd shows the first thread's table, so that one only keeps the next try off itself.
		defer runtime.UnlockOSThread()
		a.run(job)
		return
	}
	if unix.Unshare(unix.CLONE_FILES) == nil {
		a.closeOthers()
	}
	for {
		job()
		select {
		case job = <-a.work:
		case <-time.After(apartIdle):
			return
		}
	}
}

// closeOthers spares the standard descriptors, and those by which Go's runtime wakes its poller from any thread.
func (a *apart) closeOthers() {
	const folder = "/proc/thread-self/fd/"
	list, err := unix.Open(folder, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return
	}
	var names []string
	buf := make([]byte, 32<<10)
	for n, _ := unix.ReadDirent(list, buf); n > 0; n, _ = unix.ReadDirent(list, buf) {
		_, _, names = unix.ParseDirent(buf[:n], -1, names)
	}
	for _, name := range names {
		fd, _ := strconv.Atoi(name)             // the kernel has written it
		target, _ := os.Readlink(folder + name) // and nothing else can close it
		if fd > unix.Stderr && fd != a.keep && !strings.HasPrefix(target, "anon_inode:[event") {
			unix.Close(fd)
		}
	}
}
