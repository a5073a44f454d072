package thread

import (
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// runningTries is how often a thread is looked at that has yet to go to sleep.
const runningTries = 8

// pathCalls are system calls that tell their caller nothing of the folders on their paths. None has
// the number of a stat in a 32-bit program.
var pathCalls = append([]int{unix.SYS_OPENAT, unix.SYS_OPENAT2, unix.SYS_MKDIRAT, unix.SYS_UNLINKAT, unix.SYS_RENAMEAT2}, olderPathCalls...)

// OpensOrChangesName reports whether a thread is known to be waiting in a system call that opens a
// file, or that makes or removes a name. It has the limits of [SecondArgument].
func OpensOrChangesName(id uint32) bool {
	folder := folderOf(id)
	if folder == "" {
		return false
	}
	// This is on the way of each create in a shared folder, and os.ReadFile takes twice the calls.
	fd, err := unix.Open(string(folder)+"/syscall", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	var buf [256]byte
	for range runningTries {
		n, err := unix.Pread(fd, buf[:], 0)
		if err != nil {
			return false
		}
		if text := string(buf[:n]); !strings.HasPrefix(text, "running") {
			return isPathCall(text)
		}
		runtime.Gosched()
	}
	return false
}

// isPathCall takes the number of a system call, its arguments, and the pointers to the stack and
// the instruction. A worker of io_uring has the registers of the thread that made it, but no pointers.
func isPathCall(text string) bool {
	first, _, _ := strings.Cut(text, " ")
	number, err := strconv.Atoi(first)
	return err == nil && slices.Contains(pathCalls, number) && !strings.HasSuffix(text, " 0x0\n")
}
