package snapshots

import (
	"context"
	"errors"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/sessions"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// writersPoll is how often a snapshot looks whether the leases that it has recalled are back.
const writersPoll = 2 * time.Millisecond

func (r Request) create(ctx context.Context, name []byte) error {
	if scheduledName.Match(name) {
		return wire.Errorf(syscall.EINVAL, "names of the form of %q are kept for schedules: choose another", name)
	}
	uid, admin := r.Rights.User()
	s := &records.Snapshot{Folder: r.Folder, Name: name, Uid: uid}
	err := r.take(ctx, s, func(dir *wire.Inode) error {
		if !r.Rights.Owns(dir) {
			return errNotOwner
		}
		return r.checkLimits(claim{folder: r.Folder, uid: uid, admin: admin, schedule: r.catalog().Folder(r.Folder), more: 1})
	})
	if err != nil {
		return err
	}
	info := infoOf(s)
	if err := r.Cluster.SyncAll(ctx); err != nil {
		info.Unsynced = strings.ToValidUTF8(err.Error(), "?")
	}
	return r.send(info)
}

// take stores a snapshot, once no client may write below its folder without asking. Their writes
// are then on the I/O servers, and in the inodes. permit runs under the lock.
func (ns Namespace) take(ctx context.Context, s *records.Snapshot, permit func(dir *wire.Inode) error) error {
	writers := writers{folder: s.Folder}
	return ns.change(ctx, func(tx *files.Tx) error {
		dir, err := tx.Inodes.GetFolder(s.Folder)
		if err == nil {
			err = ns.checkNew(s, dir, permit)
		}
		if err == nil {
			err = writers.stop(ns, tx)
		}
		if err == nil {
			err = tx.Call.Recall(sessions.Change{Inode: dir}, sessions.Change{Inode: ns.hidden(dir)})
		}
		if err != nil {
			return err
		}
		dir.HasSnapshots = true
		tx.Inodes.Save(dir)
		s.Time, s.FolderVersion = tx.Now.UnixNano(), dir.Version
		ns.catalog().Add(tx.Tx, s)
		ns.Cluster.Announce(tx.Tx)
		return nil
	})
}

func (ns Namespace) checkNew(s *records.Snapshot, dir *wire.Inode, permit func(dir *wire.Inode) error) error {
	switch refusal := permit(dir); {
	case ns.Files.Cluster.Super().Format < wire.SnapshotFormat:
		return wire.ErrSnapshotFormat
	case dir.Nlink == 0:
		return syscall.ENOENT
	case errors.Is(refusal, syscall.EPERM):
		return refusal
	case ns.catalog().Named(dir.Ino, s.Name) != nil:
		return wire.Errorf(syscall.EEXIST, "the folder has a snapshot %q already", s.Name)
	case refusal != nil:
		return refusal
	case ns.db().Full():
		return wire.Errorf(syscall.ENOSPC, "the metadata server's disk is full")
	}
	return ns.catalog().CheckNumbersLeft(s.Uid)
}

// hidden stands for a folder's hidden entry in a recall. It is nil if there is none.
func (ns Namespace) hidden(dir *wire.Inode) *wire.Inode {
	if !dir.HasSnapshots {
		return nil
	}
	return &wire.Inode{Ino: ns.catalog().Hidden(dir.Ino), Mode: syscall.S_IFDIR}
}

// writers is one snapshot's wait for the write leases below its folder.
type writers struct {
	folder uint64
	// raised is set once the barrier is up, and loaded while the written inodes have just been cached.
	raised, loaded bool
	// recalled has the inodes that were written at the last look.
	recalled []uint64
}

// stop returns a retry until there are none.
func (w *writers) stop(ns Namespace, tx *files.Tx) error {
	if !w.raised {
		w.raised = true
		ns.catalog().Barrier.Raise(tx.Tx, w.folder)
	}
	leases := ns.Files.Sessions.Writers()
	leases.PauseDelegations(tx.Now)
	w.recalled = slices.DeleteFunc(w.recalled, func(ino uint64) bool { return !leases.Recall(ino) })
	if len(w.recalled) == 0 {
		if err := w.find(ns, tx, leases.Inodes()); err != nil || len(w.recalled) == 0 {
			return err
		}
	}
	for _, ino := range w.recalled {
		leases.Recall(ino)
	}
	return txn.RetryWhen(nil, tx.Now.Add(writersPoll))
}

func (w *writers) find(ns Namespace, tx *files.Tx, written []uint64) error {
	var below []uint64
	tree := ns.catalog().Tree(tx.Tx, w.folder)
	for _, ino := range written {
		n, err := tx.Inodes.Read(ino)
		if txn.IsRetry(err) && !w.loaded {
			w.loaded = true
			return txn.Retry(func(context.Context) error { return ns.db().Load(keysOf(tables.Inodes, written)...) })
		}
		has := !errors.Is(err, syscall.ESTALE)
		if err == nil {
			has, err = tree.MayHave(n)
		}
		if txn.IsRetry(err) {
			return err
		}
		if has {
			below = append(below, ino)
		}
	}
	w.recalled, w.loaded = below, false
	return nil
}

func keysOf(table tables.Table, inos []uint64) []string {
	keys := make([]string, len(inos))
	for i, ino := range inos {
		keys[i] = table.Key(ino)
	}
	return keys
}

func (r Request) delete(ctx context.Context, name []byte) error {
	uid, admin := r.Rights.User()
	return r.change(ctx, func(tx *files.Tx) error {
		dir, err := tx.Inodes.GetFolder(r.Folder)
		switch s := r.catalog().Named(r.Folder, name); {
		case err != nil:
			return err
		case !r.Rights.Owns(dir):
			return wire.Errorf(syscall.EPERM, "only the folder's owner and root may delete its snapshots")
		case s == nil:
			return noSuch(name)
		case !admin && s.Uid != uid:
			return wire.Errorf(syscall.EPERM, "the snapshot %q was taken by user %d, so only that user or root may delete it", name, s.Uid)
		default:
			return r.end(tx, dir, s)
		}
	})
}

// end deletes a snapshot, and commits. A [Collector] frees what it held.
func (ns Namespace) end(tx *files.Tx, dir *wire.Inode, s *records.Snapshot) error {
	c, hidden := ns.catalog(), sessions.Change{Inode: ns.hidden(dir)}
	top := &wire.Inode{Ino: c.Number(tx.Tx, s.Id, dir.Ino), Mode: syscall.S_IFDIR}
	if len(c.Of(dir.Ino)) == 1 {
		hidden = sessions.Removal(hidden.Inode, &wire.Name{Dir: dir.Ino, Name: []byte(wire.SnapshotsEntry)})
	}
	if err := tx.Call.Recall(sessions.Change{Inode: dir}, hidden, sessions.Removal(top, &wire.Name{Dir: c.Hidden(dir.Ino), Name: s.Name})); err != nil {
		return err
	}
	dir.HasSnapshots = len(c.Of(dir.Ino)) > 1
	tx.Inodes.Save(dir)
	c.Delete(tx.Tx, s)
	ns.Cluster.Announce(tx.Tx)
	return nil
}
