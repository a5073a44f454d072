package damage

import (
	"maps"
	"slices"
	"sync"

	"github.com/pfs/pfs/internal/wire"
)

// A Save stores the record of the objects of that name, or deletes it if that is nil.
// It is part of the transaction that makes the change.
type Save func(name uint64, record *wire.DamageRecord)

// Records has all damage records in memory, by the name of their file's objects.
// The zero value is empty. It is safe for concurrent use.
type Records struct {
	mu      sync.Mutex
	byName  map[uint64]*record
	due     map[uint64]struct{} // for a review
	counted uint64
	// rebuilding counts the records of files whose parity makes up for the damage.
	rebuilding uint64
	stamps     uint64
}

type record struct {
	places  []place // one for each damaged object
	unnamed bool
	// stamp is new after each report, so that no review overrules what it has not seen.
	stamp uint64
	// redundant is how many damaged objects the file's parity makes up for.
	redundant int
}

// lost reports whether the file may have lost bytes. r may be nil.
func (r *record) lost() bool { return r != nil && len(r.places) > r.redundant }

type place struct {
	index, group uint32
	offset       int64
}

func placeOf(d *wire.Damage) place {
	return place{d.Object.GetIndex(), d.Object.GetGroup(), max(d.Offset, 0)}
}

func placesOf(damage []*wire.Damage) (places []place) {
	for _, d := range damage {
		places = append(places, placeOf(d))
	}
	return places
}

func (r *record) stored(name uint64) *wire.DamageRecord {
	stored := &wire.DamageRecord{Unnamed: r.unnamed, Redundant: uint32(r.redundant)}
	for _, p := range r.places {
		stored.Damage = append(stored.Damage, &wire.Damage{Object: &wire.Object{Ino: name, Index: p.index, Group: p.group}, Offset: p.offset})
	}
	return stored
}

// Matters reports whether a file has bytes that anybody could miss.
func Matters(n *wire.Inode) bool {
	return n.IsRegular() && !n.Inline && (n.Unnamed || n.InTrash() || counts(n)) && (n.Size > 0 || n.Writing == wire.Writing_WRITING_SHARED)
}

// counts reports whether somebody can open the file by a path, if only in a snapshot.
func counts(n *wire.Inode) bool { return n.Nlink > 0 || n.HasHistory || n.Retained }

// set replaces a record, or drops it if next is nil.
func (rs *Records) set(name uint64, next *record) {
	if count := rs.countOf(rs.byName[name]); count != nil {
		*count--
	}
	if next == nil {
		delete(rs.byName, name)
		delete(rs.due, name)
		return
	}
	if rs.byName == nil {
		rs.byName, rs.due = map[uint64]*record{}, map[uint64]struct{}{}
	}
	rs.byName[name] = next
	if count := rs.countOf(next); count != nil {
		*count++
	}
}

// countOf returns the count that a record is in, or nil. r may be nil.
func (rs *Records) countOf(r *record) *uint64 {
	switch {
	case r == nil || r.unnamed:
		return nil
	case r.lost():
		return &rs.counted
	}
	return &rs.rebuilding
}

func (rs *Records) store(name uint64, next *record, save Save) {
	if rs.set(name, next); next == nil {
		save(name, nil)
	} else {
		save(name, next.stored(name))
	}
}

// Load takes a stored record. It is due for a review, since a server that knows
// nothing of records may have removed the file.
func (rs *Records) Load(name uint64, stored *wire.DamageRecord) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.set(name, &record{places: placesOf(stored.Damage), unnamed: stored.Unnamed, redundant: int(stored.Redundant)})
	rs.due[name] = struct{}{}
}

// Add records damage to one of the file's objects, and reports whether the file has only now lost bytes.
func (rs *Records) Add(n *wire.Inode, d *wire.Damage, save Save) (first bool) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.stamps++
	name, next := n.ObjectIno(), &record{places: []place{placeOf(d)}, unnamed: !counts(n), stamp: rs.stamps, redundant: n.Redundancy()}
	old := rs.byName[name]
	if old != nil {
		if slices.ContainsFunc(old.places, func(p place) bool { return p.index == d.Object.Index }) {
			old.stamp = rs.stamps
			return false
		}
		next.places = append(next.places, old.places...)
	}
	rs.store(name, next, save)
	rs.due[name] = struct{}{}
	return next.lost() && !old.lost()
}

