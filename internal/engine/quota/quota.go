// Package quota charges writes against a file's quota grant: the bytes by which the
// metadata server lets the file grow before it must be asked again. The limits themselves
// are the server's to keep. The protocol calls a grant an allowance.
//
// It does no I/O.
package quota

import (
	"sort"
	"time"

	"github.com/pfs/pfs/internal/engine/extent"
	"github.com/pfs/pfs/internal/wire"
)

const (
	// diskBlock is the unit in which objects are taken to use disk.
	diskBlock = 4096
	// maxHoles bounds the search for holes under one write. All past them counts as a hole.
	maxHoles = 256
)

// A Grant is how much a file under a byte limit may still grow. Writes are charged by a
// guess that is never too low, so one that the grant does not cover deserves a closer
// look, with [FindHoles], before it is refused. The monitor's mutex guards it.
type Grant struct {
	left   int64
	backed int64
	end    time.Time // zero if it has none
}

// NewGrant returns the grant of that many bytes beyond what the inode takes. used is what
// the file takes with the writes that the inode does not show yet.
func NewGrant(bytes int64, in *wire.Inode, used int64) *Grant {
	saved := in.Taken()
	g := &Grant{left: bytes - max(0, used-saved)}
	if taken := min(saved, used); taken >= in.Size {
		g.backed = min(taken, blockEnd(in.Size))
	}
	return g
}

// EndAfter makes the grant cover no growth once a grace time may have run out. 0 is never.
func (g *Grant) EndAfter(life time.Duration) {
	if life != 0 {
		g.end = time.Now().Add(life)
	}
}

// Backed returns the offset below which the file has no holes.
func (g *Grant) Backed() int64 { return g.backed }

// Charge meets a claim with bytes that it is known to be allowed.
func (g *Grant) Charge(c *Claim, bytes int64) {
	g.left -= bytes
	c.Met, c.cost, c.paidFrom = true, bytes, g
}

// Spend takes a write of the span from the grant, and reports whether it could.
func (g *Grant) Spend(c *Claim, f File, target extent.Span) bool {
	if c.Met {
		// A grant that has come since does not know of the write.
		if c.paidFrom != g {
			g.Charge(c, c.cost)
		}
		return true
	}
	growth := c.Growth(f, target, []extent.Span{extent.Between(g.backed, extent.Everything.End)})
	if growth > 0 && (growth > g.left || !g.end.IsZero() && time.Now().After(g.end)) {
		return false
	}
	g.Charge(c, growth)
	if c.List.Segments == nil && target.Start <= g.backed && !f.Inline {
		g.backed = max(g.backed, blockEnd(target.End))
	}
	return true
}

// File is what the cost of a write depends on.
type File struct {
	// Inline is set if the content is in the inode, where it stays up to InlineLimit bytes.
	Inline            bool
	InlineLimit, Size int64
}

// A Claim is one write's demand on a grant.
type Claim struct {
	// List has the pieces of the write, if it leaves gaps in its span.
	List extent.List
	// Met is set once the write has been charged, so that a retry is not charged again.
	Met bool
	// WriteThrough is set if the server may yet refuse the write, which must then not be buffered.
	WriteThrough bool

	cost     int64
	paidFrom *Grant
}

// Growth returns the bytes of disk that a write of the span takes in the holes,
// which are in order.
func (c *Claim) Growth(f File, target extent.Span, holes []extent.Span) int64 {
	if f.Inline && target.End <= f.InlineLimit {
		return max(0, target.End-f.Size)
	}
	whole := blocksIn(target, holes)
	if c.List.Segments == nil || whole == 0 {
		return whole
	}
	var sum int64
	var last extent.Span
	for segment := range c.List.Segments {
		piece := extent.Of(segment.Buf, segment.Offset)
		// Neighbours share a block.
		if last.Start <= piece.Start && piece.Start < last.End {
			piece.Start = last.End
		}
		if piece.Start < piece.End {
			last = extent.Between(segment.Offset/diskBlock*diskBlock, blockEnd(piece.End))
			if sum += blocksIn(piece, holes); sum >= whole {
				return whole
			}
		}
	}
	return sum
}

func blockEnd(off int64) int64 { return (off + diskBlock - 1) / diskBlock * diskBlock }

// blocksIn returns the bytes of the whole blocks that s touches in the holes.
func blocksIn(s extent.Span, holes []extent.Span) (bytes int64) {
	first := sort.Search(len(holes), func(i int) bool { return holes[i].End > s.Start })
	for _, hole := range holes[first:] {
		start, end := max(s.Start, hole.Start), min(s.End, hole.End)
		if start >= end {
			break
		}
		bytes += blockEnd(end) - start/diskBlock*diskBlock
	}
	return bytes
}

// FindHoles returns the parts of a span that have no data, in a file of that size. seek
// returns the next hole, or the next data, at or after off and no later than end.
func FindHoles(within extent.Span, size int64, seek func(off, end int64, hole bool) (int64, error)) (holes []extent.Span, err error) {
	off, size := within.Start, min(size, within.End)
	for off < size && len(holes) < maxHoles {
		start, err := seek(off, size, true)
		if err != nil {
			return nil, err
		}
		if off = min(start, size); off == size {
			break
		}
		end, err := seek(start, size, false)
		if err != nil {
			return nil, err
		}
		holes, off = append(holes, extent.Between(start, min(end, size))), min(end, size)
	}
	if off < within.End {
		holes = append(holes, extent.Between(off, within.End))
	}
	return holes, nil
}
