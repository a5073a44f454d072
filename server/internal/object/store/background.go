package store

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/disk"
	"github.com/pfs/pfs/internal/trouble"
)

const (
	// syncInterval keeps the promise that a sync starts within 5 s of a write.
	syncInterval = 4 * time.Second
	// writebackSize is how much dense writing starts the disk on it.
	writebackSize = 4 << 20
	maxWritebacks = 64
)

func (s *Store) syncInBackground(ctx context.Context) {
	tick := time.NewTicker(syncInterval)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		case <-s.objects.crowded:
		}
		s.syncDirty()
	}
}

func (s *Store) syncDirty() {
	began := time.Now()
	objects := s.objects.takeDirty()
	s.retire(objects)
	for _, o := range objects {
		s.objects.release(o)
	}
	if s.behind.Swap(false) {
		_ = s.syncAll() // s.Err has the failure
	}
	if s.Err() == nil {
		s.syncedAt.Store(&began)
	}
}

// retire syncs objects that were taken off the dirty list. One that fails for a
// reason of its own is recovered, and so synced, when it is next used.
func (s *Store) retire(objects []*object) {
	if err := s.sync(objects, true); err != nil && s.Err() == nil {
		s.behind.Store(true)
		if s.unsynced.Begin(trouble.Kind(err.Error())) {
			s.log.Error("can't sync an object", zap.Error(err))
		}
	}
}

// streak is an object's latest writes, which the disk has not been started on.
type streak struct {
	bounds span
	bytes  int64
}

type writeback struct {
	file disk.File
	span
}

// wrote starts the disk early on data that is written densely, so that a sync
// has little left to do. Scattered writes are left to gather in the kernel.
func (o *object) wrote(s span) {
	k := &o.streak
	if k.bytes == 0 {
		k.bounds = s
	}
	k.bounds = span{min(k.bounds.lo, s.lo), max(k.bounds.hi, s.hi)}
	if k.bytes += s.len(); k.bytes < writebackSize {
		return
	}
	// The last block is likely to be written again.
	if whole := (span{k.bounds.lo, roundDown(k.bounds.hi, blockSize)}); !whole.empty() && whole.len() <= 4*k.bytes {
		select {
		case o.store.writebacks <- writeback{o.data, whole}:
		default: // the disk has enough to do
		}
	}
	k.bytes = 0
}

// writeBack runs apart from requests because the call waits for a busy disk.
func (s *Store) writeBack(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case w := <-s.writebacks:
			w.file.Writeback(w.lo, w.len())
		}
	}
}
