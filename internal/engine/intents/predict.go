package intents

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/namespace"
	"github.com/pfs/pfs/internal/wire"
)

// A Prediction is an intent with the inodes as the server will have them after it. The functions
// that return one check the change by the server's rules, and change none of their arguments.
type Prediction struct {
	Intent *wire.Intent
	Inodes []*wire.Inode
}

func begin() *Prediction { return &Prediction{Intent: &wire.Intent{Time: time.Now().UnixNano()}} }

// edit returns the prediction's own copy of an inode, whose version rises once for each intent.
func (p *Prediction) edit(n *wire.Inode) *wire.Inode {
	if at := slices.IndexFunc(p.Inodes, func(own *wire.Inode) bool { return own.Ino == n.Ino }); at >= 0 {
		return p.Inodes[at]
	}
	own := proto.CloneOf(n)
	own.Version++
	p.Inodes = append(p.Inodes, own)
	return own
}

func (p *Prediction) touch(n *wire.Inode) *wire.Inode {
	own := p.edit(n)
	namespace.Touch(own, p.Intent.Time)
	return own
}

// replace makes an entry lead to n, which must be the prediction's own, or to nothing if that is nil.
func (p *Prediction) replace(e namespace.Entry, n *wire.Inode) {
	dir := p.touch(e.Dir)
	dir.Mtime = dir.Ctime
	if e.Child != nil {
		namespace.UncountEntry(dir, e.Child.IsDir())
	}
	if n != nil {
		namespace.CountEntry(dir, n)
	}
}

// A Birth is what a new inode needs besides its request.
type Birth struct {
	// OfDir has the folder's xattrs, and Sample is from [Placements.Sample] for a regular file.
	OfDir   *wire.Xattrs
	Sample  *wire.Inode
	Numbers *Numbers
}

// Create predicts a create, and returns the xattrs of the new inode, which comes first. It takes a
// number only if it succeeds.
func Create(req *wire.CreateRequest, at namespace.Entry, b Birth) (*Prediction, *wire.Xattrs, error) {
	if err := cmp.Or(namespace.CheckCreate(req), namespace.CheckFree(at), namespace.CheckMutable(at.Dir)); err != nil {
		return nil, nil, err
	}
	inherited, err := namespace.Inherit(at.Dir, b.OfDir, req)
	if err != nil {
		return nil, nil, err
	}
	p := begin()
	n := namespace.NewInode(b.Numbers.Take(), inherited.Mode, req.Uid, inherited.GID, p.Intent.Time)
	n.Rdev, n.Target, n.Size, n.HasXattrs = req.Rdev, req.Target, int64(len(req.Target)), len(inherited.Xattrs.List) > 0
	switch {
	case n.IsRegular():
		n.Inline, n.Layout, n.Groups = true, b.Sample.Layout, b.Sample.Groups
		p.Intent.Layout, p.Intent.Groups = n.Layout, n.Groups
	case n.IsDir():
		n.Layout = at.Dir.Layout
	}
	p.Intent.Change, p.Intent.Ino, p.Inodes = &wire.Intent_Create{Create: req}, n.Ino, []*wire.Inode{n}
	p.replace(at, n)
	return p, inherited.Xattrs, nil
}

// Link predicts a link to n, which has a name already.
func Link(req *wire.LinkRequest, n *wire.Inode, at namespace.Entry) (*Prediction, error) {
	if err := cmp.Or(namespace.CheckFree(at), namespace.CheckMutable(at.Dir), namespace.CheckLink(n)); err != nil {
		return nil, err
	}
	p := begin()
	p.Intent.Change, n = &wire.Intent_Link{Link: req}, p.touch(n)
	n.Nlink++
	p.replace(at, n)
	return p, nil
}

// Remove predicts a removal.
func Remove(req *wire.RemoveRequest, at namespace.Entry) (*Prediction, error) {
	if err := namespace.CheckRemove(at, req.Dir); err != nil {
		return nil, err
	}
	p := begin()
	p.Intent.Change = &wire.Intent_Remove{Remove: req}
	p.replace(at, nil)
	namespace.DropLink(p.touch(at.Child))
	return p, nil
}

// IsPlainRename reports whether Rename can predict a request. Only the server can tell whether
// a folder that moves to another parent makes a cycle.
func IsPlainRename(req *wire.RenameRequest, from, to namespace.Entry) bool {
	return !req.Exchange && req.Whiteout == nil && from.Child != nil && from.Child.Ino != to.Child.GetIno() &&
		(!from.Child.IsDir() || from.Dir.Ino == to.Dir.Ino && from.Child.Parent == to.Dir.Ino)
}

// Rename predicts a rename for which IsPlainRename holds.
func Rename(req *wire.RenameRequest, from, to namespace.Entry) (*Prediction, error) {
	if err := namespace.CheckRename(req, from, to, nil); err != nil {
		return nil, err
	}
	p := begin()
	p.Intent.Change = &wire.Intent_Rename{Rename: req}
	p.replace(to, p.touch(from.Child))
	p.replace(from, nil)
	if to.Child != nil {
		namespace.DropLink(p.touch(to.Child))
	}
	return p, nil
}

// SetAttr predicts a change of anything but the size, for an inode that has no xattrs.
func SetAttr(req *wire.SetAttrRequest, n *wire.Inode) (*Prediction, error) {
	if err := namespace.CheckChange(n, req.Change); err != nil {
		return nil, err
	}
	p := begin()
	p.Intent.Change = &wire.Intent_SetAttr{SetAttr: req}
	return p, changeAttrs(p.touch(n), req.Change)
}

// Commit predicts a commit under an exclusive lease. Its change of attributes must have no
// effect on the inode's xattrs, which holds for all that a client keeps until a commit.
func Commit(req *wire.CommitRequest, n *wire.Inode) (*Prediction, error) {
	p := begin()
	p.Intent.Change, n = &wire.Intent_Commit{Commit: req}, p.edit(n)
	namespace.ApplyWrites(n, req, req.Used, false)
	return p, changeAttrs(n, req.Change)
}

func changeAttrs(n *wire.Inode, c *wire.AttrChange) error {
	if c.Atime != nil {
		n.AtimeVersion = n.Version
	}
	_, err := namespace.ApplyChange(n, &wire.Xattrs{}, c)
	return err
}
