package cluster

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
)

// What the daemons print once they work.
const (
	Serving = "\tserving\t"
	Mounted = "Mounted "
)

// A Process is a program that can be run again and again. Its methods end the
// test when they fail, so only the test's goroutine may call them.
type Process struct {
	// Args is the command line, and Env is added to the environment. A change
	// takes effect at the next start.
	Args, Env []string

	box   *Sandbox
	name  string
	ready string
	log   string // the file to which every run appends
	last  atomic.Pointer[run]
	// wrapper goes before the command line, after the sandbox's.
	wrapper []string
}

// A run is one life of a process.
type run struct {
	cmd     *exec.Cmd
	logFrom int
	exited  chan struct{}
}

// Daemon returns a process that is not yet started. It is ready once it has
// printed ready, such as [Serving] or [Mounted]. name is for the test's log.
func (s *Sandbox) Daemon(name, ready string, args ...string) *Process {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := &Process{Args: args, box: s, name: name, ready: ready, log: s.Path("logs", fmt.Sprint(len(s.processes)))}
	s.processes = append(s.processes, p)
	return p
}

// Start starts the process, and waits until it is ready.
func (p *Process) Start() {
	p.box.t.Helper()
	p.Launch()
	p.AwaitReady()
}

// Launch starts the process, and does not wait for it.
func (p *Process) Launch() {
	p.box.t.Helper()
	p.box.check(p.launch(nil))
}

// launch sends standard output to the log, unless it is given another place.
func (p *Process) launch(stdout io.Writer) error {
	if p.Running() {
		return fmt.Errorf("%s is already running", p.name)
	}
	log, err := os.OpenFile(p.log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()
	if stdout == nil {
		stdout = log
	}
	args := slices.Concat(p.box.wrapper, p.wrapper, []string{p.box.Program(p.Args[0])}, p.Args[1:])
	r := &run{cmd: exec.Command(args[0], args[1:]...), logFrom: len(p.Log()), exited: make(chan struct{})}
	r.cmd.Dir, r.cmd.Env, r.cmd.Stdout, r.cmd.Stderr = p.box.Dir, append(p.box.environment(), p.Env...), stdout, log
	r.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	started := make(chan error)
	go func() {
		// Pdeathsig comes when the parent thread ends, so keep that one.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := r.cmd.Start()
		if started <- err; err == nil {
			_ = r.cmd.Wait() // the outcome is in ProcessState
			close(r.exited)
		}
	}()
	if err := <-started; err != nil {
		return err
	}
	p.box.mu.Lock()
	defer p.box.mu.Unlock()
	p.last.Store(r)
	if p.box.over {
		p.signal(syscall.SIGKILL)
		return errors.New("the test is over, so " + p.name + " may not start")
	}
	return nil
}

// environment names no cluster and no user of the machine's own.
func (s *Sandbox) environment() []string {
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "PFS_") || strings.HasPrefix(v, "SUDO_") })
	return append(env, "PATH="+s.bin+string(filepath.ListSeparator)+os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0",
		"PFS_MOUNT_RESTART=false", // so that a kill stands for the death of a client's machine
		"PFS_CONFIG="+os.DevNull, "XDG_CONFIG_HOME="+s.Path("config"))
}

// Ready reports whether the process has become ready since it last started.
func (p *Process) Ready() bool { return strings.Contains(p.Output(), p.ready) }

// AwaitReady waits until the process is ready.
func (p *Process) AwaitReady() {
	p.box.t.Helper()
	p.AwaitOutput(p.ready)
}

// AwaitOutput waits until the process has printed text since it last started.
func (p *Process) AwaitOutput(text string) {
	p.box.t.Helper()
	Await(p.box.t, fmt.Sprintf("%s to print %q", p.name, text), func() bool {
		running, found := p.Running(), strings.Contains(p.Output(), text)
		if !running && !found {
			p.box.t.Fatalf("%s ended before it printed %q:\n%s", p.name, text, p.Output())
		}
		return found
	})
}

// Log returns what the process has printed in all its runs.
func (p *Process) Log() string {
	log, _ := os.ReadFile(p.log) // missing until the first run
	return string(log)
}

