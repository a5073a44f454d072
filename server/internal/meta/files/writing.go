package files

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/pfs/pfs/internal/namespace"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/txn"
	"github.com/pfs/pfs/striping"
)

// BeginWriting marks a file whose objects may get ahead of its inode from now on.
func (tx *Tx) BeginWriting(n *wire.Inode, how wire.Writing) {
	if n.Writing == wire.Writing_WRITING_NONE {
		n.Writing, n.Written = how, tx.LastWritten(n)
		tx.Call.SetClean(n.Ino, true)
		tx.Inodes.Save(n)
	}
}

func (tx *Tx) endWriting(n *wire.Inode) {
	n.Writing = wire.Writing_WRITING_NONE
	tx.Call.SetClean(n.Ino, false)
	tx.Inodes.Save(n)
}

// Release takes back some or all of the calling session's lease. If that was the file's last
// writer and all have reported what they wrote, the inode is right again.
func (tx *Tx) Release(kept *wire.Held) error {
	if !tx.Call.Release(kept) {
		return nil
	}
	tx.Inodes.Hider = nil // the session has held the file until this moment
	n, err := tx.Inodes.Get(kept.Ino)
	if err == nil {
		tx.endWriting(n)
	}
	return err
}

// Abandoned reports whether the file's writers are gone, and one of them did not say what it wrote.
func (tx *Tx) Abandoned(n *wire.Inode) bool {
	return n.Writing != wire.Writing_WRITING_NONE && !tx.Call.Written(n.Ino)
}

// A probe is what a file's objects said, with the inode's version at the time.
type probe struct {
	ino, version uint64
	states       []objects.State
	digests      []*wire.Digest // in place of states, if an object is of a newer generation
}

func (p *probe) isOf(n *wire.Inode) bool { return p.ino == n.Ino && p.version == n.Version }

// Settle makes an abandoned file's inode and objects agree again. What a lost exclusive writer
// had not reported is cut off. Shared writers were told that their writes were done, so there
// the inode follows the objects. If that corrects what a snapshot holds, it commits.
func (tx *Tx) Settle(n *wire.Inode) error {
	if !tx.Abandoned(n) {
		return nil
	}
	pattern, err := striping.New(n.Layout.Value())
	if err != nil {
		return err
	}
	if n.Writing == wire.Writing_WRITING_EXCLUSIVE {
		// That server may know of a later history, in which the writer went on and synced.
		if server := tx.ns.Cluster.UnheardMember(n.Groups); server != 0 {
			return wire.Failf(wire.CodeUnavailable, "the size of inode %d is not known: I/O server %d has not reported since the metadata server started", n.Ino, server)
		}
		// A writer whose commit crossed a restart may have kept a read lease. With an old
		// generation it could serve no page, and so never answer a recall.
		if err := tx.Call.RecallInode(n); err != nil {
			return err
		}
		tx.cut(n, pattern, n.Size)
		tx.endWriting(n)
		return nil
	}
	p, _ := tx.ns.probes.Of(tx.Tx)
	if !p.isOf(n) {
		file := tx.objectsOf(n, pattern)
		return txn.Retry(func(ctx context.Context) (err error) {
			*p, err = tx.ns.probe(ctx, file)
			return err
		})
	}
	written := min(tx.LastWritten(n), tx.ns.Cluster.Super().Sequence)
	follow := func(n *wire.Inode) {
		if n.Written, n.Writing = written, wire.Writing_WRITING_NONE; p.digests != nil {
			followDigests(n, pattern, p.digests)
		} else {
			followStates(n, pattern, p.states)
		}
	}
	follow(n)
	tx.endWriting(n)
	if tx.Inodes.Correct(n, follow) {
		tx.Commit() // the claims on the objects are read from the stored versions
	}
	return nil
}

func (tx *Tx) objectsOf(n *wire.Inode, pattern striping.Map) objects.File {
	return objects.File{Inode: n, Map: pattern, MapVersion: tx.ns.Cluster.Super().MapVersion}
}

