package lease

import (
	"maps"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

func (t *Table) noteWriter(ino uint64, lease wire.Lease) {
	if lease.Writes() {
		t.written[ino] = struct{}{}
	}
}

// Writers is a table as far as it concerns all write leases, delegations among them.
type Writers struct{ table *Table }

// Writers returns that side of the table.
func (t *Table) Writers() Writers { return Writers{t} }

// Inodes returns those on which some session has a write lease.
func (w Writers) Inodes() []uint64 { return slices.Collect(maps.Keys(w.table.written)) }

// Recall recalls the write leases on an inode, and reports whether any is left.
func (w Writers) Recall(ino uint64) (left bool) {
	n := w.table.peek(ino)
	for i := range n.holders {
		if h := &n.holders[i]; h.Lease().Writes() && recalling {
			w.table.recall(h, &wire.Recall{Ino: ino, Keep: read}, false)
			left = true
		}
	}
	return left
}

// PauseDelegations keeps any from being offered for a moment. It is shorter than the pause
// by which [Table.RecallDelegations] knows that it has just gone through them.
func (w Writers) PauseDelegations(now time.Time) {
	if until := now.Add(quietPeriod / 2); until.After(w.table.pausedUntil) {
		w.table.pausedUntil = until
	}
}
