package engine

import (
	"context"
	"errors"
	"time"

	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/wire"
)

// settlePoll is how often Save looks whether it is done.
const settlePoll = time.Millisecond

// A Handover is an [Engine] as it makes way for a successor, with nothing lost.
type Handover struct{ e *Engine }

// Prepare does what needs no pause. It fails if the metadata server would not accept a successor.
func (h Handover) Prepare(ctx context.Context) error {
	if err := h.e.meta.CheckSuccession(ctx); err != nil {
		return err
	}
	h.e.mon.Lock()
	defer h.e.mon.Unlock()
	h.e.reads.Finish(reportPatience)
	return nil
}

// Save returns once the servers have all changes, which takes a caller that makes no new ones.
func (h Handover) Save(ctx context.Context) error {
	e := h.e
	e.mon.Lock()
	defer e.mon.Unlock()
	saving := map[*node]bool{}
	for !h.settled() {
		for n := range e.nodes.Active() {
			switch {
			case n.writesUnopened():
				n.lease.GiveUp(wire.Lease_LEASE_READ)
			case n.data.Dirty() && !saving[n]:
				saving[n] = true
				n.entry.Pin()
				e.mon.Background(func() {
					_ = n.save(e.mon.Life()) // the changes stay, for the next try
					n.entry.Unpin()
					delete(saving, n)
				})
			}
		}
		if err := e.log.Flush(ctx, e.mon.Deadline()); err != nil {
			return err
		}
		if err := e.mon.WaitFor(ctx, &monitor.Signal{}, settlePoll); !errors.Is(err, monitor.ErrTimeout) {
			return err
		}
	}
	return nil
}

// writesUnopened reports whether a file that no successor will claim has a write lease. The server
// would take that for a lost writer's.
func (n *node) writesUnopened() bool {
	return n.files.Len() == 0 && n.lease.Held().Writes() && n.lease.Meta().IsRegular()
}

func (h Handover) settled() bool {
	for n := range h.e.nodes.Active() {
		if n.data.Dirty() || n.writesUnopened() {
			return false
		}
	}
	return h.e.log.Idle() && !h.e.leases.Reporting() && h.e.meta.ValidFor() > 0
}

// Stop seals the ledger and ends the engine, but not its session. It reports false, and does
// nothing, unless all is saved. Calls that are under way fail, and must not be answered.
func (h Handover) Stop() bool {
	e := h.e
	e.mon.Lock()
	defer e.mon.Unlock()
	if !h.settled() {
		return false
	}
	for n := range e.nodes.Active() {
		n.record() // without the failures that have been reported since
	}
	e.config.Ledger.Seal()
	e.abandon()
	return true
}

// abandon does not wait for the engine's goroutines. Some may be waiting for the kernel, and that for the successor.
func (e *Engine) abandon() {
	e.leases.BeginClose()
	e.mon.Stop()
	e.meta.Shutdown()
	e.mon.Unlocked(func() {
		e.meta.Close(nil)
		e.objects.Close()
	})
}
