package keeper

import (
	"context"
	"errors"
	"slices"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/backup"
	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/wire"
)

// An upload is the backup that is coming in.
type upload struct {
	time   int64
	log    uint64
	length int64
}

func (k *Keeper) keep(ctx context.Context, piece *wire.BackupPiece) (*wire.Empty, error) {
	return &wire.Empty{}, k.receiving.do(ctx, func() error {
		// The first release sends no epoch.
		if err := k.checkEpoch(piece.Epoch); err != nil && piece.Epoch != 0 {
			return err
		}
		if piece.Offset == 0 {
			k.upload = upload{time: piece.Time, log: piece.Log}
		}
		if k.upload != (upload{piece.Time, piece.Log, piece.Offset}) {
			return errOutOfOrder
		}
		err := k.receive(ctx, piece)
		if k.upload.length += int64(len(piece.Data)); err != nil || piece.Last {
			k.upload = upload{}
			_ = k.config.Disk.Remove(incomingBackup) // it is there only after a failure
		}
		if err != nil {
			_ = k.state.do(ctx, func() error { return k.dropNext(piece.Log) }) // the next backup replaces it anyway
		}
		return err
	})
}

// dropNext gives up the log of a backup that has failed.
func (k *Keeper) dropNext(log uint64) error {
	if k.next == nil || k.next.id != log {
		return nil
	}
	k.next = nil
	return k.config.Disk.Remove(incomingLog)
}

func (k *Keeper) receive(ctx context.Context, piece *wire.BackupPiece) error {
	if piece.Offset == 0 {
		f, err := k.create(incomingBackup)
		if err != nil {
			return err
		}
		if err := f.Close(); err != nil {
			return err
		}
	}
	if err := k.state.do(ctx, func() error { return k.makeRoom(int64(len(piece.Data))) }); err != nil {
		return err
	}
	arrived := backup.Kept{Time: time.Unix(0, piece.Time).Truncate(time.Second)}
	err := k.withFile(incomingBackup, func(f disk.File, size int64) (err error) {
		if size != piece.Offset {
			return errOutOfOrder
		}
		if err := f.WriteAt(piece.Data, size); err != nil {
			return err
		}
		if !piece.Last {
			f.Writeback(size, int64(len(piece.Data)))
			return nil
		}
		if arrived.Head, err = backup.ReadHead(section(f, size+int64(len(piece.Data)))); err != nil {
			return err
		}
		return f.Sync()
	})
	if err != nil || !piece.Last {
		return err
	}
	return k.state.do(ctx, func() error { return k.publish(arrived, piece.Log) })
}

// publish makes the backup that has arrived the newest, and then prunes the others.
func (k *Keeper) publish(arrived backup.Kept, log uint64) error {
	if log != 0 && (k.next == nil || k.next.id != log) {
		return errOutOfOrder
	}
	held, err := k.list()
	if err != nil {
		return err
	}
	made, err := held.timeFor(arrived)
	if err != nil {
		return err
	}
	if err := k.rename(made, log != 0); err != nil {
		k.stream, k.current, k.next = 0, nil, nil
		return err
	}
	// An older backup's log must not go on unseen behind this one.
	if k.current = nil; log != 0 {
		k.current, k.next = k.next, nil
		k.current.name, k.current.backup = logPath(made), backupPath(made)
	}
	if err := k.prune(); err != nil {
		k.config.Log.Warn("could not remove an old backup of the metadata", zap.Error(err))
	}
	return nil
}

// timeFor returns the time by which to name a backup, so that it overwrites nothing
// and counts as the newest. It refuses one that is older than the newest.
func (h holdings) timeFor(arrived backup.Kept) (time.Time, error) {
	if len(h.backups) > 0 && arrived.Compare(h.backups[0].Kept) <= 0 {
		if arrived.Time = h.backups[0].Time.Add(time.Second); arrived.Compare(h.backups[0].Kept) <= 0 {
			return time.Time{}, wire.Errorf(syscall.ESTALE, "this I/O server holds a backup of later metadata, %s", backup.Name(h.backups[0].Time))
		}
	}
	for slices.Contains(h.names, backup.Name(arrived.Time)) || slices.Contains(h.names, backup.LogName(arrived.Time)) {
		arrived.Time = arrived.Time.Add(time.Second)
	}
	return arrived.Time, nil
}

// rename names the log first, so that no power cut leaves the backup without it.
func (k *Keeper) rename(made time.Time, withLog bool) error {
	d := k.config.Disk
	if withLog {
		err := k.withFile(incomingLog, func(f disk.File, _ int64) error { return f.Sync() })
		if err == nil {
			err = d.Rename(incomingLog, logPath(made))
		}
		if err := errors.Join(err, d.SyncDir(backup.Folder)); err != nil {
			return err
		}
	}
	if err := d.Rename(incomingBackup, backupPath(made)); err != nil {
		return err
	}
	return errors.Join(d.SyncDir(backup.Folder), d.SyncDir("."))
}
