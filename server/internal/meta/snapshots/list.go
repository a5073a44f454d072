package snapshots

import (
	"context"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/history"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

func infoOf(s *records.Snapshot) *wire.SnapshotInfo {
	return &wire.SnapshotInfo{Name: s.Name, Time: s.Time, Uid: s.Uid, Scheduled: s.Period != ""}
}

// list takes time by what has changed since each snapshot, and not by the size of the folder.
func (r Request) list(ctx context.Context) error {
	var all []*records.Snapshot
	if err := r.look(ctx, func() error { all = r.catalog().Of(r.Folder); return nil }); err != nil {
		return err
	}
	for _, s := range all {
		info := infoOf(s)
		err := eachDead(ctx, r.db(), s.Id, func(inos []uint64) error {
			for _, ino := range inos {
				if err := r.addSaved(ctx, info, s.Id, ino); err != nil {
					return err
				}
			}
			return nil
		})
		if err == nil {
			err = r.send(info)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// A saving is what one version of an inode takes.
type saving struct {
	files, bytes int64
	// content and layers have yet to be measured.
	content []string
	layers  []*wire.Object
}

func (r Request) addSaved(ctx context.Context, info *wire.SnapshotInfo, snapshot, ino uint64) error {
	var s saving
	_, err := r.db().Start(ctx, func(tx *txn.Tx) (err error) {
		s, err = r.savingOf(tx, snapshot, ino)
		return err
	})
	if err != nil {
		return err
	}
	for _, key := range s.content {
		value, err := r.db().Stored(key)
		if s.bytes += int64(len(value)); err != nil {
			return err
		}
	}
	for _, o := range s.layers {
		var d *wire.Digest
		mapVersion, err := r.Cluster.Serving(o.Group)
		if err == nil {
			d, err = r.Files.Objects.Digest(ctx, mapVersion, o)
		}
		s.bytes, info.Partial = s.bytes+d.GetUsed(), info.Partial || err != nil
	}
	info.SavedFiles, info.SavedBytes = info.SavedFiles+uint64(s.files), info.SavedBytes+uint64(s.bytes)
	return nil
}

func (r Request) savingOf(tx *txn.Tx, snapshot, ino uint64) (s saving, _ error) {
	saved, err := r.catalog().History(tx, ino)
	for _, v := range saved.Versions {
		if r.catalog().NewestHolder(v, history.Now) != snapshot {
			continue
		}
		s.files = 1
		for _, table := range []tables.Table{tables.Data, tables.Xattrs} {
			if at := *history.ContentOf(v, table); at != 0 {
				s.content = append(s.content, history.ContentKey(table, ino, at))
			}
		}
		if history.HasBlocks(v.Inode) {
			return s, r.addObjects(tx, &s, snapshot, v.Inode.ObjectIno())
		}
	}
	return s, err
}

// addObjects counts a layer, and the objects of a file that is gone, for the newest snapshot that needs them.
func (r Request) addObjects(tx *txn.Tx, s *saving, snapshot, name uint64) error {
	file, _, err := r.Owners.Find(tx, name)
	n := file.Inode
	if n == nil {
		return err
	}
	claims, err := r.catalog().ClaimsOn(tx, n)
	if newest, _ := claims.Newest(history.Now); newest == snapshot && n.Nlink == 0 {
		s.bytes += n.Taken()
	}
	for _, l := range n.Layers {
		for i, length := range l.Lengths {
			if reader, _ := claims.Newest(l.Snapshot); reader == snapshot && length > 0 {
				s.layers = append(s.layers, &wire.Object{Ino: name, Index: wire.LayerIndex(l.Number, uint32(i)), Group: n.Groups[i]})
			}
		}
	}
	return err
}
