package meta

import (
	"cmp"
	"strings"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
)

const (
	read    = wire.RightRead
	write   = wire.RightWrite
	execute = wire.RightExecute
	// clockSlack is how far from the server's a user's idea of now may be.
	clockSlack = 5 * time.Minute
)

// permit holds a user key's request to what Linux would allow that user. A
// request that it doesn't know is refused. It may rewrite what a user can't choose.
func (tx *txn) permit(request proto.Message) error {
	switch req := request.(type) {
	case *wire.LookupRequest:
		_, err := tx.permitted(req.Name.GetDir(), execute)
		return err
	case *wire.ReadDirRequest:
		_, err := tx.permitted(req.Dir, read)
		return err
	case *wire.AcquireRequest:
		return tx.permitAcquire(req)
	case *wire.CreateRequest:
		return tx.permitCreate(req)
	case *wire.LinkRequest:
		return tx.permitLink(req)
	case *wire.RemoveRequest:
		_, err := tx.permitOld(req.Name)
		return err
	case *wire.RenameRequest:
		return tx.permitRename(req)
	case *wire.SetAttrRequest:
		return tx.permitAttrs(req)
	case *wire.SetXattrRequest:
		return tx.permitXattr(req)
	case *wire.SetLayoutRequest:
		n, err := tx.reach(req.Ino)
		if err != nil || n.IsDir() {
			return cmp.Or(err, tx.mustOwn(n))
		}
		return tx.mustHave(n, write)
	case *wire.CommitRequest:
		return tx.permitCommit(req)
	case *wire.SwapRequest:
		// Both take an exclusive lease, and so the right to write.
		n, err := tx.reach(req.Ino)
		return cmp.Or(err, tx.mustOwn(n), tx.mustHave(n, read))
	case *wire.AllowRequest:
		n, err := tx.reach(req.Ino)
		if err != nil {
			return err
		}
		return tx.mustHave(n, write)
	case *wire.LockRequest:
		return tx.permitLock(req)
	}
	return syscall.EPERM
}

func (tx *txn) nearNow(t *int64) bool {
	return t == nil || time.Unix(0, *t).Sub(tx.now).Abs() < clockSlack
}

func (tx *txn) permitAttrs(req *wire.SetAttrRequest) error {
	n, err := tx.reach(req.Ino)
	c := req.Change
	if err != nil || tx.root() || c == nil {
		return err
	}
	changesOwner := c.Uid != nil || c.Gid != nil
	switch owner := tx.mustOwn(n) == nil; {
	case c.Uid != nil && *c.Uid != n.Uid, c.Gid != nil && *c.Gid != n.Gid && !tx.user.InGroup(*c.Gid):
		return syscall.EPERM
	case !owner && (changesOwner || c.Mode != nil || !tx.nearNow(c.Atime) || !tx.nearNow(c.Mtime)):
		return syscall.EPERM
	case !owner || c.Size != nil:
		if err := tx.mustHave(n, write); err != nil {
			return err
		}
	}
	if c.Mode != nil && !tx.user.InGroup(*cmp.Or(c.Gid, &n.Gid)) {
		*c.Mode &^= syscall.S_ISGID
	}
	c.DropPrivileges = (c.DropPrivileges || changesOwner || c.Size != nil) && !n.IsDir()
	return nil
}

func (tx *txn) permitXattr(req *wire.SetXattrRequest) error {
	n, err := tx.reach(req.Ino)
	if err != nil || tx.root() {
		return err
	}
	switch name := string(req.Xattr.GetName()); {
	case name == wire.XattrAccessACL || name == wire.XattrDefaultACL:
		req.DropSetgid = !tx.user.InGroup(n.Gid)
		return tx.mustOwn(n)
	case name == wire.XattrCapability && req.Remove:
		return tx.mustHave(n, write)
	case !strings.HasPrefix(name, "user."), !n.IsRegular() && !n.IsDir():
		return syscall.EPERM
	case n.IsDir() && n.Mode&syscall.S_ISVTX != 0 && tx.mustOwn(n) != nil:
		return syscall.EPERM
	}
	return tx.may(n, write)
}

// permitCommit lets a writer report its writes, and nothing else.
func (tx *txn) permitCommit(req *wire.CommitRequest) error {
	if tx.root() {
		return nil
	}
	c := req.Change
	if c == nil {
		c = &wire.AttrChange{}
	}
	if c.Mode != nil || c.Uid != nil || c.Gid != nil || c.Atime != nil {
		return syscall.EPERM
	}
	if req.Ctime != 0 && !tx.nearNow(&req.Ctime) {
		req.Ctime = tx.now.UnixNano()
	}
	if c.Mtime != nil && !tx.nearNow(c.Mtime) {
		c.Mtime = new(tx.now.UnixNano())
	}
	c.DropPrivileges, req.Change = true, c
	return nil
}

func (tx *txn) permitLock(req *wire.LockRequest) error {
	if req.Lock.GetType() == wire.LockType_LOCK_TYPE_UNLOCK {
		return nil
	}
	n, err := tx.reach(req.Lock.Ino)
	if err != nil {
		return err
	}
	if needsWriter(req.Lock) && req.Action != wire.LockAction_LOCK_ACTION_TEST && req.Action != wire.LockAction_LOCK_ACTION_CLOSING {
		return tx.mustHave(n, write)
	}
	if tx.mustHave(n, read) == nil {
		return nil
	}
	return tx.mustHave(n, write)
}

// needsWriter reports whether only a file that is open for writing can have the lock.
func needsWriter(l *wire.Lock) bool { return l.Type == wire.LockType_LOCK_TYPE_WRITE && !l.Flock }

// asUser runs an operation, and for a user key holds both it and its reply to
// the user's rights.
func asUser[Q, R proto.Message](tx *txn, req Q, op func(*txn, Q) (R, error)) (reply R, err error) {
	if tx.user == nil {
		return op(tx, req)
	}
	if tx.leases.Count(tx.request.Session) >= wire.MaxUserLeases && tx.takesLease(req) {
		return reply, wire.Errorf(syscall.ENFILE, "a user's session may hold %d inodes: give it less memory", wire.MaxUserLeases)
	}
	if err := tx.permit(req); err != nil {
		return reply, err
	}
	if reply, err = op(tx, req); err == nil {
		tx.present(req, reply)
	}
	return reply, err
}

// takesLease is false for the requests that an open file needs to save its writes and let go.
func (tx *txn) takesLease(request proto.Message) bool {
	switch req := request.(type) {
	case *wire.CommitRequest, *wire.AllowRequest, *wire.LockRequest:
		return false
	case *wire.AcquireRequest:
		return tx.leases.Of(req.Ino, tx.request.Session) == wire.Lease_LEASE_NONE
	}
	return true
}