func (ns *Namespace) probe(ctx context.Context, file objects.File) (probe, error) {
	n := file.Inode
	states, err := ns.Objects.Stat(ctx, file)
	var digests []*wire.Digest
	if wire.CodeOf(err) == wire.CodeStaleGeneration {
		// It was truncated after the backup that has been restored.
		digests = make([]*wire.Digest, len(n.Groups))
		var calls errgroup.Group
		for i, group := range n.Groups {
			calls.Go(func() (err error) {
				digests[i], err = ns.Objects.Digest(ctx, file.MapVersion, &wire.Object{Ino: n.ObjectIno(), Index: uint32(i), Group: group})
				return err
			})
		}
		err = calls.Wait()
	}
	if err != nil {
		return probe{}, wire.Failf(wire.CodeUnavailable, "the size of inode %d is not known: %v", n.Ino, err)
	}
	return probe{n.Ino, n.Version, states, digests}, nil
}

// followStates makes the file at least as long and as new as its objects say.
func followStates(n *wire.Inode, pattern striping.Map, states []objects.State) {
	ends, used := make([]int64, len(n.Groups)), make([]int64, len(n.Groups))
	for _, state := range states {
		ends[state.Index], used[state.Index] = state.Length, state.Used
		n.Size = max(n.Size, pattern.FileSize(state.Index, state.Length))
		if state.Stamp > n.Ctime {
			n.Mtime, n.Ctime = state.Stamp, state.Stamp
		}
	}
	n.Ends, n.Used = namespace.Raise(n.Ends, ends), used
}

// followDigests makes the file just as long as its objects say. One that is gone keeps its
// end, so that reading it is an error and not a hole.
func followDigests(n *wire.Inode, pattern striping.Map, digests []*wire.Digest) {
	n.Size, n.Ends, n.Used = 0, namespace.Raise(n.Ends, make([]int64, len(digests))), make([]int64, len(digests))
	for i, d := range digests {
		if d.Exists {
			n.Generation, n.Ends[i], n.Used[i] = max(n.Generation, d.Generation), d.Length, d.Used
		}
		n.Size = max(n.Size, pattern.FileSize(i, n.Ends[i]))
	}
}

// Spill moves a file's inline content to its objects. It commits at each step.
func (tx *Tx) Spill(n *wire.Inode) error {
	data, err := tx.Inodes.InlineData(n)
	if err != nil || len(data) == 0 {
		return err
	}
	if err := tx.Call.RecallInode(n); err != nil {
		return err
	}
	p, _ := tx.ns.probes.Of(tx.Tx)
	if p.isOf(n) {
		n.Ends, n.Used = make([]int64, len(n.Groups)), make([]int64, len(n.Groups))
		for _, state := range p.states {
			n.Ends[state.Index], n.Used[state.Index] = state.Length, state.Used
		}
		n.Inline = false
		if err := tx.Inodes.PutInlineData(n, nil); err != nil {
			return err
		}
		tx.endWriting(n)
		tx.Commit()
		return nil
	}
	pattern, err := striping.New(n.Layout.Value())
	if err == nil {
		err = tx.Settle(n)
	}
	if err != nil {
		return err
	}
	// If this goes no further, the next to come cuts what was written.
	n.Writing = wire.Writing_WRITING_EXCLUSIVE
	tx.Inodes.Save(n)
	tx.Commit()
	file, batch := tx.objectsOf(n, pattern), tx.Needs()
	return txn.Retry(func(ctx context.Context) error {
		if err := tx.ns.Inodes.Keyspace().Await(batch); err != nil {
			return err
		}
		states, err := tx.ns.Objects.WriteDurably(ctx, file, data)
		if err == nil {
			*p = probe{ino: n.Ino, version: n.Version, states: states}
		} else if wire.CodeOf(err) == wire.CodeStaleGeneration {
			err = nil
		}
		return err
	})
}
