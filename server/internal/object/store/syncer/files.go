package syncer

import (
	"errors"
	"sync/atomic"

	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/server/internal/iolock"
	"github.com/pfs/pfs/server/internal/object/format"
)

// Files syncs the two files of one object. The kernel reports a write error to only one of the syncs
// that overlap, so each file has a lock, which is held until the disk has been told the result.
//
// The caller may have the object locked, and need not.
type Files struct {
	data, sums iolock.Mutex
	// both is held over a round of [Files.Both], and rounds counts those that have begun.
	both   iolock.Mutex
	rounds atomic.Uint64
}

// Data makes the data file durable, and then, if the object is unnamed, the names in its group's folder.
func (f *Files) Data(d Disk, data disk.File, group uint32, unnamed bool) error {
	if err := syncFile(d, data, &f.data); err != nil || !unnamed {
		return err
	}
	return d.SyncDir(format.GroupDir(group))
}

// Sums makes the sums file durable.
func (f *Files) Sums(d Disk, sums disk.File) error { return syncFile(d, sums, &f.sums) }

// Both makes the two files durable side by side, so that one commit of the filesystem's journal can serve both.
// Callers that wait together share one round.
func (f *Files) Both(d Disk, data, sums disk.File) error {
	before := f.rounds.Load()
	f.both.Lock()
	defer f.both.Unlock()
	if !f.rounds.CompareAndSwap(before, before+1) {
		return d.Err()
	}
	ofSums := make(chan error)
	go func() { ofSums <- f.Sums(d, sums) }()
	return errors.Join(syncFile(d, data, &f.data), <-ofSums)
}

// Header durably writes the start of the sums file.
func (f *Files) Header(d Disk, sums disk.File, header []byte) error {
	f.sums.Lock()
	defer f.sums.Unlock()
	return d.Durable(sums.WriteSync(header, 0))
}

func syncFile(d Disk, f disk.File, one *iolock.Mutex) error {
	one.Lock()
	defer one.Unlock()
	return d.Durable(f.Sync())
}
