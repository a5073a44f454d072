package files

import (
	"slices"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/striping"
)

// Truncate sets the size of a file that nobody else is writing.
func (tx *Tx) Truncate(n *wire.Inode, size int64) error {
	data, err := tx.Inodes.InlineData(n)
	if err != nil {
		return err
	}
	if int64(len(data)) > size {
		if err := tx.Inodes.PutInlineData(n, data[:size]); err != nil {
			return err
		}
	}
	if !n.Inline && size <= n.Size {
		pattern, err := striping.New(n.Layout.Value())
		if err == nil {
			err = tx.cutHeld(n, pattern, size)
		}
		if err != nil {
			return err
		}
	}
	n.Size = size
	return nil
}

// cut discards what the file's objects hold past size. An I/O server does it when it gets the
// pending truncate or the next request for the object, whichever comes first.
func (tx *Tx) cut(n *wire.Inode, pattern striping.Map, size int64) {
	if n.Inline {
		size = 0
	}
	n.Generation++
	tx.NoteWritten(n)
	n.Cuts = slices.DeleteFunc(n.Cuts, func(c *wire.Cut) bool { return c.Size >= size })
	n.Cuts = append(n.Cuts, &wire.Cut{Generation: n.Generation, Size: size})
	const block = 4096
	for i := range n.Ends {
		n.Ends[i] = min(n.Ends[i], pattern.ObjectSize(i, size))
	}
	for i := range n.Used {
		n.Used[i] = min(n.Used[i], (pattern.ObjectSize(i, size)+block-1)/block*block)
	}
	tx.ns.Pending.Truncate(tx.Tx, n, func(index int) []*wire.Cut {
		cuts := make([]*wire.Cut, len(n.Cuts))
		for i, c := range n.Cuts {
			cuts[i] = &wire.Cut{Generation: c.Generation, Size: pattern.ObjectSize(index, c.Size)}
		}
		return cuts
	})
	tx.Inodes.Save(n)
}

// Truncated drops a file's cuts if the object's group was the last to make them. The file
// need not be in this namespace.
func (tx *Tx) Truncated(ino uint64, finished *wire.Object) error {
	n, err := tx.Inodes.GetOrNil(ino)
	if err != nil || n == nil || n.ObjectIno() != finished.Ino {
		return err
	}
	for _, group := range n.Groups {
		if left, err := tx.ns.Pending.Get(tx.Tx, group, finished.Ino); err != nil || left != nil && group != finished.Group {
			return err
		}
	}
	// A copy that has been away until now can no longer make the cuts itself.
	n.Cuts = nil
	tx.NoteWritten(n)
	tx.Inodes.Save(n)
	return nil
}
