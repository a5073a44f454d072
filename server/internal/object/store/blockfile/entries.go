package blockfile

import (
	"slices"

	"github.com/pfs/pfs/internal/rpc/buffer"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/span"
)

// A Page holds the sums of the blocks of one page. Only its file may change it.
type Page struct {
	Sums [format.PageBlocks]uint32
	// Guessed has the blocks whose sums no write made.
	Guessed span.Set
}

// Guesses reports whether the sum of the block at off is a guess.
func (p *Page) Guesses(off int64) bool {
	return len(p.Guessed) > 0 && p.Guessed.Overlaps(span.Of(off, off+1))
}

// Page returns the sums of the page that holds off.
func (f *File) Page(off, length int64) (*Page, error) {
	k := pageKey{f.owner, span.RoundDown(off, format.PageSize)}
	if p, ok := f.cache.pages.Get(k); ok {
		return p, nil
	}
	p := new(Page)
	if blocks := min(format.PageBlocks, (span.RoundUp(length, format.BlockSize)-k.start)/format.BlockSize); blocks > 0 {
		entries := buffer.Get(int(blocks) * format.EntrySize)
		defer entries.Free()
		if err := f.Sums.ReadAt(entries.Bytes, format.EntryOffset(k.start)); err != nil {
			return nil, err
		}
		for i := range blocks {
			sum, previous := format.DecodeEntry(entries.Bytes[i*format.EntrySize:])
			if p.Sums[i] = sum; format.IsGuess(sum, previous) {
				p.Guessed = p.Guessed.Add(span.Of(k.start+i*format.BlockSize, k.start+(i+1)*format.BlockSize))
			}
		}
	}
	f.cache.pages.Add(k, p)
	return p, nil
}

// Announce stores the sums that some blocks of the page p are about to have. It must come
// before the change to their data. guessed has the blocks whose new sums are guesses.
// With keepPrevious, a block whose sum stays the same goes on showing that it is not settled.
func (f *File) Announce(p *Page, blocks span.Span, sums []uint32, guessed span.Set, keepPrevious bool) (err error) {
	old := p.Sums[Slot(blocks.Lo):][:len(sums)]
	var stored []byte
	if keepPrevious && slices.ContainsFunc(old, func(sum uint32) bool { return sum != format.Hole }) {
		if stored, err = f.ReadEntries(blocks); err != nil {
			return err
		}
	}
	entries := buffer.Get(len(sums) * format.EntrySize)
	defer entries.Free()
	b := entries.Bytes[:0]
	for i, sum := range sums {
		previous := old[i]
		if stored != nil && sum == previous {
			_, previous = format.DecodeEntry(stored[i*format.EntrySize:])
		}
		if off := blocks.Lo + int64(i)*format.BlockSize; p.Guesses(off) || len(guessed) > 0 && guessed.Overlaps(span.Of(off, off+1)) {
			// If a guess became the previous sum, recovery would take it for one that a write made.
			previous = ^sum
		}
		b = format.AppendEntry(b, sum, previous)
	}
	if err := f.Sums.WriteAt(b, format.EntryOffset(blocks.Lo)); err != nil {
		return err
	}
	copy(old, sums)
	if len(p.Guessed)+len(guessed) > 0 {
		p.Guessed = p.Guessed.Minus(span.Set{blocks}).Plus(guessed.Within(blocks))
	}

	start := span.RoundDown(blocks.Lo, format.PageSize)
	if earlier, ok := f.unsettled[start]; ok {
		blocks = span.Of(min(blocks.Lo, earlier.Lo), max(blocks.Hi, earlier.Hi))
	} else if f.unsettled == nil {
		f.unsettled = map[int64]span.Span{}
	}
	f.unsettled[start] = blocks
	return nil
}

// Settle makes the stored entries forget their previous sums. The data must be durable.
func (f *File) Settle(length int64) error {
	entries := buffer.Get(format.PageBlocks * format.EntrySize)
	defer entries.Free()
	for _, blocks := range f.unsettled {
		p, err := f.Page(blocks.Lo, length)
		if err != nil {
			return err
		}
		b := entries.Bytes[:0]
		for off := blocks.Lo; off < blocks.Hi; off += format.BlockSize {
			sum := p.Sums[Slot(off)]
			b = format.AppendEntry(b, sum, format.Settled(sum, p.Guesses(off)))
		}
		if err := f.Sums.WriteAt(b, format.EntryOffset(blocks.Lo)); err != nil {
			return err
		}
	}
	f.unsettled = nil
	return nil
}

// RewriteEntries settles the entries of some blocks of one page on the sums that
// choose returns. It writes only those that change, and so rarely needs disk.
func (f *File) RewriteEntries(blocks span.Span, choose func(off int64, sum, previous uint32) (chosen uint32, guessed bool, err error)) error {
	entries, err := f.ReadEntries(blocks)
	if err != nil {
		return err
	}
	first, end := len(entries), 0
	for i := 0; i < len(entries); i += format.EntrySize {
		sum, previous := format.DecodeEntry(entries[i:])
		chosen, guessed, err := choose(blocks.Lo+int64(i)/format.EntrySize*format.BlockSize, sum, previous)
		if err != nil {
			return err
		}
		if chosen != sum || format.Settled(chosen, guessed) != previous {
			format.AppendEntry(entries[:i], chosen, format.Settled(chosen, guessed))
			first, end = min(first, i), i+format.EntrySize
		}
	}
	if end == 0 {
		return nil
	}
	f.forgetPages()
	return f.Sums.WriteAt(entries[first:end], format.EntryOffset(blocks.Lo)+int64(first))
}

// ReadEntries returns the stored entries of some blocks.
func (f *File) ReadEntries(blocks span.Span) ([]byte, error) {
	entries := make([]byte, blocks.Len()/format.BlockSize*format.EntrySize)
	return entries, f.Sums.ReadAt(entries, format.EntryOffset(blocks.Lo))
}

// TailSum adds up the fingerprints of some blocks.
func (f *File) TailSum(tail span.Span, length int64) (sum uint64, _ error) {
	err := EachPage(tail, f.NextEntry, func(blocks span.Span) error {
		p, err := f.Page(blocks.Lo, length)
		for off := blocks.Lo; off < blocks.Hi && err == nil; off += format.BlockSize {
			sum += format.Fingerprint(off, p.Sums[Slot(off)])
		}
		return err
	})
	return sum, err
}
