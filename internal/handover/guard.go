package handover

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/settings"
)

// A guard is a shell beside a daemon, which acts when that dies: it becomes the next daemon, or else
// aborts the connection. The kernel would do the latter by itself only when the daemon's last thread
// has gone. But a thread that invalidates a page or a name waits, beyond any signal, for requests
// that the other threads were to answer. It would stay, and every user of the mount with it.
//
// Such a thread keeps the guard's input open too, so the guard also gets a signal.
const guardScript = `trap '' HUP INT PIPE TERM; trap 'echo 1 >&%d' EXIT
act() { trap '' USR1; %s; }; trap act USR1; echo >&0; read -r _; act`

// restartScript runs the same program, even if its file has been replaced since.
const restartScript = `[ "$_PFSMOUNT_0" -ef /proc/self/fd/8 ] || _PFSMOUNT_0=/proc/self/fd/8; exec "$_PFSMOUNT_0"`

const (
	// diedVar gives a new daemon the pid and the generation of the one that has died, and the estate's Failures.
	diedVar = "_PFSMOUNT_DIED"
	// The estate has the descriptors from firstFD on.
	firstFD, abortFD, programFD = 3, 7, 8
	// guardPause is how soon a guard that was killed is replaced.
	guardPause = 100 * time.Millisecond
)

// GuardToAbort starts a guard that ends the mount if this process dies.
func (e *Estate) GuardToAbort() error {
	if e.Abort == nil {
		return nil
	}
	return e.guard(func() *exec.Cmd {
		cmd := exec.Command("/bin/sh", "-c", fmt.Sprintf(guardScript, firstFD, "exit"), "pfsmount-guard")
		cmd.ExtraFiles = []*os.File{e.Abort}
		return cmd
	})
}

// GuardToRestart starts a guard that runs this program again if this process dies, with those
// arguments. The log may be nil.
func (e *Estate) GuardToRestart(args []string, log *os.File) error {
	path, err := os.Executable()
	if err != nil {
		return err
	}
	program, err := os.OpenFile("/proc/self/exe", unix.O_PATH, 0)
	if err != nil {
		return err
	}
	// The arguments are kept out of the guard's command line, so that a search for the daemon does not find it.
	script, env := restartScript, []string{"_PFSMOUNT_0=" + path}
	for i, arg := range args {
		script, env = fmt.Sprintf(`%s "$_PFSMOUNT_%d"`, script, i+1), append(env, fmt.Sprintf("_PFSMOUNT_%d=%s", i+1, arg))
	}
	for _, variable := range os.Environ() {
		if !strings.HasPrefix(variable, "_PFSMOUNT_") && !strings.HasPrefix(variable, "PFS_") {
			env = append(env, variable)
		}
	}
	env = append(env, settings.ConfigVar+"="+os.DevNull, fmt.Sprintf("%s=%d %d %d", diedVar, os.Getpid(), e.Generation, e.Failures))
	err = e.guard(func() *exec.Cmd {
		cmd := exec.Command("/bin/sh", "-c", fmt.Sprintf(guardScript, abortFD, script), "pfsmount-guard")
		cmd.Env, cmd.ExtraFiles = env, []*os.File{e.Conn, e.Ledger, e.Requests, e.Baton, e.Abort, program}
		if log != nil {
			cmd.Stdout, cmd.Stderr = log, log
		}
		return cmd
	})
	if err != nil {
		program.Close()
	}
	return err
}

// Dismiss ends the estate's guard, if it has one.
func (e *Estate) Dismiss() {
	if e.dismiss != nil {
		e.dismiss()
	}
}

// guard returns once the first guard is on watch.
func (e *Estate) guard(command func() *exec.Cmd) error {
	started, dismissed, ended := make(chan error, 1), make(chan struct{}), make(chan struct{})
	go func() {
		// The signal comes when the thread that started the process ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(ended)
		if keepGuard(command(), dismissed, func(err error) { started <- err }) != nil {
			return
		}
		for {
			select {
			case <-dismissed:
				return
			case <-time.After(guardPause):
				_ = keepGuard(command(), dismissed, func(error) {}) // the next try may work
			}
		}
	}()
	e.dismiss = sync.OnceFunc(func() {
		close(dismissed)
		<-ended
	})
	return <-started
}

// keepGuard returns when the guard has ended.
func keepGuard(cmd *exec.Cmd, dismissed <-chan struct{}, started func(error)) error {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		started(err)
		return err
	}
	ours, theirs := os.NewFile(uintptr(fds[0]), "guard"), os.NewFile(uintptr(fds[1]), "daemon")
	defer ours.Close()
	cmd.Dir, cmd.Stdin, cmd.SysProcAttr = "/", theirs, &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGUSR1}
	if err := errors.Join(cmd.Start(), theirs.Close()); err != nil {
		started(err)
		return err
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	_, err = io.ReadFull(ours, make([]byte, 1))
	if started(err); err == nil {
		select {
		case <-exited:
			return nil
		case <-dismissed:
		}
	}
	// SIGKILL runs no trap, and works even on a guard that has been stopped.
	_ = cmd.Process.Kill() // it may have just ended
	<-exited
	return err
}
