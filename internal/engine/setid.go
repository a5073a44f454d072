package engine

import (
	"context"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
)

// A Caller is the user on whose behalf a call is made, as far as the set-user-ID and set-group-ID
// bits depend on that. It is asked only about a file that has one, and without the mutex.
type Caller interface {
	// KeepsSetID reports whether the caller has CAP_FSETID.
	KeepsSetID() bool
	InGroup(gid uint32) bool
}

type callerKey struct{}

// WithCaller returns a context whose calls are made for that caller, in place of Config.Caller.
func WithCaller(ctx context.Context, c Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, c)
}

const setID = syscall.S_ISUID | syscall.S_ISGID

// standing returns whether the caller keeps set-ID bits, and if not whether it is outside the
// group. A call with no Caller does as its flags say.
func (e *Engine) standing(ctx context.Context, gid uint32) (keeps, outsider bool) {
	if c := e.callerOf(ctx); c != nil {
		e.mon.Unlocked(func() {
			keeps = c.KeepsSetID()
			outsider = !keeps && !c.InGroup(gid)
		})
	}
	return keeps, outsider
}

func (e *Engine) callerOf(ctx context.Context) Caller {
	if c, ok := ctx.Value(callerKey{}).(Caller); ok {
		return c
	}
	return e.config.Caller
}

// judgeWrite comes before a write with DropPrivileges to a file that has a set-ID bit. It returns
// the flags to go on with, and sees to the bits that only this caller's write would drop.
func (n *node) judgeWrite(ctx context.Context, flags Flags) (Flags, error) {
	attrs := n.data.Attrs()
	keeps, outsider := n.e.standing(ctx, attrs.GID)
	if keeps {
		return flags &^ DropPrivileges, nil
	}
	if !outsider || attrs.Mode&(syscall.S_ISGID|syscall.S_IXGRP) != syscall.S_ISGID {
		return flags, nil
	}
	if flags&Cached != 0 {
		return flags | dropSetgid, nil // it has pages locked, so it must not wait for a recall
	}
	err := n.setAttr(ctx, &wire.AttrChange{DropPrivileges: true, DropSetgid: true})
	kernel, ino := n.e.leases.Kernel(), n.lease.Ino()
	n.e.mon.Unlocked(func() { kernel.DropAttrs(ino) })
	return flags, err
}

// judgeChange fills in what a change of attributes does to the set-ID bits for this caller.
func (n *node) judgeChange(ctx context.Context, c *wire.AttrChange) error {
	setsSetgid := c.GetMode()&syscall.S_ISGID != 0
	if !c.DropPrivileges && !setsSetgid || n.e.callerOf(ctx) == nil {
		return nil
	}
	attr, err := n.attr(ctx)
	if err != nil || attr.Mode&setID == 0 && !setsSetgid {
		return err
	}
	keeps, outsider := n.e.standing(ctx, attr.GID)
	if c.DropSetgid = outsider; outsider && setsSetgid {
		c.Mode = new(*c.Mode &^ syscall.S_ISGID)
	}
	// A change of owner drops them for anyone.
	if keeps && c.Size != nil && c.Uid == nil && c.Gid == nil {
		c.DropPrivileges = false
	}
	return nil
}

// judgeCreate keeps a caller from making a set-group-ID program of a group that it is not in, in
// a folder that gives new files that group.
func (n *node) judgeCreate(ctx context.Context, req *wire.CreateRequest) error {
	const program = syscall.S_ISGID | syscall.S_IXGRP
	if req.Mode&program != program || req.Mode&syscall.S_IFMT == syscall.S_IFDIR {
		return nil
	}
	dir, err := n.attr(ctx)
	if err != nil || dir.Mode&syscall.S_ISGID == 0 {
		return err
	}
	if _, outsider := n.e.standing(ctx, dir.GID); outsider {
		req.Mode &^= syscall.S_ISGID
	}
	return nil
}
