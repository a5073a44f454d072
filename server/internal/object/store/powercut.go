package store

import (
	"bytes"

	"github.com/pfs/pfs/internal/rpc/buffer"
	"github.com/pfs/pfs/internal/wire/blocksum"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/span"
	"github.com/pfs/pfs/server/internal/object/store/blockfile"
)

// maxTailLosses bounds the lost ranges that one power cut adds. The rest are joined.
const maxTailLosses = 4 << 10

// A tailScan is what the sums prove about an object's tail after a power cut.
type tailScan struct {
	o *object
	// believe is false if the kernel may still show writes that it has dropped.
	believe bool
	// sum is the tail sum of the stored entries. earlier is what it was before the
	// latest write to the last block, which the header may be older than.
	sum, earlier uint64
	// broken has the blocks that don't match their sums, and behind those of them
	// that match their previous ones.
	broken, behind span.Set
	// written has bytes that a write must have stored, since neither they nor any
	// before them in their block are zeros.
	written span.Set
}

// afterPowerCut repairs an object of whose unsynced changes any may have arrived.
func (r recovery) afterPowerCut() error {
	o := r.o
	for _, s := range o.Open {
		o.Unverified = o.Unverified.Add(s)
	}
	o.Unverified = o.Unverified.Within(span.Of(0, span.RoundUp(o.Synced, zoneSize))).Coarsen(format.MaxHeaderSpans)
	length := max(o.Length, o.SparseEnd)
	if err := o.files.DropFrom(span.RoundUp(length, blockSize)); err != nil {
		return err
	}
	tail := span.Of(o.Synced, length).Widen(blockSize)
	v := &tailScan{o: o, believe: !o.store.volume.Runs().FailedSince(o.Run)}
	if err := blockfile.EachPage(tail, o.files.NextEntryOrData, v.look); err != nil {
		return err
	}
	lost := v.losses(length).Add(span.Of(r.dataSize, o.Synced))
	if o.Synced <= r.dataSize && r.dataSize < length {
		if err := o.files.Data.Truncate(length); err != nil {
			return err
		}
	}
	// The losses must be durable before what shows them is cleared.
	o.Length, o.recovering = length, true
	err := o.lose(lost)
	if o.recovering = false; err != nil {
		return err
	}
	if err := v.clear(tail); err != nil {
		return err
	}
	return r.dropTail(span.Of(length, tail.Hi))
}

// look examines some blocks of one page.
func (v *tailScan) look(blocks span.Span) error {
	scratch := buffer.Get(int(blocks.Len()))
	defer scratch.Free()
	m := blockfile.ImageOf(blocks, scratch.Bytes)
	entries, err := v.o.files.ReadEntries(blocks)
	if err != nil {
		return err
	}
	// Bytes that can't be read were not synced, or else fail again when they are asked for.
	believe := v.o.files.Data.ReadAt(m.Bytes, m.Lo) == nil && v.believe
	for off := blocks.Lo; off < blocks.Hi; off, entries = off+blockSize, entries[format.EntrySize:] {
		block, whole := m.Block(off), span.Of(off, off+blockSize)
		sum, previous := format.DecodeEntry(entries)
		switch {
		case whole.Hi < v.o.Length:
			v.sum += format.Fingerprint(off, sum)
			v.earlier += format.Fingerprint(off, sum)
		case off < v.o.Length:
			v.sum += format.Fingerprint(off, sum)
			v.earlier += format.Fingerprint(off, previous)
		}
		switch {
		case (believe || sum == hole) && blocksum.Matches(block, sum):
			whole.Lo = max(off, v.o.Synced)
			if zero := bytes.IndexByte(m.At(whole), 0); zero >= 0 {
				whole.Hi = whole.Lo + int64(zero)
			}
			v.written = v.written.Add(whole)
		case believe && previous != hole && blocksum.Matches(block, previous):
			v.behind = v.behind.Add(whole)
			fallthrough
		default:
			v.broken = v.broken.Add(whole)
		}
	}
	return nil
}

// losses returns the bytes past the synced length that can't be trusted. A zero may
// stand for a forgotten write, unless the file was known to be a hole there, or the
// whole tail is just as it was when the header was written.
func (v *tailScan) losses(length int64) span.Set {
	o := v.o
	if last := span.Of(o.Length-1, o.Length).Widen(blockSize); v.earlier == o.TailSum && v.behind.Contains(last) {
		v.broken = v.broken.Remove(last)
	}
	trusted := max(o.Synced, o.SparseEnd)
	if v.believe && (v.sum == o.TailSum || v.earlier == o.TailSum) && !v.broken.Overlaps(o.Tail()) {
		trusted = length
	}
	lost := span.Set{}.Add(span.Of(trusted, length)).Minus(v.written).Plus(v.broken).Within(span.Of(o.Synced, length))
	if len(lost) > maxTailLosses {
		lost = lost.Add(span.Of(lost[maxTailLosses].Lo, lost[len(lost)-1].Hi))
	}
	return lost
}

// clear makes holes of the broken blocks, and settles the entries of the others. A
// broken block that has synced bytes keeps those, and its zone is unverified.
func (v *tailScan) clear(tail span.Span) error {
	o := v.o
	shared := span.Of(tail.Lo, span.RoundUp(o.Synced, blockSize))
	for _, s := range v.broken.Minus(v.behind.Within(shared)).Within(span.Of(o.Synced, tail.Hi)) {
		if err := o.files.Data.Punch(s.Lo, s.Len()); err != nil {
			return err
		}
	}
	if v.broken.Overlaps(shared) {
		tail.Lo = shared.Hi
	}
	return blockfile.EachPage(tail, o.files.NextEntry, func(blocks span.Span) error {
		return o.files.RewriteEntries(blocks, func(off int64, sum, previous uint32) (uint32, bool, error) {
			switch at := span.Of(off, off+1); {
			case v.broken.Overlaps(at):
				return hole, false, nil
			case v.behind.Overlaps(at):
				return previous, false, nil
			}
			return sum, format.IsGuess(sum, previous), nil
		})
	})
}
