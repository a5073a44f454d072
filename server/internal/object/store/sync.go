package store

import (
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/iolock"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/span"
)

const (
	// From bulkSync objects on, one sync of the whole disk is cheaper than theirs.
	bulkSync      = 64
	parallelSyncs = 8
)

// syncState is what an object knows about its changes that aren't durable yet.
type syncState struct {
	// changes counts them all, and clean those that are durable.
	changes, clean uint64
	// commits counts the calls of commit, each of which overtakes the syncs under way.
	commits uint64
	// queued is set while the background sync is due to visit.
	queued bool
	// unnamed is set while the files' names may not be durable.
	unnamed bool
	// flushed is a synced length that is durable in the header. guarded is the
	// highest that a sync under way may store.
	flushed, guarded int64
	// active has the zones that were changed since closer began. That sync
	// closes the other open ones.
	active span.Set
	closer *syncJob
}

// syncJob is one object's part in a sync. The object is locked only briefly at
// each step, so requests go on while the disk works.
type syncJob struct {
	o                *object
	data, sums       disk.File
	changes, commits uint64
	length           int64
	unnamed          bool
	wroteHeader      bool
	err              error
}

// touch notes that the object is being changed.
func (o *object) touch() {
	o.changes++
	o.store.volume.NoteChange()
	if !o.queued {
		o.queued = true
		o.store.objects.markDirty(o)
	}
}

// Sync makes durable every change to the object that has been answered. It
// applies no cut, and leaves the generation as it is.
func (s *Store) Sync(ref *wire.Object) error {
	o := s.objects.acquire(format.KeyOf(ref))
	defer s.objects.release(o)
	return s.sync([]*object{o}, false)
}

// sync makes acquired objects durable. With closing, it also counts as their
// background sync, and closes their idle zones.
func (s *Store) sync(objects []*object, closing bool) error {
	var jobs []*syncJob
	for _, o := range objects {
		if j := o.beginSync(closing); j != nil {
			jobs = append(jobs, j)
		}
	}
	if len(jobs) == 0 {
		return s.Err()
	}
	if err := s.flushJobs(jobs, (*syncJob).flushData); err != nil {
		return err
	}
	for _, j := range jobs {
		j.step(j.settle)
	}
	if err := s.flushJobs(jobs, (*syncJob).flushSums); err != nil {
		return err
	}
	var headers []*syncJob
	for _, j := range jobs {
		if j.step(j.updateHeader); j.wroteHeader {
			headers = append(headers, j)
		}
	}
	if err := s.flushJobs(headers, (*syncJob).flushSums); err != nil {
		return err
	}
	var err error
	for _, j := range jobs {
		j.step(j.finish)
		err = errors.Join(err, j.err)
	}
	return err
}

// beginSync locks the object itself, and returns nil if there is nothing to do.
func (o *object) beginSync(closing bool) *syncJob {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.deleted || !o.exists() {
		return nil
	}
	j := &syncJob{o: o, err: o.load()}
	if closing {
		o.queued, o.active, o.closer = false, nil, j
	}
	if j.err == nil && o.clean == o.changes && (!closing || !o.InUse()) {
		return nil
	}
	j.data, j.sums = o.files.Data, o.files.Sums
	j.changes, j.commits, j.length, j.unnamed = o.changes, o.commits, o.Length, o.unnamed
	o.guarded = max(o.guarded, o.Length)
	return j
}

// step calls do under the object's lock, unless the job has failed or become needless.
func (j *syncJob) step(do func() error) {
	o := j.o
	o.mu.Lock()
	defer o.mu.Unlock()
	if j.err != nil || o.deleted {
		return
	}
	if j.err = o.load(); j.err == nil && o.commits == j.commits {
		j.err = o.mutate(do)
	}
}

func (j *syncJob) settle() error { return j.o.files.Settle(j.o.Length) }

func (j *syncJob) updateHeader() error {
	o := j.o
	open, sparseEnd := o.Open, o.SparseEnd
	if o.closer == j {
		var busy span.Set
		for _, s := range o.active {
			busy = append(busy, o.Open.Within(s)...)
		}
		if len(busy) <= format.MaxOpenSpans {
			open = busy
		}
		if o.changes == j.changes {
			sparseEnd = 0
		}
	}
	if j.length <= o.flushed && slices.Equal(open, o.Open) && sparseEnd == o.SparseEnd {
		return nil
	}
	o.Open, o.SparseEnd, j.wroteHeader = open, sparseEnd, true
	o.setSynced(max(o.Synced, j.length))
	return o.writeHeader()
}

func (j *syncJob) finish() error {
	o := j.o
	o.flushed, o.unnamed = max(o.flushed, j.length), false
	o.noteDurable(j.changes)
	return o.finishRepairs()
}

// noteDurable notes that so many changes are on the disk. That is a change of its own, because
// a snapshot of the disk from before it lacks them, whatever progress the folder had by then.
func (o *object) noteDurable(changes uint64) {
	if changes > o.clean {
		o.clean = changes
		o.store.volume.NoteChange()
	}
}

func (j *syncJob) flushData() error { return j.o.flushData(j.data, j.unnamed) }

func (j *syncJob) flushSums() error { return j.o.store.syncFile(j.sums, &j.o.sumsSync) }

func (s *Store) flushJobs(jobs []*syncJob, flush func(*syncJob) error) error {
	if len(jobs) == 1 {
		return flush(jobs[0])
	}
	if len(jobs) >= bulkSync {
		return s.volume.SyncAll()
	}
	var g errgroup.Group
	g.SetLimit(parallelSyncs)
	for _, j := range jobs {
		g.Go(func() error { return flush(j) })
	}
	return g.Wait()
}

// flushData needs no lock.
func (o *object) flushData(data disk.File, unnamed bool) error {
	if err := o.store.syncFile(data, &o.dataSync); err != nil || !unnamed {
		return err
	}
	return o.store.volume.SyncDir(format.GroupDir(o.key.Group))
}

func (s *Store) syncFile(f disk.File, one *iolock.Mutex) error {
	one.Lock()
	defer one.Unlock()
	return s.volume.Durable(f.Sync())
}

// setSynced moves the start of the tail, in memory.
func (o *object) setSynced(length int64) {
	if o.Synced = length; o.SparseEnd <= length {
		o.SparseEnd = 0
	}
	var err error
	if o.TailSum, err = o.files.TailSum(o.Tail(), o.Length); err != nil {
		o.TailSum = format.NoTailSum
	}
}

// flush makes the data, the entries and the names durable, under the object's lock.
func (o *object) flush() error {
	if err := o.flushData(o.files.Data, o.unnamed); err != nil {
		return err
	}
	o.unnamed = false
	if err := o.files.Settle(o.Length); err != nil {
		return err
	}
	return o.store.syncFile(o.files.Sums, &o.sumsSync)
}

// commit makes the whole object durable, under its lock.
func (o *object) commit() error {
	if err := o.flush(); err != nil {
		return err
	}
	o.Open, o.active, o.SparseEnd = nil, nil, 0
	o.setSynced(o.Length)
	if err := o.syncHeader(); err != nil {
		return err
	}
	o.flushed, o.guarded = o.Length, o.Length
	o.noteDurable(o.changes)
	o.commits++
	return o.finishRepairs()
}
