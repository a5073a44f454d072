package coherence

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

// lockerScript waits for the byte that each line names, and prints the result. A Go program
// won't do, since it always has several threads.
const lockerScript = `
import errno, fcntl, os, sys
files = {path: os.open(path, os.O_RDWR) for path in sys.argv[1:]}
for line in sys.stdin:
    path, byte = line.rsplit(None, 1)
    try:
        fcntl.lockf(files[path], fcntl.LOCK_EX, 1, int(byte))
        print("locked", flush=True)
    except OSError as error:
        print(errno.errorcode[error.errno], flush=True)
`

// A locker is a process with one thread that takes fcntl locks.
type locker struct {
	t      *testing.T
	orders io.WriteCloser
	said   *bufio.Reader
}

func startLocker(t *testing.T, paths ...string) locker {
	cmd := exec.Command(testenv.Program(t, "python3"), append([]string{"-Sc", lockerScript}, paths...)...)
	orders, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	check(t, errors.Join(inErr, outErr, cmd.Start()))
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() }) // it may have ended
	return locker{t, orders, bufio.NewReader(out)}
}

func (l locker) ask(path string, at int) { check(l.t, errorOf(fmt.Fprintln(l.orders, path, at))) }

// leave returns the answer to the last request, and has the process exit.
func (l locker) leave() string {
	defer l.orders.Close()
	return l.answer()
}

func (l locker) answer() string {
	line, _ := l.said.ReadString('\n') // an empty answer fails the test
	return strings.TrimSpace(line)
}

func lockByte(f *os.File, command int, kind int16, at int64) error {
	return unix.FcntlFlock(f.Fd(), command, &unix.Flock_t{Type: kind, Start: at, Len: 1})
}

func TestDeadlocks(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	play(t,
		scene{"in one mount", func(t *testing.T, a, _ folder) { ringOfProcesses(t, a, a) }},
		scene{"across mounts", func(t *testing.T, a, b folder) { ringOfProcesses(t, a, b, a) }},
		scene{"threads", cyclesOfThreads})
}

// Each process holds a file of its own, and waits for the next one's.
func ringOfProcesses(t *testing.T, dirs ...folder) {
	path := func(dir folder, i int) string { return dir.at(fmt.Sprint(i % len(dirs))) }
	var ring []locker
	for i, dir := range dirs {
		put(t, path(dir, i), nil)
	}
	for i, dir := range dirs {
		ring = append(ring, startLocker(t, path(dir, i), path(dir, i+1)))
		ring[i].ask(path(dir, i), 0)
		expect.Equal(t, "a lock that is free", ring[i].answer(), "locked")
	}
	answers := make(chan string)
	for i, dir := range dirs {
		ring[i].ask(path(dir, i+1), 0)
		go func() { answers <- ring[i].leave() }()
	}
	count := map[string]int{}
	for range ring {
		select {
		case answer := <-answers:
			count[answer]++
		case <-time.After(time.Minute):
			t.Fatal("the processes still wait for each other")
		}
	}
	// Python knows EDEADLK by its other name.
	if count["EDEADLOCK"]+count["EDEADLK"] != 1 || count["locked"] != len(ring)-1 {
		t.Errorf("the answers were %v", count)
	}
}

// To two mounts, this process is two owners, each with many threads.
func cyclesOfThreads(t *testing.T, a, b folder) {
	type cycle struct {
		files   [2]*os.File
		results chan error
	}
	cross := func(name string, command int) cycle {
		c := cycle{[2]*os.File{open(t, a.at(name), os.O_CREATE|os.O_RDWR), open(t, b.at(name), os.O_RDWR)}, make(chan error, 2)}
		check(t, errors.Join(lockByte(c.files[0], command, unix.F_WRLCK, 0), lockByte(c.files[1], command, unix.F_WRLCK, 1)))
		for i, f := range c.files {
			go func() {
				c.results <- errors.Join(lockByte(f, command, unix.F_WRLCK, int64(1-i)), lockByte(f, command, unix.F_UNLCK, int64(i)))
			}()
		}
		return c
	}
	breakUp := func(c cycle, command int) {
		check(t, errors.Join(lockByte(c.files[0], command, unix.F_UNLCK, 0), <-c.results, <-c.results))
	}
	ofd, brief, lasting := cross("OFD", unix.F_OFD_SETLKW), cross("brief", unix.F_SETLKW), cross("lasting", unix.F_SETLKW)
	time.Sleep(200 * time.Millisecond)
	breakUp(brief, unix.F_SETLKW)
	first, second := <-lasting.results, <-lasting.results
	if expect.Error(t, "a cycle that no thread breaks", errors.Join(first, second), unix.EDEADLK); first != nil && second != nil {
		t.Error("both waits of the cycle failed")
	}
	time.Sleep(time.Second)
	breakUp(ofd, unix.F_OFD_SETLKW)
}

func TestAReaderWaitsBehindAWriterButNotForEver(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	play(t, scene{"flock", func(t *testing.T, a, b folder) {
		here, there := openBoth(t, a, b)
		check(t, flock.set(here, unix.LOCK_SH))
		writer := meanwhile(func() error { return flock.set(there, unix.LOCK_EX) })
		late := open(t, a.at("f"), os.O_RDWR)
		// The holder waits for each of these readers, which on Linux would never wait.
		cluster.Await(t, "a reader to be held back", func() bool {
			began := time.Now()
			check(t, errors.Join(flock.set(late, unix.LOCK_SH), flock.set(late, unix.LOCK_UN)))
			return time.Since(began) >= 2*time.Second
		})
		check(t, errors.Join(flock.set(late, unix.LOCK_SH|unix.LOCK_NB), flock.set(late, unix.LOCK_UN)))
		check(t, errors.Join(flock.set(here, unix.LOCK_UN), <-writer))
	}})
}
