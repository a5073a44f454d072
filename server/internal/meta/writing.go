package meta

import (
	"context"
	"slices"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/striping"
)

// Clients write objects first and tell the inode later. Inode.Writing marks the
// time between, so that a file whose writer was lost can be put right.

func (tx *txn) beginWriting(n *wire.Inode, how wire.Writing) {
	if n.Writing == wire.Writing_WRITING_NONE {
		n.Writing, n.Written = how, tx.lastWritten(n)
		tx.leases.Vouch(n.Ino, true)
		tx.save(n)
	}
}

func (tx *txn) endWriting(n *wire.Inode) {
	n.Writing = wire.Writing_WRITING_NONE
	tx.leases.Vouch(n.Ino, false)
	tx.save(n)
}

// abandoned reports whether the file's writers are gone, and one of them did
// not say what it wrote.
func (tx *txn) abandoned(n *wire.Inode) bool {
	return n.Writing != wire.Writing_WRITING_NONE && !tx.leases.Written(n.Ino)
}

// A probe is what a file's objects said, with the inode's version at the time.
type probe struct {
	ino, version uint64
	states       []objects.State
	digests      []*wire.Digest // in place of states, if an object is of a newer generation
}

// settle makes an abandoned file's inode and objects agree again.
func (tx *txn) settle(n *wire.Inode) error {
	if !tx.abandoned(n) {
		return nil
	}
	pattern, err := striping.New(n.Layout.Value())
	if err != nil {
		return err
	}
	if n.Writing == wire.Writing_WRITING_EXCLUSIVE {
		// A writer whose commit crossed a restart may have kept a read lease. With
		// an old generation it could serve no page, and so never answer a recall.
		if err := tx.prepare(change{inode: n}); err != nil {
			return err
		}
		tx.cut(n, pattern, n.Size)
		tx.endWriting(n)
		return nil
	}
	if p := tx.probe; p == nil || p.ino != n.Ino || p.version != n.Version {
		file := objects.File{Inode: n, Map: pattern, MapVersion: tx.super.MapVersion}
		tx.unlocked = func(ctx context.Context) error {
			states, err := tx.objects.Stat(ctx, file)
			var digests []*wire.Digest
			if wire.CodeOf(err) == wire.CodeStaleGeneration {
				digests, err = tx.digestObjects(ctx, file)
			}
			if err != nil {
				return wire.Failf(wire.CodeUnavailable, "the size of inode %d is not known: %v", n.Ino, err)
			}
			tx.probe = &probe{n.Ino, n.Version, states, digests}
			return nil
		}
		return errAgain
	}
	n.Written = min(tx.lastWritten(n), tx.super.Sequence)
	if tx.probe.digests != nil {
		followObjects(n, pattern, tx.probe.digests)
		tx.endWriting(n)
		return nil
	}
	ends, used := make([]int64, len(n.Groups)), make([]int64, len(n.Groups))
	for _, state := range tx.probe.states {
		ends[state.Index], used[state.Index] = state.Length, state.Used
		n.Size = max(n.Size, pattern.FileSize(state.Index, state.Length))
		if state.Stamp > n.Ctime {
			n.Mtime, n.Ctime = state.Stamp, state.Stamp
		}
	}
	n.Ends, n.Used = raise(n.Ends, ends), used
	tx.endWriting(n)
	return nil
}

// raise returns the larger of each pair. Either list may be empty.
func raise(old, reported []int64) []int64 {
	if len(old) == 0 {
		return reported
	}
	for i, value := range reported {
		old[i] = max(old[i], value)
	}
	return old
}

// cut discards what the file's objects hold past size. The I/O servers do it
// when they get the chore or the next request, whichever comes first.
func (tx *txn) cut(n *wire.Inode, pattern striping.Map, size int64) {
	if n.Inline {
		size = 0
	}
	n.Generation++
	tx.noteWritten(n)
	n.Cuts = slices.DeleteFunc(n.Cuts, func(c *wire.Cut) bool { return c.Size >= size })
	n.Cuts = append(n.Cuts, &wire.Cut{Generation: n.Generation, Size: size})
	const block = 4096
	for i := range n.Ends {
		n.Ends[i] = min(n.Ends[i], pattern.ObjectSize(i, size))
	}
	for i := range n.Used {
		n.Used[i] = min(n.Used[i], (pattern.ObjectSize(i, size)+block-1)/block*block)
	}
	tx.queueChores(n, false, func(index int) []*wire.Cut {
		cuts := make([]*wire.Cut, len(n.Cuts))
		for i, c := range n.Cuts {
			cuts[i] = &wire.Cut{Generation: c.Generation, Size: pattern.ObjectSize(index, c.Size)}
		}
		return cuts
	})
	tx.save(n)
}

// inlineData returns the stored content of an inline file, which is never nil.
func (tx *txn) inlineData(n *wire.Inode) ([]byte, error) {
	if !n.Inline || n.Size == 0 {
		return []byte{}, nil
	}
	data, err := tx.raw(dataTable.key(n.Ino))
	if data == nil {
		data = []byte{}
	}
	return data, err
}
