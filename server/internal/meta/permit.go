package meta

import (
	"cmp"
	"strings"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/acl"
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
			return firstError(err, tx.mustOwn(n))
		}
		return tx.mustHave(n, write)
	case *wire.CommitRequest:
		return tx.permitCommit(req)
	case *wire.SwapRequest:
		// Both take an exclusive lease, and so the right to write.
		n, err := tx.reach(req.Ino)
		return firstError(err, tx.mustOwn(n), tx.mustHave(n, read))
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

func firstError(errs ...error) error {
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}

func (tx *txn) root() bool { return tx.user.UID == 0 }

// may checks the inode's mode and ACL.
func (tx *txn) may(n *wire.Inode, rights uint32) error {
	xattrs, err := tx.xattrs(n)
	if err == nil && !acl.Permits(tx.user, n, xattrs, rights) {
		err = syscall.EACCES
	}
	return err
}

// mustHave is may for a file whose rights the session may have had since it opened it.
func (tx *txn) mustHave(n *wire.Inode, rights uint32) error {
	return tx.may(n, rights&^tx.sessions[tx.request.Session].rights[n.GetIno()])
}

func (tx *txn) mustOwn(n *wire.Inode) error {
	if tx.root() || n.GetUid() == tx.user.UID {
		return nil
	}
	return syscall.EPERM
}

// reach returns an inode that the user could have come to by a path. A session
// that holds an inode did so, and keeps it as a process keeps a descriptor.
func (tx *txn) reach(ino uint64) (*wire.Inode, error) {
	n, err := tx.inode(ino)
	if err != nil || tx.root() || tx.leases.Of(ino, tx.request.Session) != wire.Lease_LEASE_NONE {
		return n, err
	}
	for at := n; at.Ino != wire.RootIno && err == nil; {
		// No inode is 0, so one without a known folder is stale.
		if at, err = tx.readInode(at.Parent); err == nil {
			err = tx.may(at, execute)
		}
	}
	return n, err
}

func (tx *txn) permitted(ino uint64, rights uint32) (*wire.Inode, error) {
	n, err := tx.reach(ino)
	if err == nil && !n.IsDir() {
		err = syscall.ENOTDIR
	}
	if err != nil {
		return nil, err
	}
	return n, tx.may(n, rights)
}

// permitEntry checks that the user may remove or replace a name, or make it if it is free.
func (tx *txn) permitEntry(name *wire.Name) (place, error) {
	dir, err := tx.permitted(name.GetDir(), write|execute)
	if err != nil {
		return place{}, err
	}
	p, err := tx.find(name)
	if err == nil && p.child != nil && dir.Mode&syscall.S_ISVTX != 0 && tx.mustOwn(dir) != nil {
		err = tx.mustOwn(p.child)
	}
	return p, err
}

// permitOld is permitEntry for a name that must exist. That it doesn't is said first.
func (tx *txn) permitOld(name *wire.Name) (place, error) {
	if _, err := tx.permitted(name.GetDir(), execute); err != nil {
		return place{}, err
	}
	if p, err := tx.find(name); err != nil || p.child == nil {
		return p, firstError(err, syscall.ENOENT)
	}
	return tx.permitEntry(name)
}

// permitNew checks that the user may make a name. That it exists is said first.
func (tx *txn) permitNew(name *wire.Name) (*wire.Inode, error) {
	dir, err := tx.permitted(name.GetDir(), execute)
	if err == nil && len(name.Name) > 0 {
		_, err = tx.findFree(name)
	}
	if err != nil {
		return nil, err
	}
	return dir, tx.may(dir, write)
}

func (tx *txn) permitCreate(req *wire.CreateRequest) error {
	dir, err := tx.permitNew(req.Name)
	if err != nil || tx.root() {
		return err
	}
	kind := req.Mode & syscall.S_IFMT
	if kind == syscall.S_IFCHR || kind == syscall.S_IFBLK {
		return syscall.EPERM
	}
	if req.Uid = tx.user.UID; !tx.user.InGroup(req.Gid) {
		req.Gid = tx.user.GIDs[0]
	}
	if kind == syscall.S_IFDIR || dir.Mode&syscall.S_ISGID != 0 && !tx.user.InGroup(dir.Gid) {
		req.Mode &^= syscall.S_ISGID
	}
	return nil
}

// permitLink follows fs.protected_hardlinks.
func (tx *txn) permitLink(req *wire.LinkRequest) error {
	n, err := tx.reach(req.Ino)
	if err != nil {
		return err
	}
	if _, err := tx.permitNew(req.Name); err != nil || tx.mustOwn(n) == nil {
		return err
	}
	xattrs, err := tx.xattrs(n)
	if err == nil && (!n.IsRegular() || wire.Unprivileged(n.Mode) != n.Mode || !acl.Permits(tx.user, n, xattrs, read|write)) {
		err = syscall.EPERM
	}
	return err
}

func (tx *txn) permitRename(req *wire.RenameRequest) error {
	from, err := tx.permitOld(req.From)
	if err != nil {
		return err
	}
	to, err := tx.permitEntry(req.To)
	if err != nil || from.dir == to.dir {
		return err
	}
	// A folder that moves to another has its ".." rewritten.
	if from.child.IsDir() {
		err = tx.may(from.child, write)
	}
	if err == nil && req.Exchange && to.child != nil && to.child.IsDir() {
		err = tx.may(to.child, write)
	}
	return err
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
