package find

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/namespace"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/sessions"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// removalsPerTx bounds how long a walk keeps other operations from the lock.
const removalsPerTx = 32

var (
	errCovered = wire.Errorf(syscall.EBUSY, "something is mounted on it")
	// These are outcomes that need no report.
	errOpen       = errors.New("the file is open")
	errUnselected = errors.New("the name is gone, or is no longer selected")
)

func unreportedError(until int64) error {
	return wire.Errorf(syscall.ENOTRECOVERABLE, "reads until %s may not have moved any access time, because of an older pfs or a restore: choose a later time, or add --force",
		time.Unix(0, until).UTC().Format(time.RFC3339))
}

// A remover removes the names that a walk selects.
type remover struct {
	*walk
	// purges says that open files stay, and that a folder which is not empty is no failure.
	purges          bool
	forced, verbose bool
	// sawXattrs is set once an inode has had some. The trash reads them, so from then on they are preloaded.
	sawXattrs bool
}

// A removal is one name to remove. folder is set if the walk has been through it.
type removal struct {
	*wire.Entry
	folder *folder
}

func (r *remover) removeAll(ctx context.Context, f *folder, entries []*wire.Entry) error {
	if len(entries) == 0 {
		return nil
	}
	if err := r.Files.Inodes.PreloadPlaces(f.ino, entries); err != nil {
		return err
	}
	for some := range slices.Chunk(entries, removalsPerTx) {
		if r.sawXattrs {
			if err := r.Files.Inodes.PreloadXattrs(some); err != nil {
				return err
			}
		}
		removals := make([]removal, len(some))
		for i, e := range some {
			removals[i].Entry = e
		}
		if err := r.remove(ctx, f, removals); err != nil {
			return err
		}
	}
	return nil // the pull of the next report makes them durable, while the walk goes on
}

// removeFolder removes a folder that the walk has been through, unless a failure there has been reported.
func (r *remover) removeFolder(ctx context.Context, f *folder) error {
	entry := &wire.Entry{Name: f.name, Ino: f.ino, Type: syscall.S_IFDIR}
	if f.failed || !r.filter.selectsEntry(entry) {
		return nil
	}
	return cmp.Or(r.remove(ctx, f.parent, []removal{{entry, f}}), r.report.endPage(f.parent))
}

// remove makes those removals that it can at once, while it recalls the leases of all the others.
func (r *remover) remove(ctx context.Context, f *folder, left []removal) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	_, err := r.Files.Start(ctx, sessions.OfCommand, func(tx *files.Tx) (wait error) {
		dir, err := r.ready(tx, f)
		if err != nil {
			return err
		}
		undisturbed := dir.Version == f.ownVersion
		left = slices.DeleteFunc(left, func(each removal) bool {
			d, err := r.removeOne(tx, f, each)
			if txn.IsRetry(err) {
				wait = cmp.Or(wait, err)
				return false
			}
			r.note(f, each.Entry, d, err)
			return true
		})
		if undisturbed {
			f.ownVersion = dir.Version
		}
		if wait != nil {
			tx.Commit() // what has been noted must stand
		}
		return wait
	})
	if errors.Is(err, syscall.ESTALE) {
		return errMoved
	}
	return err
}

// ready returns the folder if anything may be removed now.
func (r *remover) ready(tx *files.Tx, f *folder) (*wire.Inode, error) {
	// In the grace period it is not known who has which file open.
	if err := tx.Call.AwaitGrace(); err != nil {
		return nil, err
	}
	if until := r.Files.Sessions.UnreportedReads.Until(tx.Now); !r.forced && r.filter.mayMisjudge(until) {
		return nil, unreportedError(until)
	}
	return f.get(tx, r.Rights)
}

// removeOne returns the inode as it was. If it fails, it has at most settled that.
func (r *remover) removeOne(tx *files.Tx, f *folder, each removal) (*wire.Details, error) {
	p, err := tx.Inodes.Find(&wire.Name{Dir: f.ino, Name: each.Name})
	if err != nil {
		return nil, err
	}
	if p.Child.GetIno() != each.Ino {
		return nil, errUnselected
	}
	if r.filter.needsInode() && mayLag(p.Child) {
		if err := tx.Settle(p.Child); err != nil {
			return nil, err
		}
	}
	d := DetailsOf(p.Child)
	if own := each.folder; own != nil && own.ownVersion == p.Child.Version {
		d.Mtime, d.Ctime = own.found.Mtime, own.found.Ctime // emptying it has not made it any newer
	}
	switch {
	case !r.filter.selectsInode(d), r.purges && p.Child.IsDir() && (p.Child.Size > 0 || p.Child.HasSnapshots):
		return nil, errUnselected
	case r.covered(each.Ino):
		return nil, errCovered
	case !f.mayChange:
		return nil, syscall.EACCES
	case !r.Rights.MayUnlink(p.Entry):
		return nil, syscall.EPERM
	case tx.Inodes.Held(p.Dir) && r.Files.Inodes.Keyspace().Full():
		return nil, wire.ErrNoRoomToSave
	}
	if err := namespace.CheckRemove(p.Entry, p.Child.IsDir()); err != nil {
		return nil, err
	}
	if err := tx.Call.Recall(sessions.Change{Inode: p.Dir}, sessions.Removal(p.Child, p.Name)); err != nil {
		return nil, err
	}
	// A client that has answered such a recall holds a file only while it is open.
	if r.purges && p.Child.IsRegular() && r.Files.Sessions.Held(each.Ino) {
		return nil, errOpen
	}
	r.sawXattrs = r.sawXattrs || p.Child.HasXattrs
	removed, err := r.Trash.Prepare(tx, p)
	if err != nil {
		return nil, err
	}
	tx.Inodes.Detach(p)
	removed.Unlink()
	return d, nil
}

func (r *remover) note(f *folder, e *wire.Entry, d *wire.Details, err error) {
	switch next := &r.report.next; {
	case errors.Is(err, errUnselected):
	case errors.Is(err, errOpen):
		next.Open++
	case err != nil:
		r.report.fail(f, e.Name, err)
	case r.verbose:
		next.Found = append(next.Found, r.describe(e, d))
		fallthrough
	default:
		next.Removed++
	}
}
