package engine

import (
	"cmp"
	"context"
	"errors"
	"syscall"

	"github.com/pfs/pfs/internal/engine/extent"
	"github.com/pfs/pfs/internal/engine/leases"
	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/engine/quota"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/engine/setid"
	"github.com/pfs/pfs/internal/engine/writebehind"
	"github.com/pfs/pfs/internal/namespace"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
)

// Write writes p at an offset, and returns the offset, which Append chooses.
func (f *File) Write(ctx context.Context, p []byte, off int64, flags Flags) (int64, error) {
	pages := extent.Of(p, off)
	if flags&Append != 0 {
		off = 0
	}
	if err := checkWrite(off, int64(len(p))); err != nil || len(p) == 0 {
		return off, err
	}
	n, w, pool := f.n, &f.n.data.Writer, f.e.data.WriteBehind
	f.e.mon.Lock()
	defer f.e.mon.Unlock()
	nd := leases.Need{File: &f.handle, Want: wire.Want_WANT_WRITE, Inline: true}
	switch {
	case flags&(Pages|Cached) != 0:
		nd.Want, nd.Paging, nd.Pages = wire.Want_WANT_EXCLUSIVE, true, wholePages(pages)
		nd.Cached = flags&Cached != 0
	case flags&Append != 0:
		nd.Want = wire.Want_WANT_EXCLUSIVE
	case f.needsWholeLease(len(p)):
		nd.Want, nd.Alone = wire.Want_WANT_EXCLUSIVE, true
	}
	// A write of several batches' size would wait for room behind all smaller ones.
	buffered := flags&Direct == 0 && !f.keepsServersBusy(len(p)) && (len(p) <= writebehind.MaxBatch || pool.Fits(int64(len(p))))
	var staged *writebehind.Batch
	if buffered && !n.lease.Held().Shared() {
		if err := w.AwaitRoom(ctx, len(p)); err != nil {
			return off, err
		}
		if len(p) >= writebehind.LargeWrite {
			staged = pool.Stage(p)
			defer pool.Unstage(staged)
		}
	}
	place := func() (extent.Span, error) {
		if flags&Append != 0 {
			off = w.End()
		}
		if flags&Pages != 0 {
			// The kernel writes the last page whole, which must not make the file longer.
			p = p[:max(0, min(int64(len(p)), n.data.Size()-off))]
		}
		return extent.Of(p, off), cmp.Or(checkWrite(off, int64(len(p))), namespace.CheckWrite(n.lease.Meta(), off, w.End()))
	}
	var claim quota.Claim
	err := f.writing(ctx, nd, flags, &claim, place, func(s *session.Session) error {
		switch list := extent.Contiguous(p, off); {
		case len(p) == 0:
			return nil
		case n.data.Inline():
			w.WriteInline(list)
			return nil
		case n.lease.Held().Shared():
			return w.WriteInOrder(ctx, s, p, off)
		case buffered && !claim.WriteThrough:
			return w.WriteBehind(s, p, off, staged)
		default:
			return w.WriteThrough(ctx, s, list)
		}
	})
	if nd.Paging && errors.Is(err, syscall.EPERM) {
		// The flags refuse what was stored in a mapping, so readers must not find it in the pages.
		n.lease.GiveUp(wire.Lease_LEASE_HOLD)
	}
	return off, err
}

// WriteList writes the segments to the servers. Where they overlap the later wins.
func (f *File) WriteList(ctx context.Context, list List, flags Flags) error {
	if err := checkWrite(list.Start, list.End-list.Start); err != nil || list.Start == list.End {
		return err
	}
	f.e.mon.Lock()
	defer f.e.mon.Unlock()
	nd := leases.Need{File: &f.handle, Want: wire.Want_WANT_WRITE, Inline: true}
	place := func() (extent.Span, error) {
		return list.Span(), namespace.CheckWrite(f.n.lease.Meta(), list.Start, f.n.data.Writer.End())
	}
	return f.writing(ctx, nd, flags, &quota.Claim{List: list}, place, func(s *session.Session) error {
		if f.n.data.Inline() {
			f.n.data.Writer.WriteInline(list)
			return nil
		}
		return f.n.data.Writer.WriteThrough(ctx, s, list)
	})
}

// A Space is a call of fallocate.
type Space struct {
	Offset, Length int64
	// Punch makes the range a hole, and Reserve then sets disk aside for it.
	Punch, Reserve bool
	// Extend makes the file at least as long as the range.
	Extend bool
}

