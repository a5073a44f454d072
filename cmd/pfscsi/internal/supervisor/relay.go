package supervisor

import (
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// lastWords is how long a relay that is closed waits for its writers to end.
const lastWords = time.Second

// A relay passes what is written to a socket on to standard error. In a container that is a pipe, to
// which a daemon that replaces a crashed one does not log.
type relay struct {
	in, out *os.File
	done    chan struct{}
}

func startRelay() (*relay, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	if err := unix.SetNonblock(fds[1], true); err != nil { // so that it takes a deadline
		return nil, errors.Join(os.NewSyscallError("fcntl", err), unix.Close(fds[0]), unix.Close(fds[1]))
	}
	r := &relay{os.NewFile(uintptr(fds[0]), "log"), os.NewFile(uintptr(fds[1]), "log"), make(chan struct{})}
	go func() {
		defer close(r.done)
		// The mount matters more than its log, so the daemon is never left to block on it.
		_, _ = io.Copy(os.Stderr, r.out)
		_, _ = io.Copy(io.Discard, r.out)
	}()
	return r, nil
}

func (r *relay) close() {
	r.in.Close()
	_ = r.out.SetReadDeadline(time.Now().Add(lastWords)) // the socket is open, and does not block
	<-r.done
	r.out.Close()
}
