package access

import (
	"errors"
	"syscall"

	"github.com/pfs/pfs/internal/namespace"
	"github.com/pfs/pfs/internal/wire"
)

func (u user) permitAcquire(req *wire.AcquireRequest) error {
	n, err := u.reach(req.Ino)
	if err != nil {
		return err
	}
	if req.Rights &= read | write; req.Want >= wire.Want_WANT_WRITE {
		req.Rights |= write
	}
	if err := u.holdToFlags(n, req); err != nil {
		return err
	}
	if req.Opening {
		err = u.may(n, req.Rights)
	} else {
		err = u.mustHave(n, req.Rights)
	}
	if had := u.tx.Call.Rights(n.Ino); err == nil && req.Rights&write != 0 && (req.Opening || had&write == 0) {
		err = u.dropPrivileges(n)
	}
	if err == nil && n.AppendOnly() && req.Want >= wire.Want_WANT_WRITE && !u.root() {
		// A writer that moved inline content to the objects itself could change it on the way.
		err = u.tx.Spill(n)
	}
	if err != nil || req.Rights != write {
		return err
	}
	// A writer changes inline content whole, and so would have to be shown it.
	if err := u.mustHave(n, read); !errors.Is(err, syscall.EACCES) {
		return err
	}
	return u.tx.Spill(n)
}

// dropPrivileges takes from a file the privileges that the user could not give it. Linux
// does so at the first write, but a user's writes may never be reported.
func (u user) dropPrivileges(n *wire.Inode) error {
	mode := n.Mode
	if u.mustOwn(n) != nil || !u.tx.User.InGroup(n.Gid) && mode&syscall.S_ISGID != 0 {
		mode = namespace.AfterDrop(mode, &wire.AttrChange{DropPrivileges: true, DropSetgid: !u.tx.User.InGroup(n.Gid)})
	}
	if u.root() || !n.IsRegular() || mode == n.Mode && !n.HasCapability {
		return nil
	}
	if err := namespace.CheckMutable(n); err != nil {
		return err
	}
	xattrs, err := u.tx.Inodes.Xattrs(n)
	if err == nil {
		err = u.tx.Call.RecallInode(n)
	}
	if err != nil {
		return err
	}
	n.Mode = mode
	namespace.RemoveXattr(xattrs, wire.XattrCapability)
	if err := u.tx.Inodes.PutXattrs(n, xattrs); err != nil {
		return err
	}
	u.tx.Inodes.Touch(n)
	u.tx.Commit()
	return nil
}
