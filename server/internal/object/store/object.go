package store

import (
	"errors"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/iolock"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/span"
	"github.com/pfs/pfs/server/internal/object/store/blockfile"
	"github.com/pfs/pfs/server/internal/object/store/lostlist"
	"github.com/pfs/pfs/server/internal/object/store/objectcache"
	"github.com/pfs/pfs/server/internal/object/store/syncer"
)

// object is an object in memory, whether or not it exists on the disk. It owns the header,
// and so the order in which the data, the sums and the list of lost bytes become durable.
//
// Unless they say otherwise, its methods need mu held, and held exclusively if
// they change anything. A change that fails halfway clears loaded, so that the
// next user recovers the object as after a crash.
type object struct {
	objectcache.Entry
	store *Store
	key   format.Key
	// The locks of syncs are taken after mu.
	syncs syncer.Files

	mu      iolock.RWMutex
	loaded  bool
	deleted bool
	format.Header
	// Once the files are open, they stay so for as long as the object has a user.
	files blockfile.File
	lost  lostlist.List
	// stranded means that the object does not exist, yet its data file holds bytes.
	stranded bool
	// badHeader is set if the object could not be loaded because its header is wrong.
	badHeader *wire.BadHeader
	// recovering keeps the run of a power cut in the header, so that a crash repeats the recovery.
	recovering bool
	// newlyLost is set from when bytes are found to be lost until a change reports that.
	newlyLost   bool
	used, stamp int64
	// allocated is set by a change that may have altered used.
	allocated bool
	syncState
	recent recentWrites
}

func (o *object) exists() bool { return o.files.Data != nil }

func (o *object) state() *wire.ObjectState {
	return &wire.ObjectState{Length: o.Length, Used: o.used, Stamp: o.stamp}
}

// lock returns the acquired and locked object of that key.
func (s *Store) lock(k format.Key) *object {
	for {
		o := s.objects.Acquire(k)
		o.mu.Lock()
		if !o.deleted {
			return o
		}
		o.unlock()
	}
}

func (o *object) unlock() {
	o.mu.Unlock()
	o.store.objects.Release(o)
}

// prepare makes the object ready for a request.
func (o *object) prepare(r Request, runs []*wire.Run) error {
	if err := o.store.Err(); err != nil {
		return err
	}
	if err := o.load(); err != nil {
		return err
	}
	if r.AsItIs {
		r.Object = &wire.Object{Generation: o.Generation}
	}
	if o.Generation > r.Object.Generation {
		return wire.Failf(wire.CodeStaleGeneration, "%v was truncated after the request was made", o.key)
	}
	return o.mutate(func() error {
		if err := o.advance(r.Object); err != nil {
			return err
		}
		for _, run := range runs {
			if err := o.verifyZones(span.Extent(run)); err != nil {
				return err
			}
		}
		return nil
	})
}

// mutate makes a change, and brings used up to date.
func (o *object) mutate(do func() error) error {
	err := do()
	if err == nil && o.allocated {
		o.allocated = false
		_, o.used, err = o.files.Data.Stat()
	}
	if err != nil {
		o.loaded = false
		err = o.store.volume.ChangeFailed(err)
	}
	return err
}

// create makes the object, unless it exists.
func (o *object) create() error {
	if o.exists() {
		return nil
	}
	if o.stranded {
		if err := o.store.quarantine.Move(o.key, nil, false); err != nil {
			return err
		}
		o.stranded = false
	}
	var err error
	o.files.Data, err = o.store.volume.CreateData(o.key)
	if err == nil {
		o.files.Sums, err = o.store.volume.CreateFile(o.key, format.SumsSuffix)
	}
	if err == nil {
		err = o.writeHeader()
	}
	if err != nil {
		o.files.Close()
		return errors.Join(err, o.store.volume.RemoveFiles(o.key))
	}
	o.unnamed = true
	o.touch()
	o.store.lister.Note(o.key, true)
	return nil
}

// forget takes out of the cache an object whose files are gone.
func (o *object) forget() {
	o.deleted = true
	o.store.objects.Remove(o)
}

func (o *object) writeHeader() error {
	return o.files.Sums.WriteAt(o.nextHeader(), 0)
}

func (o *object) nextHeader() []byte {
	if !o.recovering {
		o.Run = o.store.volume.Runs().Current()
	}
	return o.Encode(o.key)
}

// syncHeader writes the header durably.
func (o *object) syncHeader() error {
	return o.syncs.Header(o.store.volume, o.files.Sums, o.nextHeader())
}
