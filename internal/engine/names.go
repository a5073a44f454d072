package engine

import (
	"context"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// A Name is an entry of a folder.
type Name struct {
	Dir  uint64
	Name string
}

func (n Name) wire() *wire.Name { return &wire.Name{Dir: n.Dir, Name: []byte(n.Name)} }

// Lookup returns the inode that a name leads to.
func (e *Engine) Lookup(ctx context.Context, name Name) (Attr, error) {
	if len(name.Name) > wire.MaxName {
		return Attr{}, syscall.ENAMETOOLONG
	}
	dir := e.enter(name.Dir)
	defer e.leave(dir)
	if _, err := e.awaitSession(ctx); err != nil {
		return Attr{}, err
	}
	if child, known := dir.find(name.Name); known && !e.changing.has(name) && e.surelyPermits(dir, wire.RightExecute) {
		if child == nil {
			return Attr{}, syscall.ENOENT
		}
		return e.entryAttr(ctx, dir, name.Name, child, false)
	}
	req := &wire.LookupRequest{Caller: &wire.Caller{}, Name: name.wire()}
	reply, err := ask(ctx, e, wire.Lookup, req, req.Caller)
	if err != nil {
		return Attr{}, err
	}
	e.install(reply.Dir)
	if reply.Child == nil {
		e.noteName(reply.Dir, name.Name, nil)
		return Attr{}, syscall.ENOENT
	}
	child, _ := e.install(reply.Child)
	e.noteName(reply.Dir, name.Name, reply.Child)
	child.cookie = reply.Cookie
	attr, err := e.entryAttr(ctx, dir, name.Name, child, !reply.Child.Lease.Shared())
	if err == nil {
		e.fetchWalk(ctx, dir, reply.Cookie)
	}
	return attr, err
}

// Peek is Lookup from the cache alone.
func (e *Engine) Peek(name Name) (Attr, bool) {
	dir := e.enter(name.Dir)
	defer e.leave(dir)
	child, _ := dir.find(name.Name)
	if child == nil || !child.lease.Caches() || e.changing.has(name) {
		return Attr{}, false
	}
	attr := e.describe(e.node(child.ino))
	attr.NameCache = attr.Cache
	return attr, attr.Cache > 0
}

// entryAttr returns the attributes of the inode that a name led to. fresh says
// that the server has just shown them.
func (e *Engine) entryAttr(ctx context.Context, dir *node, entry string, child *node, fresh bool) (attr Attr, err error) {
	child = e.node(child.ino)
	child.refs++
	defer func() { child.refs-- }()
	if fresh && child.stale == 0 && child.inode != nil && child.doubt == trusted {
		attr = e.describe(child)
	} else if attr, err = e.attr(ctx, child); err != nil {
		return attr, err
	}
	if cached, _ := dir.find(entry); cached == child && child.yield == nil {
		attr.NameCache = e.trust()
	}
	return attr, nil
}

// A Spec describes an inode to make.
type Spec struct {
	// Mode has the type and the permissions, before Umask or a default ACL.
	Mode, Umask uint32
	UID, GID    uint32
	Rdev        uint32
	Target      string
	// Layout is laid over the folder's.
	Layout *layout.Layout
}

// Create makes an inode. With an empty name it makes a file that has none yet,
// which must be opened at once.
func (e *Engine) Create(ctx context.Context, name Name, spec Spec) (Attr, error) {
	req := &wire.CreateRequest{
		Caller: &wire.Caller{}, Name: name.wire(),
		Mode: spec.Mode, Umask: spec.Umask, Uid: spec.UID, Gid: spec.GID, Rdev: spec.Rdev, Target: []byte(spec.Target),
	}
	if spec.Layout != nil {
		if err := spec.Layout.Validate(); err != nil {
			return Attr{}, wire.Errorf(syscall.EINVAL, "%v", err)
		}
		req.Layout = wire.FromLayout(*spec.Layout)
	}
	dir := e.enter(name.Dir)
	defer e.leave(dir)
	reply, err := changeOf(e, methodFor(spec.Layout, wire.Create, wire.CreateWithMinimum), req, func(reply *wire.ChangeReply) {
		if name.Name != "" {
			e.noteChange(reply.Dir, name.Name, reply.Subject)
		}
		if n := e.node(reply.Subject.Inode.Ino); n.inode.IsDir() && e.current(n, reply.Subject) {
			n.dirCache().complete = true
		} else if n.proofs != nil {
			n.proofs.created = true
		}
	}).change(ctx, e)
	if err != nil {
		return Attr{}, explainOlderServer(err)
	}
	return e.entryAttr(ctx, dir, name.Name, e.node(reply.Subject.Inode.Ino), true)
}

// Link gives an inode one more name.
func (e *Engine) Link(ctx context.Context, ino uint64, name Name) (Attr, error) {
	dir := e.enter(name.Dir)
	defer e.leave(dir)
	req := &wire.LinkRequest{Caller: &wire.Caller{}, Ino: ino, Name: name.wire()}
	_, err := changeOf(e, wire.Link, req, func(reply *wire.ChangeReply) {
		e.noteChange(reply.Dir, name.Name, reply.Subject)
	}).change(ctx, e)
	if err != nil {
		return Attr{}, err
	}
	return e.entryAttr(ctx, dir, name.Name, e.node(ino), false)
}

// Remove removes a name: of an empty folder if folder is set, else of anything else.
func (e *Engine) Remove(ctx context.Context, name Name, folder bool) error {
	dir := e.enter(name.Dir)
	defer e.leave(dir)
	req := &wire.RemoveRequest{Caller: &wire.Caller{}, Name: name.wire(), Dir: folder}
	_, err := changeOf(e, wire.Remove, req, func(reply *wire.ChangeReply) {
		e.noteChange(reply.Dir, name.Name, nil)
	}).change(ctx, e)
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
// had the new name, or 0.
func (e *Engine) Rename(ctx context.Context, from, to Name, mode RenameMode) (moved, other uint64, err error) {
	fromDir := e.enter(from.Dir)
	defer e.leave(fromDir)
	toDir := e.node(to.Dir)
	toDir.refs++
	defer func() { toDir.refs-- }()
	req := &wire.RenameRequest{Caller: &wire.Caller{}, From: from.wire(), To: to.wire(), NoReplace: mode == NoReplace, Exchange: mode == Exchange}
	reply, err := changeOf(e, wire.Rename, req, func(reply *wire.ChangeReply) {
		left := reply.Other
		switch {
		case left.GetInode().GetIno() == reply.Subject.Inode.Ino:
			return
		case mode != Exchange:
			left = nil
		}
		e.noteChange(reply.Dir, from.Name, left)
		if reply.ToDir == nil {
			e.noteChange(reply.Dir, to.Name, reply.Subject)
		} else {
			e.noteChange(reply.ToDir, to.Name, reply.Subject)
		}
	}).change(ctx, e)
	return reply.GetSubject().GetInode().GetIno(), reply.GetOther().GetInode().GetIno(), err
}

// Readlink returns what a symbolic link points to.
func (e *Engine) Readlink(ctx context.Context, ino uint64) (string, error) {
	n := e.enter(ino)
	defer e.leave(n)
	if n.inode == nil || n.doubt != trusted {
		if _, err := e.attr(ctx, n); err != nil {
			return "", err
		}
	}
	if n.inode.Type() != syscall.S_IFLNK {
		return "", syscall.EINVAL
	}
	return string(n.inode.Target), nil
}
