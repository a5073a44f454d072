package history

import (
	"iter"
	"maps"
	"slices"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/records"
)

// A Recount checks the records of snapshots against each other, as they are at one moment.
type Recount struct {
	// snapshots has all that have a record, and alive those that are not deleted, in order.
	snapshots map[uint64]bool
	alive     []uint64
	// listed has, by inode, the snapshots on whose deadlists it is.
	listed map[uint64][]uint64
	// histories has the inodes with saved versions, and users those with other saved records.
	histories, users map[uint64]bool
	// objects has the inodes whose saved versions have objects, by the names of those.
	objects map[uint64]claimed
}

type claimed struct {
	ino  uint64
	held bool
}

// NewRecount returns one that has seen no record.
func NewRecount() *Recount {
	return &Recount{
		snapshots: map[uint64]bool{}, listed: map[uint64][]uint64{}, histories: map[uint64]bool{}, users: map[uint64]bool{}, objects: map[uint64]claimed{},
	}
}

// AddRecord must be given the records in the order of their keys. It reports whether one makes
// sense, as do all of other tables.
func (r *Recount) AddRecord(key string, value []byte) bool {
	numbers := (len(key) - 1) / 8
	switch tables.Of(key) {
	case tables.Snapshots:
		s := new(records.Snapshot)
		if records.Decode(key, value, s) != nil || key != tables.Snapshots.Key(s.Id) {
			return false
		}
		if r.snapshots[s.Id] = true; !s.Deleted {
			r.alive = append(r.alive, s.Id)
		}
	case tables.Deadlists:
		if numbers != 2 {
			return false
		}
		r.listed[tables.Number(key, 1)] = append(r.listed[tables.Number(key, 1)], tables.Number(key, 0))
	case tables.Histories:
		return numbers == 1 && r.addHistory(key, value)
	case tables.SavedContent:
		if numbers != 3 {
			return false
		}
		r.users[tables.Number(key, 1)] = true
	case tables.SavedNames, tables.SavedListings:
		if numbers < 2 || records.Decode(key, value, new(wire.Entry)) != nil {
			return false
		}
		r.users[tables.Number(key, 0)] = true
	}
	return true
}

func (r *Recount) addHistory(key string, value []byte) bool {
	ino, saved := tables.Number(key, 0), new(records.History)
	if records.Decode(key, value, saved) != nil || slices.ContainsFunc(saved.Versions, func(v *records.Version) bool { return v.Inode.GetIno() != ino }) {
		return false
	}
	r.histories[ino] = true
	for _, v := range saved.Versions {
		if name := v.Inode.ObjectIno(); HasBlocks(v.Inode) {
			held := slices.ContainsFunc(upTo(after(r.alive, v.Inode.Epoch), v.Until), func(id uint64) bool { return Holds(id, v) })
			r.objects[name] = claimed{ino, held || r.objects[name].held}
		}
	}
	return true
}

// Claims reports whether a snapshot holds the objects of that name.
func (r *Recount) Claims(name uint64) bool { return r.objects[name].held }

// Objects yields the names of the objects that saved versions have, each with the inode of those.
func (r *Recount) Objects() iter.Seq2[uint64, uint64] {
	return func(yield func(name, ino uint64) bool) {
		for _, name := range slices.Sorted(maps.Keys(r.objects)) {
			if !yield(name, r.objects[name].ino) {
				return
			}
		}
	}
}

// Problems returns what is wrong, by inode. Each is a record that nothing would ever free.
func (r *Recount) Problems() map[uint64]string {
	problems := map[uint64]string{}
	for ino := range r.users {
		if !r.histories[ino] {
			problems[ino] = "entries or content of it are saved for snapshots, but no version"
		}
	}
	for ino := range r.histories {
		if !slices.ContainsFunc(r.listed[ino], func(id uint64) bool { return r.snapshots[id] }) {
			problems[ino] = "versions of it are saved, but for no snapshot"
		}
	}
	return problems
}
