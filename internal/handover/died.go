package handover

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// stuckAfter is how long a dying thread must have slept to count as one that waits for the mount.
const stuckAfter = 100 * time.Millisecond

// Died returns the estate of a daemon that has died, if its guard has started this process, and else
// nil. It waits until that daemon can no longer change anything.
func Died() (*Estate, error) {
	value, restarted := os.LookupEnv(diedVar)
	if !restarted {
		return nil, nil
	}
	var pid, failures int
	var generation uint32
	if _, err := fmt.Sscan(value, &pid, &generation, &failures); err != nil {
		return nil, fmt.Errorf("%s: %w", diedVar, err)
	}
	os.Unsetenv(diedVar)
	var files []*os.File
	for fd := firstFD; fd <= abortFD; fd++ {
		if isInherited(fd) {
			files = append(files, wrap(fd))
		}
	}
	unix.Close(programFD)
	// A program that was run by its descriptor is named after that.
	_ = os.WriteFile("/proc/self/comm", []byte("pfsmount"), 0) // only people look at it
	awaitStillness(pid)
	e, err := estateOf(files, generation)
	if err == nil {
		e.Failures = failures + 1
	}
	return e, err
}

// isInherited tells a descriptor of the guard's from one that Go's runtime has opened in a gap.
func isInherited(fd int) bool {
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	return err == nil && flags&unix.FD_CLOEXEC == 0
}

// wrap takes a descriptor, and keeps it from Go's poller and from other programs.
func wrap(fd int) *os.File {
	unix.CloseOnExec(fd)
	_ = unix.SetNonblock(fd, false) // it fails only on a descriptor that is not open
	return os.NewFile(uintptr(fd), "estate")
}

// awaitStillness waits until each thread of a process that is being killed has ended, or is stuck.
// The guard hears of the death from one thread, while others may still be running.
func awaitStillness(pid int) {
	for still, began := time.Now(), time.Now(); time.Since(still) < stuckAfter && time.Since(began) < time.Minute; time.Sleep(time.Millisecond) {
		threads, _ := procfs.AllThreads(pid) // there are none once it has gone
		var states []string
		for _, thread := range threads {
			if stat, err := thread.Stat(); err == nil && stat.State != "Z" && stat.State != "X" {
				states = append(states, stat.State)
			}
		}
		if len(states) == 0 {
			return
		}
		if slices.Contains(states, "R") {
			still = time.Now()
		}
	}
}
