package replication

import (
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/diff"
	"github.com/pfs/pfs/server/internal/object/format"
)

// A Copy is what is known of one server's copy of a page.
//
// If only this page can't be digested, the digest is unknown and yet says that the
// object exists. It then has the generation and the length, and the page counts as lost.
type Copy struct {
	*wire.Digest
	Server  uint32
	Joining bool
	// Former says how current a joiner's copy is, and may be nil.
	Former *wire.Former
	// Rebuilt means that the copy has been emptied, and so holds nothing of its own.
	Rebuilt bool
	// Verified means that the digest comes from reading the data.
	Verified bool
	// Pulled and Pushed mean that the copy has given, or got, its patch for this page.
	Pulled, Pushed bool
}

func (c *Copy) unknown() bool { return c.Unknown != "" }

func (c *Copy) missing() bool { return !c.Exists && !c.unknown() }

// blank reports whether the copy has nothing but lost bytes from the page at off to its end.
func (c *Copy) blank(off int64) bool {
	if c.Length <= off {
		return c.Length == 0
	}
	return !readable(off, c.Digest) && (c.Length <= off+format.PageSize || c.LostUntil >= c.Length)
}

// inPage returns how many bytes an object of that length has in the page at off.
func inPage(off, length int64) int64 { return min(max(length-off, 0), format.PageSize) }

// readable reports whether any byte of the page can be read.
func readable(off int64, d *wire.Digest) bool {
	return diff.Hopeless(off, []*wire.Digest{d}) < inPage(off, d.Length)
}

// upTo returns the blocks of a digest as if the object ended at length.
func upTo(d *wire.Digest, length int64) *wire.Digest {
	return &wire.Digest{Length: min(d.Length, length), Sums: d.Sums, Lost: d.Lost, Bad: d.Bad, Guessed: d.Guessed}
}

// from returns the bytes from start to end, if there are any.
func from(start, end int64) []*wire.Span {
	if start >= end {
		return nil
	}
	return []*wire.Span{{Start: start, End: end}}
}

func live(owner *wire.Owner) bool { return owner.GetOwnership() == wire.Ownership_OWNERSHIP_LIVE }

func gone(owner *wire.Owner) bool { return owner.GetOwnership() == wire.Ownership_OWNERSHIP_GONE }

// current returns how many of an old copy's first bytes are those that the file has
// now. It reports false if the copy may have missed a write.
func current(d *wire.Digest, former *wire.Former, owner *wire.Owner) (int64, bool) {
	switch o := owner.GetObject(); {
	case !d.Exists || !live(owner) || !former.Covers(owner.Written, d.Interrupted) || d.Generation > o.GetGeneration():
		return 0, false
	case d.Generation < o.GetGeneration():
		// It has missed a cut, which left the end as far as the object was written.
		return min(d.Length, o.GetEnd()), true
	}
	return d.Length, true
}
