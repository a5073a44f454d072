package store

import (
	"container/list"
	"errors"
	"io/fs"
	"syscall"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/iolock"
)

// object is an object in memory, whether or not it exists on the disk.
//
// Unless they say otherwise, its methods need mu held, and held exclusively if
// they change anything. A change that fails halfway clears loaded, so that the
// next user recovers the object as after a crash.
type object struct {
	store *Store
	key   key

	// Guarded by the cache's mutex.
	users int
	place *list.Element // nil once out of the cache

	// These serialize the syncs of each file, since the kernel reports a write
	// error to only one of them. They are taken after mu.
	dataSync, sumsSync iolock.Mutex

	mu      iolock.RWMutex
	loaded  bool
	deleted bool
	// The files are nil while the object does not exist. Once set they stay
	// open for as long as the object has a user.
	data, sums *objectFile
	// stranded means that the object does not exist, yet its data file holds bytes.
	stranded bool
	// badHeader is set if the object could not be loaded because its header is wrong.
	badHeader *wire.BadHeader
	// newlyLost is set from when bytes are found to be lost until a change reports that.
	newlyLost bool
	// surveying keeps the run of a power cut in the header, so that a crash repeats the recovery.
	surveying bool
	header
	lost        spans
	mends       mends
	used, stamp int64
	pageOwner   uint64
	// allocated is set by a change that may have altered used.
	allocated bool
	syncState
	streak streak
}

func (o *object) exists() bool { return o.data != nil }

func (o *object) state() *wire.ObjectState {
	return &wire.ObjectState{Length: o.length, Used: o.used, Stamp: o.stamp}
}

// lock returns the acquired and locked object of that key.
func (s *Store) lock(k key) *object {
	for {
		o := s.objects.acquire(k)
		o.mu.Lock()
		if !o.deleted {
			return o
		}
		o.unlock()
	}
}

func (o *object) unlock() {
	o.mu.Unlock()
	o.store.objects.release(o)
}

// view calls read on the object, whose runs are not in doubt meanwhile. It
// shares the object with other readers, unless something has to be done first.
func (s *Store) view(r Request, runs []*wire.Run, read func(*object) error) error {
	o := s.objects.acquire(keyOf(r.Object))
	defer s.objects.release(o)
	o.mu.RLock()
	if o.loaded && !o.deleted && o.generation == r.Object.Generation && !o.doubts(runs) {
		defer o.mu.RUnlock()
		if err := s.Err(); err != nil {
			return err
		}
		return read(o)
	}
	o.mu.RUnlock()

	alone := s.lock(o.key)
	defer alone.unlock()
	if err := alone.prepare(r, runs); err != nil {
		return err
	}
	return read(alone)
}

// update calls change on the object, alone, and returns the state that it leaves.
func (s *Store) update(r Request, runs []*wire.Run, change func(*object) error) (*wire.ObjectState, error) {
	o := s.lock(keyOf(r.Object))
	defer o.unlock()
	if err := o.prepare(r, runs); err != nil {
		return nil, err
	}
	if err := o.mutate(func() error { return change(o) }); err != nil {
		return nil, err
	}
	o.stamp = max(o.stamp, r.Stamp)
	state := o.state()
	state.Damaged = !r.Joining && (o.newlyLost && len(o.lost) > 0 || o.length < r.Object.End)
	o.newlyLost = false
	return state, nil
}

// prepare makes the object ready for a request.
func (o *object) prepare(r Request, runs []*wire.Run) error {
	if err := o.store.Err(); err != nil {
		return err
	}
	if err := o.load(); err != nil {
		return err
	}
	if o.generation > r.Object.Generation {
		return wire.Failf(wire.CodeStaleGeneration, "%v was truncated after the request was made", o.key)
	}
	return o.mutate(func() error {
		if err := o.advance(r.Object); err != nil {
			return err
		}
		for _, run := range runs {
			if err := o.resolve(extent(run)); err != nil {
				return err
			}
		}
		return nil
	})
}

// mutate makes a change, and brings used up to date.
func (o *object) mutate(change func() error) error {
	err := change()
	if err == nil && o.allocated {
		o.allocated = false
		_, o.used, err = o.data.Stat()
	}
	if err != nil {
		o.loaded = false
		err = o.store.changeFailed(err)
	}
	return err
}

// create makes the object, unless it exists.
func (o *object) create() error {
	if o.exists() {
		return nil
	}
	if o.stranded {
		if err := o.store.quarantine.move(o.key, nil, false); err != nil {
			return err
		}
		o.stranded = false
	}
	err := o.store.makeGroup(o.key.group)
	if err == nil {
		o.data, err = o.createFile("")
	}
	if errors.Is(err, fs.ErrNotExist) {
		if err = o.store.remakeGroup(o.key.group); err == nil {
			o.data, err = o.createFile("")
		}
	}
	if err == nil {
		o.sums, err = o.createFile(sumsSuffix)
	}
	if err == nil {
		err = o.writeHeader()
	}
	if err != nil {
		o.closeFiles()
		return errors.Join(err, o.removeFiles())
	}
	o.unnamed = true
	o.touch()
	o.store.lister.note(o.key, true)
	return nil
}

// forget takes out of the cache an object whose files are gone.
func (o *object) forget() {
	o.deleted = true
	o.store.objects.remove(o)
}

func (o *object) closeFiles() {
	for _, f := range []*objectFile{o.data, o.sums} {
		if f != nil {
			// What matters has been synced, or is no longer wanted.
			_ = f.Close()
		}
	}
	o.data, o.sums = nil, nil
}

func (o *object) writeHeader() error {
	return o.sums.WriteAt(o.nextHeader(), 0)
}

func (o *object) nextHeader() []byte {
	if !o.surveying {
		o.run = o.store.runs.current
	}
	return o.encode(o.key)
}

// syncHeader writes the header durably.
func (o *object) syncHeader() error {
	o.sumsSync.Lock()
	defer o.sumsSync.Unlock()
	return o.store.durable(o.sums.WriteSync(o.nextHeader(), 0))
}

// damaged logs and returns the error for stored bytes that can't be trusted.
func (o *object) damaged(what string, off int64) error {
	o.logDamage(what, off)
	return wire.Errorf(syscall.EIO, "%v: %s at offset %d", o.key, what, off)
}

func (o *object) logDamage(what string, off int64) {
	if o.store.damages.Add(1); !o.store.damaged.Begin(o.key) {
		return
	}
	o.store.log.Error("damaged object: pfs scrub mends it from a copy, or else names its file",
		o.key.fields(zap.String("cause", what), zap.String("file", o.key.name()), zap.Int64("offset", off))...)
}
