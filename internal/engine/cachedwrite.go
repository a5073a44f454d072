package engine

import (
	"context"
	"errors"
	"os"
	"syscall"

	"github.com/pfs/pfs/internal/engine/data"
	"github.com/pfs/pfs/internal/engine/extent"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/wire"
)

// The kernel keeps pages locked during a write with the flag Cached, and a recall has to
// drop those pages. So such a write must never wait for a recall to end.

// wholePages widens a span to the pages that it touches, since those are what the kernel locks.
func wholePages(s extent.Span) extent.Span {
	page := int64(os.Getpagesize())
	return extent.Between(s.Start/page*page, (s.End+page-1)/page*page)
}

// dropPrivilegesAlone is dropPrivileges for a call that keeps its exclusive lease, and has
// the file to itself. It takes one step, so the caller must look at the file again. With
// setgid it clears that bit even without group execute.
func (n *node) dropPrivilegesAlone(ctx context.Context, s *session.Session, setgid bool) error {
	ino := n.lease.Ino()
	// The server must have the changes that came before this one.
	err := n.data.Writer.Save(ctx, s)
	switch {
	case errors.Is(err, data.ErrFailedWrites):
		return wire.Errorf(syscall.EIO, "an earlier write to the file has failed")
	case err != nil:
		return err
	case n.lease.Meta().HasCapability && !setgid:
		req := &wire.SetXattrRequest{Caller: &wire.Caller{}, Ino: ino, Xattr: &wire.Xattr{Name: []byte(wire.XattrCapability)}, Remove: true}
		err = changeAlone(ctx, n, s, changeOf(n.e, wire.SetXattr, req, nil))
	default:
		req := &wire.SetAttrRequest{Caller: &wire.Caller{}, Ino: ino, Change: &wire.AttrChange{DropPrivileges: true, DropSetgid: setgid}}
		err = changeAlone(ctx, n, s, changeOf(n.e, wire.SetAttr, req, nil))
	}
	n.e.leases.DropAttrs(ino)
	return err
}
