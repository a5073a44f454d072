package socket

import (
	"cmp"
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A notifier stands in for a socket in Go's poller. It is an epoll instance that
// watches that one socket, and only while somebody waits.
type notifier struct {
	file *os.File
	raw  syscall.RawConn
	// silent is set while the notifier is sure to hold no event. One that it holds from
	// before a wait, as a new notifier may of a reset, does not fire again.
	silent bool
}

func newNotifier(socket int) (*notifier, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create", err)
	}
	err = errors.Join(unix.SetNonblock(fd, true), unix.EpollCtl(fd, unix.EPOLL_CTL_ADD, socket, &unix.EpollEvent{Events: unix.EPOLLONESHOT}))
	b := &notifier{file: os.NewFile(uintptr(fd), "socket")}
	if err == nil {
		b.raw, err = b.file.SyscallConn()
	}
	if err != nil {
		return nil, errors.Join(err, b.close())
	}
	return b, nil
}

func (b *notifier) await(socket int, events uint32, deadline time.Time) error {
	if err := b.file.SetReadDeadline(deadline); err != nil {
		return err
	}
	var armed bool
	var failure error
	err := b.raw.Read(func(fd uintptr) (done bool) {
		if !armed {
			// The notifier fires at once if the socket is ready already.
			armed = true
			failure = unix.EpollCtl(int(fd), unix.EPOLL_CTL_MOD, socket, &unix.EpollEvent{Events: events | unix.EPOLLONESHOT})
			if failure != nil || b.silent {
				b.silent = false
				return failure != nil
			}
		}
		// Taking the event disarms the notifier. After a failure the caller looks again.
		var event [1]unix.EpollEvent
		n, err := unix.EpollWait(int(fd), event[:], 0)
		b.silent = n > 0
		return n > 0 || err != nil
	})
	return cmp.Or(err, os.NewSyscallError("epoll_ctl", failure))
}

func (b *notifier) close() error { return b.file.Close() }
