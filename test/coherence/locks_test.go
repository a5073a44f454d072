package coherence

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
)

// A lockKind takes or frees a lock on all of a file. how is as for flock(2).
type lockKind struct {
	name string
	set  func(f *os.File, how int) error
}

var (
	posixLock = lockKind{"fcntl", rangeLock(unix.F_SETLK, unix.F_SETLKW)}
	ofdLock   = lockKind{"OFD", rangeLock(unix.F_OFD_SETLK, unix.F_OFD_SETLKW)}
	flock     = lockKind{"flock", func(f *os.File, how int) error { return unix.Flock(int(f.Fd()), how) }}
	lockKinds = []lockKind{posixLock, ofdLock, flock}
)

const tryExclusive = unix.LOCK_EX | unix.LOCK_NB

func rangeLock(try, wait int) func(*os.File, int) error {
	types := map[int]int16{unix.LOCK_SH: unix.F_RDLCK, unix.LOCK_EX: unix.F_WRLCK, unix.LOCK_UN: unix.F_UNLCK}
	return func(f *os.File, how int) error {
		command := wait
		if how&unix.LOCK_NB != 0 {
			command = try
		}
		return unix.FcntlFlock(f.Fd(), command, &unix.Flock_t{Type: types[how&^unix.LOCK_NB]})
	}
}

func TestLocks(t *testing.T) {
	scenes := []scene{{"ranges", rangesAndGetlk}, {"killed", killedProcessesLetGo}, {"descriptors", closeRules}}
	for _, k := range lockKinds {
		scenes = append(scenes,
			scene{k.name + " excludes", k.excludes},
			scene{k.name + " counter", k.guardsACounter},
			scene{k.name + " after close", k.isFreeAfterClose},
			scene{k.name + " reopened", k.survivesTheLastRelease},
			scene{k.name + " signal", k.waitEndsOnSignal})
	}
	play(t, scenes...)
}

func openBoth(t *testing.T, a, b folder) (here, there *os.File) {
	t.Helper()
	return open(t, a.at("f"), os.O_CREATE|os.O_RDWR), open(t, b.at("f"), os.O_RDWR)
}

func (k lockKind) excludes(t *testing.T, a, b folder) {
	here, there := openBoth(t, a, b)
	check(t, errors.Join(k.set(here, unix.LOCK_SH), k.set(there, unix.LOCK_SH|unix.LOCK_NB), k.set(there, unix.LOCK_UN)))
	expect.Error(t, "a write lock beside a read lock", k.set(there, tryExclusive), unix.EAGAIN)
	check(t, k.set(here, tryExclusive))
	expect.Error(t, "a read lock beside a write lock", k.set(there, unix.LOCK_SH|unix.LOCK_NB), unix.EAGAIN)
	granted := meanwhile(func() error { return k.set(there, unix.LOCK_SH) })
	check(t, errors.Join(k.set(here, unix.LOCK_SH), <-granted))
}

func (k lockKind) guardsACounter(t *testing.T, a, b folder) {
	put(t, a.at("f"), []byte("00000000"))
	here, there := openBoth(t, a, b)
	n := rounds(100)
	together(t, 2, func(worker int) error {
		f, buf := []*os.File{here, there}[worker], make([]byte, 8)
		return repeat(n, func(int) error {
			err := errors.Join(k.set(f, unix.LOCK_EX), errorOf(f.ReadAt(buf, 0)))
			count, notANumber := strconv.Atoi(string(buf))
			return errors.Join(err, notANumber, errorOf(f.WriteAt(fmt.Appendf(nil, "%08d", count+1), 0)), k.set(f, unix.LOCK_UN))
		})()
	})
	expect.File(t, a.at("f"), fmt.Appendf(nil, "%08d", 2*n))
}

// HDF5 counts on this, though the kernel tells of a last close only afterwards.
func (k lockKind) isFreeAfterClose(t *testing.T, a, b folder) {
	put(t, a.at("f"), nil)
	for i := range rounds(60) {
		f := open(t, []folder{a, b, b}[i%3].at("f"), os.O_RDWR)
		check(t, errors.Join(k.set(f, tryExclusive), f.Close()))
	}
}

// The next open often gets the kernel's owner id of the last.
func (k lockKind) survivesTheLastRelease(t *testing.T, a, b folder) {
	put(t, a.at("f"), nil)
	there := open(t, b.at("f"), os.O_RDWR)
	for range rounds(120) {
		first := open(t, a.at("f"), os.O_RDWR)
		check(t, errors.Join(k.set(first, tryExclusive), first.Close()))
		second := open(t, a.at("f"), os.O_RDWR)
		check(t, k.set(second, tryExclusive))
		expect.Error(t, "a lock that the other mount has", k.set(there, tryExclusive), unix.EAGAIN)
		check(t, second.Close())
	}
}

