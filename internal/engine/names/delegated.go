package names

import "github.com/pfs/pfs/internal/wire"

// The methods in this file are for a folder that is delegated to the client.

// Put notes that the client has made a name lead to child.
func (n *Node[T]) Put(name string, child *Node[T]) {
	f := n.asFolder()
	n.dropEntry(name)
	f.entries[name], f.page, child.links = child, nil, append(child.links, link[T]{n, name})
}

// Delete notes that the client has removed a name. stays says that nobody else can take it.
func (n *Node[T]) Delete(name string, stays bool) {
	n.asFolder().page = nil
	if n.dropEntry(name); stays {
		n.noteMissing(name)
	}
}

// RecordReserved notes that in this view of a shared folder a free name was reserved for the client.
func (n *Node[T]) RecordReserved(view *wire.View, name string) {
	if view.Inode.Version >= n.asFolder().version && n.inode.Counts(view) {
		n.dropEntry(name)
		n.noteMissing(name)
	}
}

// RecordVersion keeps the views from before a version of the folder from being recorded.
func (n *Node[T]) RecordVersion(version uint64) {
	f := n.asFolder()
	f.version = max(f.version, version)
}

// RecordCount notes how many names a folder has that nobody else can change. If as many are
// cached, any other is missing.
func (n *Node[T]) RecordCount(count int64) {
	f := n.asFolder()
	if hidden := f.entries[wire.SnapshotsEntry]; hidden != nil && wire.InSnapshot(hidden.inode.Ino()) {
		count++
	}
	if int64(len(f.entries)) == count {
		f.complete = true
	}
}

// FirstLink returns the folder and the name of a cached entry that leads to the inode, if there is one.
func (n *Node[T]) FirstLink() (dir T, name string, found bool) {
	if len(n.links) == 0 {
		return dir, "", false
	}
	return n.links[0].dir.inode, n.links[0].name, true
}