// Changed must be told of each inode that is stored.
func (rs *Records) Changed(n *wire.Inode, save Save) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if name := n.ObjectIno(); rs.follow(name, n, save) {
		rs.due[name] = struct{}{}
	}
}

// Follow brings a record into line with its file, which is nil if it has been deleted.
func (rs *Records) Follow(name uint64, n *wire.Inode, save Save) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.follow(name, n, save)
}

// follow reports whether a record remains.
func (rs *Records) follow(name uint64, n *wire.Inode, save Save) bool {
	dropped := func(p place) bool {
		layer, index := wire.SplitIndex(p.index)
		return layer != 0 && n.Layer(layer).Length(index) == 0
	}
	switch r := rs.byName[name]; {
	case r == nil:
		return false
	case n == nil || !Matters(n):
		rs.store(name, nil, save)
		return false
	case slices.ContainsFunc(r.places, dropped):
		if places := slices.DeleteFunc(slices.Clone(r.places), dropped); len(places) > 0 {
			rs.store(name, &record{places, !counts(n), r.stamp, r.redundant}, save)
			break
		}
		rs.store(name, nil, save)
		return false
	case r.unnamed == counts(n):
		rs.store(name, &record{r.places, !counts(n), r.stamp, r.redundant}, save)
	}
	return true
}

// A Review is a record while its places are looked at again.
type Review struct {
	Name   uint64
	Damage []*wire.Damage
	// Generation is that of the objects that were looked at.
	Generation uint64
	// hasGeneration is false if those were all layers, which no truncation changes.
	hasGeneration bool
	stamp         uint64
}

func (r Review) isOf(n *wire.Inode) bool { return !r.hasGeneration || n.Generation == r.Generation }

// Review begins a review. ok is false if there is no such record.
func (rs *Records) Review(name uint64) (_ Review, ok bool) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	r := rs.byName[name]
	if r == nil {
		return Review{}, false
	}
	return Review{Name: name, Damage: r.stored(name).Damage, stamp: r.stamp}, true
}

// Amend ends a review, whose Damage is what remains. It reports whether the file is whole again.
func (rs *Records) Amend(review Review, save Save) (whole bool) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	switch r, places := rs.byName[review.Name], placesOf(review.Damage); {
	case r == nil || slices.Equal(r.places, places):
	case r.stamp != review.stamp && len(places) < len(r.places):
		rs.due[review.Name] = struct{}{}
	case len(places) == 0:
		rs.store(review.Name, nil, save)
		return r.lost()
	default:
		rs.store(review.Name, &record{places, r.unnamed, r.stamp, r.redundant}, save)
		return r.lost() && len(places) <= r.redundant
	}
	return false
}

// Has reports whether the file is known to be damaged. Its layers count only in a snapshot.
func (rs *Records) Has(n *wire.Inode) bool {
	own, layer := rs.Where(n)
	return own || layer != 0 && wire.InSnapshot(n.Ino)
}

// Where reports whether the file's own objects are damaged, and returns the number of a layer that is, or 0.
func (rs *Records) Where(n *wire.Inode) (own bool, layer uint32) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if r := rs.byName[n.ObjectIno()]; r.lost() && Matters(n) {
		for _, p := range r.places {
			number, _ := wire.SplitIndex(p.index)
			own, layer = own || number == 0, max(layer, number)
		}
	}
	return own, layer
}

// Count returns the number of damaged files that have a name.
func (rs *Records) Count() uint64 {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return rs.counted
}

// Names returns the names of the objects of all damaged files, in order.
func (rs *Records) Names() []uint64 { return rs.namesOf((*record).lost) }

func (rs *Records) namesOf(wanted func(*record) bool) (names []uint64) {
	rs.mu.Lock()
	for name, r := range rs.byName {
		if wanted(r) {
			names = append(names, name)
		}
	}
	rs.mu.Unlock()
	slices.Sort(names)
	return names
}

// ReviewAll makes every record due for a review.
func (rs *Records) ReviewAll() {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for name := range rs.byName {
		rs.due[name] = struct{}{}
	}
}

func (rs *Records) takeDue() []uint64 {
	rs.mu.Lock()
	names := slices.Collect(maps.Keys(rs.due))
	clear(rs.due)
	rs.mu.Unlock()
	slices.Sort(names)
	return names
}
