package coherence

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

// underSignals runs work on a thread that gets a stream of signals, whose
// handler, unlike Go's own, does not have system calls restarted.
func underSignals(t *testing.T, work func() error) error {
	t.Helper()
	signal.Notify(make(chan os.Signal, 1), unix.SIGUSR1)
	const saRestart, maskSize = 0x10000000, 8
	var action struct{ handler, flags, restorer, mask uint64 }
	_, _, got := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(unix.SIGUSR1), 0, uintptr(unsafe.Pointer(&action)), maskSize, 0, 0)
	action.flags &^= saRestart
	_, _, set := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(unix.SIGUSR1), uintptr(unsafe.Pointer(&action)), 0, maskSize, 0, 0)
	expect.Equal(t, "the errno of sigaction", got|set, 0)

	threads := make(chan int)
	result := meanwhile(func() error {
		runtime.LockOSThread() // for good, so that a late signal hits nothing else
		threads <- unix.Gettid()
		return work()
	})
	for thread := <-threads; ; {
		select {
		case err := <-result:
			return err
		case <-time.After(100 * time.Microsecond):
			_ = unix.Tgkill(os.Getpid(), thread, unix.SIGUSR1) // it may have just ended
		}
	}
}

func awaitSyscall(t *testing.T, pid, number int) {
	t.Helper()
	cluster.Await(t, fmt.Sprint("system call ", number), func() bool {
		current, _ := os.ReadFile(fmt.Sprintf("/proc/%d/syscall", pid))
		return strings.HasPrefix(string(current), fmt.Sprint(number, " "))
	})
}

// Package os would hide an EINTR by trying again, so this uses package unix.
func TestSignalsInterruptOnlyLockWaits(t *testing.T) {
	play(t, scene{"storm", func(t *testing.T, a, b folder) {
		data, buf := pattern(0, 200*kib), make([]byte, 200*kib)
		check(t, underSignals(t, repeat(rounds(40), func(int) error {
			fd, err := unix.Open(a.at("f"), unix.O_CREAT|unix.O_RDWR|unix.O_CLOEXEC, 0o644)
			if err != nil {
				return err
			}
			f := os.NewFile(uintptr(fd), "f")
			err = errors.Join(errorOf(unix.Write(fd, data)), unix.Stat(b.at("f"), new(unix.Stat_t)), unix.Fsync(fd))
			for _, k := range lockKinds {
				err = errors.Join(err, k.set(f, unix.LOCK_EX), k.set(f, unix.LOCK_UN))
			}
			other, openErr := unix.Open(b.at("f"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
			return errors.Join(err, openErr, errorOf(unix.Read(other, buf)), expect.SameBytes(buf, data), unix.Close(other),
				unix.Ftruncate(fd, 5), f.Close(), unix.Mkdir(b.at("d"), 0o755), unix.Rename(a.at("f"), a.at("d/f")),
				unix.Unlink(b.at("d/f")), unix.Rmdir(a.at("d")))
		})))
	}})
}
