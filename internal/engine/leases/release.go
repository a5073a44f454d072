package leases

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/engine/extent"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/telemetry/logonce"
	"github.com/pfs/pfs/internal/wire"
)

// grantPatience is how long a recall waits for the grant that it has overtaken.
const grantPatience = 200 * time.Millisecond

// A Release is the giving up of a lease. While it lasts no call starts under the
// lease, no grant counts, and the kernel is given nothing new to cache. The loss
// of the session takes it off its inode, and it then stops at the next step.
// The monitor's mutex guards it.
type Release struct {
	inode     *Inode
	session   *session.Session
	from      wire.Lease
	delegated bool // the lease was a delegation
	reclaimed bool // a server that has restarted has been given it back meanwhile
	// dropping is the range of pages that the kernel is dropping, and late covers
	// those in it that the kernel has read again meanwhile.
	dropping, late extent.Span
}

// BeginRelease stops new calls under the lease. The caller must Finish the release.
func (in *Inode) BeginRelease() *Release {
	in.release = &Release{inode: in, session: in.m.config.Server.Current(), from: in.lease, delegated: in.delegated}
	in.owner.Activate()
	return in.release
}

// BeginRecall waits until a recall can be acted on, and begins the release. It returns
// nil if the recall is out of date by then.
func (in *Inode) BeginRecall(s *session.Session, recall *wire.Recall) *Release {
	mon := in.m.mon
	for until := time.Now().Add(grantPatience); in.acquiring && in.seq < recall.Granted && time.Now().Before(until); {
		_ = mon.WaitFor(mon.Life(), &in.changed, time.Until(until))
	}
	mon.Await(&in.changed, func() bool { return in.release == nil })
	if s.Ended() || in.release != nil || recall.Seq < in.seq {
		return nil
	}
	return in.BeginRelease()
}

// GiveUp starts to weaken the lease to keep, unasked, unless a release is under way.
func (in *Inode) GiveUp(keep wire.Lease) {
	if in.release != nil || in.m.config.Server.Current() == nil || in.lease.Within(keep) == in.lease {
		return
	}
	r := in.BeginRelease()
	in.m.mon.Background(func() { in.m.Report(r.session, r.Finish(&wire.Recall{Keep: keep})) })
}

// AwaitRelease returns once the lease is not being given up.
func (in *Inode) AwaitRelease(ctx context.Context) error {
	for in.release != nil {
		if err := in.m.mon.Wait(ctx, &in.changed); err != nil {
			return err
		}
	}
	return nil
}

// Session returns the session in which the release began.
func (r *Release) Session() *session.Session { return r.session }

// notePages records that the kernel is being given pages. r may be nil.
func (r *Release) notePages(pages extent.Span) {
	switch {
	case r == nil:
	case r.late == extent.Span{}:
		r.late = pages
	default:
		r.late = r.late.Union(pages)
	}
}

func (r *Release) live() bool { return r.inode.release == r }

// Finish clears the caches, commits the writes and weakens the lease. It returns what
// to tell the server with [Manager.Report], or nil if the commit has told it already or
// the session is lost.
func (r *Release) Finish(recall *wire.Recall) *wire.Held {
	in, m, keep := r.inode, r.inode.m, r.clearCaches(recall)
	if r.live() && r.delegated {
		// Without the lease the intents can't be applied, and others must not go on as if there were none.
		if err := in.owner.AwaitIntents(); err != nil {
			m.config.Server.Lose(r.session)
			return nil
		}
	}
	if !r.live() {
		return nil
	}
	in.void = max(in.void, in.seq, recall.Seq)
	_, writers := in.owner.Opens()
	kept := &wire.Held{Ino: in.ino, Lease: keep, Seq: max(in.seq, recall.Seq), Open: writers > 0, Running: in.owner.Running()}
	if keep == wire.Lease_LEASE_NONE {
		in.void = max(in.void, in.newest)
		kept.Seq = in.void
	}
	commit := in.owner.PrepareCommit()
	in.downgrade(keep)
	if commit != nil {
		commit.Release = kept
		if err := in.owner.Commit(r.session, commit); err != nil && !m.mon.Stopped() {
			// Without the commit the server's idea of this client is wrong for good.
			if m.config.Failures.Begin(logonce.Kind(err.Error())) {
				m.config.Log.Error("could not record writes", zap.String("path", in.owner.Path()), zap.Uint64("inode", in.ino), zap.Error(err))
			}
			m.config.Server.Lose(r.session)
		}
		// A server that has restarted may only have repeated its answer, and released nothing.
		if !r.reclaimed || !r.live() {
			kept = nil
		}
	}
	if r.live() {
		in.release = nil
		in.changed.Fire()
	}
	return kept
}

// clearCaches drops what the kernel may not keep, waits for the calls and writes
// under way, and returns the lease that can be kept.
func (r *Release) clearCaches(recall *wire.Recall) wire.Lease {
	in, mon, kernel := r.inode, r.inode.m.mon, r.inode.m.kernel
	settled := func() bool { return !r.live() || in.users.count == 0 && in.owner.Quiesce() }
	keep := in.lease.Within(recall.Keep)
	if _, writers := in.owner.Opens(); keep == wire.Lease_LEASE_READ && (in.paged && writers > 0 || in.reclaimed) {
		keep = wire.Lease_LEASE_HOLD
	}
	if !keep.Caches() && in.lease.Caches() {
		r.dropContent(kernel)
	}
	if r.live() && (recall.Unname != nil || keep == wire.Lease_LEASE_NONE) {
		in.owner.DropNames()
		gone := recall.Unname
		if recall.Speculative {
			gone = nil // the name may well stay, and with it what is mounted on it
		}
		mon.Unlocked(func() { kernel.DropNames(in.ino, gone) })
	}
	if in.removed = in.removed || recall.Removes; r.live() && recall.Removes && kernel.Knows(in.ino) {
		mon.Unlocked(func() { kernel.DropRemoved(in.ino, recall.Unname) })
	}
	mon.Await(&in.changed, settled)
	if in.owner.WriteFailed() && keep.Caches() {
		// The size is about to go back, so nothing cached will be true.
		keep = wire.Lease_LEASE_HOLD
		r.dropContent(kernel)
		mon.Await(&in.changed, settled)
	}
	files, _ := in.owner.Opens()
	if inUse := files > 0 || in.meta.KernelOpens() && kernel.Knows(in.ino); keep == wire.Lease_LEASE_HOLD && !inUse && recall.Unname != nil {
		return wire.Lease_LEASE_NONE
	}
	return keep
}

// dropContent clears the kernel's attributes and pages of an inode. Dropping pages
// waits for the reads that have them locked, so those must be served, and their pages
// dropped again in a further pass. Reads outside the range of a pass wait.
func (r *Release) dropContent(kernel Kernel) {
	in, mon := r.inode, r.inode.m.mon
	in.m.DropAttrs(in.ino)
	if !in.paged || !r.live() {
		return
	}
	size := in.owner.Size()
	r.dropping = extent.Everything
	in.changed.Fire()
	mon.Unlocked(func() { kernel.AwaitSize(in.ino, size) })
	for r.late = extent.Everything; r.late != (extent.Span{}) && r.live(); {
		pages := r.late
		r.late = extent.Span{}
		r.dropPages(kernel, pages)
	}
	if r.live() {
		r.dropping = extent.Span{}
		in.setPaged(false)
	}
}
