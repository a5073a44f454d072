// Package atimes keeps the access times that a client knows of beyond its cached inodes, and
// the reads that it has yet to report.
//
// A read changes no version and recalls no lease. The reader reports it a moment later, in a
// batch, and the server passes the new time on to the other holders of leases. Each such time
// comes with the inode's version, so that it gives way to a time that a program has set since.
package atimes

import (
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// A Latest is the latest read of one inode that the client knows of. The monitor's mutex guards
// it, and the zero value is no read.
type Latest struct {
	version uint64
	atime   int64
}

// counts reports whether the read came after the atime was last set. n may be nil.
func (l Latest) counts(n *wire.Inode) bool { return l.version != 0 && l.version >= n.GetAtimeVersion() }

// Over returns the access time of the inode n.
func (l Latest) Over(n *wire.Inode) int64 {
	if l.counts(n) {
		return max(l.atime, n.Atime)
	}
	return n.Atime
}

// Learn takes a read of the inode n, which is nil if it is not cached yet. It reports whether
// that was news.
func (l *Latest) Learn(n *wire.Inode, version uint64, atime int64) bool {
	before := *l
	if read := (Latest{version, atime}); read.counts(n) && (!l.counts(n) || atime >= l.atime) {
		*l = read
	}
	return *l != before
}

// Withdraw forgets a read of this client's that the server did not take.
func (l *Latest) Withdraw(read *wire.AccessTime) {
	if l.atime == read.Atime {
		*l = Latest{}
	}
}

const (
	// A report is due when a read is maxAge old, and has those that are minAge old. The minimum
	// gives a program time to see the access time from before its open.
	minAge, maxAge = 150 * time.Millisecond, 400 * time.Millisecond
	// maxQueued bounds the reads that wait while the server is away.
	maxQueued = 16 * wire.MaxAccessTimes
	// pause is how long no read is taken after the server has refused a report, as that of the
	// first release does.
	pause = 10 * time.Second
)

// A Queue has the latest read of each inode that has not been reported. The monitor's mutex
// guards it, and the zero value is empty.
type Queue struct {
	reads       []*wire.AccessTime
	since       []time.Time // when each was first queued
	byIno       map[uint64]*wire.AccessTime
	pausedUntil time.Time
}

// Add reports whether the queue took the read.
func (q *Queue) Add(ino, version uint64, now time.Time, strict bool) bool {
	read := q.byIno[ino]
	if read == nil {
		if len(q.reads) == maxQueued || now.Before(q.pausedUntil) {
			return false
		}
		if len(q.reads) == 0 {
			q.byIno = map[uint64]*wire.AccessTime{}
		}
		read = &wire.AccessTime{Ino: ino}
		q.reads, q.since, q.byIno[ino] = append(q.reads, read), append(q.since, now), read
	}
	read.Version, read.Atime, read.Strict = version, now.UnixNano(), strict
	return true
}

// Find returns the waiting read of an inode, or nil.
func (q *Queue) Find(ino uint64) *wire.AccessTime { return q.byIno[ino] }

// Empty reports whether no read is waiting.
func (q *Queue) Empty() bool { return len(q.reads) == 0 }

// Due reports whether the reads have waited long enough.
func (q *Queue) Due(now time.Time) bool { return !q.Empty() && now.Sub(q.since[0]) >= maxAge }

// Take takes out the reads that are old enough, or all of them.
func (q *Queue) Take(now time.Time, all bool) []*wire.AccessTime {
	count := 0
	for ; count < len(q.reads) && (all || now.Sub(q.since[count]) >= minAge); count++ {
		delete(q.byIno, q.reads[count].Ino)
	}
	taken := q.reads[:count]
	q.reads, q.since = slices.Clone(q.reads[count:]), slices.Clone(q.since[count:])
	return taken
}

// Pause notes that the server has refused a report.
func (q *Queue) Pause(now time.Time) { q.pausedUntil = now.Add(pause) }
