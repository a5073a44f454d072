package inodes

import (
	"hash/maphash"

	"github.com/pfs/pfs/internal/wire/tables"
)

const (
	// With maxFilterNames in filterWords, one free name in twenty looks taken.
	filterWords     = 1 << 19
	maxFilterNames  = 4 << 20
	maxOlderFolders = 4096
)

// A nameFilter is a Bloom filter of the names in the newest folders, and in the older ones that
// [Table.LearnNames] has read. It spares most creates a search of the store for a name that isn't there.
type nameFilter struct {
	from  uint64 // is the first folder that it covers
	seed  maphash.Seed
	words []uint64
	count int
	// older has the folders below from that have lately been given names. Any may be dropped at any time.
	older map[uint64]*olderFolder
}

type olderFolder struct {
	// made counts its new names, and reconsiderAt is the count at which reading it may next pay.
	made, reconsiderAt int64
	// tracked is set once its new names go into the filter, and covered once the others have too.
	tracked, covered bool
}

// reset makes the filter cover the folders from an inode on, of which none exists yet.
func (f *nameFilter) reset(from uint64) {
	*f = nameFilter{from: from, seed: maphash.MakeSeed(), words: make([]uint64, filterWords), older: map[uint64]*olderFolder{}}
}

func (f *nameFilter) bitsOf(key string) (word *uint64, bits uint64) {
	hash := maphash.String(f.seed, key)
	return &f.words[hash>>12%filterWords], 1<<(hash&63) | 1<<(hash>>6&63)
}

// add notes a name that is being written. nextIno is the first inode not yet made.
func (f *nameFilter) add(key string, nextIno uint64) {
	if dir := tables.Number(key, 0); dir < f.from && !f.noteOlder(dir).tracked {
		return
	}
	if word, bits := f.bitsOf(key); *word&bits != bits {
		*word |= bits
		if f.count++; f.count == maxFilterNames {
			f.reset(nextIno)
		}
	}
}

func (f *nameFilter) noteOlder(dir uint64) *olderFolder {
	folder := f.older[dir]
	if folder == nil {
		if len(f.older) == maxOlderFolders {
			clear(f.older)
		}
		folder = &olderFolder{reconsiderAt: minNewNames}
		f.older[dir] = folder
	}
	folder.made++
	return folder
}

// lacks reports whether the name is sure not to exist.
func (f *nameFilter) lacks(key string) bool {
	if dir := tables.Number(key, 0); dir < f.from && (f.older[dir] == nil || !f.older[dir].covered) {
		return false
	}
	word, bits := f.bitsOf(key)
	return *word&bits != bits
}
