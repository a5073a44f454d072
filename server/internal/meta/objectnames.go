package meta

import (
	"math/rand/v2"
	"slices"

	"github.com/pfs/pfs/internal/wire"
)

// objectNames says what objects are named after, and which names this namespace's own
// history has given out. It is used under Server.mu.
type objectNames struct {
	super  *Super
	ranges []*NameRange // in order; only the last may be open
}

// of returns what a new file's objects are named after, or 0 if that is its inode.
func (o *objectNames) of(ino uint64) uint64 {
	if open := o.open(); open.GetTag() != 0 && ino <= wire.MaxTaggedIno {
		return wire.TaggedName(open.Tag, ino)
	}
	return 0
}

func (o *objectNames) open() *NameRange {
	if n := len(o.ranges); n > 0 && o.ranges[n-1].End == 0 {
		return o.ranges[n-1]
	}
	return nil
}

// Issued reports whether this namespace gave out a name. An object of any other name
// may be of a file that a restore or a rollback has lost. So may one that is named after
// a file which was inline in the restored backup, since that file got a new name for its objects.
func (o *objectNames) Issued(name uint64) bool {
	ino := wire.InodeOfName(name)
	return ino < o.super.NextIno && slices.ContainsFunc(o.ranges, func(r *NameRange) bool {
		tagged := r.Tag != 0 && ino <= wire.MaxTaggedIno
		return r.First <= ino && (r.End == 0 || ino < r.End) && (tagged && name == wire.TaggedName(r.Tag, ino) || !tagged && name == ino)
	})
}

// resumeNaming takes account of what has happened since the last server that kept the ranges.
func (tx *txn) resumeNaming() {
	super, open := tx.super, tx.names.open()
	kept := super.SequencedEpoch == super.Epoch-1
	switch restored := open.GetFirst() < super.RestoredIno; {
	case open == nil:
	case kept && !restored:
		return
	case kept:
		tx.closeRange(super.BackupIno)
	case restored:
		tx.closeRange(open.First) // the first release has restored, and left no trace of where the backup ended
	default:
		tx.closeRange(super.NextIno)
	}
	tx.putRange(&NameRange{First: max(open.GetFirst(), super.RestoredIno, wire.RootIno)})
}

// beginNaming chooses how this server names objects. Unless it is sure that it has the
// latest namespace, it uses names that no other history can have used.
func (tx *txn) beginNaming(sure bool) {
	if sure && tx.names.open().Tag == 0 {
		return
	}
	tx.closeRange(tx.super.NextIno)
	var tag uint32
	switch {
	case sure:
	case tx.super.NextIno <= wire.MaxTaggedIno:
		tag = 1 + rand.Uint32N(1<<31-1)
	default:
		// Since a restore the numbers follow the clock, and leave no room for a tag.
		tx.super.NextIno = max(tx.super.NextIno, uint64(max(0, tx.now.UnixMicro())))
	}
	tx.putRange(&NameRange{First: tx.super.NextIno, Tag: tag})
	tx.appendState()
}

// closeRange ends the open range, and drops it if it is then empty.
func (tx *txn) closeRange(end uint64) {
	open := tx.names.open()
	if open.End = end; end > open.First {
		tx.put(rangeKey(open), open)
		return
	}
	tx.names.ranges = tx.names.ranges[:len(tx.names.ranges)-1]
	tx.delete(rangeKey(open))
}

func (tx *txn) putRange(r *NameRange) {
	tx.names.ranges = append(tx.names.ranges, r)
	tx.put(rangeKey(r), r)
}

// rangeKey orders ranges by their starts. Two can start together, if the first release
// went on under a tag that it did not know, and the one without a tag then comes last.
func rangeKey(r *NameRange) string { return rangeTable.key(r.First, uint64(^r.Tag)) }
