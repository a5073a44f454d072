// Package thread finds out from /proc what a FUSE request does not say of the thread that has
// made it: whether that is being killed, and which system call it is in.
package thread

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A State is what is known of a thread.
type State int

const (
	// Unknown is the state of a thread that /proc does not show to this process.
	Unknown State = iota
	// Gone means that the thread has ended.
	Gone
	// Idle means that the thread is stopped, or in a sleep that any signal would end.
	Idle
	// Busy means that the thread is running, or in a sleep that not every signal ends.
	Busy
	// Doomed means that a signal will end the thread before it runs more of its program.
	Doomed
	// Killed means that the thread is exiting, and that a signal is the reason.
	Killed
)

// harmless has the signals that don't end a process by default.
var harmless = setOf(unix.SIGCHLD, unix.SIGCONT, unix.SIGURG, unix.SIGWINCH, unix.SIGSTOP, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU)

func setOf(signals ...unix.Signal) (set uint64) {
	for _, s := range signals {
		set |= 1 << (s - 1)
	}
	return set
}

// Inspect returns the state of a thread, by its id in this process's pid namespace, in which
// a thread from outside has the id 0. One that started after the given time is never Killed,
// since it has only inherited the id.
func Inspect(id uint32, at time.Time) State {
	folder := folderOf(id)
	status := folder.read("status")
	if status == "" {
		if id != 0 && errors.Is(unix.Kill(int(id), 0), unix.ESRCH) {
			return Gone
		}
		return Unknown
	}
	// A thread lets go of its memory before it closes its files. Only then is its stat file
	// safe to read: that waits for an execve, which may itself be waiting to close a file.
	switch exiting := status.get("VmSize") == ""; {
	case exiting && startedAfter(folder, at):
		return Gone
	case exiting && (status.signals("ShdPnd")&setOf(unix.SIGKILL) != 0 || statField(folder, exitCodeField)&0x7f != 0):
		// A SIGKILL for this thread alone says nothing: an ordinary exit ends other threads so.
		return Killed
	case !exiting && status.hasFatalSignal():
		return Doomed
	case strings.HasPrefix(status.get("State"), "R"), strings.HasPrefix(status.get("State"), "D"):
		return Busy
	}
	return Idle
}

// Alone reports whether a thread is known to be the only one of its process.
func Alone(id uint32) bool { return folderOf(id).read("status").get("Threads") == "1" }

// SecondArgument returns that of the system call in which a thread is waiting. It needs the
// right to trace the thread, and before Linux 5.7 it waits for an execve in the thread's process.
func SecondArgument(id uint32) (value uint64, known bool) {
	folder := folderOf(id)
	// The thread may not have gone to sleep yet.
	for pause := time.Millisecond; pause < time.Second; pause *= 2 {
		text := string(folder.read("syscall"))
		if !strings.HasPrefix(text, "running") {
			var number int
			var first uint64
			_, err := fmt.Sscanf(text, "%d %v %v", &number, &first, &value)
			return value, err == nil && number >= 0
		}
		time.Sleep(pause)
	}
	return 0, false
}

// A folder is a thread's in /proc. It is empty if that can't be found.
type folder string

func (f folder) read(name string) fields {
	if f == "" {
		return ""
	}
	return readFields(string(f) + "/" + name)
}

// fields is the text of a file of /proc that has a name and a value on each line.
type fields string

func readFields(path string) fields {
	text, _ := os.ReadFile(path) // a file that can't be read has no fields
	return fields(text)
}

func (f fields) get(name string) string {
	_, value, _ := strings.Cut(string(f), "\n"+name+":")
	value, _, _ = strings.Cut(value, "\n")
	return strings.TrimSpace(value)
}

func (f fields) signals(name string) uint64 {
	set, _ := strconv.ParseUint(f.get(name), 16, 64) // a missing set is empty
	return set
}

// hasFatalSignal takes the fields of a thread's status.
func (f fields) hasFatalSignal() bool {
	// The kernel turns most fatal signals into SIGKILL at once, but neither those that dump
	// core nor those that find another signal pending.
	fatal := ^(harmless | f.signals("SigBlk") | f.signals("SigIgn") | f.signals("SigCgt"))
	if f.get("TracerPid") != "0" || strings.HasSuffix("\t"+f.get("NStgid"), "\t1") {
		// A debugger may discard any other signal, and the kernel does for a namespace's init.
		fatal = setOf(unix.SIGKILL)
	}
	return (f.signals("SigPnd")|f.signals("ShdPnd"))&fatal != 0
}

// These are fields of a thread's stat file, numbered as in proc(5).
const startTimeField, exitCodeField = 22, 52

// statField returns 0 for a field that can't be read.
func statField(f folder, number int) int64 {
	text := string(f.read("stat"))
	// The second field is the program's name, which may hold any character.
	rest := strings.Fields(text[strings.LastIndexByte(text, ')')+1:])
	if number-3 >= len(rest) {
		return 0
	}
	value, _ := strconv.ParseInt(rest[number-3], 10, 64)
	return value
}

func startedAfter(f folder, at time.Time) bool {
	const tick = 10 * time.Millisecond // USER_HZ is 100
	var now unix.Timespec
	if unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) != nil {
		return false
	}
	return time.Duration(statField(f, startTimeField))*tick > time.Duration(now.Nano())-time.Since(at)+tick
}

// ownProc reports whether /proc numbers threads as this process does. It does not if it was
// mounted in an outer pid namespace.
var ownProc = sync.OnceValue(func() bool {
	return readFields("/proc/self/status").get("NSpid") == strconv.Itoa(os.Getpid())
})

func folderOf(id uint32) folder {
	if id == 0 {
		return ""
	}
	if ownProc() {
		return folder(fmt.Sprintf("/proc/%d/task/%[1]d", id))
	}
	// Before Linux 6.9 only the first thread of a process can have a pidfd.
	const pidfdThread = unix.O_EXCL
	fd, err := unix.PidfdOpen(int(id), pidfdThread)
	if err != nil {
		if fd, err = unix.PidfdOpen(int(id), 0); err != nil {
			return ""
		}
	}
	defer unix.Close(fd)
	if outer := readFields(fmt.Sprint("/proc/self/fdinfo/", fd)).get("Pid"); outer != "" {
		return folder(fmt.Sprintf("/proc/%s/task/%[1]s", outer))
	}
	return ""
}
