package thread

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
)

func TestWhichPendingSignalsAreFatal(t *testing.T) {
	for _, c := range []struct {
		signal unix.Signal
		// field, if any, has the signal too. more replaces the usual lines.
		field, more string
		fatal       bool
	}{
		{signal: unix.SIGKILL, fatal: true},
		{signal: unix.SIGQUIT, fatal: true},
		{signal: unix.SIGTERM, field: "SigCgt"},
		{signal: unix.SIGTERM, field: "SigBlk"},
		{signal: unix.SIGTERM, field: "SigIgn"},
		{signal: unix.SIGCHLD},
		{signal: unix.SIGSTOP},
		{signal: unix.SIGTERM, more: "TracerPid:\t9"},
		{signal: unix.SIGKILL, more: "TracerPid:\t9", fatal: true},
		{signal: unix.SIGTERM, more: "NStgid:\t71\t1"},
	} {
		for _, queue := range []string{"SigPnd", "ShdPnd"} {
			status := fields(fmt.Sprintf("Name:\tx\n%s\nTracerPid:\t0\nNStgid:\t71\n%s:\t%016x\n%s:\t%016[3]x\n", c.more, queue, setOf(c.signal), c.field))
			expect.Equal(t, fmt.Sprintf("whether %+v in %s is fatal", c, queue), status.hasFatalSignal(), c.fatal)
		}
	}
}

func TestTheLifeOfAProcess(t *testing.T) {
	cmd := exec.Command(testenv.Program(t, "sleep"), "1000")
	expect.NoError(t, cmd.Start())
	defer func() { _ = cmd.Process.Kill() }() // it has ended, unless the test failed
	id := uint32(cmd.Process.Pid)
	await := func(want State) {
		t.Helper()
		for began := time.Now(); Inspect(id, time.Now()) != want; time.Sleep(time.Millisecond) {
			if time.Since(began) > time.Minute {
				t.Fatalf("the state is %d, want %d", Inspect(id, time.Now()), want)
			}
		}
	}
	await(Idle)
	expect.Equal(t, "whether sleep has one thread", Alone(id), true)
	expect.Equal(t, "whether this process has one thread", Alone(uint32(os.Getpid())), false)
	expect.NoError(t, cmd.Process.Signal(unix.SIGTERM))
	await(Killed)
	expect.Equal(t, "the state of an earlier thread with that id", Inspect(id, time.Now().Add(-time.Hour)), Gone)
	_ = cmd.Wait() // it reports the signal
	await(Gone)
	expect.Equal(t, "the state of a thread from another pid namespace", Inspect(0, time.Now()), Unknown)
}

func TestOnlyCallsOnPathsCountAsSuch(t *testing.T) {
	const arguments = " 0xffffff9c 0x7ffd 0x241 0x1a4 0x0 0x0 "
	for text, want := range map[string]bool{
		fmt.Sprint(unix.SYS_OPENAT, arguments, "0x7ffd10 0x7f20\n"): true,
		fmt.Sprint(unix.SYS_STATX, arguments, "0x7ffd10 0x7f20\n"):  false,
		fmt.Sprint(unix.SYS_OPENAT, arguments, "0x0 0x0\n"):         false,
		"-1 0x7ffd10 0x7f20\n": false,
		"":                     false,
	} {
		if got := isPathCall(text); got != want {
			t.Errorf("%q gave %v", text, got)
		}
	}
}

func TestAKeptFileNeverSpeaksForAnotherThread(t *testing.T) {
	var calls Calls
	defer calls.Close()
	fifo := filepath.Join(t.TempDir(), "fifo")
	expect.NoError(t, unix.Mkfifo(fifo, 0o600))
	start := func(program string, args ...string) (id uint32, stop func()) {
		cmd := exec.Command(testenv.Program(t, program), args...)
		expect.NoError(t, cmd.Start())
		stop = func() { _, _ = cmd.Process.Kill(), cmd.Wait() } // they fail if it has been called before
		t.Cleanup(stop)
		return uint32(cmd.Process.Pid), stop
	}
	opener, stopOpener := start("cat", fifo)
	ended, stopEnded := start("sleep", "1000")
	stale := openSyscallFile(ended)
	stopEnded()
	if _, err := os.ReadFile(string(folderOf(opener)) + "/syscall"); err != nil {
		t.Skipf("this process may not trace its children: %v", err)
	}
	for began := time.Now(); Inspect(opener, time.Now()) != Idle || !calls.OpensOrChangesName(opener); time.Sleep(time.Millisecond) {
		if time.Since(began) > time.Minute {
			t.Fatal("cat was never seen to open the FIFO")
		}
	}
	stale.thread = opener // as if the id had been given out again
	calls.idle[opener%uint32(len(calls.idle))].Swap(stale).close()
	expect.Equal(t, "whether the heir of an id opens a file", calls.OpensOrChangesName(opener), true)
	const neverAnID = 1 << 30
	expect.Equal(t, "whether another thread of that slot does", calls.OpensOrChangesName(neverAnID+opener), false)
	calls.OpensOrChangesName(opener)
	stopOpener()
	expect.Equal(t, "whether a thread that has ended does", calls.OpensOrChangesName(opener), false)
}
