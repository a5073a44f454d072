package store

import (
	"cmp"

	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/quarantine"
	"github.com/pfs/pfs/server/internal/object/span"
	"github.com/pfs/pfs/server/internal/object/store/volume"
)

// Quarantine moves a store's objects to the quarantine, each under its lock and once it is synced.
type Quarantine struct {
	*quarantine.Area
	store *Store
}

// Quarantine returns the store's quarantine.
func (s *Store) Quarantine() Quarantine { return Quarantine{s.quarantine, s} }

// Add durably moves an object's files to the quarantine, whether or not they can be
// read. The object then does not exist. One that has no bytes and no header is just removed.
func (q Quarantine) Add(ref *wire.Object) error { return q.add(ref, false) }

func (q Quarantine) add(ref *wire.Object, hold bool) error {
	o := q.store.lock(format.KeyOf(ref))
	defer o.unlock()
	return q.take(o, nil, hold)
}

// Replace is Add, but leaves an object of ref's generation and that length whose bytes
// are all lost. A crash leaves the old object or the new one. Repeating it adds nothing.
func (q Quarantine) Replace(ref *wire.Object, length int64) error {
	return q.replaceAndLoad(ref, length, false)
}

// Hold is Replace, or Add for a length of 0, and marks the entry as held. It is for a copy
// that may have the right bytes of a block for which the live object has only a guess.
func (q Quarantine) Hold(ref *wire.Object, length int64) error {
	if length == 0 {
		return q.add(ref, true)
	}
	return q.replaceAndLoad(ref, length, true)
}

func (q Quarantine) replaceAndLoad(ref *wire.Object, length int64, hold bool) error {
	if err := q.replace(ref, length, hold); err != nil {
		return err
	}
	// Recovery finds that the new header has no data, and records the loss.
	o := q.store.lock(format.KeyOf(ref))
	defer o.unlock()
	return o.load()
}

func (q Quarantine) replace(ref *wire.Object, length int64, hold bool) error {
	o := q.store.lock(format.KeyOf(ref))
	defer o.unlock()
	if err := q.store.Err(); err != nil {
		return err
	}
	if o.load() != nil || o.stranded || o.exists() && !o.contents().allLost() {
		return q.take(o, &format.Header{Run: q.store.volume.Runs().Current(), Generation: ref.Generation, Length: length, Synced: length}, hold)
	}
	return o.mutate(func() error {
		if err := o.shape(ref.Generation, length, span.Set{}.Add(span.Of(0, length))); err != nil {
			return err
		}
		return o.commit()
	})
}

// take moves a locked object, and takes it out of the cache.
func (q Quarantine) take(o *object, successor *format.Header, hold bool) error {
	s := q.store
	unreadable := cmp.Or(s.Err(), o.load())
	if unreadable == nil && o.exists() && o.clean != o.changes {
		unreadable = o.mutate(o.commit)
	}
	if unreadable != nil && o.exists() && s.Err() == nil {
		_ = s.volume.SyncAll() // s.Err has the failure
	}
	err := s.Err()
	switch {
	case err != nil:
		return err
	case unreadable == nil && !o.exists() && !o.stranded:
		err = cmp.Or(o.store.volume.RemoveFiles(o.key), volume.IgnoreMissing(s.volume.SyncDir(format.GroupDir(o.key.Group))))
	default:
		err = q.Move(o.key, successor, hold)
	}
	if err != nil {
		o.loaded = false
		return err
	}
	o.forget()
	s.lister.Note(o.key, successor != nil)
	return nil
}

// Withdraw durably makes every request to an object fail, and needs no free disk for that.
// The object then has a bad header, which is good again once it is in the quarantine.
func (q Quarantine) Withdraw(ref *wire.Object) error {
	o := q.store.lock(format.KeyOf(ref))
	defer o.unlock()
	if err := q.store.volume.SyncAll(); err != nil {
		return err
	}
	sums, err := o.store.volume.OpenFile(o.key, format.SumsSuffix)
	if err != nil {
		return volume.IgnoreMissing(err)
	}
	defer sums.Close()
	b := make([]byte, disk.Sector)
	if err := sums.ReadAt(b, 0); err != nil && !volume.IsDamage(err) {
		return err
	} else if err == nil && !format.IsLive(b) {
		return nil
	}
	format.Withdraw(b)
	o.forget()
	return q.store.volume.Durable(sums.WriteSync(b, 0))
}
