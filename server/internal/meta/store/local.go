package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/telemetry/logonce"
	"github.com/pfs/pfs/server/internal/folder"
	"github.com/pfs/pfs/server/internal/iolock"
)

const (
	// The headroom is half of what an I/O server keeps free, so that on a disk which they share,
	// and file data has filled, names can still be made.
	headroomShare, maxHeadroom = 40, 512 << 20
	// The reserve covers a new log and a flush.
	reserveShare, maxReserve = 8, 64 << 20
	// It is given up in parts, since a program that is still filling the disk takes each.
	reserveParts = 4
	// A small disk gets small logs and tables, or they alone would use up its reserve.
	memTableShare, minMemTable = 128, 256 << 10

	reserveFile = "ballast" // as the first release named it

	watchInterval = 200 * time.Millisecond
	// plenty is more than any disk takes in between two looks.
	plenty = 8 << 30
)

// local is the embedded store on a real disk, which may fill up. Pebble can't go
// on after a failed write of its log, so it must never meet one. The store says
// that it is full while some of the disk is still free, and in case others take
// that too, it keeps a reserve file and spare inodes to give up.
type local struct {
	pebbleStore
	folder            *folder.Folder
	log               *zap.Logger
	repeats           *zap.Logger // for failures that come at each attempt
	headroom, reserve uint64
	spares            *spares
	full, roomy       atomic.Bool
	room              atomic.Uint64

	// measuring keeps an older look at the disk from overruling a newer one.
	measuring iolock.Mutex

	mu sync.Mutex
	// partsLeft is how much of the reserve has not been given up.
	partsLeft uint64
	// deleted has the first and last key that were deleted from each table while the disk was full.
	deleted map[byte][2]string

	stop    context.CancelFunc
	watcher sync.WaitGroup
}

// A simulated disk brings its own way for Pebble to use it.
type simulated interface{ PebbleFS() vfs.FS }

// OpenLocal opens the embedded store in a data folder, making it if need be. The
// folder must stay open for as long as the store.
func OpenLocal(f *folder.Folder, log *zap.Logger) (Store, error) {
	usage, err := f.Disk().Space()
	if err != nil {
		return nil, err
	}
	s := &local{
		folder: f, log: log, repeats: logonce.Filter(log), partsLeft: reserveParts, deleted: map[byte][2]string{},
		headroom: min(usage.Total/headroomShare, maxHeadroom), reserve: min(usage.Total/reserveShare, maxReserve),
	}
	if s.spares, err = openSpares(f.Disk()); err != nil {
		return nil, fmt.Errorf("data folder %s: %w", f.Path(), err)
	}
	// Opening writes too. The reserve is made again at once, if there is room.
	spares := s.spares.count
	s.makeRoom()
	defer s.spares.takeBack(spares)
	memTable := min(max(usage.Total/memTableShare, minMemTable), maxMemTable)
	// Pebble would try for ever to flush its log.
	if usage, err = f.Disk().Space(); err == nil && usage.Available < memTable {
		return nil, fmt.Errorf("the disk of %s is full: free at least %d MiB on it", f.Path(), (s.reserve+1<<20-1)>>20)
	}
	if err == nil && usage.Inodes > 0 && usage.FreeInodes < workingInodes/2 {
		return nil, fmt.Errorf("the disk of %s is out of inodes: remove at least %d other files from it", f.Path(), workingInodes)
	}
	var files vfs.FS
	dir := "namespace"
	switch d := f.Disk().(type) {
	case *disk.Local:
		files, dir = directLogs{vfs.OnDiskFull(vfs.Default, s.makeRoom)}, filepath.Join(d.PinnedPath(), dir)
	case simulated:
		files = d.PebbleFS()
	default:
		return nil, fmt.Errorf("the metadata store can't use a disk of type %T", d)
	}
	if s.pebbleStore, err = openPebble(files, dir, memTable, log); err != nil {
		return nil, fmt.Errorf("open the metadata store in %s: %w", f.Path(), err)
	}
	s.measure(false)
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.watcher.Go(func() { s.watch(ctx) })
	return s, nil
}

func (s *local) Full() bool   { return s.full.Load() }
func (s *local) Room() uint64 { return s.room.Load() }

func (s *local) Apply(writes []Write, placed func()) error {
	err := s.pebbleStore.Apply(writes, placed)
	if s.roomy.Load() {
		return err
	}
	if s.measure(true); s.Full() {
		s.noteDeleted(writes)
	}
	return err
}

