package engine

import (
	"context"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// Attr describes an inode. Times are nanoseconds since 1970.
type Attr struct {
	Ino uint64
	// Mode has the type and the permissions, as in st_mode.
	Mode, UID, GID, Nlink, Rdev uint32
	// Used is in bytes of disk.
	Size, Used                 int64
	Atime, Mtime, Ctime, Btime int64
	// Parent is the folder that holds a folder.
	Parent uint64

	// Cache is how long the Kernel may keep these, unless told to drop them.
	// NameCache is the same for the name that led here.
	Cache, NameCache time.Duration
}

// Type returns the type bits of the mode.
func (a Attr) Type() uint32 { return a.Mode & syscall.S_IFMT }

// GetAttr returns an inode's attributes.
func (e *Engine) GetAttr(ctx context.Context, ino uint64) (Attr, error) {
	n := e.enter(ino)
	defer e.leave(n)
	return e.attr(ctx, n)
}

func (e *Engine) attr(ctx context.Context, n *node) (Attr, error) {
	for {
		if _, err := e.awaitSession(ctx); err != nil {
			return Attr{}, err
		}
		var err error
		switch {
		case n.lease.Caches() && n.stale == 0:
			return e.describe(n), nil
		case n.stale > 0, n.yield != nil && n.inode != nil && n.inode.IsRegular():
			err = e.wait(ctx, &n.changed)
		case n.lease.Shared():
			return e.sharedAttr(ctx, n)
		default:
			var reply *wire.AcquireReply
			if reply, err = e.fetch(ctx, n, &wire.AcquireRequest{}); err == nil {
				if reply.View.Lease.Shared() {
					return e.sharedAttr(ctx, n)
				}
				return e.describe(n), nil
			}
		}
		if err != nil {
			return Attr{}, err
		}
	}
}

func (e *Engine) sharedAttr(ctx context.Context, n *node) (attr Attr, err error) {
	err = e.reading(ctx, n, nil, need{want: wire.Want_WANT_READ}, func(s *session) error {
		err := e.probe(ctx, n, s)
		attr = e.describe(n)
		return err
	})
	return attr, err
}

// trust returns how long the session is sure to last.
func (e *Engine) trust() time.Duration {
	if e.session == nil {
		return 0
	}
	return max(0, time.Until(e.session.validUntil))
}

// describe returns the inode with this client's edits and what its objects said.
func (e *Engine) describe(n *node) Attr {
	in := n.inode
	a := Attr{
		Ino: in.Ino, Mode: in.Mode, UID: in.Uid, GID: in.Gid, Nlink: in.Nlink, Rdev: in.Rdev, Size: in.Size,
		Atime: in.Atime, Mtime: in.Mtime, Ctime: in.Ctime, Btime: in.Btime, Parent: in.Parent,
	}
	if n.lease.Caches() && n.yield == nil {
		a.Cache = e.trust()
	}
	if !in.IsRegular() {
		return a
	}
	a.Size, a.Used = n.size(), n.used()
	n.edits.applyTo(&a)
	if n.lease.Shared() && a.Ctime == in.Ctime {
		a.Mtime = in.Mtime // another writer has committed a later write
	}
	if stamp := n.content.probedStamp(); stamp > a.Ctime {
		a.Mtime, a.Ctime = stamp, stamp
	}
	return a
}

// SetAttr changes an inode's attributes. f is the open file that the change is
// made through, if any.
func (e *Engine) SetAttr(ctx context.Context, ino uint64, f *File, c *wire.AttrChange) (Attr, error) {
	n := e.enter(ino)
	defer e.leave(n)
	var err error
	if c.Size != nil {
		err = e.truncate(ctx, n, f, c)
	} else {
		err = e.setAttr(ctx, n, c)
	}
	if err != nil {
		return Attr{}, err
	}
	return e.attr(ctx, n)
}

func (e *Engine) setAttr(ctx context.Context, n *node, c *wire.AttrChange) error {
	if _, err := e.awaitSession(ctx); err != nil {
		return err
	}
	// A truncation under way needs the edits gone, as they have the old size.
	// A quota may refuse a new owner.
	if n.defers() && !n.solo && (!n.ownersLimited || c.Uid == nil || *c.Uid == e.describe(n).UID) {
		e.edit(n).setAttrs(e.describe(n), c)
		return nil
	}
	return e.afterEdits(ctx, n, func() error { return e.sendAttrs(ctx, n, c) })
}

// defers reports whether a change of attributes can wait for the file's close.
// With xattrs it may have effects that only the server works out, and with a
// user key the server may refuse it.
func (n *node) defers() bool {
	return n.lease == wire.Lease_LEASE_EXCLUSIVE && n.yield == nil && n.writers > 0 && !n.inode.HasXattrs && n.proofs == nil
}

// afterEdits makes a change at the server, once it has the edits that came before.
func (e *Engine) afterEdits(ctx context.Context, n *node, change func() error) error {
	if err := e.saveNow(ctx, n); err != nil {
		return err
	}
	return change()
}

func (e *Engine) sendAttrs(ctx context.Context, n *node, c *wire.AttrChange) error {
	req := &wire.SetAttrRequest{Caller: &wire.Caller{}, Ino: n.ino, Change: c}
	_, err := changeOf(e, wire.SetAttr, req, nil).change(ctx, e)
	return err
}
