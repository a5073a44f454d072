package names

import "github.com/pfs/pfs/internal/wire"

const (
	// scanGap is how many entries a scan may skip, as it does when several programs
	// share the work.
	scanGap = 32
	// The pages fetched for a scan grow from firstStride entries.
	firstStride = 32
	maxStride   = 512
)

// A scan is a program that goes through a folder in the order of its listing, as tar,
// cp and most loops over numbered files do.
type scan struct {
	cookie uint64 // of the last entry that it had to ask for, or was fetched for it
	stride uint32
}

// scans follows the latest few scans of one folder.
type scans struct {
	recent [4]scan
	oldest int
}

// follow notes an entry, and returns the scan whose next step that was, if any.
func (s *scans) follow(cookie uint64) *scan {
	for i := range s.recent {
		if found := &s.recent[i]; found.cookie != 0 && found.cookie < cookie && cookie <= found.cookie+scanGap {
			found.cookie, found.stride = cookie, min(max(4*found.stride, firstStride), maxStride)
			return found
		}
	}
	s.recent[s.oldest] = scan{cookie: cookie}
	s.oldest = (s.oldest + 1) % len(s.recent)
	return nil
}

// Prefetch notes that a folder's cache lacked an entry or its content. If that is a step
// in a scan, it has fetch get that entry and those that follow, as Lustre's statahead
// does. fetch may let go of the mutex, and returns nil if it fails.
func (n *Node[T]) Prefetch(cookie uint64, fetch func(*wire.ReadDirRequest) *Page) {
	f := n.asFolder()
	if f.prefetching || cookie == 0 {
		return
	}
	found := f.lookups.follow(cookie)
	if found == nil {
		return
	}
	f.prefetching = true
	page := fetch(&wire.ReadDirRequest{After: cookie - 1, Limit: found.stride, Data: f.readsInline})
	if f.prefetching = false; page != nil && len(page.Entries) > 0 {
		found.cookie = page.Entries[len(page.Entries)-1].Cookie
	}
}

// NoteInlineRead records that an inline file, which must be Named, is being read. From
// then on Prefetch gets the contents of its folder's files too. It returns that folder.
func (n *Node[T]) NoteInlineRead() T {
	dir := n.links[0].dir
	dir.folder.readsInline = true
	return dir.inode
}

// FollowRemoval notes that another client is removing the folder's entry for gone. If
// that is a step in a scan, as by rm -r, it offers the inodes that follow to release,
// which reports whether it takes one.
func (n *Node[T]) FollowRemoval(gone *Node[T], release func(T) bool) {
	f := n.folder
	if f == nil || gone.cookie == 0 {
		return
	}
	if f.removals == nil {
		f.removals = &scans{}
	}
	found := f.removals.follow(gone.cookie)
	if found == nil {
		return
	}
	released, last := false, gone.cookie+uint64(found.stride)
	for _, next := range f.entries {
		if gone.cookie < next.cookie && next.cookie <= last && release(next.inode) {
			released, found.cookie = true, max(found.cookie, next.cookie)
		}
	}
	if !released {
		// Each try goes through all entries, so a scan that gains nothing is left alone.
		found.cookie += scanGap
	}
}
