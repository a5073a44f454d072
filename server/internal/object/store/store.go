package store

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/quarantine"
	"github.com/pfs/pfs/server/internal/object/store/blockfile"
	"github.com/pfs/pfs/server/internal/object/store/listing"
	"github.com/pfs/pfs/server/internal/object/store/objectcache"
	"github.com/pfs/pfs/server/internal/object/store/runlog"
	"github.com/pfs/pfs/server/internal/object/store/syncer"
	"github.com/pfs/pfs/server/internal/object/store/volume"
)

const (
	blockSize = format.BlockSize
	pageSize  = format.PageSize
	zoneSize  = format.ZoneSize
	hole      = format.Hole
)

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
//
// It has no lock of its own. An object's lock comes before those of all of its parts.
type Store struct {
	volume     *volume.Volume
	objects    *objectcache.Cache[*object]
	syncer     *syncer.Syncer[*object]
	pages      *blockfile.Cache
	lister     *listing.Lister
	quarantine *quarantine.Area

	// These belong to the work in the background.
	writebacks chan writeback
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
	// Repairing spares a write or a punch over lost bytes its own sync. Until the
	// object's next sync, a crash leaves those bytes lost.
	Repairing bool
	// Joining says that the copy's lost bytes are only waiting to be copied. It is like
	// Repairing, but the bytes stay lost if the list of such ranges is getting long.
	Joining bool
	// Guessed says that the bytes of a write come from blocks whose sums are guesses,
	// so that the blocks which it touches get guesses too.
	Guessed bool
	// Spare says that no client reads this copy, so that a stream of writes need not stay in memory.
	Spare bool
	// AsItIs makes a request that only looks leave the object's generation alone, whatever it names.
	AsItIs bool
}

// Open opens the store on a disk, making it if the disk has none. It takes no
// longer for more objects: each is recovered when it is first used.
func Open(c Config) (*Store, error) {
	pages, err := blockfile.NewCache()
	if err != nil {
		return nil, err
	}
	v, err := volume.Open(c.Disk, runlog.PageCache{Boot: c.Boot, Mount: c.Mount}, c.Log)
	if err != nil {
		return nil, err
	}
	lister, err := listing.New(v)
	if err != nil {
		return nil, errors.Join(err, v.Close())
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Store{
		volume: v, pages: pages, lister: lister, quarantine: quarantine.New(v, c.Log),
		writebacks: make(chan writeback, maxWritebacks), stop: stop,
	}
	s.objects = objectcache.New(objectcache.Config[*object]{
		Limit: c.MaxOpen,
		New:   func(k format.Key) *object { return &object{store: s, key: k} },
		Sync:  func(o *object) { s.syncer.Retire([]*object{o}) },
		Close: func(o *object) { o.files.Close() },
	})
	s.syncer = syncer.New(syncer.Config[*object]{
		Disk: v, Dirty: s.objects, Begin: (*object).beginSync, Retired: (*object).trim, Log: c.Log,
	})
	s.quarantine.Start(ctx, &s.workers)
	s.workers.Go(func() { s.syncer.Run(ctx) })
	s.workers.Go(func() { s.writeBack(ctx) })
	return s, nil
}

// Close syncs every object and records a clean stop. No request may be running.
func (s *Store) Close() error {
	s.stop()
	s.workers.Wait()
	s.syncer.SyncDirty()
	s.objects.Close()
	return s.volume.Close()
}

// SyncAll makes durable every change that has been answered.
func (s *Store) SyncAll(ctx context.Context) error { return s.syncer.RunNow(ctx) }

// Restarts returns a number that changes whenever unsynced writes may have been lost.
func (s *Store) Restarts() uint64 { return s.volume.Runs().Restarts() }

// Changes returns a number that rises with every change to any object in this run, deletions included.
func (s *Store) Changes() uint64 { return s.volume.Changes() }

// SyncedAt returns a moment such that every change answered before it is durable.
// It advances with each background sync, even if there is nothing to sync.
func (s *Store) SyncedAt() time.Time { return s.syncer.SyncedAt() }

// Damages returns how often stored bytes were found to be damaged, in this run.
func (s *Store) Damages() uint64 { return s.volume.Damages() }

// Stalled returns for how long the disk has made no progress. It must be called regularly.
func (s *Store) Stalled() time.Duration { return s.volume.Disk().Stalled() }

// Failed delivers the failure of the disk, after which every request is refused.
func (s *Store) Failed() <-chan error { return s.volume.Failed() }

// Err returns the failure that has stopped the store, if one has.
func (s *Store) Err() error { return s.volume.Err() }

// TakeLostGroup reports, once, that a group's folder was found to have been removed. The
// objects that were still open then count as missing, since no restart would find them.
func (s *Store) TakeLostGroup(group uint32) bool {
	if !s.volume.TakeLostGroup(group) {
		return false
	}
	for _, k := range s.objects.KeysOf(group) {
		o := s.lock(k)
		if there, err := s.volume.AnyExists(k.File(), format.SumsSuffix); !there && err == nil {
			o.forget()
		}
		o.unlock()
	}
	return true
}
