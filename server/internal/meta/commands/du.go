package commands

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"path"
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
)

// About how much memory a walk needs for a folder that waits or a file with several names, and
// for the totals of one owner in one folder.
const (
	itemBytes  = 64
	ownerBytes = 128
)

// A duWalk adds up a tree, depth first, while clients go on changing it.
type duWalk struct {
	viewer
	options *wire.DuCommand
	emit    func(*wire.DuRow) error
	share   share

	top uint64
	// waiting is a stack of the folders that have yet to be listed, and nameBytes the length of their names.
	waiting   []waitingFolder
	nameBytes int
	// sums has the unfinished rows, by depth. All that is found goes to the last.
	sums []*sum
	// linked has the files that were counted and have more names, with how many are yet to come.
	linked map[uint64]uint32
}

type waitingFolder struct {
	ino        uint64
	uid, depth uint32
	// name is empty if the folder is too deep for a row of its own.
	name string
}

// A sum is what has been found at and below one path.
type sum struct {
	path string
	all  wire.TreeTotals
	// owners is nil unless totals by user were asked for.
	owners map[uint32]*wire.TreeTotals
}

func (w *duWalk) run(ctx context.Context, top *wire.Inode) error {
	defer w.share.release()
	w.top, w.linked = top.Ino, map[uint64]uint32{}
	if top.IsDir() {
		w.waiting = []waitingFolder{{ino: top.Ino, uid: top.Uid}}
	} else {
		w.begin("")
		w.countFile(top)
	}
	for len(w.waiting) > 0 {
		dir := w.waiting[len(w.waiting)-1]
		w.waiting, w.nameBytes = w.waiting[:len(w.waiting)-1], w.nameBytes-len(dir.name)
		if err := w.finish(dir.depth); err != nil {
			return err
		}
		if dir.depth <= w.options.Depth {
			w.begin(dir.name)
		}
		if err := w.list(ctx, dir); err != nil {
			return err
		}
	}
	return w.finish(0)
}

// begin starts the row of a name in the folder of the last row.
func (w *duWalk) begin(name string) {
	s := &sum{}
	if len(w.sums) > 0 {
		s.path = path.Join(w.last().path, name)
	}
	if w.options.ByUser {
		s.owners = map[uint32]*wire.TreeTotals{}
	}
	w.sums = append(w.sums, s)
}

func (w *duWalk) last() *sum { return w.sums[len(w.sums)-1] }

// finish sends the rows at a depth and below it, and adds each to the one above.
func (w *duWalk) finish(depth uint32) error {
	for uint32(len(w.sums)) > depth {
		s := w.last()
		w.sums = w.sums[:len(w.sums)-1]
		for _, uid := range slices.Sorted(maps.Keys(s.owners)) {
			if err := w.emit(&wire.DuRow{Path: []byte(s.path), Uid: &uid, Totals: s.owners[uid]}); err != nil {
				return err
			}
		}
		if err := w.emit(&wire.DuRow{Path: []byte(s.path), Totals: &s.all}); err != nil {
			return err
		}
		if len(w.sums) > 0 {
			w.last().merge(s)
		}
	}
	return nil
}

// list counts a folder and its files, and leaves the folders in it for later.
func (w *duWalk) list(ctx context.Context, dir waitingFolder) error {
	// A walk must not keep others from reading while its output waits to be pulled.
	defer w.share.Pause()
	if err := w.share.Read(ctx); err != nil {
		return err
	}
	w.last().count(dir.uid, &wire.TreeTotals{Folders: 1})
	switch err := w.check(ctx, dir.ino, wire.RightRead|wire.RightExecute); {
	case errors.Is(err, syscall.EACCES):
		w.last().count(dir.uid, &wire.TreeTotals{Unlisted: 1})
		return nil
	case errors.Is(err, syscall.ESTALE):
		return nil
	case err != nil:
		return err
	}
	return w.files.Inodes.EachPage(ctx, dir.ino, func(entries []*wire.Entry) error {
		var damaged error
		err := w.files.Inodes.EachStored(entries, func(entry *wire.Entry, n *wire.Inode, damage error) {
			if damaged = cmp.Or(damaged, damage); damage == nil {
				w.visit(dir, entry, n)
			}
		})
		if err := cmp.Or(err, damaged, w.share.Hold(w.memory())); err != nil {
			return err
		}
		return w.share.Read(ctx)
	})
}

func (w *duWalk) visit(dir waitingFolder, entry *wire.Entry, n *wire.Inode) {
	switch {
	case !n.IsDir():
		w.countFile(n)
	// A folder is entered only from its own parent, so even a damaged tree leads to no circle.
	case n.Parent == dir.ino && n.Ino != w.top:
		next := waitingFolder{ino: n.Ino, uid: n.Uid, depth: dir.depth + 1}
		if next.depth <= w.options.Depth {
			next.name = string(entry.Name)
		}
		w.waiting, w.nameBytes = append(w.waiting, next), w.nameBytes+len(next.name)
	}
}

func (w *duWalk) countFile(n *wire.Inode) {
	switch left := w.linked[n.Ino]; {
	case left == 1:
		delete(w.linked, n.Ino)
		return
	case left > 1:
		w.linked[n.Ino]--
		return
	case n.Nlink > 1:
		w.linked[n.Ino] = n.Nlink - 1
	}
	w.last().count(n.Uid, &wire.TreeTotals{Files: 1, Bytes: n.Taken(), Apparent: n.Size})
}

func (w *duWalk) memory() int64 {
	bytes := itemBytes*(len(w.waiting)+len(w.linked)) + w.nameBytes
	for _, s := range w.sums {
		bytes += ownerBytes * len(s.owners)
	}
	return int64(bytes)
}

func (s *sum) count(uid uint32, more *wire.TreeTotals) {
	add(&s.all, more)
	if s.owners != nil {
		add(s.ownedBy(uid), more)
	}
}

func (s *sum) merge(below *sum) {
	add(&s.all, &below.all)
	for uid, totals := range below.owners {
		add(s.ownedBy(uid), totals)
	}
}

func (s *sum) ownedBy(uid uint32) *wire.TreeTotals {
	if s.owners[uid] == nil {
		s.owners[uid] = &wire.TreeTotals{}
	}
	return s.owners[uid]
}

func add(to, more *wire.TreeTotals) {
	to.Bytes += more.Bytes
	// A few sparse files can be larger together than the sum can hold.
	to.Apparent += min(more.Apparent, math.MaxInt64-to.Apparent)
	to.Files += more.Files
	to.Folders += more.Folders
	to.Unlisted += more.Unlisted
}
