package handover

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"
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
