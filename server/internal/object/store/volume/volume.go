// Package volume is an I/O server's disk as a whole: its folders, its syncs, and the rule
// for when it counts as failed.
//
// A failed write or sync stops the volume for good, since another attempt could succeed
// although the kernel has dropped the data. A failed read is damage to one object only.
package volume

import (
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/telemetry/logonce"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/iolock"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/store/runlog"
	"github.com/pfs/pfs/server/internal/object/store/watchdog"
)

// A Volume is safe for concurrent use. Once Err has returned an error it always does, and
// the next run then treats this one as ended by a power cut.
type Volume struct {
	disk *watchdog.Disk
	runs *runlog.Log
	log  *zap.Logger
	// speculates is as in [disk.Space].
	speculates bool

	failure atomic.Pointer[error]
	failed  chan error
	// syncAllMu admits one sync of the whole disk at a time, since the kernel reports a
	// write error to only one of them.
	syncAllMu iolock.Mutex

	changes, damages atomic.Uint64
	damaged          logonce.Set[format.Key]
	unreadable       unreadable
	groups           groups
}

// Open begins a run on a disk, and prepares the disk if it is new.
func Open(d disk.Disk, cache runlog.PageCache, log *zap.Logger) (*Volume, error) {
	if err := d.Mkdir(format.ObjectsDir); err != nil {
		return nil, err
	}
	if err := d.SyncDir("."); err != nil {
		return nil, err
	}
	space, err := d.Space()
	if err != nil {
		return nil, err
	}
	runs, err := runlog.Begin(d, cache)
	if err != nil {
		return nil, err
	}
	if lost := runs.Lost(); lost != nil {
		log.Warn("rebuilt the record of runs: every earlier run counts as ended by a power cut", zap.Error(lost))
	}
	return &Volume{
		disk: watchdog.Watch(d), runs: runs, log: log, speculates: space.Speculates, failed: make(chan error, 1),
		groups: groups{made: map[uint32]bool{}, lost: map[uint32]bool{}},
	}, nil
}

// Close records a clean stop, unless the volume has failed. Every write must have been synced.
func (v *Volume) Close() error {
	err := v.Err()
	if err == nil {
		err = v.runs.EndClean()
	}
	return errors.Join(err, v.runs.Close())
}

// Disk returns the disk. The result of a sync that is made through it must go to Durable.
func (v *Volume) Disk() *watchdog.Disk { return v.disk }

// Runs returns the record of this run and the earlier ones.
func (v *Volume) Runs() *runlog.Log { return v.runs }

// NoteChange must be called for every change to an object, and again when that has become durable.
func (v *Volume) NoteChange() { v.changes.Add(1) }

// Changes returns how many have been noted in this run.
func (v *Volume) Changes() uint64 { return v.changes.Load() }

// Err returns the failure that has stopped the volume, if one has.
func (v *Volume) Err() error {
	if failure := v.failure.Load(); failure != nil {
		return wire.Failf(wire.CodeUnavailable, "%v", *failure)
	}
	return nil
}

// Failed delivers that failure, once.
func (v *Volume) Failed() <-chan error { return v.failed }

func (v *Volume) fail(err error) {
	if v.failure.CompareAndSwap(nil, &err) {
		v.log.Error("stopping: check the disk", zap.Error(errors.Join(err, v.runs.EndFailed())))
		v.failed <- err
	}
}

// Durable takes the result of a sync, and stops the volume if it failed.
func (v *Volume) Durable(err error) error {
	if err != nil {
		v.fail(fmt.Errorf("the disk failed to sync: %w", err))
	}
	return v.Err()
}

// ChangeFailed takes the error of a change, and returns the one for the caller. If the disk
// is at fault the volume stops, and the caller is told to try again, perhaps at another copy.
func (v *Volume) ChangeFailed(err error) error {
	if !watchdog.IsFault(err) {
		return err
	}
	v.fail(fmt.Errorf("the disk failed a write: %w", err))
	return v.Err()
}

// SyncAll makes every change to the disk durable.
func (v *Volume) SyncAll() error {
	v.syncAllMu.Lock()
	defer v.syncAllMu.Unlock()
	return v.Durable(v.disk.SyncAll())
}

// SyncDir makes the names in a folder durable. One that can't be opened is no failed sync.
func (v *Volume) SyncDir(name string) error {
	err := v.disk.SyncDir(name)
	if e, ok := errors.AsType[*fs.PathError](err); ok && e.Op == "open" {
		return err
	}
	return v.Durable(err)
}
