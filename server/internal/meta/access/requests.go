package access

import (
	"cmp"
	"strings"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/sessions"
)

// clockSlack is how far from the server's a user's idea of now may be.
const clockSlack = 5 * time.Minute

// permit holds a user key's request to what Linux would allow that user. A
// request that it doesn't know is refused. It may rewrite what a user can't choose.
func (u user) permit(request proto.Message) error {
	switch req := request.(type) {
	case *wire.LookupRequest:
		_, err := u.folder(req.Name.GetDir(), execute)
		return err
	case *wire.ReadDirRequest:
		_, err := u.folder(req.Dir, read)
		return err
	case *wire.AcquireRequest:
		return u.permitAcquire(req)
	case *wire.CreateRequest:
		return u.permitCreate(req)
	case *wire.LinkRequest:
		return u.permitLink(req)
	case *wire.RemoveRequest:
		_, err := u.permitOld(req.Name)
		return err
	case *wire.RenameRequest:
		return u.permitRename(req)
	case *wire.SetAttrRequest:
		return u.permitAttrs(req)
	case *wire.SetFlagsRequest:
		return u.permitFlags(req)
	case *wire.SetXattrRequest:
		return u.permitXattr(req)
	case *wire.SetLayoutRequest:
		n, err := u.reach(req.Ino)
		if err != nil || n.IsDir() {
			return cmp.Or(err, u.mustOwn(n))
		}
		return u.mustHave(n, write)
	case *wire.CommitRequest:
		return u.permitCommit(req)
	case *wire.SwapRequest:
		// Both take an exclusive lease, and so the right to write.
		n, err := u.reach(req.Ino)
		return cmp.Or(err, u.mustOwn(n), u.mustHave(n, read), u.permitRewrite(n))
	case *wire.ConvertRequest:
		n, err := u.reach(req.Ino)
		return cmp.Or(err, u.mustOwn(n), u.mustHave(n, read), u.permitRewrite(n))
	case *wire.AllowRequest:
		n, err := u.reach(req.Ino)
		if err != nil {
			return err
		}
		return u.mustHave(n, write)
	case *wire.LockRequest:
		return u.permitLock(req)
	}
	return syscall.EPERM
}

func (u user) nearNow(t *int64) bool {
	return t == nil || time.Unix(0, *t).Sub(u.tx.Now).Abs() < clockSlack
}

func (u user) permitAttrs(req *wire.SetAttrRequest) error {
	n, err := u.reach(req.Ino)
	c := req.Change
	if err != nil || u.root() || c == nil {
		return err
	}
	changesOwner := c.Uid != nil || c.Gid != nil
	switch owner := u.mustOwn(n) == nil; {
	case c.Uid != nil && *c.Uid != n.Uid, c.Gid != nil && *c.Gid != n.Gid && !u.tx.User.InGroup(*c.Gid):
		return syscall.EPERM
	case !owner && (changesOwner || c.Mode != nil || !u.nearNow(c.Atime) || !u.nearNow(c.Mtime)):
		return syscall.EPERM
	case !owner || c.Size != nil:
		if err := u.mustHave(n, write); err != nil {
			return err
		}
	}
	if c.Mode != nil && !u.tx.User.InGroup(*cmp.Or(c.Gid, &n.Gid)) {
		*c.Mode &^= syscall.S_ISGID
	}
	c.Touch = c.Touch && u.nearNow(c.Atime) && u.nearNow(c.Mtime)
	c.DropPrivileges = (c.DropPrivileges || changesOwner || c.Size != nil) && !n.IsDir()
	c.DropSetgid = !u.tx.User.InGroup(n.Gid)
	return nil
}

func (u user) permitXattr(req *wire.SetXattrRequest) error {
	n, err := u.reach(req.Ino)
	if err != nil || u.root() {
		return err
	}
	switch name := string(req.Xattr.GetName()); {
	case name == wire.XattrAccessACL || name == wire.XattrDefaultACL:
		req.DropSetgid = !u.tx.User.InGroup(n.Gid)
		return u.mustOwn(n)
	case name == wire.XattrCapability && req.Remove:
		return u.mustHave(n, write)
	case !strings.HasPrefix(name, "user."), !n.IsRegular() && !n.IsDir():
		return syscall.EPERM
	case n.IsDir() && n.Mode&syscall.S_ISVTX != 0 && u.mustOwn(n) != nil:
		return syscall.EPERM
	}
	return u.may(n, write)
}

// permitCommit lets a writer report its writes, and nothing else.
func (u user) permitCommit(req *wire.CommitRequest) error {
	if u.root() {
		return nil
	}
	c := req.Change
	if c == nil {
		c = &wire.AttrChange{}
	}
	if c.Mode != nil || c.Uid != nil || c.Gid != nil || c.Atime != nil {
		return syscall.EPERM
	}
	if req.Ctime != 0 && !u.nearNow(&req.Ctime) {
		req.Ctime = u.tx.Now.UnixNano()
	}
	if c.Mtime != nil && !u.nearNow(c.Mtime) {
		c.Mtime = new(u.tx.Now.UnixNano())
	}
	c.DropPrivileges, req.Change = true, c
	return nil
}

func (u user) permitLock(req *wire.LockRequest) error {
	if req.Lock.GetType() == wire.LockType_LOCK_TYPE_UNLOCK {
		return nil
	}
	n, err := u.reach(req.Lock.Ino)
	if err != nil {
		return err
	}
	if sessions.NeedsWriter(req.Lock) && req.Action != wire.LockAction_LOCK_ACTION_TEST && req.Action != wire.LockAction_LOCK_ACTION_CLOSING {
		return u.mustHave(n, write)
	}
	if u.mustHave(n, read) == nil {
		return nil
	}
	return u.mustHave(n, write)
}
