package engine

import (
	"context"

	"github.com/pfs/pfs/internal/namespace"
	"github.com/pfs/pfs/internal/wire"
)

// Xattrs returns all of an inode's xattrs, which the caller must not change.
func (e *Engine) Xattrs(ctx context.Context, ino uint64) (*wire.Xattrs, error) {
	n := e.enter(ino)
	defer e.leave(n)
	return n.getXattrs(ctx)
}

func (n *node) getXattrs(ctx context.Context) (*wire.Xattrs, error) {
	if _, err := n.e.meta.Await(ctx); err != nil {
		return nil, err
	}
	// Shared leases, too, are recalled before xattrs change.
	l := &n.lease
	if l.Held() > wire.Lease_LEASE_HOLD && (n.xattrs != nil || !l.Meta().HasXattrs) {
		return n.xattrs, nil
	}
	reply, err := n.fetch(ctx, &wire.AcquireRequest{Xattrs: true, PermissionsOnly: true})
	if err != nil {
		return nil, err
	}
	if l.Counts(reply.View) && l.Held() > wire.Lease_LEASE_HOLD && reply.View.Inode.Version == l.Meta().Version {
		n.xattrs = reply.Xattrs
		n.reweigh()
	}
	return reply.Xattrs, nil
}

// SetXattr sets or removes an xattr. It fills in the request's caller.
func (e *Engine) SetXattr(ctx context.Context, req *wire.SetXattrRequest) error {
	n := e.enter(req.Ino)
	defer e.leave(n)
	return n.setXattr(ctx, req)
}

func (n *node) setXattr(ctx context.Context, req *wire.SetXattrRequest) error {
	if err := namespace.CheckXattr(req.Xattr); err != nil {
		return err
	}
	req.Caller = &wire.Caller{}
	// The server must have the changes that came before this one.
	if err := n.save(ctx); err != nil {
		return err
	}
	_, err := changeOf(n.e, wire.SetXattr, req, nil).Send(ctx, n.e.meta)
	return err
}
