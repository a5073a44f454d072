package load

import (
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

const (
	// maxName is the longest name that Linux gives a process.
	maxName = 15
	// reportLife is how long a report counts as current. One comes each second.
	reportLife = 3 * time.Second
)

// Latest keeps the last report of a client. It is not safe for concurrent use.
type Latest struct {
	report  *wire.Load
	heardAt time.Time
}

// Set takes a report, which may be nil, and keeps no more of it than a mount would send.
// keyUID is that of a user key, which can blame no other user unless it is root's.
func (l *Latest) Set(report *wire.Load, keyUID *uint32, now time.Time) {
	if report.GetSpan() <= 0 {
		return
	}
	kept := &wire.Load{Clock: report.Clock, Span: report.Span}
	for _, r := range report.Rows[:min(len(report.Rows), MaxRows)] {
		uid := r.Uid
		if keyUID != nil && *keyUID != 0 {
			uid = keyUID
		}
		kept.Rows = append(kept.Rows, &wire.LoadRow{
			Uid: uid, Job: r.Job, Pid: r.Pid, Name: slices.Clone(r.Name[:min(len(r.Name), maxName)]),
			Requests: r.Requests, Spent: r.Spent, Read: r.Read, Written: r.Written,
		})
	}
	l.report, l.heardAt = kept, now
}

// Current returns nil if the client has not reported lately. The report must not be changed.
func (l *Latest) Current(now time.Time) *wire.Load {
	if now.Sub(l.heardAt) > reportLife {
		return nil
	}
	return l.report
}
