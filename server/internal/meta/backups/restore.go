package backups

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/backup"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/folder"
	"github.com/pfs/pfs/server/internal/meta/cluster"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/store"
	"github.com/pfs/pfs/server/internal/meta/store/postgres"
)

// restoreBatch bounds the bytes of one commit of a restore.
const restoreBatch = 1 << 20

// Restore fills a new folder from a backup. If the folder is not new, it changes nothing.
func Restore(f *folder.Folder, from *backup.Image, log *zap.Logger) error {
	return restoreInto(f, from, func() (store.Store, error) { return store.OpenLocal(f, log) })
}

// RestoreDatabase is [Restore] for a new folder and an empty database.
func RestoreDatabase(ctx context.Context, db *postgres.Database, f *folder.Folder, from *backup.Image) error {
	errUsed := errors.New("the database has a namespace already: restore into an empty one, before any other server starts on it")
	if empty, err := db.Empty(ctx); err != nil || !empty {
		return cmp.Or(err, errUsed)
	}
	return restoreInto(f, from, func() (store.Store, error) {
		bounded, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		term, err := db.Take(bounded)
		if err != nil {
			return nil, cmp.Or(context.Cause(ctx), errors.New("the database does not commit, or another server is using it"))
		}
		return term, nil
	})
}

func restoreInto(f *folder.Folder, from *backup.Image, open func() (store.Store, error)) error {
	label := f.Label()
	if label.Cluster != "" {
		return fmt.Errorf("%s is the data folder of a cluster: restore into an empty folder, or leave out --restore to serve this one", f.Path())
	}
	super, err := superOf(from)
	if err != nil {
		return err
	}
	if err := leap(super, time.Now()); err != nil {
		return err
	}
	// A folder with a cluster and no Super doesn't start, so Super comes last.
	label.Cluster = super.Cluster
	if err := f.SetLabel(label); err != nil {
		return err
	}
	db, err := open()
	if err == nil {
		r := &restoration{from: from, db: db, super: super}
		if err = cluster.LabelsOf(f, db).Raise(super.Format); err == nil {
			err = r.load()
		}
		err = errors.Join(err, db.Close())
	}
	if err != nil {
		return fmt.Errorf("%w: empty %s and restore again", err, f.Path())
	}
	return nil
}

func superOf(from *backup.Image) (*records.Super, error) {
	super := new(records.Super)
	value, err := from.Get(tables.Super.Key())
	if err == nil {
		err = records.Decode(tables.Super.Key(), value, super)
	}
	if err == nil && super.Cluster == "" {
		err = errors.New("the backup names no cluster")
	}
	return super, err
}

// leap moves the counters past all that can have been handed out since the
// backup. None of them rises by a million a second, so none has overtaken the clock.
func leap(super *records.Super, now time.Time) error {
	next := uint64(max(0, now.UnixMicro()))
	if next <= max(super.NextIno, super.NextSession, super.MapVersion, super.Sequence) || now.UnixNano() < super.BackupTime {
		return fmt.Errorf("this machine's clock says %s, which is before the backup was made: set the clock", now.Format(time.DateTime))
	}
	if !super.Restoring && super.Behind == 0 {
		super.RestoredMap = super.MapVersion
	}
	super.Restoring = true
	if super.SequencedEpoch == super.Epoch {
		super.SequencedEpoch, super.StoppedEpoch = super.Epoch+cluster.EpochLeap, super.Epoch+cluster.EpochLeap
	}
	super.BackupIno, super.Behind = super.NextIno, 0
	super.NextIno, super.NextSession, super.MapVersion, super.RestoredIno = next, next, next, next
	super.Sequence, super.SequencedSince = next, next
	super.Epoch += cluster.EpochLeap
	return nil
}

// A restoration copies a backup into a store, without what has stopped being true.
//
// With its log, a backup is the namespace as it was lost but for a moment, and the
// removals that it records are carried through. Without, it may be of any age, and
// may have been chosen to undo something, so nothing is deleted on its word.
type restoration struct {
	from   *backup.Image
	db     store.Store
	super  *records.Super
	writes []store.Write
	bytes  int
}

