// Package reserve keeps files off the last bytes and inodes of an I/O server's disk, which
// truncations, deletes and repairs may need, as may a metadata server that shares the disk.
package reserve

import (
	"cmp"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/telemetry/logonce"
	"github.com/pfs/pfs/internal/wire"
)

// The ENOSPC of a disk of which only the reserve is left.
var (
	ErrFull     = wire.Errorf(syscall.ENOSPC, "the disk is full")
	ErrNoInodes = wire.Errorf(syscall.ENOSPC, "the disk is out of inodes")
)

// Folder is what a reserve needs of the data folder.
type Folder interface {
	Space() (*wire.Disk, error)
	Path() string
}

// A Reserve counts the disk that files may still take. It is safe for concurrent use.
type Reserve struct {
	folder         Folder
	log            *zap.Logger
	full, noInodes logonce.Spell
	// These are as at the last look. filled is set when either becomes true.
	low, nearlyFull, filled atomic.Bool

	// mu guards what follows.
	mu        sync.Mutex
	available int64 // at the last look, less what was taken since
	fewInodes bool
	lookedAt  time.Time
}

// New returns the reserve of a folder's disk.
func New(f Folder, log *zap.Logger) *Reserve { return &Reserve{folder: f, log: log} }

// Err returns [ErrFull] or [ErrNoInodes] while the disk counts as full.
func (r *Reserve) Err() error { return cmp.Or(r.full.Err(), r.noInodes.Err()) }

// Disk describes the disk, with only what files may take as available.
func (r *Reserve) Disk() (*wire.Disk, error) {
	d, err := r.folder.Space()
	if err != nil {
		return nil, err
	}
	d.Available -= min(d.Available, d.Total/20, 1<<30)
	d.AvailableInodes -= min(d.AvailableInodes, disk.KeptInodes(d.Inodes))
	r.noteRoom(d.Available)
	r.noteInodes(d)
	wasLow, wasNearlyFull := r.low.Swap(d.Low()), r.nearlyFull.Swap(d.NearlyFull())
	if d.Low() && !wasLow || d.NearlyFull() && !wasNearlyFull {
		r.filled.Store(true)
	}
	return d, nil
}

// TakeFilled reports, once, that the disk has filled so far that new files should go elsewhere.
func (r *Reserve) TakeFilled() bool { return r.filled.Load() && r.filled.Swap(false) }

// noteRoom counts the disk as full once a request may not fit, and until several do.
func (r *Reserve) noteRoom(available uint64) {
	if available < wire.MaxPayload && r.full.Begin(ErrFull) {
		r.log.Warn("the disk is full: writes fail until space is freed", zap.String("dir", r.folder.Path()))
	} else if available > 2*wire.MaxPayload && r.full.End() {
		r.log.Info("the disk has room again", zap.String("dir", r.folder.Path()))
	}
}

func (r *Reserve) noteInodes(d *wire.Disk) {
	if out := d.Inodes > 0 && d.AvailableInodes < wire.InodesPerObject; out && r.noInodes.Begin(ErrNoInodes) {
		r.log.Warn("the disk is out of inodes: it takes no new objects until files are removed", zap.String("dir", r.folder.Path()))
	} else if !out && r.noInodes.End() {
		r.log.Info("the disk has inodes again", zap.String("dir", r.folder.Path()))
	}
}

// Take returns an error if that many more bytes would not fit.
func (r *Reserve) Take(bytes int64) error {
	// Other servers may share the disk, so near the end it looks every time.
	const plenty, plentyOfInodes, fresh = 1 << 30, 16 << 10, 100 * time.Millisecond
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.available-bytes < plenty || r.fewInodes || time.Since(r.lookedAt) > fresh {
		d, err := r.Disk()
		if err != nil {
			return err
		}
		r.available, r.fewInodes, r.lookedAt = int64(d.Available), d.Inodes > 0 && d.AvailableInodes < plentyOfInodes, time.Now()
	}
	if bytes > r.available {
		return ErrFull
	}
	r.available -= bytes
	return nil
}

// Admit returns an error if a change of that many bytes to an object would not fit. On a full disk
// it asks lacks whether the change needs any disk, and whether it needs a new object.
func (r *Reserve) Admit(bytes int64, lacks func() (disk, object bool, err error)) error {
	noRoom, noInodes := r.Take(bytes), r.noInodes.Err()
	if noRoom == nil && noInodes == nil {
		return nil
	}
	switch needsDisk, needsObject, err := lacks(); {
	case err != nil:
		return err
	case needsDisk && noRoom != nil:
		return noRoom
	case needsObject:
		return noInodes
	}
	return nil
}