func (k lockKind) waitEndsOnSignal(t *testing.T, a, b folder) {
	here, there := openBoth(t, a, b)
	check(t, k.set(here, unix.LOCK_EX))
	for range 3 {
		expect.Error(t, "a wait", underSignals(t, func() error { return k.set(there, unix.LOCK_EX) }), unix.EINTR)
	}
	check(t, k.set(here, unix.LOCK_UN))
	// A wait that was withdrawn is not granted later.
	check(t, k.set(here, tryExclusive))
}

func rangesAndGetlk(t *testing.T, a, b folder) {
	here, there := openBoth(t, a, b)
	set := func(f *os.File, kind int16, start, length int64) error {
		return unix.FcntlFlock(f.Fd(), unix.F_SETLK, &unix.Flock_t{Type: kind, Start: start, Len: length})
	}
	test := func(f *os.File, command int, start int64) unix.Flock_t {
		l := unix.Flock_t{Type: unix.F_WRLCK, Start: start, Len: 1}
		check(t, unix.FcntlFlock(f.Fd(), command, &l))
		return l
	}
	check(t, errors.Join(set(here, unix.F_WRLCK, 10, 20), set(here, unix.F_RDLCK, 25, 0), set(here, unix.F_UNLCK, 15, 5)))
	expect.Equal(t, "the lock at 14", test(there, unix.F_GETLK, 14), unix.Flock_t{Type: unix.F_WRLCK, Start: 10, Len: 5})
	expect.Equal(t, "the lock at 20", test(there, unix.F_GETLK, 20), unix.Flock_t{Type: unix.F_WRLCK, Start: 20, Len: 5})
	expect.Equal(t, "the lock far out", test(there, unix.F_GETLK, 1<<50), unix.Flock_t{Type: unix.F_RDLCK, Start: 25})
	expect.Equal(t, "the gap", test(there, unix.F_GETLK, 15).Type, unix.F_UNLCK)
	expect.Equal(t, "its own lock", test(here, unix.F_GETLK, 14).Type, unix.F_UNLCK)
	expect.Equal(t, "that lock to another owner", test(here, unix.F_OFD_GETLK, 14).Type, unix.F_WRLCK)
	check(t, set(there, unix.F_WRLCK, 15, 5))
	expect.Error(t, "one byte more", set(there, unix.F_WRLCK, 15, 6), unix.EAGAIN)
	check(t, flock.set(there, tryExclusive))
}

func closeRules(t *testing.T, a, b folder) {
	here, there := openBoth(t, a, b)
	for _, k := range lockKinds {
		check(t, k.set(here, tryExclusive))
		dup, err := unix.Dup(int(here.Fd()))
		check(t, errors.Join(err, unix.Close(dup)))
		// Only a process's fcntl locks end with any close of the file.
		if k.name == posixLock.name {
			check(t, errors.Join(k.set(there, tryExclusive), k.set(there, unix.LOCK_UN)))
		} else {
			expect.Error(t, k.name+" after closing a copy", k.set(there, tryExclusive), unix.EAGAIN)
		}
	}
}

func killedProcessesLetGo(t *testing.T, a, b folder) {
	here, _ := openBoth(t, a, b)
	locker := func(dir folder) (*exec.Cmd, *bufio.Reader) {
		cmd := exec.Command(testenv.Program(t, "flock"), "--no-fork", dir.at("f"), "sh", "-c", "echo; exec sleep 1000")
		out, err := cmd.StdoutPipe()
		check(t, errors.Join(err, cmd.Start()))
		t.Cleanup(func() { _ = cmd.Process.Kill() })
		return cmd, bufio.NewReader(out)
	}
	holder, out := locker(b)
	check(t, errorOf(out.ReadByte()))
	expect.Error(t, "the holder's lock", flock.set(here, tryExclusive), unix.EAGAIN)
	waiter, _ := locker(a)
	awaitSyscall(t, waiter.Process.Pid, unix.SYS_FLOCK)
	for _, cmd := range []*exec.Cmd{waiter, holder} {
		check(t, cmd.Process.Kill())
		check(t, errorOf(cmd.Process.Wait()))
	}
	check(t, flock.set(here, tryExclusive))
}
