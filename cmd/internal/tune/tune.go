// Package tune fits the Go runtime to a daemon whose work is short calls.
package tune

import (
	"os"
	"runtime"
	"runtime/debug"

	"github.com/pfs/pfs/internal/socket"
)

const (
	// socketThreads may block in reads of sockets, and spareThreads in other system
	// calls, before they keep any goroutine from a core. Up to 17 of a mount's wait
	// for the kernel.
	socketThreads = 12
	spareThreads  = 20
	// monitorSlack is how many nanoseconds the runtime's monitor may oversleep.
	monitorSlack = "2000000"
)

// heapFloor is never touched, so it takes no memory. It keeps a small heap from
// being collected, and its pools emptied, many times a second.
var heapFloor []byte

// Daemon makes the settings. The collector lets at least floor bytes of garbage gather.
func Daemon(floor int64) {
	runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + socketThreads + spareThreads)
	socket.AllowThreads(socketThreads)
	heapFloor = make([]byte, floor)
	if limit := debug.SetMemoryLimit(-1); limit+floor > limit {
		debug.SetMemoryLimit(limit + int64(len(heapFloor)))
	}
	calmMonitor()
}

// calmMonitor slows down the runtime's first thread, which otherwise wakes over ten
// thousand times a second to see whether a system call is keeping a goroutine from
// running. It needs CAP_SYS_NICE, and without that nothing is lost but speed.
func calmMonitor() {
	tasks, err := os.Open("/proc/self/task")
	if err != nil {
		return
	}
	defer tasks.Close()
	// Linux lists threads in the order in which they were made.
	if ids, _ := tasks.Readdirnames(2); len(ids) == 2 {
		_ = os.WriteFile("/proc/"+ids[1]+"/timerslack_ns", []byte(monitorSlack), 0)
	}
}
