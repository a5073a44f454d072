// Package stall keeps a client that waits for an I/O server from making other clients wait too.
//
// A read can be made again, so it steps aside for a recall, and then goes on waiting. A write
// can't, since its bytes must arrive before the lease goes. It is given up only if the server
// is running and the fault is this client's own, like the writes of a client that is evicted.
//
// The monitor's mutex guards everything here.
package stall

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/engine/extent"
	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/rpc/lazyctx"
)

const (
	// checkInterval spaces the looks at what a recall or a read is waiting for.
	checkInterval = 250 * time.Millisecond
	// cutOffShare is the part of the timeout for which writes hold a recall up once they are known to be cut off.
	cutOffShare = 12
)

// ErrSteppedAside means that a read has stopped so that its lease can be given up.
var ErrSteppedAside = errors.New("the lease was recalled while the read waited for an I/O server")

// A File is an inode in one session.
type File interface {
	Releasing() bool
	// Stalled reports whether a read of the span would wait for an I/O server that is out of reach.
	Stalled(extent.Span) bool
	// CutOff returns the servers that are running, and that this client alone can't reach.
	CutOff() []uint32
	// AbandonChanges fails the writes that wait for those servers.
	AbandonChanges(servers []uint32)
}

// Reads are the reads that are using an inode's lease. The zero value is ready.
type Reads struct{ running []*read }

type read struct {
	awaits extent.Span // covers all that it may be waiting for
	ctx    *lazyctx.Context
}

// Run runs a read, unless a recall makes it step aside.
func (rs *Reads) Run(ctx context.Context, awaits extent.Span, work func(context.Context) error) error {
	r := &read{awaits, lazyctx.New(ctx, context.WithCancelCause)}
	defer r.ctx.Cancel(nil)
	rs.running = append(rs.running, r)
	err := work(r.ctx)
	at := slices.Index(rs.running, r)
	rs.running = slices.Delete(rs.running, at, at+1)
	if err != nil && errors.Is(context.Cause(r.ctx), ErrSteppedAside) {
		return ErrSteppedAside
	}
	return err
}

// UnblockRecall clears the way for a recall until stop is called.
func (rs *Reads) UnblockRecall(mon *monitor.Monitor, file File) (stop func()) {
	var (
		timer    *time.Timer
		stopped  bool
		cutOffAt time.Time
	)
	timer = time.AfterFunc(checkInterval, func() {
		mon.Lock()
		defer mon.Unlock()
		if stopped {
			return
		}
		timer.Reset(checkInterval)
		for _, r := range rs.running {
			if file.Releasing() && (file.Stalled(r.awaits) || objects.PutOff(r.ctx)) {
				r.ctx.Cancel(ErrSteppedAside)
			}
		}
		switch servers := file.CutOff(); {
		case len(servers) == 0:
			cutOffAt = time.Time{}
		case cutOffAt.IsZero():
			cutOffAt = time.Now()
		case time.Since(cutOffAt) > mon.Timeout()/cutOffShare:
			file.AbandonChanges(servers)
		}
	})
	return func() {
		stopped = true
		timer.Stop()
	}
}

// AwaitServers holds back a read of pages that has stepped aside, until its servers answer or
// its timeout has passed. If it asked for the lease at once, it would take that from every writer.
func AwaitServers(ctx context.Context, mon *monitor.Monitor, file File, pages extent.Span, began time.Time) error {
	for time.Since(began) < mon.Timeout() && file.Stalled(pages) {
		if err := mon.WaitFor(ctx, &monitor.Signal{}, checkInterval); !errors.Is(err, monitor.ErrTimeout) {
			return err
		}
	}
	return nil
}
