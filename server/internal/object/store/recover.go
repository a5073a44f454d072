package store

import (
	"errors"
	"io/fs"
	"math"
	"slices"

	"github.com/pfs/pfs/internal/blocksum"
	"github.com/pfs/pfs/internal/disk"
	"github.com/pfs/pfs/internal/wire"
)

// load reads the object from the disk, unless it is loaded, and mends what a
// crash or a failed change left behind.
func (o *object) load() error {
	if o.loaded {
		return nil
	}
	o.forgetPages()
	o.header, o.lost, o.unsettled, o.allocated, o.stranded = header{}, nil, nil, false, false
	o.badHeader = nil
	if err := o.readHeader(); err != nil {
		return err
	}
	if o.exists() {
		if err := o.mutate(o.recover); err != nil {
			return err
		}
	}
	o.loaded = true
	return nil
}

// readHeader opens the files too, if the object exists.
func (o *object) readHeader() (err error) {
	if !o.exists() {
		if o.sums, err = o.openFile(sumsSuffix); errors.Is(err, fs.ErrNotExist) {
			return o.findStranded()
		} else if err != nil {
			return err
		}
		defer func() {
			if !o.exists() {
				o.closeFiles()
			}
		}()
	}
	b := make([]byte, disk.Sector)
	if err := o.sums.ReadAt(b, 0); err != nil {
		return err
	}
	if !o.exists() && blocksum.IsZero(b) {
		return o.findStranded()
	}
	var ok bool
	if o.header, ok = decodeHeader(b, o.key); !ok {
		o.badHeader = &wire.BadHeader{MaxLength: o.maxLength(b)}
		return o.damaged("unreadable header", 0)
	}
	if o.exists() {
		return nil
	}
	o.flushed = o.synced
	if o.data, err = o.openFile(""); errors.Is(err, fs.ErrNotExist) {
		o.data, err = o.createFile("")
		o.unnamed = true
	}
	return err
}

// maxLength returns how long an object with that wrong header may have been. The data
// file is never shorter, unless it is an outdated copy's.
func (o *object) maxLength(header []byte) int64 {
	data, err := o.store.disk.Open(o.key.name())
	if err != nil {
		return everything.hi
	}
	defer data.Close()
	size, _, err := data.Stat()
	if err != nil || string(header[:4]) == withdrawnMagic {
		return everything.hi
	}
	return size
}

// findStranded looks at the data file of an object that has no header. A power cut
// before the first sync leaves bytes there, as does a crash in a deletion. But so does
// damage to the sums file, and then they may be the only copy.
func (o *object) findStranded() error {
	data, err := o.openFile("")
	if err != nil {
		return ignoreMissing(err)
	}
	defer data.Close()
	at, err := data.NextData(0)
	o.stranded = err == nil && at != math.MaxInt64
	return err
}

func (o *object) recover() (err error) {
	if o.hasLost {
		if o.lost, err = o.readLost(); err != nil {
			return err
		}
		o.lost = o.lost.minus(o.mends.bytes())
	}
	var dataSize int64
	if dataSize, o.used, err = o.data.Stat(); err != nil {
		return err
	}
	entriesSize, _, err := o.sums.Stat()
	if err != nil {
		return err
	}
	o.guarded = max(o.guarded, o.synced)
	runs := o.store.runs
	// A write stores its entries first, but a power cut may keep only its data.
	strayData := dataSize > o.length && runs.cutSince(o.run)
	if o.length == o.synced && !o.inUse() && dataSize >= o.length && entriesSize <= sumsSize(o.length) && !strayData {
		return nil
	}

	o.unnamed, o.allocated = true, true
	o.interrupted = o.interrupted || runs.wasCut(o.run) || runs.cutSince(o.run) && (strayData || entriesSize > sumsSize(o.length))
	if runs.wasCut(o.run) {
		err = o.recoverFromPowerCut(dataSize)
	} else {
		err = o.recoverInOrder(dataSize)
	}
	if err != nil {
		return err
	}
	if dataSize < o.length {
		if err := o.data.Truncate(o.length); err != nil {
			return err
		}
	}
	return o.commit()
}

