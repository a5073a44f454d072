package engine

import (
	"context"

	"github.com/pfs/pfs/internal/engine/setid"
	"github.com/pfs/pfs/internal/wire"
)

// A Caller is the user on whose behalf a call is made, as far as the set-user-ID and set-group-ID
// bits depend on that.
type Caller = setid.Caller

// WithCaller returns a context whose calls are made for that caller, in place of Config.Caller.
func WithCaller(ctx context.Context, c Caller) context.Context {
	return setid.WithCaller(ctx, c)
}

// judgeWrite comes before a write with DropPrivileges to a file that has a set-ID bit. It returns
// the flags to go on with, and sees to the bits that only this caller's write would drop.
func (n *node) judgeWrite(ctx context.Context, flags Flags) (Flags, error) {
	attrs := n.data.Attrs()
	keeps, dropsSetgid := n.e.setID.Write(ctx, attrs.Mode, attrs.GID)
	if keeps {
		return flags &^ DropPrivileges, nil
	}
	if !dropsSetgid {
		return flags, nil
	}
	if flags&Cached != 0 {
		return flags | dropSetgid, nil // it has pages locked, so it must not wait for a recall
	}
	err := n.setAttr(ctx, &wire.AttrChange{DropPrivileges: true, DropSetgid: true})
	n.e.leases.DropAttrs(n.lease.Ino())
	return flags, err
}
