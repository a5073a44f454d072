package leases

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/engine/extent"
	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/namespace"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// An OpenFile is the open file that a call is made on.
type OpenFile interface {
	// Usable returns why calls on the file must fail, if they must.
	Usable() error
	// Rights returns those that the file was opened with.
	Rights() uint32
}

// A Need says what a call wants to do under a file's lease.
type Need struct {
	// File is nil if the call is not made on an open file.
	File OpenFile
	Want wire.Want
	// Inline is set if the call needs an inline file's bytes.
	Inline bool
	// Alone keeps out the client's other reads and writes of the file.
	Alone bool
	// Paging marks a call that the kernel makes with the range Pages locked. Dropping
	// those pages waits for the call, so a recall must let it through.
	Paging bool
	Pages  extent.Span
	// Cached marks a paging call that is a program's own write, and not a writeback.
	Cached bool
	// Truncates marks a call during which the kernel holds back dirty pages, so
	// that dropping them waits for it too.
	Truncates bool
	// Upkeep marks a migration or a repair. No program sees those as a change, so the file's
	// flags don't forbid them.
	Upkeep bool
	// Runs marks the open of a program that is about to run.
	Runs bool
	// OnlyOpens marks an open for writing, which leaves a file its parity. The lease is then one for reading.
	OnlyOpens bool
}

// request returns the request for a lease that covers the need.
func (nd Need) request(want wire.Want, rights uint32) *wire.AcquireRequest {
	writer := nd.File != nil && nd.File.Rights()&wire.RightWrite != 0
	return &wire.AcquireRequest{Want: want, Rights: rights, Despite: nd.despite(), Runs: nd.Runs, OnlyOpens: nd.OnlyOpens, MayBeRunning: writer || nd.Paging || nd.Upkeep}
}

// despite returns the flags that don't keep the call from a write lease.
func (nd Need) despite() uint32 {
	if nd.Upkeep {
		return wire.AllFlags
	}
	return wire.FlagAppendOnly
}

// want returns the lease to ask for. Pages that can be dirtied through a mapping are
// only ever held under an exclusive lease, so that a recall can write them back.
func (nd Need) want(owner Owner) wire.Want {
	if nd.Paging {
		if _, writers := owner.Opens(); writers > 0 {
			return wire.Want_WANT_EXCLUSIVE
		}
	}
	return nd.Want
}

// rights returns what a user must have been allowed.
func (nd Need) rights() uint32 {
	if nd.File != nil {
		return nd.File.Rights()
	}
	if nd.Want >= wire.Want_WANT_WRITE {
		return wire.RightWrite
	}
	return 0
}

// users counts the calls under a lease, as a readers-writer lock does.
type users struct {
	count   int
	waiting int  // calls that want to be alone, which keep new ones from starting
	alone   bool // the one user allows no other
}

// A kernel tells its mount of a last close or an exit only after the call has returned. So a
// request that gets ETXTBSY is repeated for about a second, with pauses that double.
const firstClosePause, lastClosePause = 16 * time.Millisecond, 512 * time.Millisecond

// Use waits for a lease that covers the need, and keeps it from being given up until Done.
func (in *Inode) Use(ctx context.Context, nd Need) (*session.Session, error) {
	if nd.Alone {
		in.users.waiting++
		defer func() {
			in.users.waiting--
			in.changed.Fire()
		}()
	}
	m := in.m
	asked := false // only the server knows whether the file is running elsewhere
	for r, pause := new(monitor.Retries), firstClosePause; ; {
		s, err := in.sessionFor(ctx, nd)
		if err == nil && nd.File != nil {
			err = nd.File.Usable()
		}
		if m.closing && !nd.Paging {
			err = rpc.ErrClosed
		}
		if err != nil {
			return nil, err
		}
		want, rights := nd.want(in.owner), nd.rights()
		// Any lease that allows reading is recalled before the flags change.
		if err := namespace.CheckDespite(in.meta, nd.despite()); err != nil && in.lease > wire.Lease_LEASE_HOLD {
			if nd.Want >= wire.Want_WANT_WRITE {
				return nil, err
			}
			want, rights = nd.Want, rights&^wire.RightWrite
		}
		if nd.OnlyOpens && asked && in.meta.GetParity() != nil && in.lease > wire.Lease_LEASE_HOLD {
			want = wire.Want_WANT_READ
		}
		allowed := in.allows(want, nd.Inline) && (!nd.Runs || !in.openForWriting)
		switch allowed = allowed && (!m.config.UserKey || in.credentials.prove(in.meta, rights, in.release != nil)); {
		case allowed && in.admits(nd):
			in.users.count++
			in.users.alone = nd.Alone
			if nd.Paging {
				in.setPaged(true)
				in.release.notePages(nd.Pages)
			}
			return s, nil
		case allowed || in.acquiring || in.release != nil:
			err = m.mon.Wait(ctx, &in.changed)
		default:
			err = in.acquire(ctx, r, nd.request(want, rights))
			asked = asked || err == nil && in.lease > wire.Lease_LEASE_HOLD
			if errors.Is(err, syscall.ETXTBSY) && pause <= lastClosePause {
				_ = m.mon.WaitFor(ctx, &monitor.Signal{}, pause) // the next attempt meets any error but the timeout
				err, pause = nil, 2*pause
			}
		}
		if err != nil {
			return nil, err
		}
	}
}

