package fuse

import (
	"context"
	"slices"
	"syscall"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/process"
	"github.com/pfs/pfs/internal/wire"
)

// Clearing set-ID bits is left to the daemon, since the kernel's idea of the mode may be old. Some
// requests say that the caller lacks CAP_FSETID. None names more than one of its groups.

// A caller is the thread of a request, as an [engine.Caller].
type caller struct {
	gofuse.Caller
	unprivileged bool // the request says so
}

func (c caller) KeepsSetID() bool {
	return !c.unprivileged && process.Capable(c.Pid, c.Uid, unix.CAP_FSETID)
}

// InGroup reports whether the caller is known to be in the group.
func (c caller) InGroup(gid uint32) bool {
	if c.Gid == gid {
		return true
	}
	credentials, _ := process.Credentials(c.Pid, c.Uid, c.Gid)
	return slices.Contains(credentials.GetGids(), gid)
}

// dropping is for a write or a truncation. It reports whether that may cost the file its set-ID
// bits, and returns the context to make it in. told is the request's own flag for that, which
// kernels before 5.11 don't always set.
func (fs *filesystem) dropping(ctx context.Context, who gofuse.Caller, told bool) (context.Context, bool) {
	if !fs.features.dropsPrivileges(told, who) {
		return ctx, false
	}
	return engine.WithCaller(ctx, caller{who, told}), true
}

// judgeSetAttr says in a change what it does to the set-ID bits, and returns the context to make it in.
func (fs *filesystem) judgeSetAttr(ctx context.Context, in *gofuse.SetAttrIn, change *wire.AttrChange) (_ context.Context, err error) {
	switch {
	case change.Size != nil:
		ctx, change.DropPrivileges = fs.dropping(ctx, in.Caller, change.DropPrivileges)
		return ctx, nil
	case in.Valid&^(gofuse.FATTR_FH|gofuse.FATTR_CTIME) == 0:
		// This is all that is left of chown(-1, -1), which takes the owner if it changes the mode.
		var attr engine.Attr
		attr, err = fs.engine.GetAttr(ctx, in.NodeId)
		change.DropPrivileges = attr.Mode&(syscall.S_ISUID|syscall.S_ISGID) != 0 && attr.Type() != syscall.S_IFDIR &&
			(attr.UID == in.Caller.Uid || process.Capable(in.Pid, in.Caller.Uid, unix.CAP_FOWNER))
	}
	if change.DropPrivileges {
		ctx = engine.WithCaller(ctx, caller{Caller: in.Caller})
	}
	return ctx, err
}

// creating returns the context in which to make a file. Since Linux 6.0 the kernel itself takes
// set-group-ID from one whose group the caller is not in, and 6.1 is the first that can be told.
func (fs *filesystem) creating(ctx context.Context, who gofuse.Caller) context.Context {
	if fs.features.stripsSetgid {
		return ctx
	}
	return engine.WithCaller(ctx, caller{Caller: who})
}
