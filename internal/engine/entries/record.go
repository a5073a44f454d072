package entries

import (
	"github.com/pfs/pfs/internal/engine/names"
	"github.com/pfs/pfs/internal/wire"
)

// namesOf returns the cached names of a view's inode, or nil if there is no view.
func (f *Fetcher[T]) namesOf(view *wire.View) *names.Node[T] {
	if view == nil {
		return nil
	}
	return f.client.Inode(view.Inode.Ino).Names()
}

// record notes that in this view of a folder a name led to child, or to nothing.
// It reports whether the cache now knows that, as it doesn't if an intent has changed the name since.
func (f *Fetcher[T]) record(dir *wire.View, entry string, child *wire.View) bool {
	return !f.log.Changing(dir.Inode.Ino, entry) && f.namesOf(dir).Record(dir, entry, f.namesOf(child), child)
}

// RecordChange notes that a request of this client's has made a name lead to child, or to
// nothing. Here and below, the reply's views must be in the cache.
func (f *Fetcher[T]) RecordChange(dir *wire.View, entry string, child *wire.View) {
	f.namesOf(dir).RecordChange(dir, entry, f.namesOf(child), child)
}

// RecordCreate takes the reply to a create. entry is empty if the new file has no name.
func (f *Fetcher[T]) RecordCreate(entry string, reply *wire.ChangeReply) {
	if entry != "" {
		f.RecordChange(reply.Dir, entry, reply.Subject)
		f.namesOf(reply.Subject).SetCookie(wire.FirstCookie + reply.Dir.Inode.Version)
	}
	if n := f.client.Inode(reply.Subject.Inode.Ino); n.Lease().Meta().IsDir() && n.Lease().IsCurrent(reply.Subject) {
		n.Names().RecordEmpty()
	} else {
		n.Lease().Credentials().NoteCreated()
	}
}

// RecordRename takes the reply to a rename.
func (f *Fetcher[T]) RecordRename(from, to string, exchange bool, reply *wire.ChangeReply) {
	left := reply.Other
	switch {
	case left.GetInode().GetIno() == reply.Subject.Inode.Ino:
		return
	case !exchange:
		left = reply.Whiteout
	}
	f.RecordChange(reply.Dir, from, left)
	if reply.ToDir == nil {
		f.RecordChange(reply.Dir, to, reply.Subject)
	} else {
		f.RecordChange(reply.ToDir, to, reply.Subject)
	}
}
