package store

import (
	"slices"

	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/span"
	"github.com/pfs/pfs/server/internal/object/store/blockfile"
	"github.com/pfs/pfs/server/internal/object/store/syncer"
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

// syncJob is an object's [syncer.Job]. The object is locked only briefly at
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
		o.store.objects.MarkDirty(o)
	}
}

// Sync makes durable every change to the object that has been answered. It
// applies no cut, and leaves the generation as it is.
func (s *Store) Sync(ref *wire.Object) error {
	o := s.objects.Acquire(format.KeyOf(ref))
	defer s.objects.Release(o)
	if files, ok := o.filesOfPlainLayer(); ok {
		defer s.volume.NoteChange() // as in noteDurable
		return o.syncs.Both(s.volume, files.Data, files.Sums)
	}
	return s.syncer.Sync([]*object{o})
}

// filesOfPlainLayer returns the files of a layer in which only blocks have changed. Those may be synced
// in any order, since a block that matches its newer sum is kept after a power cut. The background sync
// settles the entries. It locks the object itself.
func (o *object) filesOfPlainLayer() (_ blockfile.File, ok bool) {
	if !o.key.IsLayer() {
		return blockfile.File{}, false
	}
	o.mu.RLock()
	defer o.mu.RUnlock()
	ok = o.loaded && !o.deleted && o.exists() && o.clean != o.changes && !o.unnamed && o.Length <= o.flushed && o.lost.Empty() && !o.Interrupted
	return blockfile.File{Data: o.files.Data, Sums: o.files.Sums}, ok
}

// beginSync locks the object itself, and returns nil if there is nothing to do.
func (o *object) beginSync(closing bool) syncer.Job {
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

func (j *syncJob) FlushData() error {
	return j.o.syncs.Data(j.o.store.volume, j.data, j.o.key.Group, j.unnamed)
}

func (j *syncJob) FlushSums() error { return j.o.syncs.Sums(j.o.store.volume, j.sums) }

func (j *syncJob) Settle() {
	j.step(func() error {
		if j.o.key.IsLayer() && j.o.changes != j.changes {
			return nil // in a layer, a settled entry must prove that its block is durable
		}
		return j.o.files.Settle(j.o.Length)
	})
}

func (j *syncJob) UpdateHeader() bool {
	j.step(j.updateHeader)
	return j.wroteHeader
}

func (j *syncJob) Finish() error {
	j.step(j.finish)
	return j.err
}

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
	if err := o.syncs.Data(o.store.volume, o.files.Data, o.key.Group, o.unnamed); err != nil {
		return err
	}
	o.unnamed = false
	if err := o.files.Settle(o.Length); err != nil {
		return err
	}
	return o.syncs.Sums(o.store.volume, o.files.Sums)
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
