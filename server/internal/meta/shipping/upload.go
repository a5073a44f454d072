package shipping

import (
	"context"
	"slices"

	"github.com/pfs/pfs/internal/backup"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

const pieceBytes = wire.MaxHeader / 2

// An upload writes a backup to a keeper.
type upload struct {
	ctx        context.Context
	pool       *rpc.Pool
	time       int64
	epoch, log uint64
	offset     int64
}

// send sends a whole backup of what scan visits.
func (u *upload) send(source Source, scan backup.Scan) error {
	if err := source.Write(u, scan); err != nil {
		return err
	}
	return u.sendPiece(nil, true)
}

// sendLinked sends a backup that names its log, and returns its position.
func (u *upload) sendLinked(source Source, recorder *Recorder) (at backup.Position, err error) {
	err = u.send(source, func(visit func(string, []byte) bool) (err error) {
		more := true
		at, err = recorder.snapshot(func(key string, value []byte) bool {
			more = visit(key, value)
			return more
		})
		if err != nil || !more {
			return err
		}
		visit(backup.Link{Log: u.log, At: at}.Record())
		return source.Settle()
	})
	return at, err
}

func (u *upload) Write(p []byte) (int, error) {
	for piece := range slices.Chunk(p, pieceBytes) {
		if err := u.sendPiece(piece, false); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

func (u *upload) sendPiece(data []byte, last bool) error {
	_, err := rpc.Call(u.ctx, u.pool, wire.KeepBackup, &wire.BackupPiece{Time: u.time, Offset: u.offset, Data: data, Last: last, Log: u.log, Epoch: u.epoch})
	u.offset += int64(len(data))
	return err
}
