package files

import (
	"cmp"
	"context"
	"errors"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/history"
	"github.com/pfs/pfs/server/internal/meta/txn"
	"github.com/pfs/pfs/striping"
)

// cutHeld is cut for a file that snapshots may hold. An I/O server makes a cut at some later time,
// and saves nothing then. So all that they need of the objects is put aside before it is committed.
func (tx *Tx) cutHeld(n *wire.Inode, pattern striping.Map, size int64) error {
	claims, err := tx.ns.History.ClaimsOn(tx.Tx, n)
	switch {
	case err != nil:
		return err
	case claims.Size() == 0:
	case size == 0:
		tx.leaveObjects(n)
		return nil
	default:
		if err := tx.saveTails(n, pattern, size, claims); err != nil {
			return err
		}
	}
	tx.cut(n, pattern, size)
	return nil
}

// leaveObjects empties a file by giving it new objects. The old ones go to an inode with no name, as in a migration.
func (tx *Tx) leaveObjects(n *wire.Inode) {
	heir := tx.Inodes.New(n.Mode, n.Uid, n.Gid)
	heir.Nlink, heir.Size, heir.Layout, heir.Groups = 0, n.Size, n.Layout, n.Groups
	heir.Generation, heir.Cuts, heir.Ends, heir.Used = n.Generation, n.Cuts, n.Ends, n.Used
	heir.ObjectsOf, heir.Written = n.ObjectIno(), min(tx.LastWritten(n), tx.ns.Cluster.Super().Sequence)
	Bequeath(n, heir, true)
	tx.Inodes.Orphan(heir)
	n.ObjectsOf, n.Cuts, n.Ends, n.Used = cmp.Or(tx.ns.Names.ObjectsOf(heir.Ino), heir.Ino), nil, nil, nil
	n.Generation++
	tx.NoteWritten(n)
	tx.Inodes.Save(n)
}

// Bequeath has what snapshots need of a file's objects follow those to another inode.
func Bequeath(n, heir *wire.Inode, held bool) {
	heir.Layers, heir.LayersWritten, heir.ObjectsFrom, heir.Retained = n.Layers, n.LayersWritten, cmp.Or(n.ObjectsFrom, n.Ino), held
	n.Layers, n.LayersWritten, n.ObjectsFrom = nil, 0, 0
}

// savedTails says that the blocks past a size are saved for a snapshot.
type savedTails struct {
	objects, snapshot uint64
	size              int64
}

func (tx *Tx) saveTails(n *wire.Inode, pattern striping.Map, size int64, claims history.Claims) error {
	newest, held := claims.Newest(history.Now)
	var work []*wire.LayerWork
	for i, group := range n.Groups {
		if length := pattern.ObjectSize(i, size); length < history.EndOf(held, uint32(i)) {
			work = append(work, &wire.LayerWork{Object: &wire.Object{Ino: n.ObjectIno(), Index: uint32(i), Group: group}, Kind: &wire.LayerWork_Cut{Cut: length}})
		}
	}
	done, _ := tx.ns.tails.Of(tx.Tx)
	ino, wanted, mapVersion := n.Ino, savedTails{n.ObjectIno(), newest, size}, tx.ns.Cluster.Super().MapVersion
	if len(work) == 0 || *done == wanted {
		return nil
	}
	return txn.Retry(func(ctx context.Context) error {
		*done = wanted
		err := tx.ns.WorkOnLayers(ctx, mapVersion, work)
		if err == nil || errors.Is(err, syscall.ENOSPC) || errors.Is(err, objects.ErrUnreadable) {
			return err
		}
		return wire.Failf(wire.CodeUnavailable, "the blocks that a snapshot holds of inode %d are not saved yet: %v", ino, err)
	})
}

// WorkOnLayers has the primaries carry out work on several objects, side by side. It must be called without the lock.
func (ns *Namespace) WorkOnLayers(ctx context.Context, mapVersion uint64, work []*wire.LayerWork) error {
	var calls errgroup.Group
	for _, w := range work {
		calls.Go(func() (err error) {
			for err == nil && !w.Progress.GetDone() {
				w.Progress, err = ns.Objects.WorkOnLayers(ctx, mapVersion, w)
			}
			return err
		})
	}
	return calls.Wait()
}

// retain ends an orphan's wait for its deletion if snapshots need its objects, and reports whether they do.
func (tx *Tx) retain(n *wire.Inode) (bool, error) {
	claims, err := tx.ns.History.ClaimsOn(tx.Tx, n)
	size := claims.Size()
	if err != nil || size == 0 && len(n.Layers) == 0 {
		return false, err
	}
	// A file that is behind is settled when a snapshot shows it, so that its removal needs no I/O server.
	if !claims.Behind() {
		n.Written, n.Writing = min(tx.LastWritten(n), tx.ns.Cluster.Super().Sequence), wire.Writing_WRITING_NONE
	}
	// No snapshot reads past its own size, through a layer or not, so the rest goes without being saved.
	if pattern, err := striping.New(n.Layout.Value()); err == nil && 0 < size && size < n.Size {
		tx.cut(n, pattern, size)
		n.Size = size
	}
	n.Retained = true
	tx.Inodes.Shelve(n)
	return true, nil
}

// Behind returns the live file that must be settled before a snapshot shows its size, or nil. That is
// one whose sharing writers were lost before the snapshot was taken.
func (tx *Tx) Behind(shown *wire.Inode) (*wire.Inode, error) {
	if !wire.InSnapshot(shown.Ino) || !shown.IsRegular() || shown.Inline {
		return nil, nil
	}
	ino, err := tx.ns.History.Behind(tx.Tx, shown.Ino)
	if ino == 0 {
		return nil, err
	}
	hider := tx.Inodes.Hider
	tx.Inodes.Hider = nil // the file may have been removed since
	n, err := tx.Inodes.GetOrNil(ino)
	tx.Inodes.Hider = hider
	if err != nil || n == nil || !tx.Abandoned(n) {
		return nil, err
	}
	return n, nil
}

// Indexes returns the indexes of a file's objects, with those of its parity and of its layers that have been made.
func Indexes(n *wire.Inode) (indexes []uint32) {
	for i := range uint32(len(n.AllGroups())) {
		indexes = append(indexes, i)
		for _, l := range n.Layers {
			if l.Length(i) > 0 {
				indexes = append(indexes, wire.LayerIndex(l.Number, i))
			}
		}
	}
	return indexes
}
