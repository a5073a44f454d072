package keeper

import (
	"context"
	"errors"
	"fmt"
	"io"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/backup"
	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/wire"
)

// A logFile is a log that may be appended to.
type logFile struct {
	name string
	id   uint64 // known only of one that this process began
	// backup names the file that it continues, once that is whole.
	backup string
	end    backup.LogEnd
	// torn is the bytes past its end, which are cut when a record comes.
	torn int64
}

func (k *Keeper) openLog(ctx context.Context, req *wire.OpenLogRequest) (*wire.OpenLogReply, error) {
	reply := &wire.OpenLogReply{}
	return reply, k.state.do(ctx, func() error {
		if err := k.checkEpoch(req.Epoch); err != nil {
			return err
		}
		k.stream, k.current, k.next = req.Stream, nil, nil
		held, err := k.list()
		if err != nil || len(held.backups) == 0 {
			return err
		}
		newest := held.backups[0]
		if newest.logSize == 0 || logPath(newest.Time) == k.spoiled {
			return nil
		}
		if k.current, err = k.reopen(newest); err != nil {
			k.config.Log.Warn("the log of the metadata can't be continued, so a new backup is needed", zap.Error(err))
			return nil
		}
		reply.End, reply.LogSize = k.current.end.Message(), k.current.end.Size
		reply.BackupSize, reply.BackupTime, reply.BackupFormat = newest.backupSize, newest.Time.UnixNano(), newest.Head.Format
		return nil
	})
}

// reopen finds a log's end, and makes sure that what it has read is durable.
func (k *Keeper) reopen(e entry) (*logFile, error) {
	l := &logFile{name: logPath(e.Time), backup: backupPath(e.Time)}
	return l, k.withFile(l.name, func(f disk.File, size int64) (err error) {
		if l.end, err = backup.FindEnd(section(f, size)); err != nil {
			return fmt.Errorf("%s: %w", l.name, err)
		}
		l.torn = size - l.end.Size
		return k.sync(l, f)
	})
}

func (k *Keeper) sync(l *logFile, f disk.File) error {
	err := f.Sync()
	if err != nil {
		k.spoiled = l.name
	}
	return err
}

func (k *Keeper) beginLog(ctx context.Context, req *wire.BeginLogRequest) (*wire.Empty, error) {
	return &wire.Empty{}, k.state.do(ctx, func() error {
		if req.Stream == 0 || req.Stream != k.stream {
			return errOutOfOrder
		}
		k.next = nil
		start := backup.PositionOf(req.Start)
		header := backup.LogHeader(req.Log, start)
		f, err := k.create(incomingLog)
		if err != nil {
			return err
		}
		// The sync keeps a power cut from showing what the file held before.
		if err := errors.Join(f.WriteAt(header, 0), f.Sync(), f.Close()); err != nil {
			return err
		}
		k.next = &logFile{name: incomingLog, id: req.Log, end: backup.LogEnd{Position: start, Size: int64(len(header))}}
		return nil
	})
}

func (k *Keeper) appendLog(ctx context.Context, req *wire.AppendLogRequest, piece []byte) error {
	return k.state.do(ctx, func() error {
		if req.Stream == 0 || req.Stream != k.stream {
			return errOutOfOrder
		}
		from := backup.PositionOf(req.From)
		if k.current != nil && k.current.end.Position != from {
			k.current = nil // it is of another history, or has missed something
		}
		if k.next == nil && k.current == nil || k.next != nil && k.next.end.Position != from {
			return errOutOfOrder
		}
		for _, l := range []*logFile{k.current, k.next} {
			if l == nil {
				continue
			}
			if err := k.write(l, piece, req.Sync); err != nil {
				k.stream, k.current, k.next = 0, nil, nil
				return err
			}
			l.end.Position = backup.PositionOf(req.To)
		}
		return nil
	})
}

// write opens the files by name each time, and so notices if someone has removed them.
func (k *Keeper) write(l *logFile, piece []byte, sync bool) error {
	if err := k.makeRoom(int64(len(piece))); err != nil {
		return err
	}
	if sync && l.backup != "" {
		if _, err := k.sizeOf(l.backup); err != nil {
			return err
		}
	}
	return k.withFile(l.name, func(f disk.File, size int64) error {
		if size != l.end.Size+l.torn {
			return fmt.Errorf("another program has changed %s", l.name)
		}
		if l.torn > 0 {
			// Unless the cut is durable, a power cut could mix the old tail with the new.
			if err := errors.Join(f.Truncate(l.end.Size), k.sync(l, f)); err != nil {
				return err
			}
			l.torn = 0
		}
		if err := f.WriteAt(piece, l.end.Size); err != nil {
			return err
		}
		if l.end.Size += int64(len(piece)); !sync {
			return nil
		}
		return k.sync(l, f)
	})
}

// section reads a file of a known size.
func section(f disk.File, size int64) *io.SectionReader {
	return io.NewSectionReader(readerAt{f}, 0, size)
}

type readerAt struct{ file disk.File }

func (r readerAt) ReadAt(p []byte, off int64) (int, error) {
	if err := r.file.ReadAt(p, off); err != nil {
		return 0, err
	}
	return len(p), nil
}
