package store

import (
	"math"
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/blocksum"
	"github.com/pfs/pfs/internal/disk"
	"github.com/pfs/pfs/internal/wire"
)

// A Reader reads a quarantined object, and changes nothing.
type Reader struct {
	Quarantined
	// Either file is nil if it is missing or can't be opened.
	data, sums disk.File
	dataSize   int64
	// Below holesUntil, a block with no entry and no data is known to be a hole.
	holesUntil int64
	lost       spans
}

// Open returns a reader, which the caller must close. It fails with ENOENT if there is no such version.
func (q *Quarantine) Open(v Version) (*Reader, error) {
	d := q.store.disk
	if there, err := q.anyExists(v.file(), suffixes...); !there && err == nil {
		return nil, wire.Errorf(syscall.ENOENT, "version %d of %v is not in the quarantine", v.Number, v.key())
	}
	r := &Reader{Quarantined: Quarantined{Version: v, Bytes: q.used(v), Headerless: true}}
	held, err := q.anyExists(v.file(), heldSuffix)
	r.Held = held || err != nil
	var h header
	if r.data, err = d.Open(v.file()); err == nil {
		r.dataSize, _, err = r.data.Stat()
	}
	if err = ignoreDamage(err); err == nil {
		r.sums, err = d.Open(v.file() + sumsSuffix)
	}
	if b := make([]byte, disk.Sector); r.sums != nil && r.sums.ReadAt(b, 0) == nil {
		if string(b[:4]) == withdrawnMagic {
			copy(b, headerMagic)
		}
		var ok bool
		h, ok = decodeHeader(b, v.key())
		r.Headerless = !ok
	}
	if err = ignoreDamage(err); err != nil {
		r.Close()
		return nil, err
	}
	r.Generation, r.Length, r.holesUntil = h.generation, h.length, min(h.synced, r.dataSize)
	if r.Headerless {
		r.Length = r.dataSize
	}
	if h.hasLost || r.Headerless {
		r.readLost(d)
	}
	return r, nil
}

// ignoreDamage passes only the errors that say nothing about the file, such as a lack of descriptors.
func ignoreDamage(err error) error {
	if DiskFault(err) {
		return nil
	}
	return ignoreMissing(err)
}

func (r *Reader) readLost(d disk.Disk) {
	f, err := d.Open(r.file() + lostSuffix)
	if err != nil && r.Headerless && ignoreMissing(err) == nil {
		return
	}
	ok := false
	if err == nil {
		r.lost, ok, _ = readLostFile(f)
		_ = f.Close()
	}
	if !ok {
		r.lost = spans{}.add(span{0, r.Length})
	}
}

// Close may be called once.
func (r *Reader) Close() {
	for _, f := range []disk.File{r.data, r.sums} {
		if f != nil {
			_ = f.Close() // nothing was written
		}
	}
}

// Read copies to out what the disk holds from off up to the object's length, and returns
// how much that is. unproven lists the bytes among them that are lost, can't be read or
// have no checksum to vouch for them. Without a header, holes are among those.
func (r *Reader) Read(off int64, out []byte) (n int, unproven []*wire.Span, err error) {
	if off < 0 {
		return 0, nil, wire.Errorf(syscall.EINVAL, "offset %d is negative", off)
	}
	if off >= r.Length {
		return 0, nil, nil
	}
	want := span{off, off + min(int64(len(out)), r.Length-off)}
	bad := r.lost.within(want)
	for rest := want; !rest.empty(); {
		part := rest.intersect(span{rest.lo, rest.lo + 1}.widen(pageSize))
		blocks := part.widen(blockSize)
		m := image{blocks, make([]byte, blocks.len())}
		for _, s := range r.fetch(m).within(part) {
			bad = bad.add(s)
		}
		copy(out[part.lo-off:], m.at(part))
		rest.lo = part.hi
	}
	return int(want.len()), bad.wire(), nil
}

// fetch reads some blocks, and returns those that their entries don't prove.
func (r *Reader) fetch(m image) (bad spans) {
	entries := make([]byte, m.len()/blockSize*entrySize)
	if failed := readOrClear(r.data, m.bytes, m.lo); readOrClear(r.sums, entries, entryOffset(m.lo)) || failed {
		if m.len() == blockSize {
			return spans{m.span}
		}
		// One bad sector must not cost its neighbors.
		for off := m.lo; off < m.hi; off += blockSize {
			if block := (span{off, off + blockSize}); r.fetch(image{block, m.at(block)}) != nil {
				bad = bad.add(block)
			}
		}
		return bad
	}
	for off := m.lo; off < m.hi; off, entries = off+blockSize, entries[entrySize:] {
		sum, previous := decodeEntry(entries)
		proven := blocksum.Matches(m.block(off), sum) || previous != hole && blocksum.Matches(m.block(off), previous)
		if !proven || sum == hole && min(off+blockSize, r.Length) > r.holesUntil {
			bad = bad.add(span{off, off + blockSize})
		}
	}
	return bad
}

func readOrClear(f disk.File, p []byte, off int64) (failed bool) {
	if failed = f == nil || f.ReadAt(p, off) != nil; failed {
		clear(p)
	}
	return failed
}

// NextData returns the first offset from off at which Read may give anything but
// a proven hole, or else the length.
func (r *Reader) NextData(off int64) int64 {
	if r.data == nil || r.sums == nil || off < 0 || off >= r.holesUntil {
		return min(off, r.Length)
	}
	data, dataErr := r.data.NextData(off)
	entry, sumsErr := nextEntry(r.sums, off)
	if dataErr != nil || sumsErr != nil {
		return off
	}
	found := []int64{data, entry, r.holesUntil}
	if lost := r.lost.within(span{off, math.MaxInt64}); len(lost) > 0 {
		found = append(found, lost[0].lo)
	}
	return max(off, slices.Min(found))
}
