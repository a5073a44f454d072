// Package syncer decides when a store's objects are synced, and takes many at once through the steps of a sync.
package syncer

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/pfs/pfs/internal/telemetry/logonce"
)

const (
	// Interval keeps the promise that a sync starts within 5 s of a write.
	Interval = 4 * time.Second
	// Bulk is the number of objects from which one sync of the whole disk is cheaper than theirs.
	Bulk     = 64
	parallel = 8
)

// A Disk stops for good when a sync fails.
type Disk interface {
	SyncAll() error
	SyncDir(name string) error
	// Durable takes the result of a file's sync, and returns Err.
	Durable(error) error
	Err() error
}

// A Job is one object's part in a sync. Its steps come in this order, each for all jobs before the next:
// FlushData, Settle, FlushSums, UpdateHeader, FlushSums if that wrote the header, and Finish.
//
// A sync of the whole disk may stand in for a flush. A flush that fails ends the whole sync. Any other
// failure concerns one object, so the job keeps it for Finish.
type Job interface {
	FlushData() error
	Settle()
	FlushSums() error
	UpdateHeader() (wrote bool)
	Finish() error
}

// A DirtyList has the objects with unsynced changes.
type DirtyList[O any] interface {
	// TakeDirty empties the list. Each object stays open until it is released.
	TakeDirty() []O
	Release(O)
	// Crowded asks for an early sync.
	Crowded() <-chan struct{}
}

// Config gives a syncer its disk and its objects.
type Config[O any] struct {
	Disk  Disk
	Dirty DirtyList[O]
	// Begin returns nil if the object needs no sync. With closing, the object has been taken off the
	// dirty list, and the job also closes its idle zones.
	Begin func(o O, closing bool) Job
	// Retired is called after that sync, whether or not it was needed or has worked.
	Retired func(O)
	Log     *zap.Logger
}

// A Syncer syncs objects on request and in the background. SyncedAt passes a change only once it is
// durable, so an object that fails to sync is made up for by a sync of the whole disk.
//
// It has no lock, and is safe for concurrent use. Its jobs lock their objects, so the caller must not have.
type Syncer[O any] struct {
	config   Config[O]
	syncedAt atomic.Pointer[time.Time]
	// behind is set from when a sync has had to skip an object until the whole disk is synced.
	behind   atomic.Bool
	unsynced logonce.Set[string]
	// wanted takes channels that are closed after the next round.
	wanted chan chan struct{}
}

// New returns the syncer of a disk on which everything is durable.
func New[O any](c Config[O]) *Syncer[O] {
	s := &Syncer[O]{config: c, wanted: make(chan chan struct{})}
	s.syncedAt.Store(new(time.Now()))
	return s
}

// SyncedAt returns a moment such that every change answered before it is durable.
func (s *Syncer[O]) SyncedAt() time.Time { return *s.syncedAt.Load() }

// Run syncs the dirty objects regularly, until ctx ends.
func (s *Syncer[O]) Run(ctx context.Context) {
	tick := time.NewTicker(Interval)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		case <-s.config.Dirty.Crowded():
		case done := <-s.wanted:
			s.SyncDirty()
			close(done)
			continue
		}
		s.SyncDirty()
	}
}

// RunNow has Run begin a round as soon as it can, and waits for that.
func (s *Syncer[O]) RunNow(ctx context.Context) error {
	done := make(chan struct{})
	for wanted := s.wanted; ; {
		select {
		case wanted <- done:
			wanted = nil
		case <-done:
			return s.config.Disk.Err()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// SyncDirty is one round of Run.
func (s *Syncer[O]) SyncDirty() {
	began := time.Now()
	objects := s.config.Dirty.TakeDirty()
	s.Retire(objects)
	for _, o := range objects {
		s.config.Dirty.Release(o)
	}
	if s.behind.Swap(false) {
		_ = s.config.Disk.SyncAll() // Err has the failure
	}
	if s.config.Disk.Err() == nil {
		s.syncedAt.Store(&began)
	}
}

// Retire syncs objects that were taken off the dirty list. One that fails for a
// reason of its own is recovered, and so synced, when it is next used.
func (s *Syncer[O]) Retire(objects []O) {
	if err := s.sync(objects, true); err != nil && s.config.Disk.Err() == nil {
		s.behind.Store(true)
		if s.unsynced.Begin(logonce.Kind(err.Error())) {
			s.config.Log.Error("can't sync an object", zap.Error(err))
		}
	}
	// A write that comes after this has put its object on the dirty list again.
	for _, o := range objects {
		s.config.Retired(o)
	}
}

// Sync makes open objects durable, and leaves them on the dirty list.
func (s *Syncer[O]) Sync(objects []O) error { return s.sync(objects, false) }

func (s *Syncer[O]) sync(objects []O, closing bool) error {
	var jobs []Job
	for _, o := range objects {
		if j := s.config.Begin(o, closing); j != nil {
			jobs = append(jobs, j)
		}
	}
	if len(jobs) == 0 {
		return s.config.Disk.Err()
	}
	if err := s.flush(jobs, Job.FlushData); err != nil {
		return err
	}
	for _, j := range jobs {
		j.Settle()
	}
	if err := s.flush(jobs, Job.FlushSums); err != nil {
		return err
	}
	var headers []Job
	for _, j := range jobs {
		if j.UpdateHeader() {
			headers = append(headers, j)
		}
	}
	if err := s.flush(headers, Job.FlushSums); err != nil {
		return err
	}
	var err error
	for _, j := range jobs {
		err = errors.Join(err, j.Finish())
	}
	return err
}

func (s *Syncer[O]) flush(jobs []Job, flush func(Job) error) error {
	if len(jobs) == 1 {
		return flush(jobs[0])
	}
	if len(jobs) >= Bulk {
		return s.config.Disk.SyncAll()
	}
	var g errgroup.Group
	g.SetLimit(parallel)
	for _, j := range jobs {
		g.Go(func() error { return flush(j) })
	}
	return g.Wait()
}
