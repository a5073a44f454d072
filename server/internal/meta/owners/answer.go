package owners

import (
	"context"
	"math"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// Answer tells an I/O server whose some objects of a group are.
func (x *Index) Answer(ctx context.Context, req *wire.OwnersRequest) (*wire.OwnersReply, error) {
	objects := make([]*wire.Object, len(req.Objects))
	for i, asked := range req.Objects {
		objects[i] = &wire.Object{Ino: asked.Ino, Index: asked.Index, Group: req.Group}
	}
	list, _, err := x.Of(ctx, objects)
	return &wire.OwnersReply{Owners: list}, err
}

// Of returns the owner of each object. It takes files from their writers, if those give them
// up in time, since only then is it known when they were last written. late reports whether some
// writer has not.
func (x *Index) Of(ctx context.Context, objects []*wire.Object) (_ []*wire.Owner, late bool, _ error) {
	list := make([]*wire.Owner, len(objects))
	// The first round sends all recalls, and the second waits for them.
	var waitUntil time.Time
	for range 2 {
		late = false
		for i, object := range objects {
			if list[i] != nil && list[i].Written != math.MaxUint64 {
				continue
			}
			if _, err := x.db.Start(ctx, func(tx *txn.Tx) (err error) {
				var written bool
				list[i], written, err = x.owner(tx, object, waitUntil)
				late = late || written
				return err
			}); err != nil {
				return nil, false, err
			}
		}
		waitUntil = time.Now().Add(writerWait)
	}
	// The index shows changes that are not durable yet, of inodes that were not read.
	return list, late, x.db.Flush()
}

func (x *Index) owner(tx *txn.Tx, object *wire.Object, waitUntil time.Time) (_ *wire.Owner, stillWritten bool, _ error) {
	file, sure, err := x.Find(tx, object.Ino)
	if !sure {
		return &wire.Owner{}, false, err
	}
	n := file.Inode
	if n == nil {
		if deleted, err := x.WasDeleted(tx, object.Ino); !deleted {
			return &wire.Owner{}, false, err
		}
		return &wire.Owner{Ownership: wire.Ownership_OWNERSHIP_GONE}, false, nil
	}
	if file.HasDeleted(object) {
		return &wire.Owner{Ownership: wire.Ownership_OWNERSHIP_GONE}, false, nil
	}
	// A file's groups are fixed before it has objects, so any other object of its name was
	// written in a history that has been lost.
	if !inodes.HasObjects(n) || !files.Holds(n, object) {
		return &wire.Owner{}, false, nil
	}
	if object = files.ObjectOf(n, int(object.Index)); object == nil {
		return &wire.Owner{}, false, nil
	}
	if stillWritten = file.recallWriters(); stillWritten && tx.Now.Before(waitUntil) {
		return nil, false, file.Tx.Call.RetryUntil(waitUntil)
	}
	written := file.Tx.LastWritten(n)
	if layer, _ := wire.SplitIndex(object.Index); layer != 0 {
		written = max(written, n.LayersWritten)
	}
	return &wire.Owner{
		Ownership: wire.Ownership_OWNERSHIP_LIVE, Ino: n.Ino, Object: object, Written: written,
		ExactEnd: n.Writing == wire.Writing_WRITING_NONE && x.names.Accounted(object.Ino),
	}, stillWritten, nil
}

// recallWriters reports whether the file has writers that have yet to give it up.
func (f File) recallWriters() bool {
	n := f.Inode
	return n.Writing != wire.Writing_WRITING_NONE && f.Tx.Call.Written(n.Ino) && f.Tx.Call.RecallInode(n) != nil
}

// HasDeleted reports whether an object is of a layer that the file no longer has. A file stores a
// layer before any of it is made, so only a restore can hide one that a snapshot needs.
func (f File) HasDeleted(o *wire.Object) bool {
	layer, _ := wire.SplitIndex(o.Index)
	l := f.Inode.Layer(layer)
	return layer != 0 && files.MayHold(f.Inode, o) && (l.GetDeleted() || l == nil && !f.Tx.History().AnyFromBeforeRestore())
}
