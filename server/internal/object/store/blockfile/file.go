// Package blockfile keeps the data of one object together with the checksums of its blocks.
//
// Each block has an entry of two sums. A change first announces the new sum beside the old
// one, then changes the data, and once that is durable settles the entry on the new sum. So
// after a crash each block matches one of the two. The package syncs nothing and knows no
// header: its caller decides what is durable when, and tells it the object's length.
package blockfile

import (
	"math"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/span"
)

// cachedPages bounds the cached sums: 64 MiB of them, for 64 GiB of data.
const cachedPages = 32 << 10

// A Cache holds the recently used sums of many files. It is safe for concurrent use.
type Cache struct {
	pages *lru.Cache[pageKey, *Page]
	// owners numbers the files' generations of cached pages.
	owners atomic.Uint64
}

type pageKey struct {
	owner uint64
	start int64
}

// NewCache returns an empty cache.
func NewCache() (*Cache, error) {
	pages, err := lru.New[pageKey, *Page](cachedPages)
	return &Cache{pages: pages}, err
}

// A File is an object's data file and sums file. The sums file is never behind the cached pages.
//
// It has no lock. Its owner may call the methods that change nothing in parallel, and must
// call the others alone. After a change has failed, it must call Reset before anything else.
type File struct {
	// Both are nil while the object does not exist.
	Data, Sums disk.File

	cache *Cache
	// owner is the key of the file's cached pages.
	owner uint64
	// unsettled has the blocks whose entries have two sums, by the start of their page.
	unsettled map[int64]span.Span
}

// Reset forgets all that is not on the disk, and caches sums in c from now on.
func (f *File) Reset(c *Cache) {
	f.cache, f.unsettled = c, nil
	f.forgetPages()
}

func (f *File) forgetPages() { f.owner = f.cache.owners.Add(1) }

// Close closes whichever of the files are open.
func (f *File) Close() {
	for _, file := range []disk.File{f.Data, f.Sums} {
		if file != nil {
			// What matters has been synced, or is no longer wanted.
			_ = file.Close()
		}
	}
	f.Data, f.Sums = nil, nil
}

// NextEntry returns the first block from the one at off that may have an entry,
// or an offset past every object.
func (f *File) NextEntry(off int64) (int64, error) { return format.NextEntry(f.Sums, off) }

// NextEntryOrData is NextEntry, but also stops at data whose entry is gone.
func (f *File) NextEntryOrData(off int64) (int64, error) {
	entry, err := f.NextEntry(off)
	if err != nil {
		return 0, err
	}
	data, err := f.Data.NextData(off)
	return min(entry, data), err
}

// DataIn returns the parts of s that are not holes of a file.
func DataIn(f disk.File, s span.Span) (stored span.Set, _ error) {
	for !s.Empty() {
		start, err := f.NextData(s.Lo)
		if err != nil || start >= s.Hi {
			return stored, err
		}
		if s.Lo, err = f.NextHole(start); err != nil {
			return nil, err
		}
		stored = append(stored, span.Of(start, min(s.Lo, s.Hi)))
	}
	return stored, nil
}

// Extend makes the data file at least that long, and returns its old size.
func (f *File) Extend(size int64) (int64, error) {
	old, _, err := f.Data.Stat()
	if err != nil || old >= size {
		return old, err
	}
	return old, f.Data.Truncate(size)
}

// DropFrom clears the data from length on, and then the entries of whole blocks
// there, which until then show the need. Disk that was reserved and never written
// stays reserved.
func (f *File) DropFrom(length int64) error {
	for off := length; ; {
		start, err := f.Data.NextData(off)
		if err != nil {
			return err
		}
		if start == math.MaxInt64 {
			return f.ShortenSums(length)
		}
		if off, err = f.Data.NextHole(start); err != nil {
			return err
		}
		off = span.RoundUp(off, format.BlockSize)
		if err := f.Data.Punch(start, off-start); err != nil {
			return err
		}
	}
}

// ShortenSums drops the entries of the blocks past a length.
func (f *File) ShortenSums(length int64) error {
	f.forgetPages()
	size, _, err := f.Sums.Stat()
	if err != nil || size <= format.SumsSize(length) {
		return err
	}
	return f.Sums.Truncate(format.SumsSize(length))
}
