// Package keeper is the part of an I/O server that holds backups of the metadata,
// and the logs that continue them. Package backup has their formats.
//
// A backup has its name only once it is whole and durable, and its log has its own
// by then. No backup is overwritten, a log only grows from where it ends, and the
// newest backup is never removed.
package keeper

import (
	"context"
	"syscall"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/backup"
	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

const (
	incomingBackup = backup.Folder + "/incoming"
	incomingLog    = backup.Folder + "/incoming-log"
)

// Config is what a keeper needs of its server.
type Config struct {
	// Disk is the data folder.
	Disk    disk.Disk
	Cluster string
	// Epoch returns the highest metadata epoch that the folder has seen.
	Epoch func() uint64
	// Space describes the disk, and Take fails if that many more bytes would use its reserve.
	Space func() (*wire.Disk, error)
	Take  func(bytes int64) error
	Log   *zap.Logger
}

// A Keeper keeps no file open between requests, so it needs no closing.
type Keeper struct {
	config Config

	// receiving guards upload. It is taken before state, and is held alone while a
	// large backup is synced, so that the log goes on meanwhile.
	receiving lock
	upload    upload

	// state guards the rest, and the names in the folder.
	state  lock
	stream uint64
	// current continues the newest backup, and next the one that is coming in. Each may be nil.
	current, next *logFile
	// spoiled is the log whose sync has failed, so that reading it proves nothing.
	spoiled string
}

// New returns a keeper, without touching the disk.
func New(c Config) *Keeper { return &Keeper{config: c, receiving: make(lock, 1), state: make(lock, 1)} }

// Route makes a server answer the keeper's methods.
func (k *Keeper) Route(s *rpc.Server) {
	rpc.Handle(s, wire.KeepBackup, k.keep)
	rpc.Handle(s, wire.OpenLog, k.openLog)
	rpc.Handle(s, wire.BeginLog, k.beginLog)
	rpc.HandlePayload(s, wire.AppendLog, func(ctx context.Context, req *wire.AppendLogRequest, p *rpc.Payload) (*wire.Empty, error) {
		return &wire.Empty{}, k.appendLog(ctx, req, p.Received)
	})
}

// checkEpoch fences a metadata server that another has succeeded.
func (k *Keeper) checkEpoch(epoch uint64) error {
	if epoch < k.config.Epoch() {
		return wire.Errorf(syscall.ESTALE, "this I/O server has heard from a later metadata server")
	}
	return nil
}

var errOutOfOrder = wire.Errorf(syscall.EINVAL, "a piece of a backup or of its log came out of order")

// A lock can be given up on, since a disk that hangs may hold it for ever.
type lock chan struct{}

func (l lock) do(ctx context.Context, work func() error) error {
	select {
	case l <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { <-l }()
	return work()
}
