package engine

import (
	"context"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
)

// Xattrs returns all of an inode's xattrs, which the caller must not change.
func (e *Engine) Xattrs(ctx context.Context, ino uint64) (*wire.Xattrs, error) {
	n := e.enter(ino)
	defer e.leave(n)
	if _, err := e.awaitSession(ctx); err != nil {
		return nil, err
	}
	// Shared leases, too, are recalled before xattrs change.
	if n.lease > wire.Lease_LEASE_HOLD && (n.xattrs != nil || !n.inode.HasXattrs) {
		return n.xattrs, nil
	}
	reply, err := e.fetch(ctx, n, &wire.AcquireRequest{Xattrs: true})
	if err != nil {
		return nil, err
	}
	if e.counts(n, reply.View) && n.lease > wire.Lease_LEASE_HOLD && reply.View.Inode.Version == n.inode.Version {
		n.xattrs = reply.Xattrs
		e.reweigh(n)
	}
	return reply.Xattrs, nil
}

// SetXattr sets or removes an xattr. It fills in the request's caller.
func (e *Engine) SetXattr(ctx context.Context, req *wire.SetXattrRequest) error {
	n := e.enter(req.Ino)
	defer e.leave(n)
	return e.setXattr(ctx, n, req)
}

func (e *Engine) setXattr(ctx context.Context, n *node, req *wire.SetXattrRequest) error {
	if len(req.Xattr.Value) > wire.MaxXattrValue {
		return syscall.E2BIG
	}
	if len(req.Xattr.Name) > wire.MaxXattrName {
		return syscall.ERANGE
	}
	req.Caller = &wire.Caller{}
	return e.afterEdits(ctx, n, func() error {
		_, err := changeOf(e, wire.SetXattr, req, nil).change(ctx, e)
		return err
	})
}
