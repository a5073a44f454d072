// Package socket has TCP connections on which a short wait costs one context switch.
//
// A goroutine that waits in Go's poller is woken through two or three threads,
// which costs more than all the rest of a small call. So a connection here is kept
// out of the poller, and a reader whose last wait was short blocks its own thread.
// Other waits go through the poller as usual, and take no thread.
package socket

import (
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/rpc/yield"
)

const (
	// maxBlock is how long a reader blocks its thread in one system call. The kernel rounds it up by
	// one or two ticks, and after 10 ms Go's monitor thread would take the reader's processor away.
	maxBlock = 3 * time.Millisecond
	// maxLinger is how long a reader goes on making such calls while at least spareThreads more may
	// block. That bridges the gaps in which a striped file is being used on other servers. If a whole
	// program falls idle, its next call makes the monitor thread wake every 20 µs for a while.
	maxLinger    = 40 * time.Millisecond
	spareThreads = 8
	// maxVector is Linux's IOV_MAX.
	maxVector = 1024
)

// threads is how many more readers may block their threads.
var threads atomic.Int32

// AllowThreads lets n more readers block their threads at once. At first none may:
// each keeps one of GOMAXPROCS from other goroutines, so it is for a program to decide.
func AllowThreads(n int) { threads.Add(int32(n)) }

func takeThread() bool {
	for n := threads.Load(); n > 0; n = threads.Load() {
		if threads.CompareAndSwap(n, n-1) {
			return true
		}
	}
	return false
}

// A Conn is a [net.Conn] for one goroutine at a time. Any goroutine may close it.
type Conn struct {
	file          *os.File // in blocking mode
	raw           syscall.RawConn
	in, out       *mover
	notifier      *notifier
	local, remote net.Addr
	closed        atomic.Bool

	deadline time.Time
	waited   time.Duration // by the last read, leaving out its last system call

	// onDelay, unless it is nil, is due at delayedAt.
	onDelay   func()
	delayedAt time.Time
}

// Adopt takes over a connection, and closes it if that fails.
func Adopt(tcp *net.TCPConn) (*Conn, error) {
	fd, err := detach(tcp)
	if err != nil {
		return nil, err
	}
	c := &Conn{file: os.NewFile(uintptr(fd), "socket"), local: tcp.LocalAddr(), remote: tcp.RemoteAddr()}
	if c.raw, err = c.file.SyscallConn(); err == nil {
		c.in, c.out = newReceiver(c.raw), newSender(c.raw)
		c.notifier, err = newNotifier(fd)
	}
	if err != nil {
		return nil, errors.Join(err, c.file.Close())
	}
	return c, nil
}

// detach closes tcp, which takes it out of the poller, and returns a blocking copy.
func detach(tcp *net.TCPConn) (fd int, err error) {
	defer tcp.Close()
	raw, err := tcp.SyscallConn()
	if err != nil {
		return 0, err
	}
	if closed := raw.Control(func(own uintptr) { fd, err = unix.FcntlInt(own, unix.F_DUPFD_CLOEXEC, 0) }); closed != nil || err != nil {
		return 0, errors.Join(closed, os.NewSyscallError("fcntl", err))
	}
	limit := unix.NsecToTimeval(int64(maxBlock))
	if err := errors.Join(unix.SetNonblock(fd, false), unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_RCVTIMEO, &limit)); err != nil {
		return 0, errors.Join(err, unix.Close(fd))
	}
	return fd, nil
}

func (c *Conn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	return c.ReadVector([][]byte{p})
}

// ReadVector is Read into several buffers, of which the first is not empty.
func (c *Conn) ReadVector(buffers [][]byte) (int, error) {
	began, patience := time.Now(), maxBlock
	if threads.Load() >= spareThreads {
		patience = maxLinger
	}
	mayBlock := c.waited <= patience
	for now := began; ; now = time.Now() {
		if err := c.checkTime(now); err != nil {
			return 0, err
		}
		mayBlock = mayBlock && now.Sub(began) < patience && takeThread()
		n, err := c.receive(buffers, mayBlock)
		switch {
		case n > 0:
			c.waited = now.Sub(began)
			return n, nil
		case c.closed.Load():
			return 0, net.ErrClosed
		case err == nil:
			return 0, io.EOF
		case errors.Is(err, unix.EINTR):
			continue
		case !errors.Is(err, unix.EAGAIN):
			return 0, os.NewSyscallError("read", err)
		case mayBlock:
			continue
		}
		if err := c.await(unix.EPOLLIN); err != nil {
			return 0, err
		}
	}
}

