package find

import (
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
)

// A filter is a [wire.Filter] that has passed its check. The zero value selects everything.
type filter struct {
	*wire.Filter
	exact, folded []pattern
}

func newFilter(f *wire.Filter) filter {
	made := filter{Filter: f}
	for _, p := range f.GetNames() {
		if p.IgnoreCase {
			made.folded = append(made.folded, newPattern(fold(string(p.Text))))
		} else {
			made.exact = append(made.exact, newPattern(string(p.Text)))
		}
	}
	return made
}

// selectsEntry checks the conditions that need no inode.
func (f filter) selectsEntry(e *wire.Entry) bool {
	if types := f.GetTypes(); len(types) > 0 && !slices.Contains(types, e.Type) {
		return false
	}
	name := string(e.Name)
	return len(f.GetNames()) == 0 || matchesAny(f.exact, name) || len(f.folded) > 0 && matchesAny(f.folded, fold(name))
}

func matchesAny(patterns []pattern, name string) bool {
	return slices.ContainsFunc(patterns, func(p pattern) bool { return p.matches(name) })
}

func (f filter) needsInode() bool {
	return f.Filter != nil && (f.Uid != nil || f.Gid != nil || f.Size != nil || f.Atime != nil || f.Mtime != nil || f.Ctime != nil)
}

// selectsInode checks the other conditions.
func (f filter) selectsInode(d *wire.Details) bool {
	return f.Filter == nil || (f.Uid == nil || *f.Uid == d.Uid) && (f.Gid == nil || *f.Gid == d.Gid) &&
		(f.Size == nil || d.Mode&syscall.S_IFMT == syscall.S_IFREG && f.Size.Hold(d.Size)) &&
		f.Atime.Hold(d.Atime) && f.Mtime.Hold(d.Mtime) && f.Ctime.Hold(d.Ctime)
}

// mayMisjudge reports whether a file that was read until that moment could pass for an unread one.
func (f filter) mayMisjudge(unreportedUntil int64) bool {
	atime := f.GetAtime()
	return atime != nil && atime.Below != nil && unreportedUntil != 0 && *atime.Below < unreportedUntil
}

// DetailsOf returns what a command shows of an inode.
func DetailsOf(n *wire.Inode) *wire.Details {
	return &wire.Details{Ino: n.Ino, Mode: n.Mode, Uid: n.Uid, Gid: n.Gid, Nlink: n.Nlink, Size: n.Size, Atime: n.Atime, Mtime: n.Mtime, Ctime: n.Ctime}
}
