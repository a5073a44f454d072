package mountpoint

import (
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/wire"
)

// liveFlags are the flags of mount(2) that pfs itself must act on. The kernel leaves access
// times and the syncing of lists to a FUSE daemon, and never tells it of a remount.
const liveFlags = unix.MS_RDONLY | unix.MS_NOATIME | unix.MS_STRICTATIME | unix.MS_NODIRATIME | unix.MS_SYNCHRONOUS

// Flags follows the liveFlags of a mount in the kernel's table of mounts.
type Flags struct {
	point Point
	// unlisted are the flags that were asked for, but that the table can't show.
	unlisted uintptr

	mu sync.Mutex
	// table is a descriptor that polls as changed once after each change, or -1.
	table int
	flags uintptr
}

// WatchFlags comes before the mount is made. The caller must call Close.
func WatchFlags(point Point, asked uintptr, byRoot bool) *Flags {
	m := &Flags{point: point, table: -1, flags: asked & liveFlags}
	if !byRoot {
		// Older versions of fusermount3 refuse these, so they are not passed on.
		m.unlisted = asked & (unix.MS_STRICTATIME | unix.MS_NODIRATIME)
	}
	// Without the table, the flags stay as they were asked for. Go's own poller must not
	// have the descriptor, since it would take the changes.
	if fd, err := unix.Open("/proc/self/mountinfo", os.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
		m.table = fd
	}
	return m
}

// Reread is for a mount that was made earlier, and may have been remounted since.
func (m *Flags) Reread() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.reread()
}

// Close stops following the table.
func (m *Flags) Close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.table >= 0 {
		unix.Close(m.table)
		m.table = -1
	}
}

func (m *Flags) current() uintptr {
	m.mu.Lock()
	defer m.mu.Unlock()
	if ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(m.table), Events: unix.POLLPRI}}, 0); ready > 0 {
		m.reread()
	}
	return m.flags
}

func (m *Flags) reread() {
	// A mount that has been moved or covered keeps the flags that it had.
	if top, _ := m.point.top(); top != nil && top.FSType == wire.MountType {
		m.flags = flagsOf(strings.Split(top.Options+","+top.VFSOptions, ",")) | m.unlisted
	}
}

// flagsOf reads the options of a line of the table, in which strictatime has no word.
func flagsOf(options []string) (flags uintptr) {
	for option, flag := range map[string]uintptr{"ro": unix.MS_RDONLY, "noatime": unix.MS_NOATIME, "nodiratime": unix.MS_NODIRATIME, "sync": unix.MS_SYNCHRONOUS} {
		if slices.Contains(options, option) {
			flags |= flag
		}
	}
	if flags&unix.MS_NOATIME == 0 && !slices.Contains(options, "relatime") {
		flags |= unix.MS_STRICTATIME
	}
	return flags
}

// ReadOnly reports whether the mount is read-only now.
func (m *Flags) ReadOnly() bool { return m.current()&unix.MS_RDONLY != 0 }

// Synchronous reports whether the mount has the option sync now.
func (m *Flags) Synchronous() bool { return m.current()&unix.MS_SYNCHRONOUS != 0 }

// AtimeRule returns the rule for a file or folder that is open with those flags of open(2).
func (m *Flags) AtimeRule(openFlags uint32, folder bool) engine.AtimeRule {
	switch flags := m.current(); {
	case openFlags&syscall.O_NOATIME != 0, flags&(unix.MS_RDONLY|unix.MS_NOATIME) != 0, folder && flags&unix.MS_NODIRATIME != 0:
		return engine.Noatime
	case flags&unix.MS_STRICTATIME != 0:
		return engine.Strictatime
	}
	return engine.Relatime
}
