package handover

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/pfs/pfs/test/internal/cluster"
)

// statusOf returns a field of a thread's or a process's status, or "" if that has gone.
func statusOf(id int, field string) string {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", id))
	_, rest, _ := strings.Cut("\n"+string(status), "\n"+field+":\t")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

func inState(id int, state string) bool { return strings.HasPrefix(statusOf(id, "State"), state) }

func catches(pid int, signal syscall.Signal) bool {
	caught, _ := strconv.ParseUint(statusOf(pid, "SigCgt"), 16, 64)
	return caught&(1<<(signal-1)) != 0
}

// guardOf returns the only child of a daemon in the foreground, or 0.
func guardOf(pid int) int {
	all, _ := procfs.AllProcs()
	for _, p := range all {
		if stat, err := p.Stat(); err == nil && stat.PPID == pid && stat.State != "Z" {
			return p.PID
		}
	}
	return 0
}

// sharedFile opens the shared memory of that name which a process has.
func sharedFile(t *testing.T, pid int, name string) *os.File {
	t.Helper()
	links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, link := range links {
		if target, _ := os.Readlink(link); strings.HasPrefix(target, "/memfd:"+name) {
			return open(t, link, os.O_RDONLY)
		}
	}
	t.Fatalf("process %d has no %s", pid, name)
	return nil
}

const opWrite, opRename2 = 16, 45

// awaitBegun returns once the daemon has begun a request of that kind, by the format of what it hands over.
func awaitBegun(t *testing.T, m *cluster.Mount, opcode uint32) {
	t.Helper()
	requests, slot := sharedFile(t, m.Daemon(), "pfs-requests"), make([]byte, 4*kib)
	cluster.Await(t, "the daemon to begin a request", func() bool {
		word := func(at int) uint32 { return binary.NativeEndian.Uint32(slot[at:]) }
		for offset := int64(0); errorOf(requests.ReadAt(slot, offset)) == nil; offset += 1088 * kib {
			if word(0) == 2 && word(4016) != 0 && word(4020) == opcode {
				return true
			}
		}
		return false
	})
}
