// Package tune fits the Go runtime to a daemon whose work is short calls.
package tune

import (
	"math"
	"runtime"
	"runtime/debug"

	"github.com/pfs/pfs/internal/rpc/socket"
)

const (
	// socketThreads may block in reads of sockets, and spareThreads in other system
	// calls, before they keep any goroutine from a core. Up to 17 of a mount's wait
	// for the kernel.
	socketThreads = 12
	spareThreads  = 20
	// minReaders is how many threads a small machine's mount may keep waiting for the kernel. With
	// fewer, a handful of callers would make them end and start again all the time.
	minReaders = 4
)

// heapFloor is never touched, so it takes no memory. It keeps a small heap from
// being collected, and its pools emptied, many times a second.
var heapFloor []byte

// Daemon tunes the runtime. At least floor bytes are allocated between two garbage collections.
func Daemon(floor int64) {
	runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + socketThreads + spareThreads)
	socket.AllowThreads(socketThreads)
	heapFloor = make([]byte, floor)
	LimitMemory(debug.SetMemoryLimit(-1))
}

// LimitReaders takes back most of the processors that Daemon has added, until restore is called.
// A mount that starts meanwhile keeps about one thread for each core waiting for the kernel, since
// it goes by GOMAXPROCS. The kernel wakes those in turn. If there are so many that each waits
// for over 10 ms, Go's monitor thread takes its processor away and never gets to rest.
func LimitReaders() (restore func()) {
	all := runtime.GOMAXPROCS(0)
	runtime.GOMAXPROCS(max(all-socketThreads-spareThreads, minReaders))
	return func() { runtime.GOMAXPROCS(all) }
}

// LimitMemory is [debug.SetMemoryLimit] with room for the floor, before or after Daemon.
func LimitMemory(bytes int64) {
	debug.SetMemoryLimit(bytes + min(int64(len(heapFloor)), math.MaxInt64-bytes))
}
