package cluster

import (
	"math/rand/v2"
	"slices"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// Numbers hands out the numbers of inodes and sessions, which the I/O servers see and which
// must therefore be unique in the cluster. It also says what a file's objects are named
// after, and which such names this history of the metadata has given out. It is guarded by
// the DB's lock.
type Numbers struct {
	db     txn.Keyspace
	super  *txn.Cell[*records.Super]
	ranges []*records.NameRange // are in order, and only the last may be open
	loans  loans
}

// NextIno returns the number that NewIno will give next.
func (o *Numbers) NextIno() uint64 { return o.super.Get().NextIno }

// NewIno returns a number that no inode has had.
func (o *Numbers) NewIno(tx *txn.Tx) uint64 {
	super := o.super.EditWithUndo(tx, func(super *records.Super) { super.NextIno-- })
	super.NextIno++
	return super.NextIno - 1
}

// NewSession returns a number that no session has had.
func (o *Numbers) NewSession(tx *txn.Tx) uint64 {
	super := o.super.Edit(tx)
	super.NextSession++
	return super.NextSession - 1
}

// ObjectsOf returns what a new file's objects are named after, or 0 if that is its inode.
func (o *Numbers) ObjectsOf(ino uint64) uint64 {
	if open := o.open(); open.GetTag() != 0 && ino <= wire.MaxTaggedIno {
		return wire.TaggedName(open.Tag, ino)
	}
	return 0
}

// Issued reports whether this history gave out a name. An object of any other name may be
// of a file that a restore or a rollback has lost. So may one that is named after a file
// which was inline in the restored backup, since that file got a new name for its objects.
func (o *Numbers) Issued(name uint64) bool {
	ino := wire.InodeOfName(name)
	_, lent := o.loans.find(ino)
	return !lent && ino < o.NextIno() && slices.ContainsFunc(o.ranges, func(r *records.NameRange) bool {
		tagged := r.Tag != 0 && ino <= wire.MaxTaggedIno
		return r.First <= ino && (r.End == 0 || ino < r.End) && (tagged && name == wire.TaggedName(r.Tag, ino) || !tagged && name == ino)
	})
}

// Accounted reports whether the metadata knows all that has become of the objects of that
// name, so that they were deleted if no file has them.
func (o *Numbers) Accounted(name uint64) bool {
	return wire.InodeOfName(name) >= o.super.Get().RestoredIno && o.Issued(name)
}

func (o *Numbers) open() *records.NameRange {
	if n := len(o.ranges); n > 0 && o.ranges[n-1].End == 0 {
		return o.ranges[n-1]
	}
	return nil
}

// resume takes account of what has happened since the last server that kept the ranges.
func (o *Numbers) resume(tx *txn.Tx) {
	super, open := o.super.Get(), o.open()
	kept := super.SequencedEpoch == super.Epoch-1
	switch restored := open.GetFirst() < super.RestoredIno; {
	case open == nil:
	case kept && !restored:
		return
	case kept:
		o.closeRange(tx, super.BackupIno)
	case restored:
		o.closeRange(tx, open.First) // the first release has restored, and left no trace of where the backup ended
	default:
		o.closeRange(tx, super.NextIno)
	}
	o.putRange(tx, &records.NameRange{First: max(open.GetFirst(), super.RestoredIno, wire.RootIno)})
}

// chooseNaming chooses how this server names objects. Unless it is sure that it has the
// latest metadata, it uses names that no other history can have used.
func (o *Numbers) chooseNaming(tx *txn.Tx, sure bool) {
	if sure && o.open().Tag == 0 {
		return
	}
	super := o.super.Edit(tx)
	o.closeRange(tx, super.NextIno)
	var tag uint32
	switch {
	case sure:
	case super.NextIno <= wire.MaxTaggedIno:
		tag = 1 + rand.Uint32N(1<<31-1)
	default:
		// Since a restore the numbers follow the clock, and leave no room for a tag.
		super.NextIno = max(super.NextIno, uint64(max(0, tx.Now.UnixMicro())))
	}
	o.putRange(tx, &records.NameRange{First: super.NextIno, Tag: tag})
	tx.CommitState()
}

// closeRange ends the open range, and drops it if it is then empty.
func (o *Numbers) closeRange(tx *txn.Tx, end uint64) {
	open := o.open()
	if open.End = end; end > open.First {
		o.db.Put(tx, rangeKey(open), open)
		return
	}
	o.ranges = o.ranges[:len(o.ranges)-1]
	o.db.Delete(tx, rangeKey(open))
}

func (o *Numbers) putRange(tx *txn.Tx, r *records.NameRange) {
	o.ranges = append(o.ranges, r)
	o.db.Put(tx, rangeKey(r), r)
}

// rangeKey orders ranges by their starts. Two can start together, if the first release
// went on under a tag that it did not know, and the one without a tag then comes last.
func rangeKey(r *records.NameRange) string { return tables.NameRanges.Key(r.First, uint64(^r.Tag)) }
