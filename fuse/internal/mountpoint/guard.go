package mountpoint

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// guardScript writes to its output when its input ends, or at SIGUSR1.
const guardScript = `trap 'echo 1; exit' USR1; trap '' HUP INT TERM; read -r _; echo 1`

// Guard starts a process that aborts the mount's connection when this one dies,
// or calls release.
//
// The kernel does that by itself only when the last thread has gone. But a thread
// that invalidates a page or a name waits, beyond any signal, for requests that
// the other threads were to answer. It would stay, and every user of the mount with it.
func (p Point) Guard() (release func(), err error) {
	abort, err := p.openAbort()
	if err != nil {
		return nil, err
	}
	defer abort.Close()
	cmd := exec.Command("/bin/sh", "-c", guardScript, "pfsmount-guard")
	// A thread that is stuck keeps the input open too, so the guard also needs a signal.
	cmd.Dir, cmd.Stdout, cmd.SysProcAttr = "/", abort, &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGUSR1}
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	started, ended := make(chan error), make(chan struct{})
	go func() {
		// The signal comes when the thread that started the process ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(ended)
		err := cmd.Start()
		if started <- err; err == nil {
			_ = cmd.Wait() // it fails if the connection has ended already
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return func() {
		input.Close()
		<-ended
	}, nil
}

// openAbort opens the connection's abort file. Containers seldom have the control
// filesystem mounted, but root can have one of its own.
func (p Point) openAbort() (*os.File, error) {
	top, err := p.top()
	if top == nil {
		return nil, errors.Join(errors.New("the mount has gone"), err)
	}
	name := fmt.Sprint(top.Minor, "/abort")
	if f, err := os.OpenFile("/sys/fs/fuse/connections/"+name, os.O_WRONLY, 0); err == nil || os.Geteuid() != 0 {
		return f, err
	}
	control, err := unix.Fsopen("fusectl", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("fsopen", err)
	}
	defer unix.Close(control)
	if err := unix.FsconfigCreate(control); err != nil {
		return nil, os.NewSyscallError("fsconfig", err)
	}
	root, err := unix.Fsmount(control, unix.FSMOUNT_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("fsmount", err)
	}
	defer unix.Close(root)
	fd, err := unix.Openat(root, name, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("open "+name, err)
	}
	return os.NewFile(uintptr(fd), name), nil
}
