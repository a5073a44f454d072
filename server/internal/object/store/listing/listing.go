// Package listing lists the objects of a group in order, however many there are.
package listing

import (
	"errors"
	"io/fs"
	"slices"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/pfs/pfs/server/internal/iolock"
	"github.com/pfs/pfs/server/internal/object/format"
)

const (
	// DefaultAhead is how many names a scan keeps for the pages that follow: 8 MiB of them.
	// A folder has no order, so each scan has to read all of it.
	DefaultAhead = 512 << 10
	// maxListings is how many groups can be listed at once without a scan for each page.
	maxListings = 4
	// maxListChanges is how many objects may come and go before a group is scanned again.
	maxListChanges = 64 << 10
)

// Folders is what a lister needs of a disk.
type Folders interface {
	// Scan calls visit for each name in a folder.
	Scan(dir string, visit func(name string)) error
}

// A Lister pages through the objects of groups in bounded memory. A page
// shows every creation and removal that was noted before it was asked for.
type Lister struct {
	folders Folders
	// Ahead is how many names one scan keeps for later pages.
	Ahead int

	// mu guards listings and all that is in them. It is not held during a scan.
	mu       iolock.Mutex
	listings *lru.Cache[uint32, *scanResult]
}

// A scanResult is the result of one scan of a group's folder.
type scanResult struct {
	// names has those that follow after. It is nil until the scan has ended.
	after format.Name
	names []format.Name
	// complete means that no name follows them.
	complete bool
	// changes says of the objects that came or went since the scan began whether they are there.
	changes map[format.Name]bool
}

// New returns a lister of the objects on a disk.
func New(folders Folders) (*Lister, error) {
	listings, err := lru.New[uint32, *scanResult](maxListings)
	return &Lister{folders: folders, Ahead: DefaultAhead, listings: listings}, err
}

// Note must follow each creation and removal of an object's files.
func (l *Lister) Note(k format.Key, present bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if known, ok := l.listings.Peek(k.Group); ok {
		if known.changes[k.Name()] = present; len(known.changes) > maxListChanges {
			l.listings.Remove(k.Group)
		}
	}
}

// Page returns, in order, up to limit objects of a group that have any file and come
// after a name. The zero name starts the list, and fewer than limit end it.
func (l *Lister) Page(group uint32, after format.Name, limit int) ([]format.Name, error) {
	if names, ok := l.remembered(group, after, limit); ok {
		return names, nil
	}
	fresh := &scanResult{after: after, changes: map[format.Name]bool{}}
	l.mu.Lock()
	l.listings.Add(group, fresh)
	l.mu.Unlock()

	first := Smallest[format.Name]{Limit: max(limit, l.Ahead), Compare: format.Name.Compare}
	err := l.folders.Scan(format.GroupDir(group), func(file string) {
		if name, _, ok := format.ParseName(file); ok && name.Compare(after) > 0 {
			first.Add(name)
		}
	})
	names := first.Sorted()

	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil && len(names) > limit {
		fresh.names, fresh.complete = names, len(names) < first.Limit
		return slices.Clone(names[:limit]), nil
	}
	l.listings.Remove(group)
	if errors.Is(err, fs.ErrNotExist) {
		return names, nil
	}
	return names, err
}

// remembered returns a page from the last scan, if that covers it. A list that
// starts anew always scans, and so sees what was done behind the store's back.
func (l *Lister) remembered(group uint32, after format.Name, limit int) ([]format.Name, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	known, ok := l.listings.Get(group)
	if !ok || known.names == nil || after == (format.Name{}) || after.Compare(known.after) < 0 {
		return nil, false
	}
	first := Smallest[format.Name]{Limit: limit, Compare: format.Name.Compare}
	at, found := slices.BinarySearchFunc(known.names, after, format.Name.Compare)
	if found {
		at++
	}
	for _, name := range known.names[at:min(len(known.names), at+limit+len(known.changes))] {
		if _, changed := known.changes[name]; !changed {
			first.Add(name)
		}
	}
	last := known.names[len(known.names)-1]
	for name, present := range known.changes {
		if present && name.Compare(after) > 0 && (known.complete || name.Compare(last) <= 0) {
			first.Add(name)
		}
	}
	names := first.Sorted()
	if len(names) < limit {
		l.listings.Remove(group)
		return names, known.complete
	}
	return names, true
}
