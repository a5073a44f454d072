package damage

import (
	"slices"

	"github.com/pfs/pfs/internal/wire"
)

// A file with parity has a record as soon as one of its objects is damaged, but it counts as damaged only
// while there are more of those than its parity makes up for. Package rebuild works from these records.

// Rebuilding returns the number of files with a name whose parity makes up for their damage.
func (rs *Records) Rebuilding() uint64 {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return rs.rebuilding
}

// WithParity returns the names of the objects of the files with parity that have a record, in order.
func (rs *Records) WithParity() []uint64 {
	return rs.namesOf(func(r *record) bool { return r.redundant > 0 })
}

// Indexes returns those of the damaged objects of that name.
func (rs *Records) Indexes(name uint64) (indexes []int) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if r := rs.byName[name]; r != nil {
		for _, p := range r.places {
			indexes = append(indexes, int(p.index))
		}
	}
	return indexes
}

// ReviewSoon makes a record due for a review, if there is one.
func (rs *Records) ReviewSoon(name uint64) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rs.byName[name] != nil {
		rs.due[name] = struct{}{}
	}
}

// fateWithParity counts the objects that the file would be without, also those that are out of reach or damaged already.
func (f *Forecast) fateWithParity(n *wire.Inode) Fate {
	touched, lacking, damaged := false, 0, f.Damaged(n.ObjectIno())
	for index, group := range n.AllGroups() {
		prospect, held := f.Groups[group]
		if n.EndOf(index) == 0 {
			continue
		}
		touched = touched || held
		if held && !prospect.Current || !held && f.Unserved[group] || slices.Contains(damaged, index) {
			lacking++
		}
	}
	switch {
	case !touched || !counts(n) || !Matters(n):
		return Untouched
	case lacking > n.Redundancy():
		return Lost
	}
	return Saved
}
