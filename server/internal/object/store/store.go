package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/disk"
	"github.com/pfs/pfs/internal/trouble"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/iolock"
)

// cachedPages bounds the cached sums: 64 MiB of them, for 64 GiB of data.
const cachedPages = 32 << 10

// Config describes a store.
type Config struct {
	Disk disk.Disk
	// Boot differs after each start of the machine.
	Boot string
	// Mount differs each time that the filesystem is mounted anew, and may be empty if that can't be told.
	Mount string
	// MaxOpen is how many objects stay open. Each takes two descriptors.
	MaxOpen int
	Log     *zap.Logger
}

// Store holds objects. Each request is atomic with respect to the others on its
// object, and reads run in parallel. The caller must have checked that offsets
// and lengths are within the protocol's limits.
type Store struct {
	disk    *watchedDisk
	log     *zap.Logger
	runs    *runs
	objects cache
	pages   *lru.Cache[pageKey, *page]
	// pageOwners numbers the owners of cached pages.
	pageOwners atomic.Uint64
	lister     lister
	quarantine Quarantine
	changes    atomic.Uint64
	syncedAt   atomic.Pointer[time.Time]

	groupsMu iolock.Mutex
	groups   map[uint32]bool // whose folders are known to be durable
	// lostGroups has those whose folders had to be made again, until that is reported.
	lostGroups    map[uint32]bool
	anyLostGroups atomic.Bool

	writebacks chan writeback
	// syncAllMu does for the whole disk what dataSync does for one file.
	syncAllMu iolock.Mutex
	// behind is set from when a sync has had to skip an object until the whole disk is synced.
	behind     atomic.Bool
	failure    atomic.Pointer[error]
	unreadable unreadable
	damages    atomic.Uint64
	damaged    trouble.Set[key]
	unsynced   trouble.Set[string]
	failed     chan error
	stop       context.CancelFunc
	workers    sync.WaitGroup
}

// Request is what every request to an object carries.
type Request struct {
	Object *wire.Object
	// Stamp is the time of a change, or 0.
	Stamp int64
	// Proven makes a read fail with EIO at a block whose sum is a guess, for a
	// caller that may find a better copy.
	Proven bool
	// Mending spares a write or a punch over lost bytes its own sync. Until the
	// object's next sync, a crash leaves those bytes lost.
	Mending bool
	// Joining says that the copy's lost bytes are only waiting to be copied. It is like
	// Mending, but the bytes stay lost if the list of such ranges is getting long.
	Joining bool
	// Guessed says that the bytes of a write come from blocks whose sums are guesses,
	// so that the blocks which it touches get guesses too.
	Guessed bool
}

