package meta

import (
	"errors"
	"fmt"
	"io"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/folder"
	"github.com/pfs/pfs/server/internal/meta/backup"
	"github.com/pfs/pfs/server/internal/meta/store"
)

// restoreBatch bounds the bytes of one commit of a restore.
const restoreBatch = 1 << 20

// Restore fills a new folder from a backup. If the backup is not whole, or the
// folder is not new, it changes nothing.
func Restore(f *folder.Folder, from io.ReadSeeker, log *zap.Logger) error {
	return restoreInto(f, from, func() (store.Store, error) { return store.OpenLocal(f, log) })
}

func restoreInto(f *folder.Folder, from io.ReadSeeker, open func() (store.Store, error)) error {
	label := f.Label()
	if label.Cluster != "" {
		return fmt.Errorf("%s is the data folder of a cluster: restore into an empty folder, or leave out --restore to serve this one", f.Path())
	}
	super, err := inspectBackup(from)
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
		r := &restoration{db: db, super: super}
		err = errors.Join(r.load(from), db.Close())
	}
	if err != nil {
		return fmt.Errorf("%w: empty %s and restore again", err, f.Path())
	}
	return nil
}

// inspectBackup reads a backup to its end, and goes back to its start.
func inspectBackup(from io.ReadSeeker) (*Super, error) {
	super := new(Super)
	err := backup.Read(from, func(key string, value []byte) error {
		if key == superTable.key() {
			return decode(key, value, super)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if super.Cluster == "" {
		return nil, errors.New("the backup names no cluster")
	}
	_, err = from.Seek(0, io.SeekStart)
	return super, err
}

// leap moves the counters past all that can have been handed out since the
// backup. None of them rises by a million a second, so none has overtaken the clock.
func leap(super *Super, now time.Time) error {
	next := uint64(max(0, now.UnixMicro()))
	if next <= max(super.NextIno, super.NextSession, super.MapVersion, super.Sequence) || now.UnixNano() < super.BackupTime {
		return fmt.Errorf("this machine's clock says %s, which is before the backup was made: set the clock", now.Format(time.DateTime))
	}
	if !super.Restoring {
		super.Restoring, super.RestoredMap = true, super.MapVersion
	}
	if super.SequencedEpoch == super.Epoch {
		super.SequencedEpoch, super.StoppedEpoch = super.Epoch+epochLeap, super.Epoch+epochLeap
	}
	super.BackupIno, super.Behind = super.NextIno, 0
	super.NextIno, super.NextSession, super.MapVersion, super.RestoredIno = next, next, next, next
	super.Sequence, super.SequencedSince = next, next
	super.Epoch += epochLeap
	return nil
}

// A restoration copies a backup into a store, without what has stopped being true.
type restoration struct {
	db     store.Store
	super  *Super
	writes []store.Write
	bytes  int
}

func (r *restoration) load(from io.Reader) error {
	if stored, err := r.db.Get(superTable.key()); err != nil || stored != nil {
		return errors.Join(err, errors.New("the folder has a namespace already"))
	}
	if err := backup.Read(from, r.take); err != nil {
		return err
	}
	if err := r.put(superTable.key(), r.super); err != nil {
		return err
	}
	return r.db.Apply(r.writes, func() {})
}

func (r *restoration) take(key string, value []byte) error {
	switch table(key[0]) {
	case superTable, sessionTable, answerTable, orphanTable:
		return nil
	case choreTable:
		if chore := new(wire.Chore); decode(key, value, chore) == nil && chore.Delete {
			return nil
		}
	case inodeTable:
		// A damaged record is left for fsck to find.
		if n := new(wire.Inode); decode(key, value, n) == nil {
			return r.takeInode(key, n)
		}
	}
	return r.putRaw(key, append([]byte{}, value...))
}

func (r *restoration) takeInode(key string, n *wire.Inode) error {
	// A client of the first release ignores any version below the one that it has cached.
	n.Version = max(n.Version, r.super.RestoredIno)
	switch {
	case !n.IsRegular():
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
	if n.Nlink == 0 && !hasObjects(n) {
		if err := r.put(orphanTable.key(n.Ino), &wire.Empty{}); err != nil {
			return err
		}
	}
	return r.put(key, n)
}

func (r *restoration) put(key string, record proto.Message) error {
	value, err := proto.MarshalOptions{}.MarshalAppend([]byte{}, record)
	if err != nil {
		return err
	}
	return r.putRaw(key, value)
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