// Output returns what the process has printed since it last started.
func (p *Process) Output() string { return p.Log()[p.last.Load().logFrom:] }

func (p *Process) crashed() bool {
	log := "\n" + p.Log()
	return strings.Contains(log, "WARNING: DATA RACE") || strings.Contains(log, "\npanic: ") || strings.Contains(log, "\nfatal error: ")
}

// PID returns the id of the process.
func (p *Process) PID() int { return p.last.Load().cmd.Process.Pid }

// Number returns a field of a file in the process's folder under /proc, such as
// VmRSS of status.
func (p *Process) Number(file, field string) (n int64) {
	p.box.t.Helper()
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.PID(), file))
	p.box.check(err)
	_, value, _ := strings.Cut(string(text), field+":")
	_, err = fmt.Sscan(value, &n)
	p.box.check(err)
	return n
}

// Running reports whether the process has started and not ended.
func (p *Process) Running() bool {
	r := p.last.Load()
	if r == nil {
		return false
	}
	select {
	case <-r.exited:
		return false
	default:
		return true
	}
}

// Wait waits for the process to end. It returns the exit status, or -1 if a
// signal ended it.
func (p *Process) Wait() int {
	p.reap()
	return p.last.Load().cmd.ProcessState.ExitCode()
}

func (p *Process) reap() {
	if r := p.last.Load(); r != nil {
		<-r.exited
	}
}

// signal reaches the children of the process too, as a terminal's does.
func (p *Process) signal(sig syscall.Signal) {
	if p.Running() {
		_ = syscall.Kill(-p.PID(), sig) // it may have just ended
	}
}

// Stop sends SIGTERM, and waits for the process to end with success.
func (p *Process) Stop() {
	p.box.t.Helper()
	p.StopWith(syscall.SIGTERM)
}

// StopWith is Stop with another signal.
func (p *Process) StopWith(sig syscall.Signal) {
	p.box.t.Helper()
	p.signal(sig)
	if status := p.Wait(); status != 0 {
		p.box.t.Fatalf("%s ended with status %d after the signal %q", p.name, status, sig)
	}
}

// Interrupt is Ctrl-C, for a process whose status says nothing, such as a shell.
func (p *Process) Interrupt() {
	p.signal(syscall.SIGINT)
	p.reap()
}

// Kill is kill -9. A mount stays, dead, until its process starts again.
func (p *Process) Kill() {
	p.signal(syscall.SIGKILL)
	p.reap()
}

// Restart is Stop and Start.
func (p *Process) Restart() {
	p.box.t.Helper()
	p.Stop()
	p.Start()
}

// Freeze returns once every thread of the process has stopped, or will when it
// leaves the kernel, where it may be waiting for the others.
func (p *Process) Freeze() {
	p.box.t.Helper()
	p.signal(syscall.SIGSTOP)
	p.awaitFrozen(p.PID())
}

func (p *Process) awaitFrozen(pid int) {
	p.box.t.Helper()
	Await(p.box.t, p.name+" to freeze", func() bool {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", pid))
		return !slices.ContainsFunc(threads, func(path string) bool {
			status, err := os.ReadFile(path)
			return err == nil && !strings.Contains(string(status), "\nState:\tT") && !strings.Contains(string(status), "\nState:\tD")
		})
	})
}

// LaunchFrozen starts the process, which runs its program only at Thaw. A new process closes the
// test's open files, and so flushes them and waits for their mounts. This lets it do that early.
func (p *Process) LaunchFrozen() *Process {
	p.box.t.Helper()
	usual := p.wrapper
	p.wrapper = append(slices.Clip(usual), "sh", "-c", `kill -STOP $$; exec "$@"`, "frozen")
	p.Launch()
	p.wrapper = usual
	Await(p.box.t, p.name+" to freeze", func() bool {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID())) // it has no other way to end
		return strings.Contains(string(status), "\nState:\tT")
	})
	return p
}

// Thaw lets a frozen process go on.
func (p *Process) Thaw() { p.signal(syscall.SIGCONT) }
