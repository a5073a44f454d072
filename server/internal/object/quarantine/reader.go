package quarantine

import (
	"math"
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/blocksum"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/span"
	"github.com/pfs/pfs/server/internal/object/store/blockfile"
	"github.com/pfs/pfs/server/internal/object/store/volume"
	"github.com/pfs/pfs/server/internal/object/store/watchdog"
)

// A Reader reads a quarantined object, and changes nothing.
type Reader struct {
	Entry
	// Either file is nil if it is missing or can't be opened.
	data, sums disk.File
	dataSize   int64
	// Below holesUntil, a block with no entry and no data is known to be a hole.
	holesUntil int64
	lost       span.Set
}

// Open returns a reader, which the caller must close. It fails with ENOENT if there is no such version.
func (q *Area) Open(v Version) (*Reader, error) {
	d := q.volume.Disk()
	if there, err := q.volume.AnyExists(v.file(), format.Suffixes...); !there && err == nil {
		return nil, wire.Errorf(syscall.ENOENT, "version %d of %v is not in the quarantine", v.Number, v.key())
	}
	r := &Reader{Entry: Entry{Version: v, Bytes: q.used(v), Headerless: true}}
	held, err := q.volume.AnyExists(v.file(), heldSuffix)
	r.Held = held || err != nil
	var h format.Header
	if r.data, err = d.Open(v.file()); err == nil {
		r.dataSize, _, err = r.data.Stat()
	}
	if err = ignoreDamage(err); err == nil {
		r.sums, err = d.Open(v.file() + format.SumsSuffix)
	}
	if b := make([]byte, disk.Sector); r.sums != nil && r.sums.ReadAt(b, 0) == nil {
		var ok bool
		h, ok = format.DecodeQuarantined(b, v.key())
		r.Headerless = !ok
	}
	if err = ignoreDamage(err); err != nil {
		r.Close()
		return nil, err
	}
	r.Generation, r.Length, r.holesUntil = h.Generation, h.Length, min(h.Synced, r.dataSize)
	if r.Headerless {
		r.Length = r.dataSize
	}
	if h.HasLost || r.Headerless {
		r.readLost(d)
	}
	return r, nil
}

// ignoreDamage passes only the errors that say nothing about the file, such as a lack of descriptors.
func ignoreDamage(err error) error {
	if watchdog.IsFault(err) {
		return nil
	}
	return volume.IgnoreMissing(err)
}

func (r *Reader) readLost(d disk.Disk) {
	f, err := d.Open(r.file() + format.LostSuffix)
	if err != nil && r.Headerless && volume.IgnoreMissing(err) == nil {
		return
	}
	ok := false
	if err == nil {
		r.lost, ok, _ = format.ReadLost(f)
		_ = f.Close()
	}
	if !ok {
		r.lost = span.Set{}.Add(span.Of(0, r.Length))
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
// have no checksum that confirms them. Without a header, holes are among those.
func (r *Reader) Read(off int64, out []byte) (n int, unproven []*wire.Span, err error) {
	if off < 0 {
		return 0, nil, wire.Errorf(syscall.EINVAL, "offset %d is negative", off)
	}
	if off >= r.Length {
		return 0, nil, nil
	}
	want := span.Of(off, off+min(int64(len(out)), r.Length-off))
	bad := r.lost.Within(want)
	for rest := want; !rest.Empty(); {
		part := rest.Intersect(span.Of(rest.Lo, rest.Lo+1).Widen(format.PageSize))
		blocks := part.Widen(format.BlockSize)
		m := blockfile.ImageOf(blocks, make([]byte, blocks.Len()))
		for _, s := range r.fetch(m).Within(part) {
			bad = bad.Add(s)
		}
		copy(out[part.Lo-off:], m.At(part))
		rest.Lo = part.Hi
	}
	return int(want.Len()), bad.Wire(), nil
}

// fetch reads some blocks, and returns those that their entries don't prove.
func (r *Reader) fetch(m blockfile.Image) (bad span.Set) {
	entries := make([]byte, m.Len()/format.BlockSize*format.EntrySize)
	if failed := readOrClear(r.data, m.Bytes, m.Lo); readOrClear(r.sums, entries, format.EntryOffset(m.Lo)) || failed {
		if m.Len() == format.BlockSize {
			return span.Set{m.Span}
		}
		// One bad sector must not cost its neighbors.
		for off := m.Lo; off < m.Hi; off += format.BlockSize {
			if block := span.Of(off, off+format.BlockSize); r.fetch(m.Part(block)) != nil {
				bad = bad.Add(block)
			}
		}
		return bad
	}
	for off := m.Lo; off < m.Hi; off, entries = off+format.BlockSize, entries[format.EntrySize:] {
		sum, previous := format.DecodeEntry(entries)
		proven := blocksum.Matches(m.Block(off), sum) || previous != format.Hole && blocksum.Matches(m.Block(off), previous)
		if !proven || sum == format.Hole && min(off+format.BlockSize, r.Length) > r.holesUntil {
			bad = bad.Add(span.Of(off, off+format.BlockSize))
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
	entry, sumsErr := format.NextEntry(r.sums, off)
	if dataErr != nil || sumsErr != nil {
		return off
	}
	found := []int64{data, entry, r.holesUntil}
	if lost := r.lost.Within(span.Of(off, math.MaxInt64)); len(lost) > 0 {
		found = append(found, lost[0].Lo)
	}
	return max(off, slices.Min(found))
}
