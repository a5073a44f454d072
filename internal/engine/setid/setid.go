// Package setid decides what a call does to the set-user-ID and set-group-ID bits, where that
// depends on who makes it. The rules that hold for every caller are in package namespace.
package setid

import (
	"context"
	"syscall"

	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/wire"
)

// Bits are the two set-ID bits of a mode.
const Bits = syscall.S_ISUID | syscall.S_ISGID

// A Caller is the user on whose behalf a call is made. It is asked only about a file that has a
// set-ID bit, and without the mutex.
type Caller interface {
	// KeepsSetID reports whether the caller has CAP_FSETID.
	KeepsSetID() bool
	InGroup(gid uint32) bool
}

type callerKey struct{}

// WithCaller returns a context whose calls are made for that caller.
func WithCaller(ctx context.Context, c Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, c)
}

// An Inode is asked only if its mode can matter, since that may take a request.
type Inode interface {
	ModeAndGroup(ctx context.Context) (mode, gid uint32, err error)
}

// A Judge asks the callers. Its methods need the monitor's mutex, and may let go of it.
type Judge struct {
	Monitor *monitor.Monitor
	// Default makes the calls whose context names no caller. If it is nil, those do as their flags say.
	Default Caller
}

func (j Judge) callerOf(ctx context.Context) Caller {
	if c, ok := ctx.Value(callerKey{}).(Caller); ok {
		return c
	}
	return j.Default
}

// standing returns whether the caller keeps set-ID bits, and if not whether it is outside the group.
func (j Judge) standing(ctx context.Context, gid uint32) (keeps, outsider bool) {
	if c := j.callerOf(ctx); c != nil {
		j.Monitor.Unlocked(func() {
			keeps = c.KeepsSetID()
			outsider = !keeps && !c.InGroup(gid)
		})
	}
	return keeps, outsider
}

// Write returns whether a write keeps a file's bits, and whether it drops a set-group-ID bit
// that a member of the group would keep, because the group may not run the file.
func (j Judge) Write(ctx context.Context, mode, gid uint32) (keeps, dropsSetgid bool) {
	keeps, outsider := j.standing(ctx, gid)
	return keeps, outsider && mode&(syscall.S_ISGID|syscall.S_IXGRP) == syscall.S_ISGID
}

// Change fills in what a change of attributes does to the bits.
func (j Judge) Change(ctx context.Context, in Inode, c *wire.AttrChange) error {
	setsSetgid := c.GetMode()&syscall.S_ISGID != 0
	if !c.DropPrivileges && !setsSetgid || j.callerOf(ctx) == nil {
		return nil
	}
	mode, gid, err := in.ModeAndGroup(ctx)
	if err != nil || mode&Bits == 0 && !setsSetgid {
		return err
	}
	keeps, outsider := j.standing(ctx, gid)
	if c.DropSetgid = outsider; outsider && setsSetgid {
		c.Mode = new(*c.Mode &^ syscall.S_ISGID)
	}
	// A change of owner drops them for anyone.
	if keeps && c.Size != nil && c.Uid == nil && c.Gid == nil {
		c.DropPrivileges = false
	}
	return nil
}

// Create keeps a caller from making a set-group-ID program of a group that it is not in, in
// a folder that gives new files that group.
func (j Judge) Create(ctx context.Context, dir Inode, req *wire.CreateRequest) error {
	const program = syscall.S_ISGID | syscall.S_IXGRP
	if req.Mode&program != program || req.Mode&syscall.S_IFMT == syscall.S_IFDIR {
		return nil
	}
	mode, gid, err := dir.ModeAndGroup(ctx)
	if err != nil || mode&syscall.S_ISGID == 0 {
		return err
	}
	if _, outsider := j.standing(ctx, gid); outsider {
		req.Mode &^= syscall.S_ISGID
	}
	return nil
}
