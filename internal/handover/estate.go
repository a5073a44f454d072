// Package handover passes a mount from one daemon to the next: through a socket when another is to
// take over, and through a guard when one has died. It knows the files that make up a mount, but not
// what is in them. docs/formats.md sets down the interface.
package handover

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// A Device is the number that the kernel has given a mount, and all bind mounts of it.
type Device struct{ Major, Minor uint32 }

func (d Device) String() string { return fmt.Sprint(d.Major, ":", d.Minor) }

// An Estate is what one daemon of a mount leaves to the next.
type Estate struct {
	// Conn is the descriptor of /dev/fuse.
	Conn *os.File
	// Ledger and Requests are this daemon's own shared memory.
	Ledger, Requests *os.File
	// Baton says which daemon the mount belongs to.
	Baton *os.File
	// Abort ends the connection when it is written to. It is nil where the kernel does not show that file.
	Abort *os.File
	// Generation is that of the daemon whose ledger it is.
	Generation uint32
	// Failures counts the processes that guards have started for this estate.
	Failures int

	// dismiss is nil unless this process has a guard for it.
	dismiss func()
}

// CheckMounted fails once the kernel has ended the connection, as it does at an unmount.
func (e *Estate) CheckMounted() error {
	polled := []unix.PollFd{{Fd: int32(e.Conn.Fd())}}
	_, _ = unix.Poll(polled, 0) // a failure leaves no event
	if polled[0].Revents&unix.POLLERR != 0 {
		return errors.New("it has been unmounted")
	}
	return nil
}

// files returns those that are not nil, in the order in which they are passed on.
func (e *Estate) files() []*os.File {
	if e.Abort == nil {
		return []*os.File{e.Conn, e.Ledger, e.Requests, e.Baton}
	}
	return []*os.File{e.Conn, e.Ledger, e.Requests, e.Baton, e.Abort}
}

func estateOf(files []*os.File, generation uint32) (*Estate, error) {
	if len(files) < 4 {
		return nil, errors.New("the mount's daemon has handed over too little")
	}
	e := &Estate{Conn: files[0], Ledger: files[1], Requests: files[2], Baton: files[3], Generation: generation}
	if len(files) > 4 {
		e.Abort = files[4]
	}
	return e, nil
}

// Next begins the estate of a daemon that succeeds this one's. It has no ledger or requests yet. From
// now on no earlier claim can be committed.
func (e *Estate) Next() (next *Estate, err error) {
	next = &Estate{}
	if next.Generation, err = claim(e.Baton, e.Generation); err != nil {
		return nil, err
	}
	for to, from := range map[**os.File]*os.File{&next.Conn: e.Conn, &next.Baton: e.Baton, &next.Abort: e.Abort} {
		if from == nil {
			continue
		}
		fd, err := unix.FcntlInt(from.Fd(), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			next.Close()
			return nil, os.NewSyscallError("dup", err)
		}
		*to = os.NewFile(uintptr(fd), from.Name())
	}
	return next, nil
}

// End aborts the connection, so that the programs which still use the mount get errors. Without
// Abort that happens once every process has closed the estate.
func (e *Estate) End() {
	if e.Abort != nil {
		_, _ = e.Abort.WriteString("1") // it fails if the connection has ended already
	}
}

// Close dismisses the guard, and lets go of the files. It leaves the mount as it is.
func (e *Estate) Close() {
	e.Dismiss()
	for _, f := range e.files() {
		if f != nil {
			f.Close()
		}
	}
}
