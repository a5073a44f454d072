// Package quarantine keeps the files of objects that had to make way, on the same disk, until
// they are purged. The store decides what moves here, and package sweeper what may go.
package quarantine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/server/internal/iolock"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/store/listing"
	"github.com/pfs/pfs/server/internal/object/store/volume"
)

const heldSuffix = ".held"

// An Area is the quarantine of one disk. All files of an object are either in it or in
// their group's folder, once a move has returned or the next start has finished it.
type Area struct {
	volume       *volume.Volume
	log          *zap.Logger
	count, bytes atomic.Int64

	// mu admits one move, purge or count at a time. It is taken after an object's lock.
	mu iolock.Mutex
	// latest is the highest version that is known to be taken.
	latest uint64
}

// New returns the quarantine of a volume. It must be started before it is used.
func New(v *volume.Volume, log *zap.Logger) *Area { return &Area{volume: v, log: log} }

// A Version names what one move put into the quarantine.
type Version struct {
	Group uint32
	format.Name
	// Number is never 0, and is higher for each later move.
	Number uint64
}

// Compare orders versions by group, name and number.
func (v Version) Compare(other Version) int {
	return cmp.Or(cmp.Compare(v.Group, other.Group), v.Name.Compare(other.Name), cmp.Compare(v.Number, other.Number))
}

// Time returns when the object was quarantined.
func (v Version) Time() time.Time { return time.Unix(0, int64(v.Number)) }

func (v Version) key() format.Key { return format.Key{Ino: v.Ino, Index: v.Index, Group: v.Group} }

// file returns the name of the data file.
func (v Version) file() string {
	return fmt.Sprintf("%s/%x.%d.%d", format.QuarantineDir(v.Group), v.Ino, v.Index, v.Number)
}

// An Entry describes an object in the quarantine.
type Entry struct {
	Version
	// Bytes is the disk that it takes.
	Bytes int64
	// Headerless means that the generation is unknown, and that the length is the data file's.
	Headerless bool
	Generation uint64
	Length     int64
	// Held means that a whole live object is no reason to purge it: it may have the
	// right bytes of a block for which that has only a guess.
	Held bool
}

// Totals returns the number of quarantined objects and the disk that they take. It
// never waits, and so falls short while a large quarantine is counted after a start.
func (q *Area) Totals() (count, bytes int64) { return q.count.Load(), q.bytes.Load() }

// List returns, in order, up to limit quarantined objects that come after a version.
// The zero version starts the list, and fewer than limit end it.
func (q *Area) List(after Version, limit int) ([]Entry, error) {
	groups, err := q.groups()
	if err != nil {
		return nil, err
	}
	var list []Entry
	for _, group := range groups {
		if group < after.Group || len(list) >= limit {
			continue
		}
		versions, err := q.versions(group, after, limit-len(list))
		if err != nil {
			return nil, err
		}
		for _, v := range versions {
			if c, err := q.Open(v); err == nil {
				list = append(list, c.Entry)
				c.Close()
			} else {
				// Its files can't be opened, or it has just been purged.
				list = append(list, Entry{Version: v, Headerless: true, Held: true})
			}
		}
	}
	return list, nil
}

func (q *Area) groups() (groups []uint32, _ error) {
	err := q.volume.Scan(format.QuarantineRoot, func(name string) {
		if group, err := strconv.ParseUint(name, 10, 32); err == nil {
			groups = append(groups, uint32(group))
		}
	})
	slices.Sort(groups)
	return groups, volume.IgnoreMissing(err)
}

func (q *Area) versions(group uint32, after Version, limit int) ([]Version, error) {
	first := listing.Smallest[Version]{Limit: limit, Compare: Version.Compare}
	err := q.volume.Scan(format.QuarantineDir(group), func(file string) {
		name, rest, ok := format.ParseName(file)
		rest, suffix, _ := strings.Cut(rest, ".")
		number, err := strconv.ParseUint(rest, 10, 64)
		if v := (Version{group, name, number}); ok && err == nil && "."+suffix != heldSuffix && v.Compare(after) > 0 {
			first.Add(v)
		}
	})
	return first.Sorted(), volume.IgnoreMissing(err)
}

// Purge durably deletes quarantined objects. One that is not there is no error.
func (q *Area) Purge(versions ...Version) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := q.volume.Err(); err != nil {
		return err
	}
	var failures error
	groups := map[uint32]bool{}
	for _, v := range versions {
		bytes, found := q.used(v), false
		var failure error
		for _, suffix := range format.Suffixes {
			err := q.volume.Disk().Remove(v.file() + suffix)
			found, failure = found || err == nil, cmp.Or(failure, volume.IgnoreMissing(err))
		}
		if found && failure == nil {
			q.count.Add(-1)
			failure = volume.IgnoreMissing(q.volume.Disk().Remove(v.file() + heldSuffix))
		}
		q.bytes.Add(q.used(v) - bytes)
		groups[v.Group], failures = true, errors.Join(failures, failure)
	}
	for group := range groups {
		failures = errors.Join(failures, volume.IgnoreMissing(q.volume.SyncDir(format.QuarantineDir(group))))
	}
	return failures
}

func (q *Area) used(v Version) (bytes int64) {
	for _, suffix := range format.Suffixes {
		bytes += q.volume.UsedBy(v.file() + suffix)
	}
	return bytes
}

// addToTotals adds a version to the totals.
func (q *Area) addToTotals(v Version) {
	q.count.Add(1)
	q.bytes.Add(q.used(v))
	q.latest = max(q.latest, v.Number)
}

// Start finishes an interrupted move, and counts what is there. A large
// quarantine does not hold up the start: one of the workers goes on counting until ctx ends.
func (q *Area) Start(ctx context.Context, workers *sync.WaitGroup) {
	const patience = time.Second
	q.resume()
	counted := make(chan struct{})
	locked := make(chan struct{})
	workers.Go(func() {
		defer close(counted)
		q.mu.Lock()
		defer q.mu.Unlock()
		close(locked)
		if err := q.countAll(ctx); err != nil {
			q.log.Error("can't count the objects in the quarantine", zap.Error(err))
		}
	})
	<-locked
	select {
	case <-counted:
	case <-time.After(patience):
	}
}

func (q *Area) countAll(ctx context.Context) error {
	groups, failures := q.groups()
	for _, group := range groups {
		for after, more := (Version{}), true; more; {
			versions, err := q.versions(group, after, listing.DefaultAhead)
			for _, after = range versions {
				if ctx.Err() != nil {
					return failures
				}
				q.addToTotals(after)
			}
			more, failures = len(versions) == listing.DefaultAhead, errors.Join(failures, err)
		}
	}
	return failures
}
