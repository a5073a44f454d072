// Package lostlist tracks which bytes of one object are lost, and so must give an error.
package lostlist

import (
	"errors"
	"slices"

	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/span"
)

// ErrTooLong means that a list would have more ranges than its file may.
var ErrTooLong = errors.New("too many lost ranges")

// A List has an object's lost bytes. Bytes that a change has replaced can be read at once,
// but stay in the stored list until that change is durable, so that a crash loses them again
// and does not show what was there before.
//
// It has no lock: the object's guards it. The zero value is empty. Callers must not
// change the sets that it returns.
type List struct {
	lost span.Set
	// replaced is in the order of the changes.
	replaced []replacement
}

// A replacement is lost bytes that a change, which is not durable yet, has written.
type replacement struct {
	bytes  span.Set
	change uint64
}

// Load takes what the object's lost file lists. Replacements that were noted before still count.
func (l *List) Load(stored span.Set) { l.lost = stored.Minus(l.pending()) }

// Lost returns the bytes that can't be read now.
func (l *List) Lost() span.Set { return l.lost }

// Stored returns the bytes that the lost file lists.
func (l *List) Stored() span.Set { return l.lost.Plus(l.pending()) }

// Empty reports whether the lost file lists nothing.
func (l *List) Empty() bool { return len(l.lost) == 0 && len(l.replaced) == 0 }

// Missing returns the lost bytes of an object of that length which was written up to end.
func (l *List) Missing(length, end int64) span.Set {
	if end <= length {
		return l.lost
	}
	return slices.Clone(l.lost).Add(span.Of(length, end))
}

// With returns the lost bytes once set is lost too, and whether they need to be saved.
func (l *List) With(set span.Set) (lost span.Set, changed bool) {
	for _, s := range set {
		l.forget(s)
	}
	lost = l.lost.Plus(set)
	return lost, !slices.Equal(lost, l.lost)
}

// Below returns the lost bytes once the object is cut to a size, and whether they need to be saved.
func (l *List) Below(size int64) (lost span.Set, changed bool) {
	lost = l.lost.Within(span.Of(0, size))
	return lost, l.forget(span.Of(size, wire.MaxFileSize)) || !slices.Equal(lost, l.lost)
}

// Save durably makes those the lost bytes, and reports whether the file lists any. If it
// lists none it is not written, and the caller must see to it that it no longer counts.
func (l *List) Save(d disk.Disk, name string, lost span.Set) (listsAny bool, _ error) {
	stored := lost.Plus(l.pending())
	if len(stored) > format.MaxLost {
		return false, ErrTooLong
	}
	if len(stored) > 0 {
		if err := d.Replace(name, format.EncodeLost(stored)); err != nil {
			return false, err
		}
	}
	l.lost = lost
	return len(stored) > 0, nil
}

// Within returns the lost bytes among those of the runs.
func (l *List) Within(runs []*wire.Run) (found span.Set) {
	for s := range span.Pieces(runs) {
		for _, part := range l.lost.Within(s) {
			found = found.Add(part)
		}
	}
	return found
}

// Replace notes that the change with that number has written some lost bytes.
func (l *List) Replace(bytes span.Set, change uint64) error {
	lost := l.lost.Minus(bytes)
	if len(lost) > format.MaxLost {
		return ErrTooLong
	}
	l.lost, l.replaced = lost, append(l.replaced, replacement{bytes, change})
	return nil
}

// Replacements returns how many wait to become durable.
func (l *List) Replacements() int { return len(l.replaced) }

// Pending reports whether the runs have bytes that can be read, and yet are stored as lost.
func (l *List) Pending(runs []*wire.Run) bool {
	pending := l.pending()
	for s := range span.Pieces(runs) {
		if pending.Overlaps(s) {
			return true
		}
	}
	return false
}

// Durable takes the number of the last durable change, and reports whether the list needs to be saved.
func (l *List) Durable(change uint64) bool {
	if len(l.replaced) == 0 || l.replaced[0].change > change {
		return false
	}
	l.replaced = slices.DeleteFunc(l.replaced, func(r replacement) bool { return r.change <= change })
	return true
}

func (l *List) pending() (all span.Set) {
	for _, r := range l.replaced {
		for _, s := range r.bytes {
			all = all.Add(s)
		}
	}
	return all
}

// forget takes s out of the replacements, and reports whether it was in any.
func (l *List) forget(s span.Span) (found bool) {
	for i, r := range l.replaced {
		found = found || r.bytes.Overlaps(s)
		l.replaced[i].bytes = r.bytes.Remove(s)
	}
	return found
}
