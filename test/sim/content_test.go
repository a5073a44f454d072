package sim

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"time"
)

const (
	blockSize = 4096
	endless   = math.MaxInt64 / 2
)

// A change is a write, a punch, an extension or a truncation.
type change struct {
	// It sets the bytes from lo to hi, to zeros if it has no data.
	lo, hi int64
	data   []byte
	// size is what the file's size becomes if it truncates, and else the least that it becomes.
	size      int64
	truncates bool
	// from is lo, or the earlier end of the file if the change leaves a hole behind that.
	from int64
	// began is when its call did.
	began time.Time

	// by is the open file whose next sync must confirm the change or fail.
	by *handle
	// failed holds from the start of the call until it succeeds, and again if a flush fails.
	failed          bool
	flushed, synced bool
	// doubted is as in its promise, if it has one.
	doubted bool
	// forgotten has the servers that may have lost it before it was synced. It is exposed
	// once those were all the current copies of some object that it touches.
	forgotten serverSet
	exposed   bool
	// torn stays set once it has been exposed. A write that the client repeats after a
	// power cut is firm again, but the hole around its first attempt may still be lost.
	torn bool
}

// firm reports whether the change has certainly taken effect.
func (c *change) firm() bool { return !c.failed && !c.doubted && !c.exposed }

func (c *change) String() string {
	what := fmt.Sprintf("write %d-%d", c.lo, c.hi)
	switch {
	case c.truncates:
		what = fmt.Sprint("truncate ", c.size)
	case c.data == nil:
		what = fmt.Sprintf("zero %d-%d, size %d", c.lo, c.hi, c.size)
	}
	return what
}

// content is all the changes to a file, in order.
type content []*change

// sizes returns the least and the most that the file's size may be.
func (h content) sizes() (least, most int64) {
	for _, c := range h {
		switch {
		case c.truncates && c.firm():
			least, most = c.size, c.size
		case c.truncates:
			least, most = min(least, c.size), max(most, c.size)
		case c.firm():
			least, most = max(least, c.size), max(most, c.size)
		default:
			most = max(most, c.size)
		}
	}
	return least, most
}

// restored returns the content after a restore, in which a file takes its size from its objects.
// Those may hold a failed write past the end, unless a truncation has since made the file shorter.
func (h content) restored() content {
	_, end := h.sizes()
	for i, c := range slices.Backward(h) {
		if least, _ := h[:i].sizes(); c.truncates && c.firm() && c.size < least {
			break
		}
		if skip := max(end-c.lo, 0); (c.failed || c.doubted) && c.data != nil && c.hi > end {
			h = append(h, &change{lo: c.lo + skip, hi: c.hi, data: c.data[skip:], size: c.size, from: end, failed: true, flushed: true})
		}
	}
	return h
}

// A piece is a range within a block, all of whose bytes have the same history.
type piece struct {
	lo, hi int64
	// values has what each byte may be. The newest is first.
	values [][]byte
	// exposed means that an unsynced change to it may have been lost, so it may give EIO.
	exposed bool
}

var zeros [blockSize]byte

// pieces says what the bytes from lo to hi may be.
func (h content) pieces(lo, hi int64) []piece {
	bounds := []int64{lo, hi}
	for at := lo / blockSize * blockSize; at < hi; at += blockSize {
		bounds = append(bounds, at)
	}
	for _, c := range h {
		bounds = append(bounds, c.from, c.lo, c.hi)
	}
	bounds = slices.DeleteFunc(bounds, func(at int64) bool { return at < lo || at > hi })
	slices.Sort(bounds)
	bounds = slices.Compact(bounds)
	var pieces []piece
	for i := 1; i < len(bounds); i++ {
		pieces = append(pieces, h.piece(bounds[i-1], bounds[i]))
	}
	return pieces
}

func (h content) piece(lo, hi int64) piece {
	p := piece{lo: lo, hi: hi}
	// A write that is lost may take the rest of its block with it, but only if that is a hole.
	beside := false
	for _, c := range slices.Backward(h) {
		if c.torn {
			p.exposed = p.exposed || c.exposed && c.from <= lo && hi <= c.hi
			beside = beside || c.from/blockSize <= lo/blockSize && lo/blockSize <= (c.hi-1)/blockSize
		}
		if lo < c.lo || c.hi < hi {
			continue
		}
		if c.data == nil && c.firm() {
			break
		} else if c.data == nil {
			p.values = append(p.values, zeros[:hi-lo])
		} else if p.values = append(p.values, c.data[lo-c.lo:hi-c.lo]); c.firm() {
			return p
		}
	}
	p.values, p.exposed = append(p.values, zeros[:hi-lo]), p.exposed || beside
	return p
}

// check returns an error unless each byte is one that the piece may have.
func (p piece) check(got []byte) error {
	if bytes.Equal(got, p.values[0]) {
		return nil
	}
	for i, b := range got {
		if !slices.ContainsFunc(p.values, func(v []byte) bool { return v[i] == b }) {
			end := min(i+8, len(got))
			return fmt.Errorf("the bytes at %d, in the range %d-%d, are %x and not %x, nor any of %d older values",
				p.lo+int64(i), p.lo, p.hi, got[i:end], p.values[0][i:end], len(p.values)-1)
		}
	}
	return nil
}

// flushed takes the result of a call that saves a handle's changes, or reports their loss.
func (h content) flushed(by *handle, err error) {
	for _, c := range h {
		if c.by == by && !c.flushed {
			c.flushed, c.failed = err == nil, c.failed || err != nil
		}
	}
}

// synced takes the result of a sync. One that succeeds confirms the handle's own
// changes even if a power cut has come between.
func (h content) synced(by *handle, err error) {
	h.flushed(by, err)
	for _, c := range h {
		if err == nil && !c.failed && (c.by == by || c.flushed && !c.exposed) {
			c.synced, c.exposed = true, false
		}
		if c.by == by {
			c.by = nil
		}
	}
}
