package store

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/pfs/pfs/internal/buffer"
	"github.com/pfs/pfs/internal/wire"
)

// PageSize is how much of an object one digest covers.
const PageSize = pageSize

// A Name is an object within its group.
type Name struct {
	Ino   uint64
	Index uint32
}

// Compare orders names by inode, then index.
func (n Name) Compare(other Name) int {
	return cmp.Or(cmp.Compare(n.Ino, other.Ino), cmp.Compare(n.Index, other.Index))
}

// List returns, in order, the objects of a group that have any file.
func (s *Store) List(group uint32) ([]Name, error) {
	files, err := s.disk.List(groupDir(group))
	if err != nil {
		return nil, ignoreMissing(err)
	}
	var names []Name
	for _, file := range files {
		ino, rest, _ := strings.Cut(file, ".")
		index, _, _ := strings.Cut(rest, ".")
		i, badIno := strconv.ParseUint(ino, 16, 64)
		x, badIndex := strconv.ParseUint(index, 10, 32)
		if badIno == nil && badIndex == nil {
			names = append(names, Name{i, uint32(x)})
		}
	}
	slices.SortFunc(names, Name.Compare)
	return slices.Compact(names), nil
}

// Used returns the bytes of disk that the data of a group's objects takes.
func (s *Store) Used(group uint32) (total int64, err error) {
	names, err := s.List(group)
	for _, name := range names {
		if f, err := s.disk.Open(key{name.Ino, name.Index, group}.name()); err == nil {
			// One that was deleted meanwhile takes none.
			_, used, _ := f.Stat()
			total += used
			_ = f.Close()
		}
	}
	return total, err
}

// Digest describes the page of an object that starts at off, and applies no
// cut. An object without a readable header counts as missing.
func (s *Store) Digest(ref *wire.Object, off int64, verify bool) (*wire.Digest, error) {
	o := s.lock(keyOf(ref))
	defer o.unlock()
	err := cmp.Or(s.Err(), o.load())
	if _, headless := errors.AsType[headerError](err); headless || err == nil && !o.exists() {
		return &wire.Digest{}, nil
	}
	whole := span{off, off + pageSize}
	if err == nil {
		err = o.mutate(func() error { return o.resolve(whole) })
	}
	if err != nil {
		return nil, err
	}
	stored := whole.intersect(span{0, o.length})
	d := &wire.Digest{Exists: true, Generation: o.generation, Length: o.length, Used: o.used, Lost: o.lost.within(stored).wire()}
	if d.Next, err = o.nextPage(whole.hi); err != nil || stored.empty() {
		return d, err
	}
	sums, err := o.page(off)
	if err != nil {
		return nil, err
	}
	d.Sums = slices.Clone(sums[:roundUp(stored.len(), blockSize)/blockSize])
	if verify {
		d.Bad = o.badBlocks(stored).wire()
	}
	return d, nil
}

// nextPage returns the first page from off that may hold data or lost bytes.
func (o *object) nextPage(off int64) (int64, error) {
	if off >= o.length || o.doubtful.overlaps(span{off, everything.hi}) {
		return off, nil
	}
	next, err := o.nextEntry(off)
	if lost := o.lost.within(span{off, everything.hi}); len(lost) > 0 {
		next = min(next, lost[0].lo)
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

// Shape makes an object with ref's generation and a length, and marks bytes as
// lost. What it adds is otherwise a hole. It is for copying from another server.
func (s *Store) Shape(ref *wire.Object, length int64, lost []*wire.Span) error {
	o := s.lock(keyOf(ref))
	err := cmp.Or(s.Err(), o.load())
	if _, headless := errors.AsType[headerError](err); headless {
		o.unlock()
		if err := s.Delete([]*wire.Object{ref})[0]; err != nil {
			return err
		}
		return s.Shape(ref, length, lost)
	}
	defer o.unlock()
	if err != nil {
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
	if err := o.lose(lost); err != nil {
		return err
	}
	o.generation, o.length = generation, length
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
