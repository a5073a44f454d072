package thread

import (
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// runningTries is how often a thread is looked at that has yet to go to sleep.
const runningTries = 8

// pathCalls are system calls that tell their caller nothing of the folders on their paths. None has
// the number of a stat in a 32-bit program.
var pathCalls = append([]int{unix.SYS_OPENAT, unix.SYS_OPENAT2, unix.SYS_MKDIRAT, unix.SYS_UNLINKAT, unix.SYS_RENAMEAT2}, olderPathCalls...)

// Calls finds out which system calls threads are in. It keeps the files of the latest threads open,
// since each create in a shared folder reads one twice, and opening it is much of that
// cost. The zero value is ready, and safe for concurrent use.
type Calls struct {
	idle [64]atomic.Pointer[syscallFile]
}

// A syscallFile belongs to a thread and not to its id. Once the thread has ended, reads fail.
type syscallFile struct {
	thread uint32
	fd     int
}

func openSyscallFile(id uint32) *syscallFile {
	folder := folderOf(id)
	if folder == "" {
		return nil
	}
	fd, err := unix.Open(string(folder)+"/syscall", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	return &syscallFile{id, fd}
}

// read returns "" if it fails, or if f is nil.
func (f *syscallFile) read() string {
	var buf [256]byte
	for try := 0; f != nil && try < runningTries; try++ {
		n, err := unix.Pread(f.fd, buf[:], 0)
		if err != nil {
			break
		}
		if text := string(buf[:n]); !strings.HasPrefix(text, "running") {
			return text
		}
		runtime.Gosched()
	}
	return ""
}

func (f *syscallFile) close() {
	if f != nil {
		unix.Close(f.fd)
	}
}

// OpensOrChangesName reports whether a thread is known to be waiting in a system call that opens a
// file, or that makes or removes a name. It has the limits of [SecondArgument].
func (c *Calls) OpensOrChangesName(id uint32) bool { return isPathCall(c.read(id)) }

func (c *Calls) read(id uint32) (text string) {
	slot := &c.idle[id%uint32(len(c.idle))]
	f := slot.Swap(nil)
	if f != nil && f.thread == id {
		text = f.read()
	}
	if text == "" {
		f.close()
		f = openSyscallFile(id)
		text = f.read()
	}
	slot.Swap(f).close()
	return text
}

// Close closes the files that no call is using.
func (c *Calls) Close() {
	for i := range c.idle {
		c.idle[i].Swap(nil).close()
	}
}

// isPathCall takes the number of a system call, its arguments, and the pointers to the stack and
// the instruction. A worker of io_uring has the registers of the thread that made it, but no pointers.
func isPathCall(text string) bool {
	first, _, _ := strings.Cut(text, " ")
	number, err := strconv.Atoi(first)
	return err == nil && slices.Contains(pathCalls, number) && !strings.HasSuffix(text, " 0x0\n")
}
