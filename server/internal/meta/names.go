package meta

import (
	"syscall"

	"github.com/pfs/pfs/internal/wire"
)

// A place is a name in a folder, and what is there now.
type place struct {
	name  *wire.Name
	dir   *wire.Inode
	entry *wire.Entry // nil if the name is free
	child *wire.Inode // likewise
}

func (tx *txn) folder(ino uint64) (*wire.Inode, error) {
	dir, err := tx.inode(ino)
	if err == nil && !dir.IsDir() {
		err = syscall.ENOTDIR
	}
	return dir, err
}

func (tx *txn) find(name *wire.Name) (p place, err error) {
	if len(name.GetName()) > wire.MaxName {
		return p, syscall.ENAMETOOLONG
	}
	if !validName(string(name.GetName())) {
		return p, syscall.EINVAL
	}
	p.name = name
	if p.dir, err = tx.folder(name.Dir); err != nil || p.dir.Size == 0 {
		return p, err
	}
	entry := new(wire.Entry)
	if found, err := tx.get(nameKey(name.Dir, name.Name), entry); !found || err != nil {
		return p, err
	}
	p.entry = entry
	p.child, err = tx.inode(entry.Ino)
	return p, err
}

// findFree returns a place where a new entry can go.
func (tx *txn) findFree(name *wire.Name) (place, error) {
	p, err := tx.find(name)
	switch {
	case err != nil:
	case p.child != nil:
		err = syscall.EEXIST
	case p.dir.Nlink == 0:
		err = syscall.ENOENT
	}
	return p, err
}

// firstCookie leaves the cookies below it to "." and "..".
const firstCookie = 3

// attach makes the name lead to n. A name that exists keeps its place in the
// listing, so that a reader under way doesn't miss it or see it twice.
func (tx *txn) attach(p place, n *wire.Inode) {
	tx.touchEntries(p.dir)
	entry := &wire.Entry{Ino: n.Ino, Type: n.Type(), Cookie: firstCookie + p.dir.Version}
	if p.entry != nil {
		entry.Cookie = p.entry.Cookie
		uncount(p.dir, p.child)
	}
	tx.put(nameKey(p.dir.Ino, p.name.Name), entry)
	entry.Name = p.name.Name
	tx.put(listTable.key(p.dir.Ino, entry.Cookie), entry)
	p.dir.Size++
	if n.IsDir() {
		p.dir.Nlink++
	}
	n.Parent = p.dir.Ino
}

// detach removes the name.
func (tx *txn) detach(p place) {
	tx.touchEntries(p.dir)
	tx.delete(nameKey(p.dir.Ino, p.name.Name))
	tx.delete(listTable.key(p.dir.Ino, p.entry.Cookie))
	uncount(p.dir, p.child)
}

func uncount(dir, child *wire.Inode) {
	dir.Size--
	if child.IsDir() {
		dir.Nlink--
	}
}

func (tx *txn) touchEntries(dir *wire.Inode) {
	tx.touch(dir)
	dir.Mtime = dir.Ctime
}

// unlink counts the loss of one of the inode's names.
func (tx *txn) unlink(n *wire.Inode) {
	tx.touch(n)
	if !n.IsDir() && n.Nlink > 1 {
		n.Parent = 0 // which names are left is not known
	}
	if n.Nlink--; n.IsDir() || n.Nlink == 0 {
		n.Nlink = 0
		tx.orphan(n)
	}
}

// removable checks that n can be removed by a caller who expects a folder or not.
func removable(n *wire.Inode, folder bool) error {
	switch {
	case folder && !n.IsDir():
		return syscall.ENOTDIR
	case !folder && n.IsDir():
		return syscall.EISDIR
	case folder && n.Size > 0:
		return syscall.ENOTEMPTY
	}
	return nil
}

func (tx *txn) lookup(req *wire.LookupRequest) (*wire.LookupReply, error) {
	if _, changing, _ := tx.journal.Durable(nameKey(req.Name.GetDir(), req.Name.GetName())); !changing {
		tx.glance(req.Name.GetDir())
	}
	p, err := tx.find(req.Name)
	if err != nil {
		return nil, err
	}
	reply := &wire.LookupReply{}
	if p.child != nil {
		reply.Cookie = p.entry.Cookie
		if reply.Child, err = tx.current(p.child, wire.Want_WANT_ATTRS, true); err != nil {
			return nil, err
		}
	}
	reply.Dir = tx.view(p.dir, false)
	return reply, nil
}

func (tx *txn) link(req *wire.LinkRequest) (*wire.ChangeReply, error) {
	n, err := tx.inode(req.Ino)
	if err != nil {
		return nil, err
	}
	p, err := tx.findFree(req.Name)
	switch {
	case err != nil:
		return nil, err
	case n.IsDir():
		return nil, syscall.EPERM
	case n.Nlink == 0 && !n.Unnamed:
		return nil, syscall.ENOENT
	case n.Nlink >= wire.MaxLinks:
		return nil, syscall.EMLINK
	case tx.store.Full():
		return nil, errFull
	}
	tree, err := tx.treeOfLink(n, p.dir)
	if err != nil {
		return nil, err
	}
	if err := tx.prepare(change{inode: p.dir}, change{inode: n}); err != nil {
		return nil, err
	}
	if n.Unnamed {
		n.Unnamed = false
		tx.adopt(n)
	}
	n.Nlink++
	tx.touch(n)
	tx.attach(p, n)
	tx.enlist(n, tree)
	return &wire.ChangeReply{Subject: tx.view(n, true), Dir: tx.view(p.dir, false)}, nil
}

func (tx *txn) remove(req *wire.RemoveRequest) (*wire.ChangeReply, error) {
	p, err := tx.find(req.Name)
	if err != nil {
		return nil, err
	}
	if p.child == nil {
		return nil, syscall.ENOENT
	}
	if err := removable(p.child, req.Dir); err != nil {
		return nil, err
	}
	if err := tx.prepare(change{inode: p.dir}, change{p.child, p.name}); err != nil {
		return nil, err
	}
	tx.detach(p)
	tx.unlink(p.child)
	return &wire.ChangeReply{Subject: tx.grant(p.child, wire.Lease_LEASE_NONE, false), Dir: tx.view(p.dir, false)}, nil
}
