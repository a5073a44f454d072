package store

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/pfs/pfs/internal/disk"
	"github.com/pfs/pfs/server/internal/iolock"
)

const (
	// A folder has no order, so each scan reads all of it. It keeps this many names,
	// 8 MiB of them, for the pages that follow.
	listAhead = 512 << 10
	// maxListings is how many groups can be listed at once without a scan for each page.
	maxListings = 4
	// maxListChanges is how many objects may come and go before a group is scanned again.
	maxListChanges = 64 << 10
)

// A Name is an object within its group.
type Name struct {
	Ino   uint64
	Index uint32
}

// Compare orders names by inode, then index.
func (n Name) Compare(other Name) int {
	return cmp.Or(cmp.Compare(n.Ino, other.Ino), cmp.Compare(n.Index, other.Index))
}

// parseName splits the name of a file into that of its object and the rest.
func parseName(file string) (name Name, rest string, ok bool) {
	ino, rest, _ := strings.Cut(file, ".")
	index, rest, _ := strings.Cut(rest, ".")
	i, badIno := strconv.ParseUint(ino, 16, 64)
	x, badIndex := strconv.ParseUint(index, 10, 32)
	return Name{i, uint32(x)}, rest, badIno == nil && badIndex == nil
}

// scan calls visit for each name in a folder, without holding them all if the disk allows that.
func scan(d disk.Disk, dir string, visit func(name string)) error {
	if scanner, ok := d.(interface {
		Scan(dir string, visit func(name string)) error
	}); ok {
		return scanner.Scan(dir, visit)
	}
	names, err := d.List(dir)
	for _, name := range names {
		visit(name)
	}
	return err
}

// ListAfter returns, in order, up to limit objects of a group that have any file and
// come after a name. The zero name starts the list, and fewer than limit end it.
func (s *Store) ListAfter(group uint32, after Name, limit int) ([]Name, error) {
	return s.lister.page(group, after, limit)
}

// List returns, in order, all objects of a group that have any file.
func (s *Store) List(group uint32) ([]Name, error) {
	return s.ListAfter(group, Name{}, math.MaxInt32/4)
}

// Used returns the bytes of disk that the data of a group's objects takes.
func (s *Store) Used(group uint32) (total int64, err error) {
	err = scan(s.disk.Disk, groupDir(group), func(file string) {
		if _, suffix, ok := parseName(file); ok && suffix == "" {
			total += usedBy(s.disk, groupDir(group)+"/"+file)
		}
	})
	return total, ignoreMissing(err)
}

// usedBy counts nothing for a file that is gone or can't be examined.
func usedBy(d disk.Disk, name string) int64 {
	f, err := d.Open(name)
	if err != nil {
		return 0
	}
	defer f.Close()
	_, used, _ := f.Stat()
	return used
}

// lister pages through the objects of groups in bounded memory.
type lister struct {
	disk  disk.Disk
	ahead int

	mu       iolock.Mutex
	listings *lru.Cache[uint32, *listing]
}

// A listing is the result of one scan of a group's folder.
type listing struct {
	// names has those that follow after. It is nil until the scan has ended.
	after Name
	names []Name
	// complete means that no name follows them.
	complete bool
	// changes says of the objects that came or went since the scan began whether they are there.
	changes map[Name]bool
}

// note must follow each creation and removal of an object's files.
func (l *lister) note(k key, present bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if known, ok := l.listings.Peek(k.group); ok {
		if known.changes[Name{k.ino, k.index}] = present; len(known.changes) > maxListChanges {
			l.listings.Remove(k.group)
		}
	}
}

func (l *lister) page(group uint32, after Name, limit int) ([]Name, error) {
	if names, ok := l.remembered(group, after, limit); ok {
		return names, nil
	}
	fresh := &listing{after: after, changes: map[Name]bool{}}
	l.mu.Lock()
	l.listings.Add(group, fresh)
	l.mu.Unlock()

	first := smallest[Name]{limit: max(limit, l.ahead), compare: Name.Compare}
	err := scan(l.disk, groupDir(group), func(file string) {
		if name, _, ok := parseName(file); ok && name.Compare(after) > 0 {
			first.add(name)
		}
	})
	names := first.sorted()

	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil && len(names) > limit {
		fresh.names, fresh.complete = names, len(names) < first.limit
		return slices.Clone(names[:limit]), nil
	}
	l.listings.Remove(group)
	return names, ignoreMissing(err)
}

// remembered returns a page from the last scan, if that covers it. A list that
// starts anew always scans, and so sees what was done behind the store's back.
func (l *lister) remembered(group uint32, after Name, limit int) ([]Name, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	known, ok := l.listings.Get(group)
	if !ok || known.names == nil || after == (Name{}) || after.Compare(known.after) < 0 {
		return nil, false
	}
	first := smallest[Name]{limit: limit, compare: Name.Compare}
	at, found := slices.BinarySearchFunc(known.names, after, Name.Compare)
	if found {
		at++
	}
	for _, name := range known.names[at:min(len(known.names), at+limit+len(known.changes))] {
		if _, changed := known.changes[name]; !changed {
			first.add(name)
		}
	}
	last := known.names[len(known.names)-1]
	for name, present := range known.changes {
		if present && name.Compare(after) > 0 && (known.complete || name.Compare(last) <= 0) {
			first.add(name)
		}
	}
	names := first.sorted()
	if len(names) < limit {
		l.listings.Remove(group)
		return names, known.complete
	}
	return names, true
}

// smallest keeps the smallest distinct values that it is given, up to a limit.
type smallest[T comparable] struct {
	limit   int
	compare func(a, b T) int
	values  []T
	// full means that the first limit values are sorted, so that larger ones can be refused.
	full bool
}

func (s *smallest[T]) add(v T) {
	if s.full && s.compare(v, s.values[s.limit-1]) >= 0 {
		return
	}
	if s.values = append(s.values, v); len(s.values) >= 2*s.limit {
		s.sorted()
	}
}

func (s *smallest[T]) sorted() []T {
	slices.SortFunc(s.values, s.compare)
	s.values = slices.Compact(s.values)
	s.values = s.values[:min(len(s.values), s.limit)]
	s.full = s.limit > 0 && len(s.values) == s.limit
	return s.values
}
