package blockfile

import (
	"github.com/pfs/pfs/internal/rpc/buffer"
	"github.com/pfs/pfs/internal/wire/blocksum"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/span"
)

// ChooseSums settles the entries of some blocks of one page on whichever of their two sums
// is right, after the process has died. A block that matches neither stays bad. A guess has no
// second sum, and is made again.
func (f *File) ChooseSums(blocks span.Span) error {
	block := make([]byte, format.BlockSize)
	return f.RewriteEntries(blocks, func(off int64, sum, previous uint32) (uint32, bool, error) {
		if sum == previous {
			return sum, false, nil
		}
		err := f.Data.ReadAt(block, off)
		switch guessed := format.IsGuess(sum, previous); {
		case blocksum.Matches(block, sum):
			return sum, guessed, err
		case guessed:
			return blocksum.Of(block), true, err
		case blocksum.Matches(block, previous):
			return previous, false, err
		}
		return sum, false, err
	})
}

// Verify compares some blocks of one page with their entries after a power cut, when either
// may be the older. A block that matches neither sum is lost if it was a hole, and is given
// to lose. Any other gets a guess: the sum of what it holds.
func (f *File) Verify(blocks span.Span, length int64, lose func(span.Set) error) error {
	// Once they have been read, some filesystems count reserved blocks as data.
	stored, err := DataIn(f.Data, blocks)
	if err != nil {
		return err
	}
	scratch := buffer.Get(int(blocks.Len()))
	defer scratch.Free()
	m := Image{blocks, scratch.Bytes}
	if err := f.Data.ReadAt(m.Bytes, m.Lo); err != nil {
		return err
	}
	// The losses must be durable before the entries that show them are settled.
	var lost span.Set
	entries, err := f.ReadEntries(blocks)
	if err != nil {
		return err
	}
	for off := blocks.Lo; off < blocks.Hi; off, entries = off+format.BlockSize, entries[format.EntrySize:] {
		sum, previous := format.DecodeEntry(entries)
		block := span.Of(off, min(off+format.BlockSize, length))
		// A settled entry over a hole is what a punch leaves, but an unsettled one shows a write.
		written := sum != previous && !format.IsGuess(sum, previous)
		wasHole := previous == format.Hole || written && previous != format.SumOfZeros && !stored.Overlaps(block)
		if wasHole && !blocksum.Matches(m.Block(off), sum) {
			lost = lost.Add(block)
		}
	}
	if err := lose(lost); err != nil {
		return err
	}
	return f.RewriteEntries(blocks, func(off int64, sum, previous uint32) (uint32, bool, error) {
		switch block, guessed := m.Block(off), format.IsGuess(sum, previous); {
		case blocksum.Matches(block, sum):
			return sum, guessed, nil
		case !guessed && blocksum.Matches(block, previous):
			return previous, false, nil
		default:
			return blocksum.Of(block), true, nil
		}
	})
}

// DropTorn looks at some blocks of one page of a layer after a power cut. One that was being written
// for the first time, and has not arrived whole, becomes a hole again. Any other that matches neither
// of its sums is given to lose.
func (f *File) DropTorn(blocks span.Span, lose func(span.Set) error) error {
	if blocks.Empty() {
		return nil
	}
	scratch := buffer.Get(int(blocks.Len()))
	defer scratch.Free()
	m := Image{blocks, scratch.Bytes}
	if err := f.Data.ReadAt(m.Bytes, m.Lo); err != nil {
		return err
	}
	var lost span.Set
	err := f.RewriteEntries(blocks, func(off int64, sum, previous uint32) (uint32, bool, error) {
		switch block, guessed := m.Block(off), format.IsGuess(sum, previous); {
		case blocksum.Matches(block, sum):
			return sum, guessed, nil
		case previous == format.Hole:
			return format.Hole, false, f.Data.Punch(off, format.BlockSize)
		case !guessed && blocksum.Matches(block, previous):
			return previous, false, nil
		default:
			lost = lost.Add(span.Of(off, off+format.BlockSize))
			return sum, guessed, nil
		}
	})
	if err != nil {
		return err
	}
	return lose(lost)
}
