package names

import "time"

const (
	// A run of removals has no pause as long as this, and is trusted after firstRemovals of them.
	removalPause  = time.Second
	firstRemovals = 3
	// removalsAfterMiss is how many are left alone after a fetch has been of no use.
	removalsAfterMiss = 64
)

// Removals follows the removals for which a client had to ask the server, to spot a program such
// as rm -r. The monitor's mutex guards it, and the zero value is ready for use.
type Removals struct {
	count  int
	stride uint32
	last   time.Time
}

// Next notes one, and returns how many entries are worth fetching ahead for removal, or 0.
func (r *Removals) Next(now time.Time) uint32 {
	if now.Sub(r.last) > removalPause {
		*r = Removals{}
	}
	if r.count, r.last = r.count+1, now; r.count > firstRemovals {
		r.stride = min(max(4*r.stride, firstStride), maxStride)
	}
	return r.stride
}

// Missed notes that a fetch did not bring the entry that it was for.
func (r *Removals) Missed() { r.count, r.stride = -removalsAfterMiss, 0 }
