package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/disk"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/iolock"
)

// Quarantine keeps the objects that had to make way, on the same disk, until they are purged.
type Quarantine struct {
	store        *Store
	count, bytes atomic.Int64

	// mu admits one move, purge or count at a time. It is taken after an object's lock.
	mu iolock.Mutex
	// latest is the highest version that is known to be taken.
	latest uint64
}

// Quarantine returns the store's quarantine.
func (s *Store) Quarantine() *Quarantine { return &s.quarantine }

// A Version names what one move put into the quarantine.
type Version struct {
	Group uint32
	Name
	// Number is never 0, and is higher for each later move.
	Number uint64
}

// Compare orders versions by group, name and number.
func (v Version) Compare(other Version) int {
	return cmp.Or(cmp.Compare(v.Group, other.Group), v.Name.Compare(other.Name), cmp.Compare(v.Number, other.Number))
}

// Time returns when the object was quarantined.
func (v Version) Time() time.Time { return time.Unix(0, int64(v.Number)) }

func (v Version) key() key { return key{v.Ino, v.Index, v.Group} }

func quarantineDir(group uint32) string {
	return quarantineName + "/" + strconv.FormatUint(uint64(group), 10)
}

// file returns the name of the data file.
func (v Version) file() string {
	return fmt.Sprintf("%s/%x.%d.%d", quarantineDir(v.Group), v.Ino, v.Index, v.Number)
}

// Quarantined describes an object in the quarantine.
type Quarantined struct {
	Version
	// Bytes is the disk that it takes.
	Bytes int64
	// Headerless means that the generation is unknown, and that the length is the data file's.
	Headerless bool
	Generation uint64
	Length     int64
	// Held means that a whole live object is no reason to purge it: see [Quarantine.Hold].
	Held bool
}

// Totals returns the number of quarantined objects and the disk that they take. It
// never waits, and so falls short while a large quarantine is counted after a start.
func (q *Quarantine) Totals() (count, bytes int64) { return q.count.Load(), q.bytes.Load() }

// Add durably moves an object's files to the quarantine, whether or not they can be
// read. The object then does not exist. One that has no bytes and no header is just removed.
func (q *Quarantine) Add(ref *wire.Object) error { return q.add(ref, false) }

func (q *Quarantine) add(ref *wire.Object, hold bool) error {
	o := q.store.lock(keyOf(ref))
	defer o.unlock()
	return q.take(o, nil, hold)
}

// Hold is Replace, or Add for a length of 0, and marks the entry as held. It is for a copy
// that may have the right bytes of a block for which the live object has only a guess.
func (q *Quarantine) Hold(ref *wire.Object, length int64) error {
	if length == 0 {
		return q.add(ref, true)
	}
	return q.replaceAndLoad(ref, length, true)
}

// Withdraw durably makes every request to an object fail, and needs no free disk for that.
// The object then has a bad header, which is good again once it is in the quarantine.
func (q *Quarantine) Withdraw(ref *wire.Object) error {
	o := q.store.lock(keyOf(ref))
	defer o.unlock()
	if err := q.store.syncAll(); err != nil {
		return err
	}
	sums, err := o.openFile(sumsSuffix)
	if err != nil {
		return ignoreMissing(err)
	}
	defer sums.Close()
	b := make([]byte, disk.Sector)
	if err := sums.ReadAt(b, 0); err != nil && !isDamage(err) {
		return err
	} else if err == nil && string(b[:4]) != headerMagic {
		return nil
	}
	copy(b, withdrawnMagic)
	o.forget()
	return q.store.durable(sums.WriteSync(b, 0))
}

// Replace is Add, but leaves an object of ref's generation and that length whose bytes
// are all lost. A crash leaves the old object or the new one. Repeating it adds nothing.
func (q *Quarantine) Replace(ref *wire.Object, length int64) error {
	return q.replaceAndLoad(ref, length, false)
}

func (q *Quarantine) replaceAndLoad(ref *wire.Object, length int64, hold bool) error {
	if err := q.replace(ref, length, hold); err != nil {
		return err
	}
	// Recovery finds that the new header has no data, and records the loss.
	o := q.store.lock(keyOf(ref))
	defer o.unlock()
	return o.load()
}

func (q *Quarantine) replace(ref *wire.Object, length int64, hold bool) error {
	o := q.store.lock(keyOf(ref))
	defer o.unlock()
	if err := q.store.Err(); err != nil {
		return err
	}
	if o.load() != nil || !o.holdsNothing() {
		return q.take(o, &header{run: q.store.runs.current, generation: ref.Generation, length: length, synced: length}, hold)
	}
	return o.mutate(func() error {
		if err := o.shape(ref.Generation, length, spans{}.add(span{0, length})); err != nil {
			return err
		}
		return o.commit()
	})
}

// holdsNothing reports whether a loaded object has neither data nor a hole that can be read.
func (o *object) holdsNothing() bool {
	if !o.exists() {
		return !o.stranded
	}
	at, err := o.data.NextData(0)
	return err == nil && at >= o.length && (o.length == 0 || o.lost.contains(span{0, o.length}))
}

