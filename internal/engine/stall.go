package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/engine/extent"
	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/objects"
)

// This file keeps a client that waits for an I/O server from making other clients wait too.
//
// A read can be made again, so it steps aside for a recall, and then goes on waiting. A write
// can't, since its bytes must arrive before the lease goes. It is given up only if the server
// is running and the fault is this client's own, like the writes of a client that is evicted.

const (
	// stallCheck spaces the looks at what a recall is waiting for.
	stallCheck = 250 * time.Millisecond
	// cutOffShare is the part of the timeout for which writes hold a recall up once they are known to be cut off.
	cutOffShare = 12
	// pageRetries is for how many last chances a failure of pages is remembered.
	pageRetries = 4
)

// errSteppedAside means that a read has stopped so that its lease can be given up.
var errSteppedAside = errors.New("the lease was recalled while the read waited for an I/O server")

// A read is one that is using the lease, and can be made to stop.
type read struct {
	awaits extent.Span // covers all that it may be waiting for
	stop   context.CancelCauseFunc
}

// attemptRead runs work under the lease, unless a recall makes it step aside.
func (n *node) attemptRead(ctx context.Context, awaits extent.Span, s *session.Session, work func(context.Context, *session.Session) error) error {
	r := &read{awaits: awaits}
	ctx, r.stop = context.WithCancelCause(ctx)
	defer r.stop(nil)
	n.reads = append(n.reads, r)
	err := work(ctx, s)
	at := slices.Index(n.reads, r)
	n.reads = slices.Delete(n.reads, at, at+1)
	if err != nil && errors.Is(context.Cause(ctx), errSteppedAside) {
		return errSteppedAside
	}
	return err
}

// stalled reports whether a read of the span would wait for an I/O server that is out of reach.
func (n *node) stalled(span extent.Span, s *session.Session) bool {
	if n.data.Inline() {
		return false
	}
	file, err := n.data.Objects(s)
	return err == nil && n.e.objects.Stalled(file, span.Start, span.End)
}

// awaitServers holds back a read of pages that has stepped aside, until its servers answer or
// its timeout has passed. If it asked for the lease at once, it would take that from every writer.
func (n *node) awaitServers(ctx context.Context, pages extent.Span, s *session.Session, began time.Time) error {
	for time.Since(began) < n.e.mon.Timeout() && n.stalled(pages, s) {
		if err := n.e.mon.WaitFor(ctx, &monitor.Signal{}, stallCheck); !errors.Is(err, monitor.ErrTimeout) {
			return err
		}
	}
	return nil
}

// unblockRecall clears the way for a recall, for as long as that takes. It ends at stop, which needs the mutex.
func (n *node) unblockRecall(s *session.Session) (stop func()) {
	var (
		timer    *time.Timer
		stopped  bool
		cutOffAt time.Time
	)
	timer = time.AfterFunc(stallCheck, func() {
		n.e.mon.Lock()
		defer n.e.mon.Unlock()
		if stopped {
			return
		}
		timer.Reset(stallCheck)
		for _, r := range n.reads {
			if n.lease.Releasing() && n.stalled(r.awaits, s) {
				r.stop(errSteppedAside)
			}
		}
		switch servers := s.CutOff(); {
		case len(servers) == 0:
			cutOffAt = time.Time{}
		case cutOffAt.IsZero():
			cutOffAt = time.Now()
		case time.Since(cutOffAt) > n.e.mon.Timeout()/cutOffShare:
			n.e.objects.AbandonChanges(n.lease.Ino(), servers)
		}
	})
	return func() {
		stopped = true
		timer.Stop()
	}
}

// A pageFailure is the latest reads of pages that have failed after the whole timeout. The kernel
// takes such a read for read-ahead, and asks again for the page that the program needs. It starts
// over with both if that page was dropped in between.
type pageFailure struct {
	pages extent.Span
	at    time.Time
	err   error
}

// readPages runs a read of pages. If that is the kernel trying again, it does not wait again.
func (f *File) readPages(ctx context.Context, pages extent.Span, read func(context.Context) error) error {
	timeout, began, last := f.e.mon.Timeout(), time.Now(), &f.pageFailure
	chance := objects.LastChance(timeout)
	if cause := last.err; cause != nil && began.Sub(last.at) < pageRetries*chance && last.pages.Overlaps(pages) {
		brief, cancel := context.WithTimeout(ctx, chance)
		defer cancel()
		if err := read(brief); err == nil || brief.Err() == nil || ctx.Err() != nil {
			return err
		}
		return cause
	}
	err := read(ctx)
	if err != nil && ctx.Err() == nil && time.Since(began) >= timeout {
		if last.err != nil && time.Since(last.at) < pageRetries*chance {
			pages = pages.Union(last.pages)
		}
		*last = pageFailure{pages, time.Now(), err}
	}
	return err
}
