package inodes

import (
	"cmp"
	"context"
	"math"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// Counts has the totals of a namespace. They change in the batch that changes the inodes.
//
// The first release does not count inline files, so those are counted anew after it has
// run. That shows in a new value of the superblock's sequenced_since, which the methods
// here call the era.
type Counts struct {
	db     txn.Keyspace
	super  *txn.Cell[*records.Super]
	inline *txn.Cell[*records.Counts]
}

func isInline(n *wire.Inode) bool { return n.Inline && n.Size > 0 && n.Nlink > 0 }

func loadCounts(db txn.Keyspace, super *txn.Cell[*records.Super]) (*Counts, error) {
	initial := new(records.Counts)
	inline, _, err := txn.LoadCell(db, tables.Counts.Key(), initial)
	if records.IsDamaged(err) {
		initial.CountedSince, err = math.MaxUint64, nil // which is no era
	}
	return &Counts{db, super, inline}, err
}

func (c *Counts) change(tx *txn.Tx, from, to Usage) {
	if from.Files != to.Files || from.singleCopy != to.singleCopy {
		super := c.super.Edit(tx)
		super.Inodes += uint64(to.Files - from.Files)
		super.SingleCopyFiles += uint64(difference(from.singleCopy, to.singleCopy))
	}
	if from.inline != to.inline {
		c.inline.Edit(tx).InlineFiles += difference(from.inline, to.inline)
	}
	if from.Shelf != to.Shelf {
		c.AddToShelf(tx, to.Shelf.Plus(from.Shelf, -1))
	}
	if from.Shelf.Disk != to.Shelf.Disk || from.Pool != to.Pool {
		c.AddToShelfIn(tx, from.Pool, -from.Shelf.Disk)
		c.AddToShelfIn(tx, to.Pool, to.Shelf.Disk)
	}
}

func difference(was, is bool) int64 {
	switch {
	case was == is:
		return 0
	case is:
		return 1
	}
	return -1
}

// Inodes returns the number of inodes that are not shelved.
func (c *Counts) Inodes() uint64 { return c.super.Get().Inodes }

// CorrectInodes adds to the number of inodes what fsck has found it to be short of.
func (c *Counts) CorrectInodes(tx *txn.Tx, by int64) { c.super.Edit(tx).Inodes += uint64(by) }

// SingleCopyFiles returns the number of files whose layout has one copy.
func (c *Counts) SingleCopyFiles() uint64 { return c.super.Get().SingleCopyFiles }

// InlineFiles returns the number of files whose content is stored with the metadata, unless
// they have yet to be counted in this era.
func (c *Counts) InlineFiles(era uint64) (count uint64, known bool) {
	counts := c.inline.Get()
	return uint64(max(counts.InlineFiles, 0)), counts.CountedSince == era
}

// CountInline counts the inline files, unless that has been done in this era. It takes the
// lock itself. One scan shows the inodes and the count of the same moment, so their difference
// holds whatever changes meanwhile.
func (c *Counts) CountInline(ctx context.Context, era uint64) error {
	var known bool
	if c.db.Locked(func() { _, known = c.InlineFiles(era) }); known {
		return nil
	}
	if err := c.db.Flush(); err != nil {
		return err
	}
	var short int64
	err := c.db.ScanRaw(tables.Counts.Key(), tables.PrefixEnd(tables.Inodes.Key()), func(key string, value []byte) bool {
		// A damaged inode is left to fsck.
		if stored := new(records.Counts); key == tables.Counts.Key() && records.Decode(key, value, stored) == nil {
			short -= stored.InlineFiles
		} else if n := new(wire.Inode); records.Decode(key, value, n) == nil && isInline(n) {
			short++
		}
		return ctx.Err() == nil
	})
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	return c.db.Run(ctx, func(tx *txn.Tx) error {
		counts := c.inline.Edit(tx)
		counts.InlineFiles, counts.CountedSince = counts.InlineFiles+short, era
		return nil
	})
}
