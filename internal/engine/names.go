package engine

import (
	"context"
	"syscall"

	"github.com/pfs/pfs/internal/engine/commits"
	"github.com/pfs/pfs/internal/engine/layouts"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// A Name is an entry of a folder.
type Name struct {
	Dir  uint64
	Name string
}

func (n Name) wire() *wire.Name { return &wire.Name{Dir: n.Dir, Name: []byte(n.Name)} }

// A Spec describes an inode to make.
type Spec struct {
	// Mode has the type and the permissions, before Umask or a default ACL.
	Mode, Umask uint32
	UID, GID    uint32
	Rdev        uint32
	Target      string
	// Layout is laid over the folder's.
	Layout *layout.Layout

	// Opens says that the caller opens the new file at once. It may then be made durable as late as its close.
	Opens bool

	donor bool // the file is the copy that a migration makes
}

// Create makes an inode. With an empty name it makes a file that has none yet,
// which must be opened at once.
func (e *Engine) Create(ctx context.Context, name Name, spec Spec) (Attr, error) {
	req := &wire.CreateRequest{
		Caller: &wire.Caller{}, Name: name.wire(),
		Mode: spec.Mode, Umask: spec.Umask, Uid: spec.UID, Gid: spec.GID, Rdev: spec.Rdev, Target: []byte(spec.Target), Donor: spec.donor,
		Whiteout: spec.Mode&syscall.S_IFMT == syscall.S_IFCHR && spec.Rdev == 0,
	}
	if spec.Layout != nil {
		if err := spec.Layout.Validate(); err != nil {
			return Attr{}, wire.Errorf(syscall.EINVAL, "%v", err)
		}
		req.Layout = wire.FromLayout(*spec.Layout)
	}
	dir := e.enter(name.Dir)
	defer e.leave(dir)
	if err := e.setID.Create(ctx, (*setIDOwner)(dir), req); err != nil {
		return Attr{}, err
	}
	if n, err := e.delegate.Create(ctx, (*nameOwner)(dir), req, spec.Opens); err != nil {
		return Attr{}, err
	} else if n != nil {
		return dir.entryAttr(ctx, name.Name, (*node)(n), justShown)
	}
	req.Borrow = e.log.Numbers.Wanted()
	reply, err := changeOf(e, layouts.MethodFor(spec.Layout, wire.Create, wire.CreateWithMinimum), req, func(reply *wire.ChangeReply) {
		e.delegate.Learn(req, reply)
		e.entries.RecordCreate(name.Name, reply)
	}).Send(ctx, e.meta)
	if err != nil {
		return Attr{}, layouts.ExplainOlderServer(spec.Layout, err)
	}
	return dir.entryAttr(ctx, name.Name, e.node(reply.Subject.Inode.Ino), justShown)
}

// Link gives an inode one more name.
func (e *Engine) Link(ctx context.Context, ino uint64, name Name) (Attr, error) {
	dir := e.enter(name.Dir)
	defer e.leave(dir)
	req := &wire.LinkRequest{Caller: &wire.Caller{}, Ino: ino, Name: name.wire()}
	done, err := e.delegate.Link(ctx, (*nameOwner)(dir), req)
	if !done && err == nil {
		_, err = changeOf(e, wire.Link, req, func(reply *wire.ChangeReply) {
			e.entries.RecordChange(reply.Dir, name.Name, reply.Subject)
		}).Send(ctx, e.meta)
	}
	if err != nil {
		return Attr{}, err
	}
	return dir.entryAttr(ctx, name.Name, e.node(ino), allAttrs)
}

// Remove removes a name: of an empty folder if folder is set, else of anything else.
func (e *Engine) Remove(ctx context.Context, name Name, folder bool) error {
	dir := e.enter(name.Dir)
	defer e.leave(dir)
	req := &wire.RemoveRequest{Caller: &wire.Caller{}, Name: name.wire(), Dir: folder}
	if done, err := e.delegate.Remove(ctx, (*nameOwner)(dir), req); done || err != nil {
		return err
	}
	_, err := changeOf(e, wire.Remove, req, func(reply *wire.ChangeReply) {
		e.entries.RecordChange(reply.Dir, name.Name, nil)
	}).Send(ctx, e.meta)
	return err
}

// RenameMode says what a rename does if the new name exists.
type RenameMode int

// The modes of renameat2.
const (
	Replace RenameMode = iota
	NoReplace
	Exchange
)

// Rename moves an entry. It returns the inode that was moved, and the one that
// had the new name, or 0. In the same step it gives the old name to whiteout, unless that is nil.
func (e *Engine) Rename(ctx context.Context, from, to Name, mode RenameMode, whiteout *wire.Whiteout) (moved, other uint64, err error) {
	fromDir := e.enter(from.Dir)
	defer e.leave(fromDir)
	toDir := e.node(to.Dir)
	toDir.entry.Pin()
	defer toDir.entry.Unpin()
	req := &wire.RenameRequest{Caller: &wire.Caller{}, From: from.wire(), To: to.wire(), NoReplace: mode == NoReplace, Exchange: mode == Exchange}
	method := wire.Rename
	if whiteout != nil {
		method, req.Whiteout = wire.RenameWithWhiteout, whiteout
	}
	replacing, err := commits.PrepareRename(ctx, (*commitOwner)(fromDir), (*commitOwner)(toDir), req)
	defer replacing.Unpin()
	if err != nil {
		return 0, 0, err
	}
	if moved, other, err := e.delegate.Rename(ctx, (*nameOwner)(fromDir), (*nameOwner)(toDir), req, replacing.CheckWhole); moved != 0 || err != nil {
		return moved, other, err
	}
	change := changeOf(e, method, req, func(reply *wire.ChangeReply) {
		e.entries.RecordRename(from.Name, to.Name, mode == Exchange, reply)
	})
	change.Check = replacing.CheckWhole
	reply, err := change.Send(ctx, e.meta)
	if wire.Unsupported(err) {
		err = wire.Errorf(syscall.EINVAL, "the metadata server runs an older pfs, which can't leave a whiteout: upgrade it")
	}
	return reply.GetSubject().GetInode().GetIno(), reply.GetOther().GetInode().GetIno(), err
}

// Readlink returns what a symbolic link points to, which counts as a read by that rule.
func (e *Engine) Readlink(ctx context.Context, ino uint64, rule AtimeRule) (string, error) {
	n := e.enter(ino)
	defer e.leave(n)
	if n.lease.Meta() == nil || !n.lease.Trusted() {
		if _, err := n.attr(ctx); err != nil {
			return "", err
		}
	}
	if n.lease.Meta().Type() != syscall.S_IFLNK {
		return "", syscall.EINVAL
	}
	n.noteRead(rule)
	return string(n.lease.Meta().Target), nil
}
