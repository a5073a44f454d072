package cluster

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv"
)

const (
	// defaultLimit is how long a test may take before it counts as hung.
	defaultLimit = 3 * time.Minute
	// patience is how long any one condition is waited for.
	patience = time.Minute
)

// T is the part of [testing.TB] that a sandbox needs.
type T interface {
	testenv.T
	Errorf(format string, args ...any)
	Logf(format string, args ...any)
	Failed() bool
	Cleanup(func())
}

// A Sandbox is a folder and the processes that one test runs in it. When the
// test ends, or hangs, they are killed and every mount in the folder is undone.
type Sandbox struct {
	// Dir is the sandbox's folder, which every user may enter.
	Dir string

	t        T
	bin      string
	watchdog *time.Timer
	wrapper  []string // goes before each command line

	mu        sync.Mutex
	processes []*Process
	ports     []func()                 // each releases one
	frozen    map[*Filesystem]*os.File // with the root of each
	crashed   []string                 // the mounts whose daemons may not be among the processes
	over      bool                     // nothing more may start
}

// NewSandbox returns an empty sandbox. [Start] returns one with a cluster in it.
func NewSandbox(t T) *Sandbox {
	t.Helper()
	w, err := openWorkshop()
	if err != nil {
		t.Fatalf("%v", err)
	}
	s := &Sandbox{t: t, bin: w.bin(), frozen: map[*Filesystem]*os.File{}}
	if s.Dir, err = os.MkdirTemp(w.dir, ""); err != nil {
		t.Fatalf("%v", err)
	}
	s.watchdog = time.AfterFunc(defaultLimit, s.free)
	s.SetLimit(defaultLimit)
	t.Cleanup(s.clean)
	if err := errors.Join(os.Chmod(s.Dir, 0o755), os.Mkdir(s.Path("logs"), 0o755)); err != nil {
		t.Fatalf("%v", err)
	}
	return s
}

// SetLimit gives the test that long from now, in place of three minutes, before
// it counts as hung. The limit ends early enough for logs to be printed before
// go test's own timeout.
func (s *Sandbox) SetLimit(limit time.Duration) {
	if t, ok := s.t.(*testing.T); ok {
		if deadline, ok := t.Deadline(); ok {
			limit = min(limit, time.Until(deadline)*9/10)
		}
	}
	s.watchdog.Reset(limit)
}

// Path returns a path in the sandbox.
func (s *Sandbox) Path(elem ...string) string {
	return filepath.Join(append([]string{s.Dir}, elem...)...)
}

// Program returns the path of pfs, pfsd or pfsmount. Other names are unchanged.
func (s *Sandbox) Program(name string) string {
	if slices.Contains([]string{"pfs", "pfsd", "pfsmount"}, name) {
		return filepath.Join(s.bin, name)
	}
	return name
}

// UsePrograms makes whatever starts from now on take pfs, pfsd and pfsmount from a
// folder, such as one with another release's.
func (s *Sandbox) UsePrograms(dir string) { s.bin = dir }

// FreeAddr returns a loopback address on which nothing listens. The port stays
// the test's own, even while its server is down.
func (s *Sandbox) FreeAddr() string {
	s.t.Helper()
	port, release := testenv.ReservePort(s.t)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ports = append(s.ports, release)
	return fmt.Sprint("127.0.0.1:", port)
}

// Isolate gives the processes that start from now on a network of their own, with
// only a loopback device. The test reaches them through their mounts.
func (s *Sandbox) Isolate() {
	s.t.Helper()
	testenv.Root(s.t)
	holder := s.Daemon("network", "ready", "unshare", "--net", "sh", "-c", `"$0" link set lo up && echo ready && exec sleep infinity`, testenv.Program(s.t, "ip"))
	holder.Start()
	s.wrapper = []string{"nsenter", fmt.Sprintf("--net=/proc/%d/ns/net", holder.PID())}
}

// Await waits until done reports true, and ends the test if that takes a minute.
func Await(t T, what string, done func() bool) {
	t.Helper()
	for start := time.Now(); !done(); time.Sleep(min(time.Since(start)/4+time.Millisecond, 100*time.Millisecond)) {
		if time.Since(start) > patience {
			t.Fatalf("waited %v for %s", patience, what)
		}
	}
}

// Mounts returns the mount points in the sandbox, in the order of mounting.
func (s *Sandbox) Mounts() []string {
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(s.Dir))
	if err != nil {
		s.t.Errorf("%v", err)
	}
	var points []string
	for _, m := range mounts {
		points = append(points, m.Mountpoint)
	}
	return points
}

func (s *Sandbox) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatalf("%v", err)
	}
}

// free ends a hang: a call on a mount returns once its daemon is dead.
func (s *Sandbox) free() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.over {
		return
	}
	s.over = true
	defer s.thawAll()
	s.t.Errorf("the test hangs, so its processes are being killed; their logs have their stacks")
	for _, p := range s.processes {
		p.signal(syscall.SIGQUIT)
		p.signal(syscall.SIGCONT)
	}
	time.Sleep(time.Second)
	s.endOrphans()
	for _, p := range s.processes {
		p.signal(syscall.SIGKILL)
	}
}

func (s *Sandbox) clean() {
	s.watchdog.Stop()
	s.mu.Lock()
	s.over = true
	s.thawAll()
	s.mu.Unlock()
	s.endOrphans()
	for _, p := range s.processes {
		p.signal(syscall.SIGKILL)
	}
	for _, p := range s.processes {
		p.reap()
		if p.crashed() {
			s.t.Errorf("%s raced or panicked", p.name)
		}
	}
	for _, point := range slices.Backward(s.Mounts()) {
		if err := detach(point); err != nil {
			s.t.Errorf("unmounting %s: %v", point, err)
		}
	}
	for _, release := range s.ports {
		release()
	}
	if s.t.Failed() {
		for _, p := range s.processes {
			if p.ready != "" || p.crashed() {
				s.t.Logf("log of %s:\n%s", p.name, abridge(p.Log()))
			}
		}
	}
	if len(s.Mounts()) == 0 {
		_ = os.RemoveAll(s.Dir) // the janitor tries again
	}
}

func detach(point string) error {
	if os.Geteuid() == 0 {
		return unix.Unmount(point, unix.MNT_DETACH)
	}
	return exec.Command("fusermount3", "-uz", point).Run()
}

// abridge keeps both ends of a long log.
func abridge(log string) string {
	const end = 32 << 10
	if len(log) <= 2*end {
		return log
	}
	return log[:end] + "\n[...]\n" + log[len(log)-end:]
}
