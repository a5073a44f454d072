package snapshots

import (
	"cmp"
	"context"
	"slices"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/history"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

const (
	// unsureShare keeps the walks of snapshots to a twentieth of the time.
	unsureShare = 20
	// maxUnsure bounds the files that one walk looks for.
	maxUnsure = 1 << 20
)

// unsureFiles finds out whether snapshots hold the files that were saved only because their
// folders were not known. It asks that of a version's newest holder, by a walk of its listings.
// If the answer is no, the version moves on to the deadlist of an older snapshot, or is freed.
type unsureFiles struct {
	// started is set once the snapshots from before the server's start have been put in due.
	started  bool
	due      []uint64
	resumeAt time.Time
}

func (u *unsureFiles) resolve(ctx context.Context, ns Namespace) error {
	began := time.Now()
	if began.Before(u.resumeAt) {
		return nil
	}
	ns.db().Locked(func() {
		u.due = append(u.due, ns.catalog().TakeDoubted()...)
		if u.started {
			return
		}
		for s := range ns.catalog().All() {
			u.due = append(u.due, s.Id)
		}
		u.started = true
	})
	slices.Sort(u.due)
	u.due = slices.Compact(u.due)
	defer func() { u.resumeAt = time.Now().Add((unsureShare - 1) * time.Since(began)) }()
	for len(u.due) > 0 && time.Since(began) < time.Second {
		more, err := ns.resolveIn(ctx, u.due[len(u.due)-1])
		if err != nil {
			return err
		}
		if !more {
			u.due = u.due[:len(u.due)-1]
		}
	}
	return nil
}

// doubted returns the version that a snapshot is the newest to hold, if it is not known that it does.
func (ns Namespace) doubted(saved *records.History, snapshot uint64) *records.Version {
	for _, v := range saved.Versions {
		if ns.catalog().NewestHolder(v, history.Now) == snapshot && !slices.Contains(v.Snapshots, snapshot) {
			return v
		}
	}
	return nil
}

// resolveIn reports whether it has left files for another walk.
func (ns Namespace) resolveIn(ctx context.Context, snapshot uint64) (more bool, _ error) {
	held := map[uint64]bool{}
	var folder uint64
	err := eachDead(ctx, ns.db(), snapshot, func(inos []uint64) error {
		for _, ino := range inos {
			_, err := ns.db().Start(ctx, func(tx *txn.Tx) error {
				saved, err := ns.catalog().History(tx, ino)
				if err == nil && ns.doubted(saved, snapshot) != nil {
					if more = len(held) == maxUnsure; !more {
						held[ino], folder = false, ns.catalog().Alive(snapshot).Folder
					}
				}
				return err
			})
			if err != nil && !records.IsDamaged(err) {
				return err
			}
		}
		return nil
	})
	if err != nil || len(held) == 0 {
		return false, err
	}
	if err := ns.search(ctx, snapshot, folder, held); err != nil {
		var alive bool
		if ns.db().Locked(func() { alive = ns.catalog().Alive(snapshot) != nil }); alive && !records.IsDamaged(err) {
			return false, err
		}
		return false, nil // nothing is freed on the word of a walk that was cut short
	}
	var failure error
	for ino, found := range held {
		failure = cmp.Or(failure, ns.settleDoubt(ctx, snapshot, ino, found))
	}
	return more, cmp.Or(failure, ns.db().Flush())
}

// search sets those of the inodes that have a name in a snapshot.
func (ns Namespace) search(ctx context.Context, snapshot, folder uint64, held map[uint64]bool) error {
	m, left := ns.catalog().At(snapshot), len(held)
	for folders := []uint64{folder}; len(folders) > 0 && left > 0; {
		dir, _, err := m.Inode(folders[len(folders)-1])
		if folders = folders[:len(folders)-1]; err != nil {
			return wire.Errorf(syscall.EIO, "a folder of a snapshot can't be read: %v", err)
		}
		var count int64
		err = m.Each(dir, func(e *wire.Entry) error {
			if found, wanted := held[e.Ino]; wanted && !found {
				held[e.Ino], left = true, left-1
			}
			if count++; e.Type == dir.Type() {
				folders = append(folders, e.Ino)
			}
			return ctx.Err()
		})
		if err != nil {
			return err
		}
		if count != dir.Size {
			return wire.Errorf(syscall.EIO, "folder %d has %d entries in a snapshot, but counts %d", dir.Ino, count, dir.Size)
		}
	}
	return nil
}

// settleDoubt leaves the inode on the snapshot's deadlist until it is tidied. Should that fail, a
// later deletion of the snapshot still finds it.
func (ns Namespace) settleDoubt(ctx context.Context, snapshot, ino uint64, held bool) error {
	var freed bool
	_, err := ns.db().Start(ctx, func(tx *txn.Tx) error {
		saved, err := ns.catalog().History(tx, ino)
		v := ns.doubted(saved, snapshot)
		if freed = v != nil && !held; err != nil || v == nil {
			return err
		}
		if v.UnsureUntil = snapshot - 1; held {
			v.Snapshots = slices.Insert(v.Snapshots, 0, snapshot)
		}
		ns.db().Put(tx, tables.Histories.Key(ino), saved)
		return nil
	})
	if err != nil || !freed {
		return err
	}
	return ns.tidy(ctx, ino, snapshot)
}