// recoverInOrder mends an object whose changes all arrived, in order, up to some point.
func (o *object) recoverInOrder(dataSize int64) error {
	end := roundUp(o.length, blockSize)
	if err := o.dropFrom(end); err != nil {
		return err
	}
	// Nothing changes in a doubtful zone, whose entries are needed as they are.
	changed := slices.Clone(o.open).add(o.tail()).minus(o.doubtful)
	for _, blocks := range changed.within(span{0, end}) {
		if err := eachPage(blocks, o.nextEntry, o.chooseSums); err != nil {
			return err
		}
	}
	if err := o.lose(spans{}.add(span{dataSize, o.length})); err != nil {
		return err
	}
	return o.dropTail(span{o.length, end})
}

// dropTail clears what an unfinished append left in the rest of the last block.
func (o *object) dropTail(tail span) error {
	rest := make([]byte, tail.len())
	if err := o.data.ReadAt(rest, tail.lo); err != nil || blocksum.IsZero(rest) {
		return err
	}
	// The open ranges of an earlier run are no guard against a power cut in this one.
	if err := o.flush(); err != nil {
		return err
	}
	o.setSynced(o.length)
	o.guarded, o.open = o.length, spans{tail.widen(zoneSize)}
	if err := o.syncHeader(); err != nil {
		return err
	}
	if err := o.resolve(tail); err != nil {
		return err
	}
	return o.zero(tail)
}

// dropFrom clears the data from length on, and then the entries of whole blocks
// there, which until then show the need. Disk that was reserved and never written
// stays reserved.
func (o *object) dropFrom(length int64) error {
	for off := length; ; {
		start, err := o.data.NextData(off)
		if err != nil {
			return err
		}
		if start == math.MaxInt64 {
			return o.shortenSums(length)
		}
		if off, err = o.data.NextHole(start); err != nil {
			return err
		}
		off = roundUp(off, blockSize)
		if err := o.data.Punch(start, off-start); err != nil {
			return err
		}
	}
}

func (o *object) shortenSums(length int64) error {
	o.forgetPages()
	size, _, err := o.sums.Stat()
	if err != nil || size <= sumsSize(length) {
		return err
	}
	return o.sums.Truncate(sumsSize(length))
}

// chooseSums settles the entries of some blocks of one page on whichever of
// their two sums is right. A block that matches neither stays bad. A guess has no
// second sum, and is made again.
func (o *object) chooseSums(blocks span) error {
	block := make([]byte, blockSize)
	return o.rewriteEntries(blocks, func(off int64, sum, previous uint32) (uint32, bool, error) {
		if sum == previous {
			return sum, false, nil
		}
		err := o.data.ReadAt(block, off)
		switch guessed := isGuess(sum, previous); {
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

// rewriteEntries settles the entries of some blocks of one page on the sums that
// choose returns. It writes only those that change, and so rarely needs disk.
func (o *object) rewriteEntries(blocks span, choose func(off int64, sum, previous uint32) (chosen uint32, guessed bool, err error)) error {
	entries, err := o.readEntries(blocks)
	if err != nil {
		return err
	}
	first, end := len(entries), 0
	for i := 0; i < len(entries); i += entrySize {
		sum, previous := decodeEntry(entries[i:])
		chosen, guessed, err := choose(blocks.lo+int64(i)/entrySize*blockSize, sum, previous)
		if err != nil {
			return err
		}
		if chosen != sum || settled(chosen, guessed) != previous {
			appendEntry(entries[:i], chosen, settled(chosen, guessed))
			first, end = min(first, i), i+entrySize
		}
	}
	if end == 0 {
		return nil
	}
	o.forgetPages()
	return o.sums.WriteAt(entries[first:end], entryOffset(blocks.lo)+int64(first))
}

func (o *object) readEntries(blocks span) ([]byte, error) {
	entries := make([]byte, blocks.len()/blockSize*entrySize)
	return entries, o.sums.ReadAt(entries, entryOffset(blocks.lo))
}
