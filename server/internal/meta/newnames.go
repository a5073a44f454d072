package meta

import "hash/maphash"

const (
	// With maxNewNames in newNameWords, one free name in twenty looks taken.
	newNameWords = 1 << 19
	maxNewNames  = 4 << 20
)

// newNames is a Bloom filter of the names that were ever in the newest folders. It
// spares most creates a search of the store for a name that isn't there.
type newNames struct {
	from  uint64 // the first folder that it covers
	seed  maphash.Seed
	words []uint64
	count int
}

// reset makes the filter cover the folders from an inode on, of which none exists yet.
func (f *newNames) reset(from uint64) {
	*f = newNames{from: from, seed: maphash.MakeSeed(), words: make([]uint64, newNameWords)}
}

// place returns the bits of a key, or nil if it is no name in a covered folder.
func (f *newNames) place(key string) (word *uint64, bits uint64) {
	if table(key[0]) != nameTable || keyNumber(key, 0) < f.from {
		return nil, 0
	}
	hash := maphash.String(f.seed, key)
	return &f.words[hash>>12%newNameWords], 1<<(hash&63) | 1<<(hash>>6&63)
}

// add notes a key that is being written. nextIno is the first inode not yet made.
func (f *newNames) add(key string, nextIno uint64) {
	if word, bits := f.place(key); word != nil && *word&bits != bits {
		*word |= bits
		if f.count++; f.count == maxNewNames {
			f.reset(nextIno)
		}
	}
}

// lacks reports whether the key is sure never to have been written.
func (f *newNames) lacks(key string) bool {
	word, bits := f.place(key)
	return word != nil && *word&bits != bits
}
