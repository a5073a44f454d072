// Package reserve keeps files off the last part of an I/O server's disk, which truncations,
// deletes and repairs may need, as may a metadata server that shares the disk.
package reserve

import (
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/telemetry/logonce"
	"github.com/pfs/pfs/internal/wire"
)

// Folder is what a reserve needs of the data folder.
type Folder interface {
	Space() (*wire.Disk, error)
	Path() string
}

// A Reserve counts the disk that files may still take. It is safe for concurrent use.
type Reserve struct {
	folder Folder
	log    *zap.Logger
	full   logonce.Spell

	// mu guards what follows.
	mu        sync.Mutex
	available int64 // at the last look, less what was taken since
	lookedAt  time.Time
}

// New returns the reserve of a folder's disk.
func New(f Folder, log *zap.Logger) *Reserve { return &Reserve{folder: f, log: log} }

// Err returns [ErrFull] while the disk counts as full.
func (r *Reserve) Err() error { return r.full.Err() }

// Disk describes the disk, with only what files may take as available.
func (r *Reserve) Disk() (*wire.Disk, error) {
	d, err := r.folder.Space()
	if err == nil {
		d.Available -= min(d.Available, d.Total/20, 1<<30)
		r.noteRoom(d.Available)
	}
	return d, err
}

// ErrFull is the ENOSPC of a disk of which only the reserve is left.
var ErrFull = wire.Errorf(syscall.ENOSPC, "the disk is full")

// noteRoom counts the disk as full once a request may not fit, and until several do.
func (r *Reserve) noteRoom(available uint64) {
	if available < wire.MaxPayload && r.full.Begin(ErrFull) {
		r.log.Warn("the disk is full: writes fail until space is freed", zap.String("dir", r.folder.Path()))
	} else if available > 2*wire.MaxPayload && r.full.End() {
		r.log.Info("the disk has room again", zap.String("dir", r.folder.Path()))
	}
}

// Take returns an error if that many more bytes would not fit.
func (r *Reserve) Take(bytes int64) error {
	// Other servers may share the disk, so near the end it looks every time.
	const plenty, fresh = 1 << 30, 100 * time.Millisecond
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.available-bytes < plenty || time.Since(r.lookedAt) > fresh {
		d, err := r.Disk()
		if err != nil {
			return err
		}
		r.available, r.lookedAt = int64(d.Available), time.Now()
	}
	if bytes > r.available {
		return ErrFull
	}
	r.available -= bytes
	return nil
}
