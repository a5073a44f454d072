// Package names caches the entries of folders, as the kernel's dentry cache does: which
// inode a name leads to, which names are missing, and whole listings. It also spots the
// programs that go through a folder in order, so that entries can be fetched ahead.
//
// It does no I/O. The engine asks the server, and records the replies here.
package names

import (
	"slices"

	"github.com/pfs/pfs/internal/wire"
)

// maxMissing bounds the missing names that are remembered of one folder.
const maxMissing = 1024

// An Inode is the cached inode that a Node belongs to.
type Inode interface {
	Ino() uint64
	// Counts reports whether a view of the inode has a grant that is still good.
	Counts(*wire.View) bool
	// IsCurrent reports whether a view shows the folder as it is now, and the client
	// will hear of the next change.
	IsCurrent(*wire.View) bool
	// Reweigh is called when the node's Weight has grown.
	Reweigh()
}

// A Node is one inode's place among the cached names. The monitor's mutex guards it.
//
// An entry is cached under the lease on the inode that it leads to, which is recalled
// before the name goes. So entries outlive other clients' changes to the folder. All the
// rest needs a read lease on the folder. Each entry is in both its folder's entries and
// its inode's links, or in neither.
type Node[T Inode] struct {
	inode  T
	links  []link[T]
	cookie uint64 // of the name that the inode was last found by
	folder *folder[T]
	// remembered is the whole path that the inode had at the last RememberPath that found one.
	remembered string
}

// A link is a cached entry, seen from the inode that it leads to.
type link[T Inode] struct {
	dir  *Node[T]
	name string
}

// A folder is what is known of a folder's entries.
type folder[T Inode] struct {
	entries map[string]*Node[T]
	missing map[string]struct{}
	// version is the newest version of the folder that any entry is from.
	version uint64
	// complete is set if entries has every name. Until then it has all those up
	// to cookie listed.
	complete bool
	listed   uint64
	// page is the folder's listing, if one page holds it.
	page *Page
	// lookups follows this client's programs, and removals those of other clients.
	lookups  scans
	removals *scans
	// readsInline is set once the folder's inline files are being read.
	readsInline, prefetching bool
}

func (f *folder[T]) dropListing() { f.complete, f.listed, f.page = false, 0, nil }

// Init readies the node of an inode that has just come into the cache.
func (n *Node[T]) Init(inode T) { n.inode = inode }

func (n *Node[T]) asFolder() *folder[T] {
	if n.folder == nil {
		n.folder = &folder[T]{entries: map[string]*Node[T]{}}
	}
	return n.folder
}

// Weight returns about how much memory the remembered path, and a folder's listing and missing names take.
func (n *Node[T]) Weight() int64 {
	const perName = 96
	if n.folder == nil {
		return int64(len(n.remembered))
	}
	count := len(n.folder.missing)
	if n.folder.page != nil {
		count += len(n.folder.page.Entries)
	}
	return int64(len(n.remembered) + count*perName)
}

// Named reports whether any cached entry leads to the inode.
func (n *Node[T]) Named() bool { return len(n.links) > 0 }

// Find returns what a folder's cache knows of a name. If the name is known to be missing,
// child is the zero T.
func (n *Node[T]) Find(name string) (child T, known bool) {
	if n.folder == nil {
		return child, false
	}
	if found := n.folder.entries[name]; found != nil {
		return found.inode, true
	}
	_, missing := n.folder.missing[name]
	// The hidden entry is in no listing, and comes without a change of the folder's names.
	return child, (missing || n.folder.complete) && name != wire.SnapshotsEntry
}

// Record notes that in this view of the folder a name led to child, whose view came
// with it, or to nothing if child is nil. It reports whether the cache now knows that.
func (n *Node[T]) Record(view *wire.View, name string, child *Node[T], childView *wire.View) bool {
	f := n.asFolder()
	if view.Inode.Version < f.version {
		return false
	}
	f.version = view.Inode.Version
	if child != nil && f.entries[name] == child {
		return true
	}
	n.dropEntry(name)
	switch {
	case child != nil && child.inode.Counts(childView):
		f.entries[name], child.links = child, append(child.links, link[T]{n, name})
		return true
	case child != nil || !n.inode.IsCurrent(view):
		return false
	}
	n.noteMissing(name)
	return true
}

func (n *Node[T]) noteMissing(name string) {
	f := n.folder
	if f.complete {
		return
	}
	if len(f.missing) >= maxMissing || f.missing == nil {
		f.missing = map[string]struct{}{}
	}
	f.missing[name] = struct{}{}
	n.inode.Reweigh()
}

// RecordChange is Record for a change that this client has made.
func (n *Node[T]) RecordChange(view *wire.View, name string, child *Node[T], childView *wire.View) {
	if !n.Record(view, name, child, childView) {
		n.dropEntry(name)
		n.folder.dropListing()
	}
	n.folder.page = nil
}

// RecordEmpty notes that a folder which this client has just made has no names.
func (n *Node[T]) RecordEmpty() { n.asFolder().complete = true }

func (n *Node[T]) dropEntry(name string) {
	if child := n.folder.entries[name]; child != nil {
		child.links = slices.DeleteFunc(child.links, func(l link[T]) bool { return l == link[T]{n, name} })
	}
	delete(n.folder.entries, name)
	delete(n.folder.missing, name)
}

// Invalidate drops what needs a read lease on the folder.
func (n *Node[T]) Invalidate() {
	if n.folder != nil {
		n.folder.dropListing()
		n.folder.missing = nil
	}
}

// DropNames forgets the entries that lead to the inode.
func (n *Node[T]) DropNames() {
	for _, l := range n.links {
		delete(l.dir.folder.entries, l.name)
		l.dir.folder.dropListing()
	}
	n.links = nil
}

// LoseSession forgets the entries that lead to the inode, and lets a folder take a view
// of any version, since the metadata may be restored before the next session.
func (n *Node[T]) LoseSession() {
	n.DropNames()
	if n.folder != nil {
		n.folder.version = 0
	}
}

// Forget drops the entries to and from an inode that is leaving the cache.
func (n *Node[T]) Forget() {
	n.DropNames()
	if n.folder != nil {
		for name := range n.folder.entries {
			n.dropEntry(name)
		}
	}
}
