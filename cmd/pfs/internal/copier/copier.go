// Package copier copies files and trees between this machine and clusters.
//
// A file is written without a name, synced, and only then named, so however a copy
// ends, a name leads to the whole old file or the whole new one. One goroutine walks
// the source and makes the folders, and workers copy the files. The last worker out
// of a folder gives it its mode and times, and syncs it.
package copier

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"
)

// workers is how many files are copied at once, so that they share their syncs.
// The client spreads each large one over its servers.
const workers = 32

// A Source is a path to copy, and the name that it takes in a folder.
type Source struct {
	Path
	Base string
}

// A Job is one call of cp.
type Job struct {
	Sources []Source
	Target  Path
	// Recursive copies folders, and takes links and special files as they are.
	Recursive bool
	// Progress is told of bytes as they are copied, holes too, by any goroutine.
	Progress func(bytes int64)
	// Complain is told of each failure in a job of several files, which goes on.
	Complain func(error)
}

type run struct {
	Job
	workers errgroup.Group
	stop    context.CancelCauseFunc
	single  bool // the job is one file, whose failure is the job's
	// again is the advice for copying the rest after an interruption.
	again string

	mu       sync.Mutex
	failures int
}

// Run returns nil only once all is copied, and would survive a power cut.
func (j Job) Run(outer context.Context) error {
	ctx, stop := context.WithCancelCause(outer)
	defer stop(nil)
	r := &run{Job: j, stop: stop, again: "the same command"}
	r.workers.SetLimit(workers)
	err := r.copyAll(ctx)
	switch {
	case outer.Err() != nil:
		return fmt.Errorf("interrupted: every file that was copied is whole, and %s copies the rest", r.again)
	case err != nil:
		return err
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case r.failures > 0:
		return fmt.Errorf("the copy is not complete: %d failed", r.failures)
	}
	return nil
}

func (r *run) copyAll(ctx context.Context) error {
	intoFolder, err := r.targetIsFolder(ctx)
	if err != nil {
		return err
	}
	isFolder := map[string]bool{} // by the names that sources have taken
	changed := map[Path]bool{}    // the folders that hold those names
	r.single = len(r.Sources) == 1
	for _, source := range r.Sources {
		item, err := r.plan(ctx, source, intoFolder)
		if wasFolder, taken := isFolder[item.to.Name]; err == nil && taken {
			if !wasFolder || !item.info.IsDir() {
				err = item.refusal("an earlier source has that name too")
			}
			_ = r.workers.Wait() // two folders are merged one after the other
		}
		if err != nil {
			r.fail(ctx, err)
			continue
		}
		isFolder[item.to.Name], changed[item.to.parent()] = item.info.IsDir(), true
		if item.info.IsDir() {
			if !intoFolder { // a second run would find the target, and copy into it
				r.again = "the same command with the source " + item.from.child(".").Shown
			}
			r.walk(ctx, item)
		} else {
			r.work(ctx, func() error { return r.copyEntry(ctx, item) })
		}
	}
	_ = r.workers.Wait() // they report for themselves
	for folder := range changed {
		r.fail(ctx, folder.unwritable(folder.FS.settle(ctx, folder.Name, func() error { return nil })))
	}
	return nil
}

// work waits for a free worker.
func (r *run) work(ctx context.Context, task func() error) {
	r.workers.Go(func() error {
		if ctx.Err() == nil {
			r.fail(ctx, task())
		}
		return nil
	})
}

// fail reports an error, if there is one, and stops the job if all that is left
// would fail the same way.
func (r *run) fail(ctx context.Context, err error) {
	if err == nil || ctx.Err() != nil {
		return
	}
	if r.single || r.hopeless(ctx, err) {
		r.stop(err)
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failures++
	r.Complain(err)
}

func (r *run) hopeless(ctx context.Context, err error) bool {
	if errors.Is(err, syscall.EIO) {
		// The error may be that of one damaged file, or mean that the cluster is gone.
		_, atSource := r.Sources[0].lstat(ctx)
		_, atTarget := r.Target.lstat(ctx)
		return errors.Is(errors.Join(atSource, atTarget), syscall.EIO)
	}
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EROFS)
}
