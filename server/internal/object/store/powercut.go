package store

import (
	"bytes"

	"github.com/pfs/pfs/internal/blocksum"
	"github.com/pfs/pfs/internal/buffer"
)

// maxTailLosses bounds the lost ranges that one power cut adds. The rest are joined.
const maxTailLosses = 4 << 10

// A survey is what the sums prove about an object's tail after a power cut.
type survey struct {
	o *object
	// believe is false if the kernel may still show writes that it has dropped.
	believe bool
	// sum is the tail sum of the stored entries. earlier is what it was before the
	// latest write to the last block, which the header may be older than.
	sum, earlier uint64
	// broken has the blocks that don't match their sums, and behind those of them
	// that match their previous ones.
	broken, behind spans
	// written has bytes that a write must have stored, since neither they nor any
	// before them in their block are zeros.
	written spans
}

func (o *object) recoverFromPowerCut(dataSize int64) error {
	for _, s := range o.open {
		o.doubtful = o.doubtful.add(s)
	}
	o.doubtful = o.doubtful.within(span{0, roundUp(o.synced, zoneSize)}).coarsen(maxHeaderSpans)
	length := max(o.length, o.sparseEnd)
	if err := o.dropFrom(roundUp(length, blockSize)); err != nil {
		return err
	}
	tail := span{o.synced, length}.widen(blockSize)
	v := &survey{o: o, believe: o.run > o.store.runs.failed}
	if err := eachPage(tail, o.nextEntryOrData, v.look); err != nil {
		return err
	}
	lost := v.losses(length).add(span{dataSize, o.synced})
	if o.synced <= dataSize && dataSize < length {
		if err := o.data.Truncate(length); err != nil {
			return err
		}
	}
	// The losses must be durable before what shows them is cleared.
	o.length, o.surveying = length, true
	err := o.lose(lost)
	if o.surveying = false; err != nil {
		return err
	}
	if err := v.clear(tail); err != nil {
		return err
	}
	return o.dropTail(span{length, tail.hi})
}

// look surveys some blocks of one page.
func (v *survey) look(blocks span) error {
	scratch := buffer.Get(int(blocks.len()))
	defer scratch.Free()
	m := image{blocks, scratch.Bytes}
	entries, err := v.o.readEntries(blocks)
	if err != nil {
		return err
	}
	// Bytes that can't be read were not synced, or else fail again when they are asked for.
	believe := v.o.data.ReadAt(m.bytes, m.lo) == nil && v.believe
	for off := blocks.lo; off < blocks.hi; off, entries = off+blockSize, entries[entrySize:] {
		block, whole := m.block(off), span{off, off + blockSize}
		sum, previous := decodeEntry(entries)
		switch {
		case whole.hi < v.o.length:
			v.sum += fingerprint(off, sum)
			v.earlier += fingerprint(off, sum)
		case off < v.o.length:
			v.sum += fingerprint(off, sum)
			v.earlier += fingerprint(off, previous)
		}
		switch {
		case (believe || sum == hole) && blocksum.Matches(block, sum):
			whole.lo = max(off, v.o.synced)
			if zero := bytes.IndexByte(m.at(whole), 0); zero >= 0 {
				whole.hi = whole.lo + int64(zero)
			}
			v.written = v.written.add(whole)
		case believe && previous != hole && blocksum.Matches(block, previous):
			v.behind = v.behind.add(whole)
			fallthrough
		default:
			v.broken = v.broken.add(whole)
		}
	}
	return nil
}

// losses returns the bytes past the synced length that can't be trusted. A zero may
// stand for a forgotten write, unless the file was known to be a hole there, or the
// whole tail is just as it was when the header was written.
func (v *survey) losses(length int64) spans {
	o := v.o
	if last := (span{o.length - 1, o.length}).widen(blockSize); v.earlier == o.tailSum && v.behind.contains(last) {
		v.broken = v.broken.remove(last)
	}
	trusted := max(o.synced, o.sparseEnd)
	if v.believe && (v.sum == o.tailSum || v.earlier == o.tailSum) && !v.broken.overlaps(o.tail()) {
		trusted = length
	}
	lost := spans{}.add(span{trusted, length}).minus(v.written).plus(v.broken).within(span{o.synced, length})
	if len(lost) > maxTailLosses {
		lost = lost.add(span{lost[maxTailLosses].lo, lost[len(lost)-1].hi})
	}
	return lost
}

// clear makes holes of the broken blocks, and settles the entries of the others. A
// broken block that has synced bytes keeps those, and its zone is in doubt.
func (v *survey) clear(tail span) error {
	o := v.o
	shared := span{tail.lo, roundUp(o.synced, blockSize)}
	for _, s := range v.broken.minus(v.behind.within(shared)).within(span{o.synced, tail.hi}) {
		if err := o.data.Punch(s.lo, s.len()); err != nil {
			return err
		}
	}
	if v.broken.overlaps(shared) {
		tail.lo = shared.hi
	}
	return eachPage(tail, o.nextEntry, func(blocks span) error {
		return o.rewriteEntries(blocks, func(off int64, sum, previous uint32) (uint32, bool, error) {
			switch at := (span{off, off + 1}); {
			case v.broken.overlaps(at):
				return hole, false, nil
			case v.behind.overlaps(at):
				return previous, false, nil
			}
			return sum, isGuess(sum, previous), nil
		})
	})
}
