// Package diff compares the digests that two servers give of one page of an object, and says
// which bytes have to be copied. It does no I/O.
//
// A block is proven if it can be read and a write made its sum. No patch takes damaged
// bytes, and only a stale copy has its proven bytes replaced by a guess.
package diff

import (
	"slices"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/span"
)

// A Patch says how one copy of a page is repaired from another.
type Patch struct {
	// Data is to be copied, Holes to be punched, and Lost to be marked so.
	Data, Holes, Lost []*wire.Span
}

// Bytes returns how many bytes the patch changes.
func (p Patch) Bytes() (n int64) {
	for _, s := range slices.Concat(p.Data, p.Holes, p.Lost) {
		n += s.End - s.Start
	}
	return n
}

// Hopeless returns how many bytes of a page can be read in none of the copies.
func Hopeless(off int64, copies []*wire.Digest) int64 {
	left := span.Set{}.Add(span.Of(off, off+format.PageSize))
	var length int64
	for _, d := range copies {
		left, length = left.Minus(readable(off, d)), max(length, d.Length)
	}
	return Patch{Lost: left.Within(span.Of(0, length)).Wire()}.Bytes()
}

// Pull returns the patch that replaces the damaged and the guessed blocks of own by
// the proven ones of another member.
func Pull(off int64, own, from *wire.Digest) Patch {
	return patchOf(off, from, damage(own).Plus(span.FromWire(own.Guessed)).Shared(proven(off, from)))
}

// PullGuessed returns the patch that replaces the damage in own by what another member
// has only a guess for. It is the last resort, once Pull has been tried with every member.
func PullGuessed(off int64, own, from *wire.Digest) Patch {
	return patchOf(off, from, damage(own).Shared(readable(off, from)).Shared(span.FromWire(from.Guessed)))
}

// PullMatching returns the patch that replaces bad blocks of own by those of any copy,
// however outdated, that have the very sums which own's last writes made.
func PullMatching(off int64, own, from *wire.Digest) Patch {
	var same span.Set
	// The sum of a block that is partly lost says nothing of the rest.
	wanted, offered := span.FromWire(own.Bad).Minus(span.FromWire(own.Lost, own.Guessed)), proven(off, from)
	for i, sum := range own.Sums {
		if block := blockOf(off, i, own); wanted.Contains(block) && offered.Contains(block) && canonical(sum) == canonical(sumAt(from, i)) {
			same = same.Add(block)
		}
	}
	return patchOf(off, from, same)
}

// Push returns the patch that makes a copy equal to the primary's, as far as that can
// be read. A copy that is stale also loses what the primary has lost. In any other, a
// guess never replaces proven bytes.
func Push(off int64, primary, to *wire.Digest, stale bool) Patch {
	var differing span.Set
	unreadable, guessed := damage(primary), span.FromWire(primary.Guessed)
	for i, sum := range primary.Sums {
		block := blockOf(off, i, primary)
		// The sum of a block that is partly lost says nothing of the rest.
		if canonical(sum) != canonical(sumAt(to, i)) && (stale || !unreadable.Overlaps(block)) {
			differing = differing.Add(block)
		}
	}
	if !stale {
		differing = differing.Minus(guessed.Shared(proven(off, to)))
	}
	needed := differing.Plus(damage(to)).Plus(span.FromWire(to.Guessed).Minus(guessed)).Within(span.Of(0, primary.Length))
	patch := patchOf(off, primary, needed.Minus(unreadable))
	if stale {
		// Where the sums agree, the stale copy has what the primary's disk has spoiled.
		patch.Lost = unreadable.Minus(span.FromWire(primary.Bad).Minus(span.FromWire(differing.Wire(), primary.Lost))).Minus(span.FromWire(to.Lost)).Wire()
	}
	return patch
}

// blockOf returns the bytes that a copy has of a block of the page at off.
func blockOf(off int64, block int, d *wire.Digest) span.Span {
	start := off + int64(block)*format.BlockSize
	return span.Of(start, min(start+format.BlockSize, d.Length))
}

func proven(off int64, d *wire.Digest) span.Set {
	return readable(off, d).Minus(span.FromWire(d.Guessed))
}

// canonical makes a block of zeros compare equal to a hole.
func canonical(sum uint32) uint32 {
	if sum == format.SumOfZeros {
		return format.Hole
	}
	return sum
}

func sumAt(d *wire.Digest, block int) uint32 {
	if block < len(d.Sums) {
		return d.Sums[block]
	}
	return format.Hole
}

func damage(d *wire.Digest) span.Set { return span.FromWire(d.Lost, d.Bad) }

func readable(off int64, d *wire.Digest) span.Set {
	return span.Set{}.Add(span.Of(off, min(off+format.PageSize, d.Length))).Minus(damage(d))
}

// patchOf splits the bytes to copy into the source's data and its holes.
func patchOf(off int64, source *wire.Digest, needed span.Set) Patch {
	if len(needed) == 0 {
		return Patch{}
	}
	var holes span.Set
	for i, sum := range source.Sums {
		if sum == format.Hole {
			holes = holes.Add(span.Of(off+int64(i)*format.BlockSize, off+int64(i+1)*format.BlockSize))
		}
	}
	data := needed.Minus(holes)
	return Patch{Data: data.Wire(), Holes: needed.Minus(data).Wire()}
}

// Contradicts reports whether an old copy has a proven block that differs from one for
// which the live copy has only a guess.
func Contradicts(off int64, old, live *wire.Digest) bool {
	disputed := span.FromWire(live.Guessed).Shared(proven(off, old))
	for i, sum := range live.Sums {
		if disputed.Overlaps(blockOf(off, i, live)) && canonical(sum) != canonical(sumAt(old, i)) {
			return true
		}
	}
	return false
}

// SplitGuessed divides bytes of a source into those of proven blocks and those of guessed ones.
func SplitGuessed(data []*wire.Span, source *wire.Digest) (proven, guessed []*wire.Span) {
	if len(source.Guessed) == 0 {
		return data, nil
	}
	all, guesses := span.FromWire(data), span.FromWire(source.Guessed)
	return all.Minus(guesses).Wire(), all.Shared(guesses).Wire()
}