// Allocate frees or reserves the disk under a range.
func (f *File) Allocate(ctx context.Context, space Space, flags Flags) error {
	if err := checkWrite(space.Offset, space.Length); err != nil {
		return err
	}
	n, target := f.n, extent.Between(space.Offset, space.Offset+space.Length)
	f.e.mon.Lock()
	defer f.e.mon.Unlock()
	place := func() (extent.Span, error) {
		if err := namespace.CheckUnflagged(n.lease.Meta()); err != nil && space.Punch {
			return extent.Span{}, err
		}
		if !space.Reserve {
			return extent.Span{}, nil
		}
		return target, nil
	}
	return f.writing(ctx, needAlone(f), flags, &quota.Claim{}, place, func(s *session.Session) error {
		err := n.data.Writer.Allocate(ctx, s, objects.Space{Offset: space.Offset, Length: space.Length, Punch: space.Punch, Reserve: space.Reserve})
		if err != nil {
			return err
		}
		if !space.Extend {
			target.End = 0
		}
		n.data.NoteWrite(target.End)
		return nil
	})
}

func checkWrite(start, length int64) error {
	switch {
	case start < 0 || length < 0:
		return syscall.EINVAL
	case start > wire.MaxFileSize-length:
		return syscall.EFBIG
	}
	return nil
}

var errNotReady = errors.New("the write must be tried again")

// writing runs work under a write lease, with the file ready for a change of the span
// that place returns. That means that quota is charged, privileges are dropped, and the
// file either is inline and stays so, or has objects that the server knows are being
// written. No other write comes between place and work.
func (f *File) writing(ctx context.Context, nd leases.Need, flags Flags, claim *quota.Claim, place func() (extent.Span, error), work func(*session.Session) error) error {
	n, w := f.n, &f.n.data.Writer
	if !f.handle.Writes() {
		return syscall.EBADF
	}
	judged := flags&DropPrivileges == 0
	for r := new(monitor.Retries); ; {
		if err := f.e.mon.Backoff(ctx, r); err != nil {
			return err
		}
		if err := f.handle.Report(); err != nil && flags&Pages == 0 {
			return err
		} else if err != nil {
			f.handle.PutBack(err) // nobody hears of a failed writeback
		}
		s, err := n.lease.Use(ctx, nd)
		if err != nil {
			return err
		}
		target, err := place()
		if err == nil {
			err = n.checkEnd(ctx, s, target.End)
		}
		spills := w.Spills(target.End)
		switch {
		case err != nil:
		case !w.SpendQuota(claim, target):
			if err = w.AskForQuota(ctx, s, claim, target); err == nil {
				err = errNotReady
			}
		case !judged && n.data.Mode()&setid.Bits != 0:
			n.lease.Done()
			if flags, err = n.judgeWrite(ctx, flags); err != nil {
				return err
			}
			judged = true
			continue
		case flags&Cached != 0 && (flags&dropSetgid != 0 || n.privileged(flags)):
			if nd.Alone {
				err = n.dropPrivilegesAlone(ctx, s, flags&dropSetgid != 0)
				flags &^= dropSetgid
			}
			nd.Alone, err = true, cmp.Or(err, errNotReady)
		case !nd.Paging && n.privileged(flags):
			n.lease.Done()
			if err := n.dropPrivileges(ctx, flags); err != nil {
				return err
			}
			continue
		case spills && !nd.Alone:
			nd.Alone, err = true, errNotReady
		case spills || !n.data.Inline() && n.lease.Meta().Writing == wire.Writing_WRITING_NONE:
			if err = w.PrepareObjects(ctx, s); err == nil && nd.Alone {
				// No other call has run meanwhile, and the lease may not come back soon.
				w.SpendQuota(claim, target) // the commit has renewed the grant
				err = work(s)
			} else if err == nil {
				err = errNotReady
			}
		default:
			err = work(s)
		}
		n.lease.Done()
		if wire.CodeOf(err) == wire.CodeSessionLost {
			f.e.meta.Lose(s)
		}
		if !errors.Is(err, errNotReady) {
			return err
		}
	}
}

func (n *node) dropPrivileges(ctx context.Context, flags Flags) (err error) {
	ino := n.lease.Ino()
	if n.lease.Meta().HasCapability {
		err = n.setXattr(ctx, &wire.SetXattrRequest{Ino: ino, Xattr: &wire.Xattr{Name: []byte(wire.XattrCapability)}, Remove: true})
	}
	if (err == nil || errors.Is(err, syscall.ENODATA)) && flags&DropPrivileges != 0 {
		err = n.setAttr(ctx, &wire.AttrChange{DropPrivileges: true})
	}
	n.e.leases.DropAttrs(ino)
	if errors.Is(err, syscall.ENODATA) {
		return nil
	}
	return err
}
