package snapshots

import (
	"cmp"
	"context"
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/history"
	"github.com/pfs/pfs/server/internal/meta/owners"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// Layers tells the primaries of all namespaces what snapshots need of an object.
type Layers struct {
	DB     txn.Keyspace
	Owners *owners.Index
	// AwaitConfirmed fails or waits while the metadata may have gone back in time.
	AwaitConfirmed func(*txn.Tx) error
}

// Answer recalls no lease and does not wait for the grace period, since the asking write holds a lock.
func (l Layers) Answer(ctx context.Context, req *wire.LayersRequest) (reply *wire.LayersReply, _ error) {
	err := l.DB.Run(ctx, func(tx *txn.Tx) error {
		if err := l.AwaitConfirmed(tx); err != nil {
			return err
		}
		file, sure, err := l.Owners.Find(tx, req.Object.GetIno())
		switch {
		case err != nil:
			return err
		case !sure:
			return wire.Failf(wire.CodeUnavailable, "the object may be of a file whose record is damaged: run pfs fsck")
		case file.Inode.GetParity() != nil:
			// Its objects are written only to rebuild them, which gives snapshots their bytes back too.
		case file.Inode != nil && files.MayHold(file.Inode, req.Object) && int(req.Object.Index) < len(file.Inode.Groups):
			reply, err = answer(file, req)
			return err
		case req.Snapshot != 0:
			return wire.ErrSnapshotGone
		}
		reply = &wire.LayersReply{}
		return nil
	})
	return reply, err
}

func answer(file owners.File, req *wire.LayersRequest) (*wire.LayersReply, error) {
	n, index, catalog := file.Inode, req.Object.Index, file.Tx.History()
	claims, err := catalog.ClaimsOn(file.Tx.Tx, n)
	if err != nil {
		return nil, err
	}
	beforeRestore, _ := claims.Newest(catalog.Restored())
	reply := &wire.LayersReply{Restored: beforeRestore != 0}
	if req.Snapshot != 0 {
		held := claims.In(req.Snapshot)
		if held == nil {
			return nil, wire.ErrSnapshotGone
		}
		reply.End = history.EndOf(held, index)
	}
	changed, err := noteMade(n, index, req.Made, reply.Restored)
	if err != nil {
		return nil, err
	}
	if newest, held := claims.Newest(history.Now); req.Saving && history.EndOf(held, index) > 0 {
		target, added := layerFor(n, newest)
		reply.Target, changed = target.Number, changed || added
	}
	if changed && claims.Unsaved {
		file.Tx.Inodes.Save(n) // a layer is freed with a saved version
	} else if changed {
		file.Tx.Inodes.Amend(n)
	}
	for _, l := range n.Layers {
		if l.Deleted {
			continue
		}
		part := &wire.ObjectLayer{Number: l.Number, Snapshot: l.Snapshot, Length: l.Length(index), Made: l.Length(index) > 0}
		if !part.Made {
			_, held := claims.Newest(l.Snapshot)
			part.Length = history.EndOf(held, index)
		}
		reply.Layers = append(reply.Layers, part)
	}
	return reply, nil
}

// noteMade takes in the layers that a primary has made, and those that it has found after a restore.
func noteMade(n *wire.Inode, index uint32, made []*wire.ObjectLayer, restored bool) (changed bool, _ error) {
	for _, part := range made {
		l := n.Layer(part.Number)
		switch {
		case l == nil && !restored, l.GetDeleted():
			continue // it is being deleted
		case l == nil:
			l = &wire.Layer{Number: part.Number, Snapshot: part.Snapshot}
			addLayer(n, l)
		case l.Snapshot != part.Snapshot:
			return false, wire.Errorf(syscall.EIO, "layer %d of inode %d is that of another snapshot", l.Number, n.Ino)
		}
		if l.Length(index) == 0 {
			l.Lengths = append(l.Lengths, make([]int64, len(n.Groups)-len(l.Lengths))...)
			l.Lengths[index], changed = part.Length, true
		}
	}
	return changed, nil
}

// layerFor returns the first layer that a snapshot reads through, which it adds if need be. The number
// follows from the snapshot, so that a history that a restore has lost has seldom used it for another.
func layerFor(n *wire.Inode, snapshot uint64) (_ *wire.Layer, added bool) {
	if at := slices.IndexFunc(n.Layers, func(l *wire.Layer) bool { return l.Snapshot >= snapshot && !l.Deleted }); at >= 0 {
		return n.Layers[at], false
	}
	l := &wire.Layer{Number: uint32((snapshot-1)%wire.MaxLayerNumber) + 1, Snapshot: snapshot}
	for n.Layer(l.Number) != nil {
		l.Number = l.Number%wire.MaxLayerNumber + 1
	}
	addLayer(n, l)
	return l, true
}

func addLayer(n *wire.Inode, l *wire.Layer) {
	n.Layers = append(n.Layers, l)
	slices.SortStableFunc(n.Layers, func(a, b *wire.Layer) int { return cmp.Compare(a.Snapshot, b.Snapshot) })
}
