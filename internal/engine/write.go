package engine

import (
	"context"
	"errors"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
)

// Write writes p at an offset, and returns the offset, which Append chooses.
func (f *File) Write(ctx context.Context, p []byte, off int64, flags Flags) (int64, error) {
	if flags&Append != 0 {
		off = 0
	}
	if err := checkWrite(off, int64(len(p))); err != nil || len(p) == 0 {
		return off, err
	}
	e, n := f.e, f.n
	e.mu.Lock()
	defer e.mu.Unlock()
	nd := need{want: wire.Want_WANT_WRITE, content: true}
	switch {
	case flags&Pages != 0:
		nd.want, nd.pages = wire.Want_WANT_EXCLUSIVE, &span{off, off + int64(len(p))}
	case flags&Append != 0:
		nd.want = wire.Want_WANT_EXCLUSIVE
	case n.needsWholeLease(len(p)):
		nd.want, nd.solo = wire.Want_WANT_EXCLUSIVE, true
	}
	// A write of several batches' size would wait for room behind all smaller ones.
	buffered := flags&Direct == 0 && !n.keepsServersBusy(len(p)) && (len(p) <= maxBatch || e.dirty.fits(int64(len(p))))
	var staged *batch
	if buffered && !n.lease.Shared() {
		if err := e.awaitRoom(ctx, n, len(p)); err != nil {
			return off, err
		}
		if len(p) >= largeWrite {
			staged = e.stage(p)
			defer e.unstage(staged)
		}
	}
	place := func() (span, error) {
		if flags&Append != 0 {
			off = n.end()
		}
		if flags&Pages != 0 {
			// The last page is written whole.
			p = p[:max(0, min(int64(len(p)), n.size()-off))]
		}
		return span{off, off + int64(len(p))}, checkWrite(off, int64(len(p)))
	}
	err := f.writing(ctx, nd, flags, claim{}, place, func(s *session) error {
		switch list := contiguous(p, off); {
		case len(p) == 0:
			return nil
		case n.inline():
			e.writeInline(n, list)
			return nil
		case n.lease.Shared():
			return e.writeInOrder(ctx, n, s, p, off)
		case buffered:
			return e.writeBehind(n, s, p, off, staged)
		default:
			return e.writeThrough(ctx, n, s, list)
		}
	})
	return off, err
}

// WriteList writes the segments to the servers. Where they overlap the later wins.
func (f *File) WriteList(ctx context.Context, list List, flags Flags) error {
	if err := checkWrite(list.Start, list.End-list.Start); err != nil || list.Start == list.End {
		return err
	}
	e, n := f.e, f.n
	e.mu.Lock()
	defer e.mu.Unlock()
	place := func() (span, error) { return list.span(), nil }
	return f.writing(ctx, need{want: wire.Want_WANT_WRITE, content: true}, flags, claim{list: list}, place, func(s *session) error {
		if n.inline() {
			e.writeInline(n, list)
			return nil
		}
		return e.writeThrough(ctx, n, s, list)
	})
}

// writing runs work under a write lease, with the file ready for a change of
// the span that place returns: inline and staying so, or with objects that the
// server knows are being written. The mutex is not let go between the two.
func (f *File) writing(ctx context.Context, nd need, flags Flags, c claim, place func() (span, error), work func(*session) error) error {
	e, n := f.e, f.n
	if !f.write {
		return syscall.EBADF
	}
	for r := new(rounds); ; {
		if err := e.nextRound(ctx, r); err != nil {
			return err
		}
		if err := f.report(); err != nil && nd.pages == nil {
			return err
		} else if err != nil {
			f.failure = err // nobody hears of a failed writeback
		}
		s, err := e.use(ctx, n, f, nd)
		if err != nil {
			return err
		}
		target, err := place()
		spills := n.inline() && (n.spill || target.end > n.inode.Layout.InlineSize)
		switch {
		case err != nil:
		case n.allowance != nil && !c.met && !n.spend(&c, target):
			err = e.askForRoom(ctx, n, s, &c, target)
		case nd.pages == nil && n.privileged(flags):
			e.done(n)
			if err := e.dropPrivileges(ctx, n, flags); err != nil {
				return err
			}
			continue
		case spills && !nd.solo:
			nd.solo, err = true, errNotReady
		case spills || !n.inline() && n.inode.Writing == wire.Writing_WRITING_NONE:
			if err = e.prepareObjects(ctx, n, s); err == nil && nd.solo {
				// Nothing else has moved, and the lease may not come back soon.
				err = work(s)
			} else if err == nil {
				err = errNotReady
			}
		default:
			err = work(s)
		}
		e.done(n)
		if wire.CodeOf(err) == wire.CodeSessionLost {
			e.lose(s)
		}
		if !errors.Is(err, errNotReady) {
			return err
		}
	}
}

var errNotReady = errors.New("the write must be tried again")

// end returns where an append goes: past all writes, finished or not.
func (n *node) end() int64 {
	end := n.size()
	if n.edits != nil {
		for _, b := range n.edits.flying {
			end = max(end, b.end)
		}
	}
	return end
}

// privileged reports whether a write must first take privileges from the file.
func (n *node) privileged(flags Flags) bool {
	mode := n.inode.Mode
	if n.edits != nil {
		override(&mode, n.edits.mode)
	}
	return n.inode.HasCapability || flags&DropPrivileges != 0 && wire.Unprivileged(mode) != mode
}

func (e *Engine) dropPrivileges(ctx context.Context, n *node, flags Flags) (err error) {
	if n.inode.HasCapability {
		err = e.setXattr(ctx, n, &wire.SetXattrRequest{Ino: n.ino, Xattr: &wire.Xattr{Name: []byte(wire.XattrCapability)}, Remove: true})
	}
	if (err == nil || errors.Is(err, syscall.ENODATA)) && flags&DropPrivileges != 0 {
		err = e.setAttr(ctx, n, &wire.AttrChange{DropPrivileges: true})
	}
	kernel := e.kernel
	e.unlocked(func() { kernel.DropAttrs(n.ino) })
	if errors.Is(err, syscall.ENODATA) {
		return nil
	}
	return err
}
