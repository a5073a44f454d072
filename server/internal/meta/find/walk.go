package find

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/jobs"
	"github.com/pfs/pfs/server/internal/meta/sessions"
	"github.com/pfs/pfs/server/internal/meta/trash"
)

// waitingBytes is about the memory of a folder that waits for its turn, without its name.
const waitingBytes = 128

// A Share is a walk's part of what all walks may use.
type Share interface {
	// Read waits until the walk may read the store, which it may until Pause.
	Read(context.Context) error
	Pause()
	// Hold fails if the walk may not remember that many bytes.
	Hold(bytes int64) error
}

// A Request has what both commands need.
type Request struct {
	Files  *files.Namespace
	Trash  *trash.Bin
	Rights Rights
	Share  Share
	// Covered has the inodes on which the caller has other mounts. They are neither entered nor removed.
	Covered []uint64
	Out     jobs.Output
}

// Find runs the command on a folder.
func (r Request) Find(ctx context.Context, dir uint64, c *wire.FindCommand) error {
	w, top := r.begin(newFilter(c.Filter)), &folder{ino: dir}
	w.details = c.Details
	if c.Delete {
		w.remover = &remover{walk: w, purges: true, forced: c.Force, verbose: true}
	}
	var until int64
	if r.Files.Inodes.Keyspace().Locked(func() { until = r.Files.Sessions.UnreportedReads.Until(time.Now()) }); w.filter.mayMisjudge(until) {
		w.report.next.UnreportedUntil = until
		if c.Delete && !c.Force {
			return unreportedError(until)
		}
	}
	return w.run(top, func() error { return w.enter(ctx, top) })
}

// Remove runs the command on an entry of a folder.
func (r Request) Remove(ctx context.Context, dir uint64, entry *wire.Entry, c *wire.RemoveCommand) error {
	switch isFolder := entry.Type == syscall.S_IFDIR; {
	case isFolder && !c.Recursive:
		return syscall.EISDIR
	case !isFolder && c.Folder:
		return syscall.ENOTDIR
	}
	w, top := r.begin(filter{}), &folder{ino: dir}
	w.remover = &remover{walk: w, verbose: c.Verbose}
	return w.run(top, func() error {
		folders, err := w.visit(ctx, top, []*wire.Entry{entry})
		if err != nil || len(folders) == 0 {
			return err
		}
		return w.enter(ctx, top.child(entry))
	})
}

// A walk goes through one tree, depth first.
type walk struct {
	Request
	filter  filter
	details bool
	// remover is nil if the walk only looks.
	remover *remover
	report  reporter
	// remembered is the memory of the folders that wait.
	remembered int64
}

func (r Request) begin(f filter) *walk {
	return &walk{Request: r, filter: f, report: reporter{out: r.Out}}
}

func (w *walk) run(top *folder, work func() error) error {
	if err := w.report.sendAndWait(top); err != nil {
		return err
	}
	// Whatever has been removed is made durable and counted, also if the walk has failed.
	return cmp.Or(work(), w.Files.Inodes.Keyspace().Flush(), w.report.send(top))
}

func (w *walk) covered(ino uint64) bool { return slices.Contains(w.Covered, ino) }

var errTooDeep = wire.Errorf(syscall.ELOOP, "it is over %d folders deep: name a folder further down", wire.MaxWalkDepth)

// enter deals with all that is below a folder, and then with the folder itself if that is to be removed.
func (w *walk) enter(ctx context.Context, f *folder) error {
	switch err := w.open(ctx, f); {
	case errors.Is(err, errMoved), errors.Is(err, syscall.ESTALE):
		return nil
	case ends(ctx, err):
		return err
	case err != nil:
		w.report.fail(f, nil, err)
		return w.report.endPage(f)
	}
	before := w.remembered
	waiting, err := w.list(ctx, f)
	for i := 0; err == nil && i < len(waiting); i++ {
		err = w.enter(ctx, f.child(waiting[i]))
	}
	w.remembered = before
	if err == nil && w.remover != nil && f.parent != nil {
		err = w.remover.removeFolder(ctx, f)
	}
	if errors.Is(err, errMoved) {
		return nil
	}
	return err
}

// ends reports whether an error is the whole walk's, and not one entry's.
func ends(ctx context.Context, err error) bool {
	return err != nil && (ctx.Err() != nil || wire.CodeOf(err) == wire.CodeUnavailable || wire.CodeOf(err) == wire.CodeRefused)
}

// open returns once the folder's entries are in the store. It fails unless they may be listed, or there are none.
func (w *walk) open(ctx context.Context, f *folder) error {
	if f.depth > wire.MaxWalkDepth {
		return errTooDeep
	}
	var session uint64 // which waits for no client
	if w.remover != nil {
		session = sessions.OfCommand
	}
	return w.Files.Run(ctx, session, func(tx *files.Tx) error {
		tx.Inodes.ReadsSnapshots = true
		dir, err := f.get(tx, w.Rights)
		if err != nil {
			return err
		}
		if f.found, f.ownVersion = DetailsOf(dir), dir.Version; !f.mayList && dir.Size > 0 {
			return syscall.EACCES
		}
		return nil
	})
}

// list visits a folder's entries, and returns the folders among them.
func (w *walk) list(ctx context.Context, f *folder) (waiting []*wire.Entry, _ error) {
	if !f.mayList {
		return nil, nil
	}
	defer w.Share.Pause()
	if err := w.Share.Read(ctx); err != nil {
		return nil, err
	}
	err := w.Files.Inodes.EachStoredPage(ctx, f.ino, func(entries []*wire.Entry) error {
		folders, err := w.visit(ctx, f, entries)
		for _, e := range folders {
			waiting, w.remembered = append(waiting, e), w.remembered+waitingBytes+int64(len(e.Name))
		}
		if err := cmp.Or(err, w.Share.Hold(w.remembered)); err != nil {
			return err
		}
		return w.Share.Read(ctx)
	})
	return waiting, err
}

// visit reports or removes the selected entries, and returns the folders to enter.
func (w *walk) visit(ctx context.Context, f *folder, entries []*wire.Entry) (folders []*wire.Entry, _ error) {
	w.report.next.Seen += uint64(len(entries))
	var named []*wire.Entry
	for _, e := range entries {
		enters := e.Type == syscall.S_IFDIR && !w.covered(e.Ino)
		if enters {
			folders = append(folders, e)
		}
		// A folder is removed after its content.
		if w.filter.selectsEntry(e) && (!enters || w.remover == nil) {
			named = append(named, e)
		}
	}
	candidates, err := w.read(f, named)
	// A walk must not keep others from reading while it waits for a client or for its reader.
	if w.Share.Pause(); err != nil {
		return nil, err
	}
	selected, found := w.choose(ctx, f, candidates)
	if w.remover == nil {
		w.report.next.Found = found
	} else {
		err = w.remover.removeAll(ctx, f, selected)
	}
	return folders, cmp.Or(w.report.endPage(f), err)
}
