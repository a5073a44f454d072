package meta

import (
	"context"
	"math"

	"github.com/pfs/pfs/internal/wire"
)

// inlineCount counts the files whose content is stored with the metadata. The first
// release does not, so they are counted anew after it has run. It is used under Server.mu.
type inlineCount struct{ *Counts }

func isInline(n *wire.Inode) bool { return n.Inline && n.Size > 0 && n.Nlink > 0 }

// recover leaves a damaged record to be counted anew.
func (c *inlineCount) recover(s *Server) error {
	c.Counts = new(Counts)
	value, err := s.store.Get(countsTable.key())
	if decode(countsTable.key(), value, c.Counts) != nil {
		c.Counts = &Counts{CountedSince: math.MaxUint64}
	}
	return err
}

// change takes account of an inode that was inline or not, and is now.
func (c *inlineCount) change(tx *txn, was, is bool) {
	switch {
	case was == is:
		return
	case is:
		c.InlineFiles++
	default:
		c.InlineFiles--
	}
	tx.put(countsTable.key(), c.Counts)
}

// value returns nil while the files are being counted.
func (c *inlineCount) value(tx *txn) *uint64 {
	if c.CountedSince != tx.super.SequencedSince {
		return nil
	}
	return new(uint64(max(c.InlineFiles, 0)))
}

// correct counts the files, if the count can't be trusted. One scan shows both the
// inodes and the count of the same moment, so their difference holds whatever changes meanwhile.
func (c *inlineCount) correct(ctx context.Context, s *Server) error {
	var known *uint64
	err := s.run(ctx, 0, func(tx *txn) error {
		known = c.value(tx)
		return nil
	})
	if known != nil || err != nil {
		return err
	}
	var off int64
	err = s.store.Scan(countsTable.key(), prefixEnd(inodeTable.key()), func(key string, value []byte) bool {
		// A damaged inode is left to fsck.
		if stored := new(Counts); key == countsTable.key() && decode(key, value, stored) == nil {
			off -= stored.InlineFiles
		} else if n := new(wire.Inode); decode(key, value, n) == nil && isInline(n) {
			off++
		}
		return ctx.Err() == nil
	})
	if err != nil {
		return s.fail(err)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return s.run(ctx, 0, func(tx *txn) error {
		c.InlineFiles, c.CountedSince = c.InlineFiles+off, s.super.SequencedSince
		tx.put(countsTable.key(), c.Counts)
		return nil
	})
}
