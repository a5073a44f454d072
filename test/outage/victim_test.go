package outage

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

const (
	mib = 1 << 20
	// patience is for a loaded machine. The mounts' own timeout is far longer.
	patience = 30 * time.Second
	// actVariable makes the test binary a victim, and names its act.
	actVariable = "PFS_TEST_ACT"
)

var check = expect.NoError

func errorOf[T any](_ T, err error) error { return err }

func fill(value byte, n int) []byte { return bytes.Repeat([]byte{value}, n) }

// An act gets ready while the servers are there, and returns the call that is to wait for
// them. It runs in a folder of its own, which has a file named "old" of 1 MiB.
type act func() (call func() error)

// A victim makes its call on the first thread, so that a test can aim signals at it.
func init() {
	if os.Getenv(actVariable) != "" {
		runtime.LockOSThread()
	}
}

func TestMain(m *testing.M) {
	name := os.Getenv(actVariable)
	if name == "" {
		testenv.Overlap(4)
		os.Exit(m.Run())
	}
	signal.Notify(make(chan os.Signal, 1), unix.SIGTERM)
	must(os.Chdir(os.Args[1]))
	call := acts[name]()
	fmt.Println("ready")
	must(errorOf(os.Stdin.Read(make([]byte, 1))))
	fmt.Println("calling")
	fmt.Println(call())
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func mustOpen(name string, flags int) int {
	fd, err := unix.Open(name, flags, 0o644)
	must(err)
	return fd
}

// A victim is a process that catches SIGTERM, and makes one call when it is told to.
type victim struct {
	t     *testing.T
	name  string
	pid   int
	cue   io.Writer
	said  *bufio.Reader
	ended chan struct{}
}

func startVictim(t *testing.T, name, dir string, cloneFlags uintptr) *victim {
	t.Helper()
	cmd := exec.Command(os.Args[0], dir)
	cmd.SysProcAttr = &unix.SysProcAttr{Cloneflags: cloneFlags}
	said, out, err := os.Pipe()
	check(t, err)
	defer out.Close()
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), actVariable+"="+name), out, out
	cue, err := cmd.StdinPipe()
	check(t, errors.Join(err, cmd.Start()))
	v := &victim{t: t, name: name, pid: cmd.Process.Pid, cue: cue, said: bufio.NewReader(said), ended: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // most are killed
		close(v.ended)
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // it has usually ended
		said.Close()
	})
	v.expect("ready")
	return v
}

func (v *victim) expect(want string) {
	v.t.Helper()
	line, _ := v.said.ReadString('\n') // the end of its output shows as an empty line
	expect.Equal(v.t, "what "+v.name+" said", strings.TrimSpace(line), want)
}

// call returns once the victim is about to make its call.
func (v *victim) call() {
	v.t.Helper()
	check(v.t, errorOf(v.cue.Write([]byte{0})))
	v.expect("calling")
}

// awaitSleep returns once the victim's call is waiting in the kernel.
func (v *victim) awaitSleep() {
	v.t.Helper()
	cluster.Await(v.t, v.name+" to wait", func() bool {
		v.expectWaiting()
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", v.pid))
		return !bytes.Contains(status, []byte("\nState:\tR"))
	})
}

func (v *victim) signal(s unix.Signal) {
	v.t.Helper()
	check(v.t, unix.Tgkill(v.pid, v.pid, s))
}

func (v *victim) expectWaiting() {
	v.t.Helper()
	select {
	case <-v.ended:
		rest, _ := io.ReadAll(v.said)
		v.t.Fatalf("%s has stopped waiting, with %s", v.name, rest)
	default:
	}
}

func (v *victim) kill() {
	v.t.Helper()
	v.expectWaiting()
	check(v.t, unix.Kill(v.pid, unix.SIGKILL))
	v.awaitEnd()
}

func (v *victim) awaitEnd() {
	v.t.Helper()
	began := time.Now()
	select {
	case <-v.ended:
		v.t.Logf("%s ended after %v", v.name, time.Since(began).Round(time.Millisecond))
	case <-time.After(patience):
		stack, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stack", v.pid))
		v.t.Errorf("%s has outlived its signal, at\n%s", v.name, stack)
	}
}
