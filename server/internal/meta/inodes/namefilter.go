package inodes

import (
	"hash/maphash"

	"github.com/pfs/pfs/internal/wire/tables"
)

const (
	// With maxFilterNames in filterWords, one free name in twenty looks taken.
	filterWords    = 1 << 19
	maxFilterNames = 4 << 20
)

// A nameFilter is a Bloom filter of the names that were ever in the newest folders. It
// spares most creates a search of the store for a name that isn't there.
type nameFilter struct {
	from  uint64 // is the first folder that it covers
	seed  maphash.Seed
	words []uint64
	count int
}

// reset makes the filter cover the folders from an inode on, of which none exists yet.
func (f *nameFilter) reset(from uint64) {
	*f = nameFilter{from: from, seed: maphash.MakeSeed(), words: make([]uint64, filterWords)}
}

// bitsOf returns the bits of a name's key, or nil if its folder is not covered.
func (f *nameFilter) bitsOf(key string) (word *uint64, bits uint64) {
	if tables.Number(key, 0) < f.from {
		return nil, 0
	}
	hash := maphash.String(f.seed, key)
	return &f.words[hash>>12%filterWords], 1<<(hash&63) | 1<<(hash>>6&63)
}

// add notes a name that is being written. nextIno is the first inode not yet made.
func (f *nameFilter) add(key string, nextIno uint64) {
	if word, bits := f.bitsOf(key); word != nil && *word&bits != bits {
		*word |= bits
		if f.count++; f.count == maxFilterNames {
			f.reset(nextIno)
		}
	}
}

// lacks reports whether the name is sure never to have been written.
func (f *nameFilter) lacks(key string) bool {
	word, bits := f.bitsOf(key)
	return word != nil && *word&bits != bits
}