func (r *restoration) load() error {
	if stored, err := r.db.Get(tables.Super.Key()); err != nil || stored != nil {
		return errors.Join(err, errors.New("the folder has a namespace already"))
	}
	if err := r.from.Scan(tables.First, tables.End, r.take); err != nil {
		return err
	}
	if err := r.put(tables.Super.Key(), r.super); err != nil {
		return err
	}
	return r.db.Apply(r.writes, func() {})
}

// SurvivesRestore is false for the records of sessions, which a restore ends.
func SurvivesRestore(key string) bool {
	_, key = tables.Split(key)
	return tables.Of(key) != tables.Sessions && tables.Of(key) != tables.Answers
}

func (r *restoration) take(key string, value []byte) error {
	if !SurvivesRestore(key) || key == tables.Super.Key() {
		return nil
	}
	switch prefix, rest := tables.Split(key); tables.Of(rest) {
	case tables.Orphans:
		return nil
	case tables.Pending:
		if op := new(wire.PendingOp); records.Decode(key, value, op) == nil && op.Delete && !r.from.Replayed() {
			return nil
		}
	case tables.Inodes:
		// A damaged record is left for fsck to find.
		if n := new(wire.Inode); records.Decode(key, value, n) == nil {
			return r.takeInode(prefix, key, n)
		}
	}
	return r.putRaw(key, append([]byte{}, value...))
}

func (r *restoration) takeInode(prefix, key string, n *wire.Inode) error {
	// A client of the first release ignores any version below the one that it has cached.
	n.Version = max(n.Version, r.super.RestoredIno)
	removed, err := r.removedForGood(prefix, n)
	switch {
	case err != nil:
		return err
	case !n.IsRegular(), removed, n.Parity != nil: // objects with parity never change
	case n.Inline:
		// It may have grown into objects since. Those must not show through when it grows again.
		n.ObjectsOf, n.Generation, n.Cuts, n.Ends, n.Used = r.super.NextIno, 0, nil, nil, nil
		n.Writing = wire.Writing_WRITING_NONE
		r.super.NextIno++
	default:
		// As if a writer had been lost: the first use asks the objects how things stand.
		n.Writing = wire.Writing_WRITING_SHARED
	}
	// A file without a name may have been given one since, so its objects stay.
	orphan := removed || n.Nlink == 0 && !inodes.HasObjects(n)
	if n.InTrash() {
		orphan = !n.Shelved() // which only has it shelved
	}
	if orphan {
		if err := r.put(prefix+tables.Orphans.Key(n.Ino), &wire.Empty{}); err != nil {
			return err
		}
	}
	return r.put(key, n)
}

// removedForGood reports whether the log shows that an inode was only waiting to be
// deleted. One that was made without a name may have been given one, or may have
// given its objects to a file by a migration, in the moment that was lost. The old
// objects of a converted file need no log, since the backup has the new ones.
func (r *restoration) removedForGood(prefix string, n *wire.Inode) (bool, error) {
	if !r.from.Replayed() && !n.Replaced || n.Nlink > 0 || n.Unnamed || n.InTrash() {
		return false, nil
	}
	orphan, err := r.from.Get(prefix + tables.Orphans.Key(n.Ino))
	return orphan != nil, err
}

func (r *restoration) put(key string, record proto.Message) error {
	return r.putRaw(key, records.Encode(record))
}

func (r *restoration) putRaw(key string, value []byte) error {
	if r.bytes > restoreBatch {
		if err := r.db.Apply(r.writes, func() {}); err != nil {
			return err
		}
		r.writes, r.bytes = nil, 0
	}
	r.writes, r.bytes = append(r.writes, store.Write{Key: key, Value: value}), r.bytes+len(key)+len(value)
	return nil
}
