package copier

import (
	"context"
	"io/fs"
	"sync/atomic"
)

// A folder is a target that is being filled.
type folder struct {
	item
	parent *folder // nil at the top
	// pending counts the entries that are not done, and one for the walk.
	pending atomic.Int64
}

// walk returns once all that is below the item has been handed to workers.
func (r *run) walk(ctx context.Context, top item) {
	if err := top.makeFolder(ctx); err != nil {
		r.fail(ctx, err)
		return
	}
	if r.single {
		r.single = false // no worker has started yet
	}
	r.fill(ctx, &folder{item: top}, top.to)
}

// makeFolder leaves a folder that can be filled, whatever its mode is to be.
func (it item) makeFolder(ctx context.Context) error {
	const private = 0o700
	switch old, err := it.checkTarget(ctx); {
	case err != nil:
		return err
	case old == nil:
		return it.to.unwritable(it.to.FS.Mkdir(ctx, it.to.Name, private))
	case writeProtected(old) && writeProtected(it.info) && !it.contentOnly:
		return it.to.unwritable(it.to.FS.Chmod(ctx, it.to.Name, old.Mode()|private))
	}
	return nil
}

func (r *run) fill(ctx context.Context, f *folder, top Path) {
	f.pending.Store(1)
	entries, err := f.from.FS.ReadDir(ctx, f.from.Name)
	r.fail(ctx, f.from.unreadable(err))
	for _, entry := range entries {
		if ctx.Err() != nil {
			return
		}
		it := item{from: f.from.child(entry.Name()), to: f.to.child(entry.Name())}
		if !entry.IsDir() {
			f.pending.Add(1)
			r.work(ctx, func() (err error) {
				defer r.release(ctx, f)
				if it.info, err = it.from.lstat(ctx); err != nil {
					return it.from.unreadable(err)
				}
				return r.copyEntry(ctx, it)
			})
		} else if err := it.enter(ctx, top); err != nil {
			r.fail(ctx, err)
		} else {
			f.pending.Add(1)
			r.fill(ctx, &folder{item: it, parent: f}, top)
		}
	}
	r.work(ctx, func() error {
		r.release(ctx, f)
		return nil
	})
}

// enter makes the target of a subfolder. A mount in the source may lead to the top of the copy.
func (it *item) enter(ctx context.Context, top Path) (err error) {
	if it.info, err = it.from.lstat(ctx); err != nil {
		return it.from.unreadable(err)
	}
	if !it.info.IsDir() {
		return it.from.unreadable(errChanged)
	}
	if sameFile(ctx, it.from, top) {
		return it.refusal("a folder can't be copied into itself")
	}
	return it.makeFolder(ctx)
}

// release finishes each folder that has nothing left to wait for.
func (r *run) release(ctx context.Context, f *folder) {
	for ; f != nil && f.pending.Add(-1) == 0; f = f.parent {
		err := f.to.FS.settle(ctx, f.to.Name, func() error {
			if f.contentOnly {
				return nil
			}
			return keepAttributes(named{ctx, f.to}, f.info)
		})
		r.fail(ctx, f.to.failure("cannot finish", err))
	}
}

// Measure passes on the sizes of the files that the job will copy, as it finds them.
// What it can't read is for Run to report.
func (j Job) Measure(ctx context.Context, found func(bytes int64)) {
	var visit func(Path, fs.FileInfo)
	visit = func(p Path, info fs.FileInfo) {
		if info.Mode().IsRegular() {
			found(info.Size())
		}
		if !info.IsDir() || !j.Recursive || ctx.Err() != nil {
			return
		}
		entries, _ := p.FS.ReadDir(ctx, p.Name)
		for _, entry := range entries {
			if info, err := p.child(entry.Name()).lstat(ctx); err == nil {
				visit(p.child(entry.Name()), info)
			} else if ctx.Err() != nil {
				return
			}
		}
	}
	for _, source := range j.Sources {
		if info, err := j.describe(ctx, source.Path); err == nil {
			visit(source.Path, info)
		}
	}
}
