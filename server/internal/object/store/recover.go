package store

import (
	"slices"

	"github.com/pfs/pfs/internal/wire/blocksum"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/span"
	"github.com/pfs/pfs/server/internal/object/store/blockfile"
	"github.com/pfs/pfs/server/internal/object/store/volume"
)

// A recovery puts right what a crash or a failed change has left of an object, once its
// header has been read. A crash in the middle of it leaves what the next one can put right.
type recovery struct {
	o *object
	// dataSize is the size that the data file was found to have.
	dataSize int64
}

// run does nothing to an object that was at rest.
func (r recovery) run() (err error) {
	o := r.o
	if o.HasLost {
		stored, err := r.readLost()
		if err != nil {
			return err
		}
		o.lost.Load(stored)
	}
	if r.dataSize, o.used, err = o.files.Data.Stat(); err != nil {
		return err
	}
	entriesSize, _, err := o.files.Sums.Stat()
	if err != nil {
		return err
	}
	o.guarded = max(o.guarded, o.Synced)
	runs := o.store.volume.Runs()
	// A write stores its entries first, but a power cut may keep only its data.
	strayData := r.dataSize > o.Length && runs.CutSince(o.Run)
	if o.Length == o.Synced && !o.InUse() && r.dataSize >= o.Length && entriesSize <= format.SumsSize(o.Length) && !strayData {
		return r.dropLostPastEnd()
	}

	o.unnamed, o.allocated = true, true
	o.Interrupted = o.Interrupted || runs.WasCut(o.Run) || runs.CutSince(o.Run) && (strayData || entriesSize > format.SumsSize(o.Length))
	if runs.WasCut(o.Run) {
		err = r.afterPowerCut()
	} else {
		err = r.inOrder()
	}
	if err != nil {
		return err
	}
	if r.dataSize < o.Length {
		if err := o.files.Data.Truncate(o.Length); err != nil {
			return err
		}
	}
	if err := o.commit(); err != nil {
		return err
	}
	return r.dropLostPastEnd()
}

// dropLostPastEnd forgets the bytes that were marked as lost for a growth that did not last. No
// digest shows them, so they would never be repaired, and would give EIO in a hole of the file.
// Bytes that the object really lacks are known by the end that each request names.
func (r recovery) dropLostPastEnd() error {
	o := r.o
	lost, end := o.lost.Lost(), max(o.Length, o.SparseEnd)
	if len(lost) == 0 || lost[len(lost)-1].Hi <= end {
		return nil
	}
	return o.saveLost(lost.Within(span.Of(0, end)))
}

// inOrder repairs an object whose changes all arrived, in order, up to some point.
func (r recovery) inOrder() error {
	o := r.o
	end := span.RoundUp(o.Length, blockSize)
	if err := o.files.DropFrom(end); err != nil {
		return err
	}
	// Nothing changes in an unverified zone, whose entries are needed as they are.
	changed := slices.Clone(o.Open).Add(o.Tail()).Minus(o.Unverified)
	for _, blocks := range changed.Within(span.Of(0, end)) {
		if err := blockfile.EachPage(blocks, o.files.NextEntry, o.files.ChooseSums); err != nil {
			return err
		}
	}
	if err := o.lose(span.Set{}.Add(span.Of(r.dataSize, o.Length))); err != nil {
		return err
	}
	return r.dropTail(span.Of(o.Length, end))
}

// dropTail clears what an unfinished append left in the rest of the last block.
func (r recovery) dropTail(tail span.Span) error {
	o := r.o
	rest := make([]byte, tail.Len())
	if err := o.files.Data.ReadAt(rest, tail.Lo); err != nil || blocksum.IsZero(rest) {
		return err
	}
	// The open ranges of an earlier run are no guard against a power cut in this one.
	if err := o.flush(); err != nil {
		return err
	}
	o.setSynced(o.Length)
	o.guarded, o.Open = o.Length, span.Set{tail.Widen(zoneSize)}
	if err := o.syncHeader(); err != nil {
		return err
	}
	if err := o.verifyZones(tail); err != nil {
		return err
	}
	return o.zero(tail)
}

// readLost returns what the lost file lists. If that is gone or damaged, any
// byte of the object may be lost.
func (r recovery) readLost() (lost span.Set, _ error) {
	o := r.o
	ok := false
	f, err := o.store.volume.OpenFile(o.key, format.LostSuffix)
	if err == nil {
		defer f.Close()
		lost, ok, err = format.ReadLost(f)
	}
	if err := volume.IgnoreMissing(err); err != nil || ok {
		return lost, err
	}
	o.store.volume.LogDamage(o.key, "unreadable list of lost ranges", 0)
	return span.Set{}.Add(span.Of(0, o.Length)), nil
}