// receive blocks if the caller has taken a thread, and gives that back.
func (c *Conn) receive(buffers [][]byte, hasThread bool) (int, error) {
	if !hasThread {
		return c.in.move(buffers, unix.MSG_DONTWAIT)
	}
	defer threads.Add(1)
	yield.Here()
	return c.in.move(buffers, 0)
}

func (c *Conn) Write(p []byte) (int, error) { return c.WriteVector([][]byte{p}) }

// WriteVector is Write from several buffers. It changes the elements of the slice.
func (c *Conn) WriteVector(buffers [][]byte) (int, error) { return c.write(buffers, 0) }

func (c *Conn) write(buffers [][]byte, flags int) (total int, _ error) {
	for buffers = Advance(buffers, 0); len(buffers) > 0; {
		if err := c.checkTime(time.Now()); err != nil {
			return total, err
		}
		n, err := c.out.move(buffers, flags|unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
		switch {
		case err == nil:
			total, buffers = total+n, Advance(buffers, n)
		case c.closed.Load():
			return total, net.ErrClosed
		case errors.Is(err, unix.EINTR):
		case !errors.Is(err, unix.EAGAIN):
			return total, os.NewSyscallError("write", err)
		default:
			if err := c.await(unix.EPOLLOUT); err != nil {
				return total, err
			}
		}
	}
	return total, nil
}

// Advance returns what is left of buffers after n bytes. It changes their elements.
func Advance(buffers [][]byte, n int) [][]byte {
	for len(buffers) > 0 && n >= len(buffers[0]) {
		n, buffers = n-len(buffers[0]), buffers[1:]
	}
	if n > 0 {
		buffers[0] = buffers[0][n:]
	}
	return buffers
}

// OnDelay has later reads and writes call f, once, if they are about to wait in the poller or
// have gone on for a few milliseconds in all. Until then none can hang, so the caller may leave
// it to f to arrange for a way out. A nil f withdraws the one before.
func (c *Conn) OnDelay(f func()) {
	if c.onDelay = f; f != nil {
		c.delayedAt = time.Now().Add(maxBlock)
	}
}

func (c *Conn) noteDelay() {
	if f := c.onDelay; f != nil {
		c.onDelay = nil
		f()
	}
}

// checkTime comes before each system call that moves bytes.
func (c *Conn) checkTime(now time.Time) error {
	if now.After(c.delayedAt) {
		c.noteDelay()
	}
	if !c.deadline.IsZero() && now.After(c.deadline) {
		return os.ErrDeadlineExceeded
	}
	return nil
}

// await waits in Go's poller until the socket has one of the events, or has failed.
func (c *Conn) await(events uint32) (err error) {
	c.noteDelay()
	closed := c.raw.Control(func(fd uintptr) { err = c.notifier.await(int(fd), events, c.deadline) })
	if closed != nil || c.closed.Load() {
		return net.ErrClosed
	}
	return err
}

// Close also ends a read or write that is waiting.
func (c *Conn) Close() error {
	if c.closed.Swap(true) {
		return net.ErrClosed
	}
	// This wakes a blocked thread. It fails if the connection is broken, and then none is blocked.
	_ = c.raw.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_RD) })
	return errors.Join(c.notifier.close(), c.file.Close())
}

func (c *Conn) LocalAddr() net.Addr  { return c.local }
func (c *Conn) RemoteAddr() net.Addr { return c.remote }

// SetDeadline applies to later calls only, and may be overrun by a few milliseconds.
func (c *Conn) SetDeadline(t time.Time) error {
	c.deadline = t
	return nil
}

// SetReadDeadline is SetDeadline.
func (c *Conn) SetReadDeadline(t time.Time) error { return c.SetDeadline(t) }

// SetWriteDeadline is SetDeadline.
func (c *Conn) SetWriteDeadline(t time.Time) error { return c.SetDeadline(t) }
