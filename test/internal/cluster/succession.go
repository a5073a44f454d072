package cluster

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/handover"
)

// BeginTakeOver starts pfsmount --take-over with those flags. settle waits for the outcome, and
// reports whether the new process is the mount's now.
func (m *Mount) BeginTakeOver(flags ...string) (settle func() bool) {
	m.box.t.Helper()
	next := m.Successor(flags...)
	next.Launch()
	return func() bool { return m.AwaitSuccessor(next) }
}

// Successor returns a pfsmount --take-over with those flags, which is not yet started.
func (m *Mount) Successor(flags ...string) *Process {
	return m.box.Daemon(m.name, Mounted, slices.Concat([]string{m.Args[0], "--take-over", "--daemon=false", m.Dir}, flags)...)
}

// AwaitSuccessor reports whether one that has been started has become the mount's process.
func (m *Mount) AwaitSuccessor(next *Process) bool {
	t := m.box.t
	t.Helper()
	Await(t, "the outcome of a take-over", func() bool { return !next.Running() || next.Ready() })
	if !next.Ready() {
		t.Logf("a take-over of %s failed: %s", m.name, next.Output())
		return false
	}
	if m.orphan == 0 && m.Wait() != 0 {
		t.Fatalf("%s ended with status %d when it was taken over", m.name, m.Wait())
	}
	next.Args, m.Process, m.orphan = m.Args, next, 0
	return true
}

// TakeOver replaces the mount's process under the programs that use it.
func (m *Mount) TakeOver(flags ...string) {
	m.box.t.Helper()
	if !m.BeginTakeOver(flags...)() {
		m.box.t.Fatalf("the take-over of %s failed", m.name)
	}
}

// BeginCrash kills the daemon of a mount that has --restart=true, and leaves its guard alone.
// restarted waits for the next daemon, which logs where the last did. It needs root.
func (m *Mount) BeginCrash() (restarted func()) {
	s := m.box
	s.t.Helper()
	s.mu.Lock()
	s.crashed = append(s.crashed, m.Dir)
	s.mu.Unlock()
	pid := m.Daemon()
	s.check(unix.Kill(pid, unix.SIGKILL))
	return func() {
		s.t.Helper()
		Await(s.t, m.name+" to be restarted", func() bool {
			p, _ := handover.Find(m.Dir) // there is none for a moment
			if p == nil {
				return false
			}
			p.Close()
			m.orphan = p.PID
			return p.PID != pid
		})
		s.check(unix.Statfs(m.Dir, new(unix.Statfs_t)))
	}
}

// Crash is BeginCrash, and the wait.
func (m *Mount) Crash() {
	m.box.t.Helper()
	m.BeginCrash()()
}

// FreezeDaemon is Freeze for the process that serves the mount, even if a guard has started it.
func (m *Mount) FreezeDaemon() {
	m.box.t.Helper()
	m.box.check(unix.Kill(m.Daemon(), unix.SIGSTOP))
	m.awaitFrozen(m.Daemon())
}

// Daemon returns the process that serves the mount, even if a guard has started it.
func (m *Mount) Daemon() int {
	if m.orphan != 0 {
		return m.orphan
	}
	return m.PID()
}

// endOrphans ends the daemons that guards have started. Those of a connection that has ended start no other.
func (s *Sandbox) endOrphans() {
	for _, dir := range s.crashed {
		p, _ := handover.Find(dir) // the test may have unmounted
		_ = unix.Unmount(dir, unix.MNT_FORCE|unix.MNT_DETACH)
		if p != nil {
			p.Close()
			_ = unix.Kill(p.PID, unix.SIGKILL)
		}
	}
}
