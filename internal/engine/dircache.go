package engine

import (
	"slices"

	"github.com/pfs/pfs/internal/wire"
)

// maxMissing bounds the missing names that are remembered of one folder.
const maxMissing = 1024

// A dirCache is what is known of a folder's entries.
//
// An entry is cached under the lease on the inode that it leads to, which is
// recalled before the name goes. So entries outlive other clients' changes to
// the folder. All the rest needs a read lease on the folder.
type dirCache struct {
	entries map[string]*node
	missing map[string]struct{}
	// version is the newest version of the folder that any entry is from.
	version uint64
	// complete is set if entries has every name. Until then it has all those up
	// to cookie listed.
	complete bool
	listed   uint64
	// page is the folder's listing, if one page holds it.
	page *Page
	// walk follows this client, and removals the others.
	walk     walk
	removals *walk
}

// A name is a cached entry, seen from the inode that it leads to.
type name struct {
	dir  *node
	name string
}

func (d *dirCache) weight() int64 {
	const perName = 96
	if d == nil {
		return 0
	}
	names := len(d.missing)
	if d.page != nil {
		names += len(d.page.Entries)
	}
	return int64(names) * perName
}

func (d *dirCache) dropListing() {
	if d != nil {
		d.complete, d.listed, d.page = false, 0, nil
	}
}

func (d *dirCache) dropMissing() {
	if d != nil {
		d.missing = nil
	}
}

func (n *node) dirCache() *dirCache {
	if n.dir == nil {
		n.dir = &dirCache{entries: map[string]*node{}}
	}
	return n.dir
}

// find returns what the cache knows of a name: the inode, or that there is none.
func (n *node) find(entry string) (child *node, known bool) {
	if n.dir == nil {
		return nil, false
	}
	if child := n.dir.entries[entry]; child != nil {
		return child, true
	}
	_, missing := n.dir.missing[entry]
	return nil, missing || n.dir.complete
}

// current reports whether a view shows the folder as it is now, and the client
// will hear of the next change.
func (e *Engine) current(dir *node, view *wire.View) bool {
	return dir.lease.Caches() && view.Lease.Caches() && e.counts(dir, view) && view.Inode.Version == dir.inode.Version
}

// noteName records that in this view of a folder a name led to child, or to
// nothing. It reports whether the cache now knows that.
func (e *Engine) noteName(view *wire.View, entry string, child *wire.View) bool {
	dir := e.node(view.Inode.Ino)
	d := dir.dirCache()
	if view.Inode.Version < d.version {
		return false
	}
	d.version = view.Inode.Version
	var n *node
	if child != nil {
		if n = e.node(child.Inode.Ino); d.entries[entry] == n {
			return true
		}
	}
	dir.dropEntry(entry)
	switch {
	case child != nil && e.counts(n, child):
		d.entries[entry], n.names = n, append(n.names, name{dir, entry})
		return true
	case child != nil || !e.current(dir, view):
		return false
	case !d.complete:
		if len(d.missing) >= maxMissing || d.missing == nil {
			d.missing = map[string]struct{}{}
		}
		d.missing[entry] = struct{}{}
		e.reweigh(dir)
	}
	return true
}

// noteChange is noteName for a change that this client made.
func (e *Engine) noteChange(view *wire.View, entry string, child *wire.View) {
	dir := e.node(view.Inode.Ino)
	if !e.noteName(view, entry, child) {
		dir.dropEntry(entry)
		dir.dir.dropListing()
	}
	dir.dir.page = nil
}

func (n *node) dropEntry(entry string) {
	if child := n.dir.entries[entry]; child != nil {
		child.names = slices.DeleteFunc(child.names, func(x name) bool { return x == name{n, entry} })
	}
	delete(n.dir.entries, entry)
	delete(n.dir.missing, entry)
}

// dropNames forgets the entries that lead to the node.
func (e *Engine) dropNames(n *node) {
	for _, x := range n.names {
		delete(x.dir.dir.entries, x.name)
		x.dir.dir.dropListing()
	}
	n.names = nil
}

// dropEntries forgets the entries of a folder.
func (e *Engine) dropEntries(dir *node) {
	if dir.dir != nil {
		for entry := range dir.dir.entries {
			dir.dropEntry(entry)
		}
	}
}
