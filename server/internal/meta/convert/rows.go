package convert

import (
	"slices"
	"sync"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
)

// readBackRows is how many rows are copied between two read-backs.
const readBackRows = 8

// rows hands out the rows of a donor, each of which is one page of all its objects. They go in order,
// so that each disk sees a stream, and starts on it long before the sync.
type rows struct {
	// end is the length of the longest object.
	end int64

	mu   sync.Mutex
	next int64
	// copying has the offsets of the rows that have been taken and are not done, in order.
	copying []int64
	copied  int
	// readUpTo is how far the rows have been handed out to be read back.
	readUpTo int64
	// fingerprints has, for each object, that of the rows that are done.
	fingerprints []uint64
}

// take returns the offset of a row, unless none is left.
func (r *rows) take() (off int64, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if off = r.next; off >= r.end {
		return 0, false
	}
	r.next, r.copying = off+objects.PageSize, append(r.copying, off)
	return off, true
}

// done notes a row that has been copied, and skips the holes that follow it.
// Now and then it returns a range of rows that are all done, which the caller must read back.
func (r *rows) done(off int64, reply *wire.StepReply) (from, to int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.next = max(r.next, reply.Next)
	r.copying = slices.DeleteFunc(r.copying, func(other int64) bool { return other == off })
	for index, sum := range reply.Fingerprints {
		r.fingerprints[index] += sum
	}
	if r.copied++; r.copied%readBackRows != 0 {
		return 0, 0
	}
	if from, to = r.readUpTo, r.next; len(r.copying) > 0 {
		to = r.copying[0]
	}
	r.readUpTo = to
	return from, to
}
