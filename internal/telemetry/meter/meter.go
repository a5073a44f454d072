// Package meter counts calls on hot paths: with two clock reads and a few atomic
// adds, and no lock or allocation. Package metrics shows the counts to Prometheus.
package meter

import (
	"sync/atomic"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// Bounds are the longest durations of a histogram's buckets. One more bucket has the rest.
var Bounds = [...]time.Duration{
	10 * time.Microsecond, 30 * time.Microsecond, 100 * time.Microsecond, 300 * time.Microsecond,
	time.Millisecond, 3 * time.Millisecond, 10 * time.Millisecond, 30 * time.Millisecond,
	100 * time.Millisecond, 300 * time.Millisecond, time.Second, 3 * time.Second, 10 * time.Second, 30 * time.Second,
}

// A Time is a reading of the monotonic clock, which costs half of a time.Now.
type Time time.Duration

var born = time.Now()

// Now returns the time since the process started.
func Now() Time { return Time(time.Since(born)) }

// A Meter counts calls of one kind. The zero value is ready.
type Meter struct {
	spent, read, written, faults atomic.Uint64
	buckets                      [len(Bounds) + 1]atomic.Uint64
}

// Count notes a call that has just ended, and returns how long it took. Most codes, such
// as ENOENT, are answers and not faults.
func (m *Meter) Count(began Time, code wire.Code) time.Duration {
	took, bucket := time.Duration(Now()-began), 0
	for bucket < len(Bounds) && took > Bounds[bucket] {
		bucket++
	}
	m.buckets[bucket].Add(1)
	m.spent.Add(uint64(took))
	if code == wire.Code(syscall.EIO) || code == wire.Code(syscall.ENOSPC) {
		m.faults.Add(1)
	}
	return took
}

// Move notes the bytes of file data that a call has read and written.
func (m *Meter) Move(read, written int) {
	if read > 0 {
		m.read.Add(uint64(read))
	}
	if written > 0 {
		m.written.Add(uint64(written))
	}
}

// A Reading is what meters have counted so far.
type Reading struct {
	Calls, Faults, Read, Written uint64
	// Spent is in nanoseconds. It wraps, so only differences hold for ever.
	Spent   uint64
	Buckets [len(Bounds) + 1]uint64
}

// Sum reads meters together.
func Sum(meters ...*Meter) (r Reading) {
	for _, m := range meters {
		for i := range m.buckets {
			n := m.buckets[i].Load()
			r.Buckets[i] += n
			r.Calls += n
		}
		r.Spent += m.spent.Load()
		r.Faults += m.faults.Load()
		r.Read += m.read.Load()
		r.Written += m.written.Load()
	}
	return r
}

// Tally returns a reading that was just taken, as a heartbeat carries it.
func (r Reading) Tally() *wire.Counters {
	return &wire.Counters{Clock: int64(Now()), Requests: r.Calls, Spent: r.Spent, Read: r.Read, Written: r.Written}
}
