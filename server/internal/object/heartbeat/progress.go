package heartbeat

import (
	"context"
	"sync"
	"time"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

const (
	// A report costs a sync here and one on the metadata server. So after reportBurst
	// of them, there is at most one in each reportInterval.
	reportInterval = 50 * time.Millisecond
	reportBurst    = 32
	reportTimeout  = time.Second
)

// ReportProgress raises the folder's progress past the changes so far, and waits until the
// metadata server has stored that. From then on, a copy of the folder that lacks them can't
// pass for it. It does nothing if it is called too often, or if the metadata server is away.
func (l *Link) ReportProgress(ctx context.Context) {
	if !l.pacer.allow(time.Now()) {
		return
	}
	l.noteUnstored(l.history.Store(l.objects))
	history := l.history.Report()
	if !l.pacer.isNews(history.Progress) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	req := &wire.BeatRequest{Id: l.id, Folder: l.config.Folder.Label().ID, Instance: l.instance, History: history}
	if _, err := rpc.Call(ctx, l.meta, wire.ReportProgress, req); err != nil {
		l.pacer.suspend()
	} else {
		l.pacer.resume(history.Progress)
	}
}

// A pacer decides which calls report the progress. It is safe for concurrent use.
type pacer struct {
	mu sync.Mutex
	// next is when the next report is due. It lags behind the clock by the reports that are saved up.
	next time.Time
	// stored is the highest progress that the metadata server is known to have.
	stored uint64
	// suspended is set from a failed call until the metadata server answers again.
	suspended bool
}

func (p *pacer) allow(now time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.suspended || now.Before(p.next) {
		return false
	}
	if full := now.Add(-(reportBurst - 1) * reportInterval); p.next.Before(full) {
		p.next = full
	}
	p.next = p.next.Add(reportInterval)
	return true
}

func (p *pacer) isNews(progress uint64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return progress > p.stored
}

func (p *pacer) suspend() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.suspended = true
}

// resume takes an answer from the metadata server, which has stored at least that progress.
func (p *pacer) resume(stored uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.suspended, p.stored = false, max(p.stored, stored)
}