// Open opens the store on a disk, making it if the disk has none. It takes no
// longer for more objects: each is recovered when it is first used.
func Open(c Config) (*Store, error) {
	pages, err := lru.New[pageKey, *page](cachedPages)
	if err != nil {
		return nil, err
	}
	listings, err := lru.New[uint32, *listing](maxListings)
	if err != nil {
		return nil, err
	}
	if err := c.Disk.Mkdir(objectsName); err != nil {
		return nil, err
	}
	if err := c.Disk.SyncDir("."); err != nil {
		return nil, err
	}
	runs, lost, err := beginRun(c.Disk, life{c.Boot, c.Mount})
	if err != nil {
		return nil, err
	}
	if lost != nil {
		c.Log.Warn("rebuilt the record of runs: every earlier run counts as ended by a power cut", zap.Error(lost))
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Store{
		disk:       &watchedDisk{Disk: c.Disk, start: time.Now()},
		lister:     lister{disk: c.Disk, ahead: listAhead, listings: listings},
		log:        c.Log,
		runs:       runs,
		pages:      pages,
		groups:     map[uint32]bool{},
		lostGroups: map[uint32]bool{},
		writebacks: make(chan writeback, maxWritebacks),
		failed:     make(chan error, 1),
		stop:       stop,
	}
	s.objects.init(s, c.MaxOpen)
	s.syncedAt.Store(&s.disk.start)
	s.quarantine.store = s
	s.quarantine.start(ctx)
	s.workers.Go(func() { s.syncInBackground(ctx) })
	s.workers.Go(func() { s.writeBack(ctx) })
	return s, nil
}

// Close syncs every object and records a clean stop. No request may be running.
func (s *Store) Close() error {
	s.stop()
	s.workers.Wait()
	s.syncDirty()
	err := s.Err()
	if err == nil {
		err = s.runs.endClean()
	}
	s.objects.close()
	return errors.Join(err, s.runs.file.Close())
}

// Restarts returns a number that changes whenever unsynced writes may have been lost.
func (s *Store) Restarts() uint64 { return s.runs.restarts() }

// Changes returns a number that rises with every change to any object in this run, deletions included.
func (s *Store) Changes() uint64 { return s.changes.Load() }

// SyncedAt returns a moment such that every change answered before it is durable.
// It advances with each background sync, even if there is nothing to sync.
func (s *Store) SyncedAt() time.Time { return *s.syncedAt.Load() }

// Damages returns how often stored bytes were found to be damaged, in this run.
func (s *Store) Damages() uint64 { return s.damages.Load() }

// Failed delivers the error of a failed sync, after which every request is refused.
func (s *Store) Failed() <-chan error { return s.failed }

// durable takes the result of a sync, and stops the store if it failed. Another
// attempt could succeed although the kernel has dropped the writes.
func (s *Store) durable(err error) error {
	if err != nil {
		s.fail(fmt.Errorf("the disk failed to sync: %w", err))
	}
	return s.Err()
}

func (s *Store) fail(err error) {
	if s.failure.CompareAndSwap(nil, &err) {
		s.log.Error("stopping: check the disk", zap.Error(errors.Join(err, s.runs.endFailed())))
		s.failed <- err
	}
}

// Err returns the failure that has stopped the store, if one has.
func (s *Store) Err() error {
	if failure := s.failure.Load(); failure != nil {
		return wire.Failf(wire.CodeUnavailable, "%v", *failure)
	}
	return nil
}

// makeGroup makes sure that a group has a durable folder.
func (s *Store) makeGroup(group uint32) error {
	s.groupsMu.Lock()
	defer s.groupsMu.Unlock()
	if s.groups[group] {
		return nil
	}
	err := s.disk.Mkdir(groupDir(group))
	if errors.Is(err, fs.ErrNotExist) {
		err = cmp.Or(s.disk.Mkdir(objectsName), s.syncDir("."), s.disk.Mkdir(groupDir(group)))
	}
	if err != nil {
		return err
	}
	// A full disk may have no room for this folder. A move makes it if it is missing.
	_ = s.quarantine.makeDir(group)
	if err := s.syncDir(objectsName); err != nil {
		return err
	}
	s.groups[group] = true
	return nil
}

// remakeGroup is makeGroup for a folder that has been removed behind the store's back.
func (s *Store) remakeGroup(group uint32) error {
	s.log.Error("the folder of a group has been removed: its objects are copied from other servers, or else give EIO", zap.String("dir", groupDir(group)))
	s.groupsMu.Lock()
	delete(s.groups, group)
	s.lostGroups[group] = true
	s.anyLostGroups.Store(true)
	s.groupsMu.Unlock()
	return s.makeGroup(group)
}

// TakeLostGroup reports, once, that a group's folder was found to have been removed. The
// objects that were still open then count as missing, since no restart would find them.
func (s *Store) TakeLostGroup(group uint32) bool {
	if !s.anyLostGroups.Load() {
		return false
	}
	s.groupsMu.Lock()
	lost := s.lostGroups[group]
	delete(s.lostGroups, group)
	s.anyLostGroups.Store(len(s.lostGroups) > 0)
	s.groupsMu.Unlock()
	if !lost {
		return false
	}
	for _, k := range s.objects.keysOf(group) {
		o := s.lock(k)
		if there, err := s.quarantine.anyExists(k.name(), sumsSuffix); !there && err == nil {
			o.forget()
		}
		o.unlock()
	}
	return true
}

// Emptied reports whether a disk has had a store whose objects have all been removed
// behind its back. It changes nothing.
func Emptied(d disk.Disk) bool {
	groups, err := d.List(objectsName)
	if len(groups) > 0 || ignoreMissing(err) != nil {
		return false
	}
	// Each group's folder is made together with one in the quarantine, and neither is ever removed.
	if had, _ := d.List(quarantineName); len(had) > 0 || err == nil {
		return len(had) > 0
	}
	runs, err := d.Open(runsName)
	if err == nil {
		_ = runs.Close() // nothing was written
	}
	return err == nil
}