func (s *local) Close() error {
	s.stop()
	s.watcher.Wait()
	return s.pebbleStore.Close()
}

func (s *local) watch(ctx context.Context) {
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			s.compactDeleted(ctx)
			s.measure(false)
		case <-ctx.Done():
			return
		}
	}
}

// measure sets full, and gives up or makes the reserve. The space of a reserve
// that was given up is not for growth, so the store is full until it has one again.
func (s *local) measure(writing bool) {
	s.measuring.Lock()
	defer s.measuring.Unlock()
	usage, err := s.folder.Disk().Space()
	if err != nil {
		return // a broken disk shows in the next write
	}
	s.roomy.Store(usage.Available > plenty && (usage.Inodes == 0 || usage.FreeInodes > plentyOfInodes))
	// While the store is idle the reserve stays, or whoever is filling the disk would take that too.
	if writing && usage.Available < s.headroom/2 {
		s.giveUp(1)
	}
	hasInodes := s.spares.refill(usage)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.partsLeft < reserveParts && hasInodes && usage.Available+s.reserved() >= s.reserve+s.headroom {
		if s.partsLeft = 0; s.makeReserve() {
			s.partsLeft = reserveParts
		}
	}
	full := s.partsLeft < reserveParts || usage.Available < s.headroom || !hasInodes
	if full {
		s.room.Store(0)
	} else {
		s.room.Store(usage.Available - s.headroom)
	}
	switch was := s.full.Swap(full); {
	case full && !was && !hasInodes && usage.Available >= s.headroom:
		s.log.Warn("the metadata server's disk is out of inodes: no file can be made until some are freed", zap.String("dir", s.folder.Path()))
	case full && !was:
		s.log.Warn("the metadata server's disk is full: no file can be made until space is freed", zap.String("dir", s.folder.Path()))
	case was && !full:
		s.log.Info("the metadata server's disk has room again", zap.String("dir", s.folder.Path()))
	}
}

// makeReserve reports false if there is no room. Where a filesystem can't set
// space aside, the headroom has to do.
func (s *local) makeReserve() bool {
	f, err := s.folder.Disk().Create(reserveFile)
	if err == nil {
		err = errors.Join(f.Reserve(0, int64(s.reserve)), f.Truncate(int64(s.reserve)), f.Close())
	}
	if err != nil {
		_ = s.folder.Disk().Remove(reserveFile)
	}
	return !errors.Is(err, unix.ENOSPC) && !errors.Is(err, unix.EDQUOT)
}

// makeRoom is for a write that must not fail, and for which either may be lacking.
func (s *local) makeRoom() {
	s.giveUp(reserveParts)
	s.spares.release()
}

// reserved returns the bytes that are left of the reserve. It needs mu.
func (s *local) reserved() uint64 { return s.reserve / reserveParts * s.partsLeft }

// giveUp frees that many parts of the reserve. If it can't cut the file, it frees all.
func (s *local) giveUp(parts uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.partsLeft == 0 {
		return
	}
	if s.partsLeft -= min(parts, s.partsLeft); s.partsLeft > 0 {
		if f, err := s.folder.Disk().Open(reserveFile); err == nil && errors.Join(f.Truncate(int64(s.reserved())), f.Close()) == nil {
			return
		}
	}
	s.partsLeft = 0
	if err := s.folder.Disk().Remove(reserveFile); err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.repeats.Error("could not give up the reserve", zap.Error(err))
	}
}

func (s *local) noteDeleted(writes []Write) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range writes {
		if w.Value != nil {
			continue
		}
		keys, ok := s.deleted[w.Key[0]]
		if !ok {
			keys[0] = w.Key
		}
		s.deleted[w.Key[0]] = [2]string{min(keys[0], w.Key), max(keys[1], w.Key)}
	}
}

// compactDeleted frees the space of deleted keys. Pebble would get to it only
// after more writes, which a full store refuses.
func (s *local) compactDeleted(ctx context.Context) {
	s.mu.Lock()
	deleted := s.deleted
	s.deleted = map[byte][2]string{}
	s.mu.Unlock()
	for _, keys := range deleted {
		if err := s.db.Compact(ctx, []byte(keys[0]), []byte(keys[1]+"\x00"), true); err != nil && ctx.Err() == nil {
			s.repeats.Warn("could not free the space of deleted metadata", zap.Error(err))
		}
	}
}
