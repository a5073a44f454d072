package atimes

import (
	"context"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/wire"
)

// A Server takes reports. It returns the times that it has kept in place of reported ones.
type Server interface {
	ReportReads(ctx context.Context, reads []*wire.AccessTime) (kept []*wire.AccessTime, err error)
}

// A Cache has the client's inodes.
type Cache interface {
	// Find returns nil for an inode that is not cached.
	Find(ino uint64) (*Latest, *wire.Inode)
	// Moved is told of inodes whose access time has changed. It may let go of the mutex.
	Moved(inos []uint64)
}

// A Reporter tells the server of the reads in its Queue, in one report at a time. The monitor's
// mutex guards it.
type Reporter struct {
	Queue Queue

	mon     *monitor.Monitor
	server  Server
	cache   Cache
	sending bool
	sent    monitor.Signal
}

// NewReporter returns a Reporter with an empty queue.
func NewReporter(mon *monitor.Monitor, server Server, cache Cache) *Reporter {
	return &Reporter{mon: mon, server: server, cache: cache}
}

// StartIfDue does not wait for the report.
func (r *Reporter) StartIfDue(now time.Time) {
	if r.Queue.Due(now) {
		r.start(false)
	}
}

// Finish reports what is left, and waits no longer than that for the server.
func (r *Reporter) Finish(patience time.Duration) {
	for until := time.Now().Add(patience); r.sending || !r.Queue.Empty(); {
		if r.start(true); r.mon.WaitFor(r.mon.Life(), &r.sent, time.Until(until)) != nil {
			return
		}
	}
}

func (r *Reporter) start(all bool) {
	if r.sending {
		return
	}
	r.sending = true
	r.mon.Background(func() {
		for batch := range slices.Chunk(r.Queue.Take(time.Now(), all), wire.MaxAccessTimes) {
			r.send(batch)
		}
		r.sending = false
		r.sent.Fire()
	})
}

// send reports reads, and brings the cache in line with what the server has made of them.
func (r *Reporter) send(reads []*wire.AccessTime) {
	kept, err := r.server.ReportReads(r.mon.Life(), reads)
	if err != nil {
		r.Queue.Pause(time.Now())
	}
	stored := make(map[uint64]*wire.AccessTime, len(kept))
	for _, each := range kept {
		stored[each.Ino] = each
	}
	var moved []uint64
	for _, read := range reads {
		latest, n := r.cache.Find(read.Ino)
		if latest == nil {
			continue
		}
		if instead := stored[read.Ino]; err != nil || instead != nil {
			latest.Withdraw(read)
			read = instead
		}
		if latest.Learn(n, read.GetVersion(), read.GetAtime()) {
			moved = append(moved, read.GetIno())
		}
	}
	r.cache.Moved(moved)
}
