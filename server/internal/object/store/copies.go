package store

import (
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/buffer"
	"github.com/pfs/pfs/internal/wire"
)

// PageSize is how much of an object one digest covers.
const PageSize = pageSize

// Digest describes the page of an object that starts at off, and applies no cut. It
// fails only if the store has stopped: an object that can't be read is reported as unknown.
func (s *Store) Digest(ref *wire.Object, off int64, verify bool) (*wire.Digest, error) {
	o := s.lock(keyOf(ref))
	defer o.unlock()
	if err := s.Err(); err != nil {
		return nil, err
	}
	d, err := o.digest(off, verify)
	if err != nil {
		if d = (&wire.Digest{Unknown: err.Error(), BadHeader: o.badHeader}); o.stranded {
			// Reads have taken it for no object, so it is only as long as the metadata says.
			d.BadHeader = &wire.BadHeader{}
		}
	}
	if err := s.Err(); err != nil {
		return nil, err
	}
	return d, nil
}

// loadKnown is load for a caller that must not take a stranded data file for no object.
func (o *object) loadKnown() error {
	if err := o.load(); err != nil || !o.stranded {
		return err
	}
	return wire.Errorf(syscall.EIO, "%v has data but no header", o.key)
}

func (o *object) digest(off int64, verify bool) (*wire.Digest, error) {
	if err := o.loadKnown(); err != nil || !o.exists() {
		return &wire.Digest{}, err
	}
	whole := span{off, off + pageSize}
	err := o.mutate(func() error { return o.resolve(whole) })
	if err != nil {
		return nil, err
	}
	stored := whole.intersect(span{0, o.length})
	d := &wire.Digest{
		Exists: true, Generation: o.generation, Length: o.length, Used: o.used,
		Lost: o.lost.within(stored).wire(), Interrupted: o.interrupted,
	}
	if after := o.lost.within(span{whole.hi, everything.hi}); len(after) > 0 && after[0].lo == whole.hi {
		d.LostUntil = after[0].hi
	}
	if d.Next, err = o.nextPage(whole.hi); err != nil || stored.empty() {
		return d, err
	}
	p, err := o.page(off)
	if err != nil {
		return nil, err
	}
	d.Sums, d.Guessed = slices.Clone(p.sums[:roundUp(stored.len(), blockSize)/blockSize]), p.guessed.within(stored).wire()
	if verify {
		d.Bad = o.badBlocks(stored).wire()
	}
	return d, nil
}

// nextPage returns the first page from off that may hold data or lost bytes.
func (o *object) nextPage(off int64) (int64, error) {
	if off >= o.length {
		return off, nil
	}
	next, err := o.nextEntry(off)
	if err != nil {
		return 0, err
	}
	// Entries that were wiped must not make data pass for a hole.
	data, err := o.data.NextData(off)
	next = min(next, data)
	for _, set := range []spans{o.lost, o.doubtful} {
		if i := set.after(off); i < len(set) {
			next = min(next, set[i].lo)
		}
	}
	return max(off, roundDown(next, pageSize)), err
}

// badBlocks returns the bytes of one page that can't be read or fail their sums.
func (o *object) badBlocks(stored span) (bad spans) {
	scratch := buffer.Get(pageSize)
	defer scratch.Free()
	var all blockSet
	for i := range all {
		all[i] = true
	}
	note := func(off int64) error {
		o.logDamage("wrong checksum", off)
		bad = bad.add(stored.intersect(span{off, off + blockSize}))
		return nil
	}
	blocks := stored.widen(blockSize)
	if o.fetch(image{blocks, scratch.Bytes[:blocks.len()]}, &all, note) == nil {
		return bad
	}
	for off := blocks.lo; off < blocks.hi; off += blockSize {
		if block := (span{off, off + blockSize}); o.fetch(image{block, scratch.Bytes[:blockSize]}, &all, note) != nil {
			bad = bad.add(stored.intersect(block))
		}
	}
	return bad
}

// Shape makes an object with ref's generation and a length, and marks bytes as lost.
// What it adds is otherwise a hole. It is for copying from another server: see
// Request.Mending. It refuses an object that is unknown, which must be quarantined first.
func (s *Store) Shape(ref *wire.Object, length int64, lost []*wire.Span) error {
	o := s.lock(keyOf(ref))
	defer o.unlock()
	if err := s.Err(); err != nil {
		return err
	}
	if err := o.loadKnown(); err != nil {
		return err
	}
	return o.mutate(func() error { return o.shape(ref.Generation, length, spansOf(lost)) })
}

func (o *object) shape(generation uint64, length int64, lost spans) error {
	if !o.exists() {
		o.generation = generation
	}
	if err := o.create(); err != nil {
		return err
	}
	dataSize, err := o.extendData(length)
	if err != nil {
		return err
	}
	shrinks := length < o.length
	if shrinks {
		if err := o.cut(length, dataSize); err != nil {
			return err
		}
	}
	if err := o.markLost(lost); err != nil {
		return err
	}
	o.generation, o.length, o.sparseEnd = generation, length, min(o.sparseEnd, length)
	if shrinks {
		return o.commit()
	}
	return o.writeHeader()
}

func spansOf(lists ...[]*wire.Span) (set spans) {
	for _, s := range slices.Concat(lists...) {
		set = set.add(span{s.Start, s.End})
	}
	return set
}

func (set spans) wire() (list []*wire.Span) {
	for _, s := range set {
		list = append(list, &wire.Span{Start: s.lo, End: s.hi})
	}
	return list
}
