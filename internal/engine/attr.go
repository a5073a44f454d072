package engine

import (
	"context"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/engine/atimes"
	"github.com/pfs/pfs/internal/engine/leases"
	"github.com/pfs/pfs/internal/engine/session"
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
	// Parent is the folder that holds a folder, or a file's latest name. It is 0 if that is not known.
	Parent uint64
	// Flags are wire.FlagImmutable and wire.FlagAppendOnly.
	Flags uint32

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
	return n.attr(ctx)
}

func (n *node) attr(ctx context.Context) (Attr, error) { return n.getAttr(ctx, false) }

// getAttr may, with permissionsOnly, return old times and counts of a folder.
func (n *node) getAttr(ctx context.Context, permissionsOnly bool) (Attr, error) {
	for l := &n.lease; ; {
		if _, err := n.e.meta.Await(ctx); err != nil {
			return Attr{}, err
		}
		var err error
		switch {
		case l.Held().Caches() && !l.Invalidating(), permissionsOnly && l.Delegation().Usable():
			return n.describe(), nil
		case l.Invalidating(), l.Releasing() && l.Meta() != nil && l.Meta().IsRegular():
			err = n.e.mon.Wait(ctx, l.Changed())
		case l.Held().Shared() && l.Meta().IsRegular():
			return n.sharedAttr(ctx)
		default:
			var reply *wire.AcquireReply
			if reply, err = n.fetch(ctx, &wire.AcquireRequest{PermissionsOnly: permissionsOnly}); err == nil {
				if reply.View.Lease.Shared() && reply.View.Inode.IsRegular() {
					return n.sharedAttr(ctx)
				}
				return n.describe(), nil
			}
		}
		if err != nil {
			return Attr{}, err
		}
	}
}

// sharedAttr asks the objects of a file that other clients may be writing.
func (n *node) sharedAttr(ctx context.Context) (attr Attr, err error) {
	err = n.reading(ctx, leases.Need{Want: wire.Want_WANT_READ}, func(ctx context.Context, s *session.Session) error {
		err := n.data.Probe(ctx, s)
		attr = n.describe()
		return err
	})
	return attr, err
}

// describe returns the inode as this client knows it, with the changes that it has not committed.
func (n *node) describe() Attr {
	in, now := n.lease.Meta(), n.data.Attrs()
	a := Attr{
		Ino: in.Ino, Nlink: in.Nlink, Rdev: in.Rdev, Btime: in.Btime, Parent: in.Parent, Flags: in.Flags,
		Mode: now.Mode, UID: now.UID, GID: now.GID, Size: now.Size, Used: now.Used, Atime: n.atime(), Mtime: now.Mtime, Ctime: now.Ctime,
	}
	if n.lease.Held().Caches() && !n.lease.Releasing() {
		a.Cache = n.e.meta.ValidFor()
	}
	return a
}

// SetAttr changes an inode's attributes. f is the open file that the change is
// made through, if any.
func (e *Engine) SetAttr(ctx context.Context, ino uint64, f *File, c *wire.AttrChange) (Attr, error) {
	n := e.enter(ino)
	defer e.leave(n)
	if err := e.setID.Change(ctx, (*setIDOwner)(n), c); err != nil {
		return Attr{}, err
	}
	if c.Atime != nil {
		n.lastRead = atimes.Latest{} // a server of the first release doesn't mark the version
	}
	var err error
	if c.Size != nil {
		if err = n.truncate(ctx, f, c); err == nil && *c.Size == 0 {
			n.losses.Emptied()
			n.record()
		}
	} else {
		err = n.setAttr(ctx, c)
	}
	if err != nil {
		return Attr{}, err
	}
	return n.attr(ctx)
}

func (n *node) setAttr(ctx context.Context, c *wire.AttrChange) error {
	if _, err := n.e.meta.Await(ctx); err != nil {
		return err
	}
	// The change can't wait if a truncation is under way, which needs the file clean so
	// that no commit brings the old size back. Nor can an owner or group that a quota may refuse.
	if n.defersAttrs() && !n.lease.UsedAlone() && !n.data.Writer.QuotaMayRefuse(c) {
		n.data.SetAttrs(c)
		return nil
	}
	// The server must have the changes that came before this one.
	if err := n.save(ctx); err != nil {
		return err
	}
	req := &wire.SetAttrRequest{Caller: &wire.Caller{}, Ino: n.lease.Ino(), Change: c}
	if done, err := n.e.delegate.SetAttr(ctx, (*nameOwner)(n), req); done || err != nil {
		return err
	}
	_, err := changeOf(n.e, wire.SetAttr, req, nil).Send(ctx, n.e.meta)
	return err
}

// defersAttrs reports whether a change of attributes can wait for the file's close.
// With xattrs it may have effects that only the server works out, and with a
// user key or flags the server may refuse it.
func (n *node) defersAttrs() bool {
	l := &n.lease
	return l.Held() == wire.Lease_LEASE_EXCLUSIVE && !l.Releasing() && n.files.Writers() > 0 && !l.Meta().HasXattrs && l.Meta().Flags == 0 && l.Credentials() == nil
}
