package engine

import (
	"context"
	"time"

	"github.com/pfs/pfs/internal/engine/data"
	"github.com/pfs/pfs/internal/engine/icache"
	"github.com/pfs/pfs/internal/engine/kernelsize"
	"github.com/pfs/pfs/internal/engine/leases"
	"github.com/pfs/pfs/internal/engine/sweep"
)

// sharingInterval is how soon a client that shares a file asks again. That stops its writes for
// two syncs, so each commit that finds another writer puts it off.
const sharingInterval = data.CommitInterval * 3 / 2

// newSweeper connects the parts that have work which depends on time.
func newSweeper(e *Engine) *sweep.Sweeper[*node] {
	return sweep.New(e.mon, sweep.Config[*node]{
		Cache: e.nodes, Inode: func(n *node) sweep.Inode { return (*sweepOwner)(n) },
		Leases: e.leases, Session: e.meta.Current, SharingInterval: sharingInterval,
		Tick: func(now time.Time) {
			e.log.SendIfDue(now)
			e.reads.StartIfDue(now)
			e.sizes.StartIfDue(now)
		},
	})
}

// sweepOwner is a node as a [sweep.Inode] and a [kernelsize.Inode].
type sweepOwner node

func (o *sweepOwner) Lease() *leases.Inode           { return &o.lease }
func (o *sweepOwner) Entry() *icache.Entry           { return &o.entry }
func (o *sweepOwner) Told() *kernelsize.Told         { return &o.told }
func (o *sweepOwner) Opens() int                     { return o.files.Len() }
func (o *sweepOwner) Reading() bool                  { return o.files.Reading() }
func (o *sweepOwner) Named() bool                    { return o.names.Named() }
func (o *sweepOwner) Size() int64                    { return o.data.Size() }
func (o *sweepOwner) Dirty() bool                    { return o.data.Dirty() }
func (o *sweepOwner) Unsynced() bool                 { return o.data.Writer.Unsynced() }
func (o *sweepOwner) Incomplete() bool               { return o.losses.Incomplete() }
func (o *sweepOwner) CommitDue(now time.Time) bool   { return o.data.Writer.Due(now) }
func (o *sweepOwner) ScheduleCommit()                { o.data.Writer.Schedule() }
func (o *sweepOwner) Save(ctx context.Context) error { return (*node)(o).save(ctx) }
func (o *sweepOwner) ExpireAhead(now time.Time)      { o.data.Reader.ExpireAhead(now) }
func (o *sweepOwner) DropAhead()                     { o.data.Reader.DropAhead() }

func (o *sweepOwner) Refresh(ctx context.Context) error {
	_, err := (*node)(o).attr(ctx)
	return err
}

func (o *sweepOwner) Forget() {
	o.e.config.Ledger.Drop(&o.recorded.cell)
	o.names.Forget()
	o.e.leases.Forget(&o.lease)
	o.e.nodes.Remove(o.lease.Ino(), (*node)(o), &o.entry)
}