// sessionFor waits until the session is known to be valid. Pages that are written back need
// not wait: the I/O servers refuse them if it has ended, and the kernel makes a dying process
// wait for them beyond any signal.
func (in *Inode) sessionFor(ctx context.Context, nd Need) (*session.Session, error) {
	server := in.m.config.Server
	if s := server.Current(); s != nil && nd.Paging && !nd.Cached && nd.Want == wire.Want_WANT_EXCLUSIVE && in.lease == wire.Lease_LEASE_EXCLUSIVE {
		return s, nil
	}
	return server.Await(ctx)
}

// DropPagesForWriter comes between Use and Done, before a file is counted as open for writing. The kernel must not
// keep pages under a read lease then. They could be dirtied, and a recall would wait for a read that waits for it.
func (in *Inode) DropPagesForWriter(ctx context.Context) (err error) {
	for err == nil && in.lease == wire.Lease_LEASE_READ && in.paged && in.m.config.Server.Current() != nil {
		in.Done()
		in.GiveUp(wire.Lease_LEASE_HOLD)
		err = in.AwaitRelease(ctx)
		in.UseHeld()
	}
	return err
}

// UseHeld is Use for a commit, which needs only the lease that is held, and may run
// beside any call. The lease must not be Releasing.
func (in *Inode) UseHeld() { in.users.count++ }

// Done ends a use of the lease.
func (in *Inode) Done() {
	if in.users.count--; in.users.count == 0 {
		in.users.alone = false
		in.changed.Fire()
	}
}

// UsedAlone reports whether a call has the file to itself.
func (in *Inode) UsedAlone() bool { return in.users.alone }

// allows reports whether the lease is enough.
func (in *Inode) allows(want wire.Want, inline bool) bool {
	if inline && in.lease.Caches() && in.owner.LacksInline() {
		return false
	}
	switch want {
	case wire.Want_WANT_CACHE:
		return in.lease.Caches()
	case wire.Want_WANT_WRITE:
		return in.lease.Writes()
	case wire.Want_WANT_EXCLUSIVE:
		return in.lease == wire.Lease_LEASE_EXCLUSIVE
	}
	return in.lease > wire.Lease_LEASE_HOLD
}

// admits reports whether a call that the lease allows may start now.
func (in *Inode) admits(nd Need) bool {
	switch {
	case in.users.alone, nd.Alone && in.users.count > 0:
		return false
	case nd.Paging:
		return in.release == nil || in.release.dropping.Overlaps(nd.Pages)
	case nd.Truncates && in.release != nil:
		return in.release.dropping != extent.Span{} && !in.owner.WriteFailed()
	}
	return in.release == nil && in.invalidating == 0 && (nd.Alone || in.users.waiting == 0)
}

// acquire asks for a lease. A recall waits for it to return, so the lease is
// used at least once, however many clients want it.
func (in *Inode) acquire(ctx context.Context, r *monitor.Retries, req *wire.AcquireRequest) error {
	in.acquiring = true
	err := in.m.mon.Backoff(ctx, r)
	if err == nil {
		err = in.owner.Fetch(ctx, req)
	}
	if in.converting {
		*r = monitor.Retries{} // that is progress, however long it takes
	}
	in.acquiring = false
	in.changed.Fire()
	return err
}
