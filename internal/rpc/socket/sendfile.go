package socket

import (
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// An Extent is some bytes of a file.
type Extent struct{ Offset, Length int64 }

// SendFile writes head, and then the extents straight from the kernel's cache. Zeros
// stand in for bytes that can't be read, and the reader may get bytes that are
// written to the file later, so it needs a way to check them.
func (c *Conn) SendFile(head []byte, file syscall.Conn, extents []Extent) error {
	source, err := file.SyscallConn()
	if err != nil {
		return err
	}
	if _, err := c.write([][]byte{head}, unix.MSG_MORE); err != nil {
		return err
	}
	// sendfile has no flag for this.
	if err := c.setFlags(unix.O_NONBLOCK); err != nil {
		return err
	}
	for _, e := range extents {
		if err := c.sendExtent(source, e); err != nil {
			return err
		}
	}
	return c.setFlags(0)
}

func (c *Conn) setFlags(flags int) (err error) {
	closed := c.raw.Control(func(fd uintptr) { _, err = unix.FcntlInt(fd, unix.F_SETFL, flags) })
	return errors.Join(closed, os.NewSyscallError("fcntl", err))
}

func (c *Conn) sendExtent(source syscall.RawConn, e Extent) error {
	for end := e.Offset + e.Length; e.Offset < end; {
		if err := c.checkTime(time.Now()); err != nil {
			return err
		}
		var n int
		var err error
		// If either is closed then n is 0, and the write of zeros finds out which.
		_ = c.raw.Control(func(to uintptr) {
			_ = source.Control(func(from uintptr) { n, err = unix.Sendfile(int(to), int(from), &e.Offset, int(end-e.Offset)) })
		})
		switch {
		case n > 0, errors.Is(err, unix.EINTR):
		case errors.Is(err, unix.EAGAIN):
			if err := c.await(unix.EPOLLOUT); err != nil {
				return err
			}
		default:
			_, err := c.Write(make([]byte, end-e.Offset))
			return err
		}
	}
	return nil
}