// take moves a locked object, and takes it out of the cache.
func (q *Quarantine) take(o *object, successor *header, hold bool) error {
	s := q.store
	unreadable := cmp.Or(s.Err(), o.load())
	if unreadable == nil && o.exists() && o.clean != o.changes {
		unreadable = o.mutate(o.commit)
	}
	if unreadable != nil && o.exists() && s.Err() == nil {
		_ = s.syncAll() // s.Err has the failure
	}
	err := s.Err()
	switch {
	case err != nil:
		return err
	case unreadable == nil && !o.exists() && !o.stranded:
		err = cmp.Or(o.removeFiles(), ignoreMissing(s.syncDir(groupDir(o.key.group))))
	default:
		err = q.move(o.key, successor, hold)
	}
	if err != nil {
		o.loaded = false
		return err
	}
	o.forget()
	s.lister.note(o.key, successor != nil)
	return nil
}

// List returns, in order, up to limit quarantined objects that come after a version.
// The zero version starts the list, and fewer than limit end it.
func (q *Quarantine) List(after Version, limit int) ([]Quarantined, error) {
	groups, err := q.groups()
	if err != nil {
		return nil, err
	}
	var list []Quarantined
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
				list = append(list, c.Quarantined)
				c.Close()
			} else {
				// Its files can't be opened, or it has just been purged.
				list = append(list, Quarantined{Version: v, Headerless: true, Held: true})
			}
		}
	}
	return list, nil
}

func (q *Quarantine) groups() (groups []uint32, _ error) {
	err := scan(q.store.disk.Disk, quarantineName, func(name string) {
		if group, err := strconv.ParseUint(name, 10, 32); err == nil {
			groups = append(groups, uint32(group))
		}
	})
	slices.Sort(groups)
	return groups, ignoreMissing(err)
}

func (q *Quarantine) versions(group uint32, after Version, limit int) ([]Version, error) {
	first := smallest[Version]{limit: limit, compare: Version.Compare}
	err := scan(q.store.disk.Disk, quarantineDir(group), func(file string) {
		name, rest, ok := parseName(file)
		rest, suffix, _ := strings.Cut(rest, ".")
		number, err := strconv.ParseUint(rest, 10, 64)
		if v := (Version{group, name, number}); ok && err == nil && "."+suffix != heldSuffix && v.Compare(after) > 0 {
			first.add(v)
		}
	})
	return first.sorted(), ignoreMissing(err)
}

// Purge durably deletes quarantined objects. One that is not there is no error.
func (q *Quarantine) Purge(versions ...Version) error {
	s := q.store
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := s.Err(); err != nil {
		return err
	}
	var failures error
	groups := map[uint32]bool{}
	for _, v := range versions {
		bytes, found := q.used(v), false
		var failure error
		for _, suffix := range suffixes {
			err := s.disk.Remove(v.file() + suffix)
			found, failure = found || err == nil, cmp.Or(failure, ignoreMissing(err))
		}
		if found && failure == nil {
			q.count.Add(-1)
			failure = ignoreMissing(s.disk.Remove(v.file() + heldSuffix))
		}
		q.bytes.Add(q.used(v) - bytes)
		groups[v.Group], failures = true, errors.Join(failures, failure)
	}
	for group := range groups {
		failures = errors.Join(failures, ignoreMissing(s.syncDir(quarantineDir(group))))
	}
	return failures
}

func (q *Quarantine) used(v Version) (bytes int64) {
	for _, suffix := range suffixes {
		bytes += usedBy(q.store.disk, v.file()+suffix)
	}
	return bytes
}

// tally adds a version to the totals.
func (q *Quarantine) tally(v Version) {
	q.count.Add(1)
	q.bytes.Add(q.used(v))
	q.latest = max(q.latest, v.Number)
}

// start finishes an interrupted move, and counts what is there. A large
// quarantine does not hold up the start of the store.
func (q *Quarantine) start(ctx context.Context) {
	const patience = time.Second
	q.resume()
	counted := make(chan struct{})
	locked := make(chan struct{})
	q.store.workers.Go(func() {
		defer close(counted)
		q.mu.Lock()
		defer q.mu.Unlock()
		close(locked)
		if err := q.countAll(ctx); err != nil {
			q.store.log.Error("can't count the objects in the quarantine", zap.Error(err))
		}
	})
	<-locked
	select {
	case <-counted:
	case <-time.After(patience):
	}
}

func (q *Quarantine) countAll(ctx context.Context) error {
	groups, failures := q.groups()
	for _, group := range groups {
		for after, more := (Version{}), true; more; {
			versions, err := q.versions(group, after, listAhead)
			for _, after = range versions {
				if ctx.Err() != nil {
					return failures
				}
				q.tally(after)
			}
			more, failures = len(versions) == listAhead, errors.Join(failures, err)
		}
	}
	return failures
}
