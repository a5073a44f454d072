package rangelock

import (
	"math"

	"github.com/pfs/pfs/internal/wire"
)

// maxPairs bounds the pairs of runs that are compared under the table's mutex.
// Longer lists conflict if their extents do.
const maxPairs = 1024

// A Claim says what a request is going to touch. Its runs must be valid.
type Claim struct {
	change bool
	// whole takes in the object's length and generation too.
	whole bool
	// runs, if there are any, say which of the bytes from start to end are meant.
	runs       []*wire.Run
	start, end int64
	generation uint64
}

// Read claims runs to look at. With none, it keeps only cuts and repairs away.
func Read(runs []*wire.Run) Claim {
	c := Claim{runs: runs, start: math.MaxInt64}
	for _, r := range runs {
		start, end := extent(r)
		c.start, c.end = min(c.start, start), max(c.end, end)
	}
	return c
}

// Write claims runs to change.
func Write(runs []*wire.Run) Claim {
	c := Read(runs)
	c.change = true
	return c
}

// ReadAll claims a whole object to look at.
func ReadAll() Claim { return Claim{whole: true, end: math.MaxInt64} }

// WriteAll claims a whole object, alone.
func WriteAll() Claim { return Claim{change: true, whole: true, end: math.MaxInt64} }

// Changes reports whether the claim is for a change.
func (c *Claim) Changes() bool { return c.change }

// End returns the end of the furthest byte that is claimed.
func (c *Claim) End() int64 { return c.end }

// conflicts reports whether two requests must come in the same order on all copies.
// It may say so of some that need not.
func (c *Claim) conflicts(other *Claim) bool {
	switch {
	case !c.change && !other.change:
		return false
	case c.whole || other.whole:
		return true
	case c.generation != other.generation:
		// Even a read makes the cut, after which a copy refuses the older change.
		return true
	case c.end <= other.start || other.end <= c.start:
		return false
	case len(c.runs)*len(other.runs) > maxPairs:
		return true
	}
	for _, a := range c.runs {
		for _, b := range other.runs {
			if mayOverlap(a, b) {
				return true
			}
		}
	}
	return false
}

func extent(r *wire.Run) (start, end int64) {
	last := r.Offset + max(r.Count-1, 0)*r.Stride
	return min(r.Offset, last), max(r.Offset, last) + r.Length
}

// mayOverlap tells apart the runs that interleave, as those of the ranks of one job do.
func mayOverlap(a, b *wire.Run) bool {
	aStart, aEnd := extent(a)
	bStart, bEnd := extent(b)
	if aEnd <= bStart || bEnd <= aStart {
		return false
	}
	// Any piece of b starts this far after any piece of a, give or take some periods.
	period := gcd(step(a), step(b))
	if period == 0 {
		return true
	}
	distance := ((bStart-aStart)%period + period) % period
	return distance < a.Length || period-distance < b.Length
}

func step(r *wire.Run) int64 {
	if r.Count <= 1 {
		return 0
	}
	return max(r.Stride, -r.Stride)
}

func gcd(a, b int64) int64 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}
