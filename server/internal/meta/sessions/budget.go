package sessions

import "time"

const (
	// DefaultLeaseBudget is for a server that is not told how much memory it has.
	DefaultLeaseBudget = 1 << 20
	// minLeaseBudget lets a few clients work, however little memory there is.
	minLeaseBudget = 1 << 16
	// leaseBytes bounds the memory of a lease. One takes most when its inode has no other.
	leaseBytes = 384
	// leaseShareOfMemory leaves as much again for garbage, and half for everything else.
	leaseShareOfMemory = 4
	// reclaimTime is how long a restarted server may take over one lease. See BenchmarkReclaim.
	reclaimTime = 2 * time.Microsecond
)

// LeaseBudget returns how many leases all sessions together may hold, on a server with that many
// bytes of memory. A restarted server must hear of each lease before it serves. So the budget
// is also no more than can be reclaimed in a session timeout, which is how long one dead client
// makes the grace period last anyway.
func LeaseBudget(memory int64, timeout time.Duration) int {
	if memory == 0 {
		return DefaultLeaseBudget
	}
	return int(max(min(memory/leaseShareOfMemory/leaseBytes, int64(timeout/reclaimTime)), minLeaseBudget))
}
