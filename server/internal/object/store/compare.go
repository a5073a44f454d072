package store

import (
	"slices"

	"github.com/pfs/pfs/internal/blocksum"
	"github.com/pfs/pfs/internal/wire"
)

// A Patch says how one copy of a page is mended from another.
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
	left := spans{}.add(span{off, off + pageSize})
	var length int64
	for _, d := range copies {
		left, length = left.minus(readable(off, d)), max(length, d.Length)
	}
	return Patch{Lost: left.within(span{0, length}).wire()}.Bytes()
}

// Pull returns the patch that replaces the damaged and the guessed blocks of own by
// the proven ones of another member.
func Pull(off int64, own, from *wire.Digest) Patch {
	return patchOf(off, from, damage(own).plus(spansOf(own.Guessed)).shared(proven(off, from)))
}

// PullGuessed returns the patch that replaces the damage in own by what another member
// has only a guess for. It is the last resort, once Pull has been tried with every member.
func PullGuessed(off int64, own, from *wire.Digest) Patch {
	return patchOf(off, from, damage(own).shared(readable(off, from)).shared(spansOf(from.Guessed)))
}

// PullMatching returns the patch that replaces bad blocks of own by those of any copy,
// however outdated, that have the very sums which own's last writes made.
func PullMatching(off int64, own, from *wire.Digest) Patch {
	var same spans
	// The sum of a block that is partly lost says nothing of the rest.
	wanted, offered := spansOf(own.Bad).minus(spansOf(own.Lost, own.Guessed)), proven(off, from)
	for i, sum := range own.Sums {
		if block := blockOf(off, i, own); wanted.contains(block) && offered.contains(block) && canonical(sum) == canonical(sumAt(from, i)) {
			same = same.add(block)
		}
	}
	return patchOf(off, from, same)
}

// Push returns the patch that makes a copy equal to the primary's, as far as that can
// be read. A copy that is stale also loses what the primary has lost. In any other, a
// guess never replaces proven bytes.
func Push(off int64, primary, to *wire.Digest, stale bool) Patch {
	var differing spans
	unreadable, guessed := damage(primary), spansOf(primary.Guessed)
	for i, sum := range primary.Sums {
		block := blockOf(off, i, primary)
		// The sum of a block that is partly lost says nothing of the rest.
		if canonical(sum) != canonical(sumAt(to, i)) && (stale || !unreadable.overlaps(block)) {
			differing = differing.add(block)
		}
	}
	if !stale {
		differing = differing.minus(guessed.shared(proven(off, to)))
	}
	needed := differing.plus(damage(to)).plus(spansOf(to.Guessed).minus(guessed)).within(span{0, primary.Length})
	patch := patchOf(off, primary, needed.minus(unreadable))
	if stale {
		// Where the sums agree, the stale copy has what the primary's disk has spoiled.
		patch.Lost = unreadable.minus(spansOf(primary.Bad).minus(spansOf(differing.wire(), primary.Lost))).minus(spansOf(to.Lost)).wire()
	}
	return patch
}

// blockOf returns the bytes that a copy has of a block of the page at off.
func blockOf(off int64, block int, d *wire.Digest) span {
	start := off + int64(block)*blockSize
	return span{start, min(start+blockSize, d.Length)}
}

func proven(off int64, d *wire.Digest) spans { return readable(off, d).minus(spansOf(d.Guessed)) }

var sumOfZeros = blocksum.Of(nil)

// canonical makes a block of zeros compare equal to a hole.
func canonical(sum uint32) uint32 {
	if sum == sumOfZeros {
		return hole
	}
	return sum
}

func sumAt(d *wire.Digest, block int) uint32 {
	if block < len(d.Sums) {
		return d.Sums[block]
	}
	return hole
}

func damage(d *wire.Digest) spans { return spansOf(d.Lost, d.Bad) }

func readable(off int64, d *wire.Digest) spans {
	return spans{}.add(span{off, min(off+pageSize, d.Length)}).minus(damage(d))
}

// patchOf splits the bytes to copy into the source's data and its holes.
func patchOf(off int64, source *wire.Digest, needed spans) Patch {
	if len(needed) == 0 {
		return Patch{}
	}
	var holes spans
	for i, sum := range source.Sums {
		if sum == hole {
			holes = holes.add(span{off + int64(i)*blockSize, off + int64(i+1)*blockSize})
		}
	}
	data := needed.minus(holes)
	return Patch{Data: data.wire(), Holes: needed.minus(data).wire()}
}

// Contradicts reports whether an old copy has a proven block that differs from one for
// which the live copy has only a guess.
func Contradicts(off int64, old, live *wire.Digest) bool {
	disputed := spansOf(live.Guessed).shared(proven(off, old))
	for i, sum := range live.Sums {
		if disputed.overlaps(blockOf(off, i, live)) && canonical(sum) != canonical(sumAt(old, i)) {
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
	all, guesses := spansOf(data), spansOf(source.Guessed)
	return all.minus(guesses).wire(), all.shared(guesses).wire()
}
