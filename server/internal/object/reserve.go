package object

import (
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/trouble"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/folder"
)

// reserve keeps files off the last of the disk, which cuts, deletes and repairs
// may need, as does a metadata server that shares it.
type reserve struct {
	folder *folder.Folder
	log    *zap.Logger
	full   trouble.Spell

	mu        sync.Mutex
	available int64 // at the last look, less what was taken since
	lookedAt  time.Time
}

// disk describes the disk, with only what files may take as available.
func (r *reserve) disk() (*wire.Disk, error) {
	d, err := r.folder.Space()
	if err == nil {
		d.Available -= min(d.Available, d.Total/20, 1<<30)
		r.noteRoom(d.Available)
	}
	return d, err
}

var errFull = wire.Errorf(syscall.ENOSPC, "the disk is full")

// noteRoom counts the disk as full once a request may not fit, and until several do.
func (r *reserve) noteRoom(available uint64) {
	if available < wire.MaxPayload && r.full.Begin(errFull) {
		r.log.Warn("the disk is full: writes fail until space is freed", zap.String("dir", r.folder.Path()))
	} else if available > 2*wire.MaxPayload && r.full.End() {
		r.log.Info("the disk has room again", zap.String("dir", r.folder.Path()))
	}
}

// take returns an error if that many more bytes would not fit.
func (r *reserve) take(bytes int64) error {
	// Other servers may share the disk, so near the end it looks every time.
	const plenty, fresh = 1 << 30, 100 * time.Millisecond
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.available-bytes < plenty || time.Since(r.lookedAt) > fresh {
		d, err := r.disk()
		if err != nil {
			return err
		}
		r.available, r.lookedAt = int64(d.Available), time.Now()
	}
	if bytes > r.available {
		return errFull
	}
	r.available -= bytes
	return nil
}
