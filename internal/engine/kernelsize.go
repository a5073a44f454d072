package engine

import (
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// copy_file_range, sendfile and splice stop at the size that the Kernel last saw, and never ask
// for a newer one. So once another client may have written an open file, the Kernel has to be
// told: by the next such call that reaches the engine, or else by a sizeWatcher.

const (
	sizePollInterval = 500 * time.Millisecond
	// sizePollPause follows the refusal by a server of the first release.
	sizePollPause = 10 * time.Second
)

// sizeUntold reports whether the file may have grown since the Kernel was last told.
func (n *node) sizeUntold() bool { return n.toldSizeAt != n.lease.Lapses() }

// tellSize is for a caller that is using the lease.
func (n *node) tellSize() {
	if !n.sizeUntold() || !n.lease.Held().Caches() {
		return
	}
	n.toldSizeAt = n.lease.Lapses()
	kernel, ino, size := n.e.leases.Kernel(), n.lease.Ino(), n.data.Size()
	n.e.mon.Unlocked(func() { kernel.RaiseSize(ino, size) })
}

// A sizeWatcher gets read leases back for the open files that have lost theirs, and tells the
// Kernel their sizes. It leaves a file alone while that is being written, so as not to slow the
// writer with recalls.
type sizeWatcher struct {
	e        *Engine
	running  bool
	nextPoll time.Time
}

func (w *sizeWatcher) startIfDue(now time.Time) {
	if w.running || now.Before(w.nextPoll) {
		return
	}
	w.nextPoll = now.Add(sizePollInterval)
	var untold []uint64
	for n := range w.e.nodes.Active() {
		if n.sizeUntold() && n.files.Reading() && n.lease.Meta() != nil && n.lease.Meta().IsRegular() && w.e.leases.Kernel().Knows(n.lease.Ino()) {
			untold = append(untold, n.lease.Ino())
		}
	}
	if w.running = len(untold) > 0; w.running {
		w.e.mon.Background(func() {
			for batch := range slices.Chunk(untold, wire.MaxKnownSizes) {
				w.refresh(batch)
			}
			w.running = false
		})
	}
}

func (w *sizeWatcher) refresh(inos []uint64) {
	e := w.e
	var unleased []*wire.KnownSize
	for _, ino := range inos {
		if n := e.nodes.Get(ino); n != nil && n.lease.Held() == wire.Lease_LEASE_HOLD {
			unleased = append(unleased, &wire.KnownSize{Ino: ino, Size: n.data.Size()})
		} else if n != nil {
			w.tell(n)
		}
	}
	s := e.meta.Current()
	if s == nil || len(unleased) == 0 {
		return
	}
	quiet, err := e.meta.FindQuiet(e.mon.Life(), s, unleased)
	if wire.Unsupported(err) {
		w.nextPoll = time.Now().Add(sizePollPause)
	}
	for _, ino := range quiet {
		n := e.node(ino)
		n.entry.Pin()
		// If this fails, the next poll finds the file again.
		if _, err := n.attr(e.mon.Life()); err == nil {
			w.tell(n)
		}
		n.entry.Unpin()
	}
}

func (w *sizeWatcher) tell(n *node) {
	if !n.lease.Releasing() && !n.lease.UsedAlone() {
		n.lease.UseHeld()
		n.tellSize()
		n.lease.Done()
	}
}
