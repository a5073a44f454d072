package snapshots

import (
	"context"
	"errors"
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// freeObjects gets rid of the layers that no snapshot needs, and then of an inode that was kept only for snapshots.
//
// A layer goes in three steps, each stored before the next. Its blocks are merged into the layer
// before it, if there is one. It is marked as deleted. Then its objects are deleted.
func (t *tidying) freeObjects(tx *txn.Tx, name uint64) error {
	file, sure, err := t.Owners.Find(tx, name)
	n := file.Inode
	if err == nil && !sure {
		err = wire.Errorf(syscall.EIO, "the objects of inode %d may be those of a file whose record is damaged", t.ino)
	}
	if n == nil {
		return err
	}
	claims, err := t.catalog().ClaimsOn(tx, n)
	if err != nil {
		return err
	}
	var older *wire.Layer
	for _, l := range n.Layers {
		switch reader, _ := claims.Newest(l.Snapshot); {
		case l.Deleted:
			return txn.Retry(func(ctx context.Context) error { return t.deleteLayer(ctx, n, l.Number) })
		case reader > older.GetSnapshot(), older != nil && t.stuck[layerID{name, l.Number}]:
			older = l
		default:
			return txn.Retry(func(ctx context.Context) error { return t.mergeLayer(ctx, n, l.Number, older.GetNumber()) })
		}
	}
	// As an orphan it is deleted, or else cut to what the other snapshots hold.
	if size := claims.Size(); n.Retained && n.Shelved() && (size == 0 && len(n.Layers) == 0 || 0 < size && size < n.Size) {
		file.Tx.Inodes.Orphan(n)
	}
	return nil
}

func (t *tidying) mergeLayer(ctx context.Context, n *wire.Inode, from, into uint32) error {
	if into != 0 {
		err := t.onAllObjects(ctx, n, &wire.LayerWork{Kind: &wire.LayerWork_Merge{Merge: &wire.LayerMerge{From: from, Into: into}}})
		if errors.Is(err, objects.ErrUnreadable) {
			t.stuck[layerID{n.ObjectIno(), from}] = true
			return nil
		} else if err != nil {
			return err
		}
	}
	return t.editLayers(ctx, n.ObjectIno(), func(n *wire.Inode) {
		if l := n.Layer(from); l != nil {
			l.Deleted, l.Lengths, n.LayersWritten = true, nil, t.Files.Cluster.Super().Sequence
		}
	})
}

func (t *tidying) deleteLayer(ctx context.Context, n *wire.Inode, number uint32) error {
	if err := t.onAllObjects(ctx, n, &wire.LayerWork{Kind: &wire.LayerWork_Delete{Delete: number}}); err != nil {
		return err
	}
	return t.editLayers(ctx, n.ObjectIno(), func(n *wire.Inode) {
		n.Layers = slices.DeleteFunc(n.Layers, func(l *wire.Layer) bool { return l.Number == number })
	})
}

// onAllObjects leaves out none, since one that is not known to have the layer may be making it.
func (t *tidying) onAllObjects(ctx context.Context, n *wire.Inode, each *wire.LayerWork) error {
	// A snapshot whose deletion a crash could undo must stay whole.
	err := t.db().Flush()
	var mapVersion uint64
	var work []*wire.LayerWork
	for i := 0; i < len(n.Groups) && err == nil; i++ {
		work = append(work, &wire.LayerWork{Object: &wire.Object{Ino: n.ObjectIno(), Index: uint32(i), Group: n.Groups[i]}, Kind: each.Kind})
		mapVersion, err = t.Cluster.Serving(n.Groups[i])
	}
	if err != nil {
		return err
	}
	return t.Files.WorkOnLayers(ctx, mapVersion, work)
}

// editLayers changes whichever inode has the objects by now.
func (t *tidying) editLayers(ctx context.Context, name uint64, edit func(*wire.Inode)) error {
	_, err := t.db().Start(ctx, func(tx *txn.Tx) error {
		file, _, err := t.Owners.Find(tx, name)
		if file.Inode != nil {
			edit(file.Inode)
			file.Tx.Inodes.Amend(file.Inode)
		}
		return err
	})
	return err
}
